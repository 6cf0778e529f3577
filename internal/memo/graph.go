// Package memo keeps the results of pure functions up to date as their inputs change.
//
// Inputs live in an [Index]. A [Func] computes a value for each key that is asked for, and every
// look-up that it makes is recorded, misses too. After a change, [Graph.Settle] runs again only the
// functions that read what changed, and stops wherever a result comes out the same.
//
// Nothing here is safe for concurrent use.
package memo

// Graph ties indexes and functions together. The zero value is ready to use.
type Graph struct {
	// stale holds the cells to compute again, by rank. A function reads only those made before it,
	// so going up the ranks never shows a function a value that is out of date.
	stale [][]*cell
	runs  int
}

// Settle brings every value in use up to date.
func (g *Graph) Settle() {
	for rank := range g.stale {
		for _, c := range g.stale[rank] {
			if c.stale {
				c.stale = false
				c.refresh()
			}
		}
		g.stale[rank] = nil
	}
}

// TakeRuns returns how many function calls have been made since it last returned.
func (g *Graph) TakeRuns() (runs int) {
	runs, g.runs = g.runs, 0
	return runs
}

// cell is one key of an index or of a function.
type cell struct {
	graph   *Graph
	rank    int
	stale   bool
	users   int                // readers, keepers and pins; at 0 the cell is dropped
	readers map[*cell]struct{} // those to run again when the value changes
	reads   Reader
	refresh func()
	drop    func()
}

func (c *cell) changed() {
	for reader := range c.readers {
		if !reader.stale {
			reader.stale = true
			c.graph.stale[reader.rank] = append(c.graph.stale[reader.rank], reader)
		}
	}
}

func (c *cell) release() {
	if c.users--; c.users > 0 {
		return
	}
	c.stale = false
	c.drop()
	c.reads.unsubscribe()
	c.reads.release()
}

// Reader records the look-ups of one call of a function.
type Reader struct {
	owner *cell
	used  []*cell
}

// use keeps c alive for as long as the owner's result stands.
func (r *Reader) use(c *cell) {
	if c.rank >= r.owner.rank {
		panic("memo: a function may use only those that were made before it")
	}
	c.users++
	r.used = append(r.used, c)
}

// read also has the owner run again when c changes.
func (r *Reader) read(c *cell) {
	if _, again := c.readers[r.owner]; again {
		return
	}
	if c.readers == nil {
		c.readers = map[*cell]struct{}{}
	}
	c.readers[r.owner] = struct{}{}
	r.use(c)
}

func (r *Reader) unsubscribe() {
	for _, c := range r.used {
		delete(c.readers, r.owner)
	}
}

func (r *Reader) release() {
	for _, c := range r.used {
		c.release()
	}
}

// Query runs ask once against the settled graph, and keeps nothing that only it needed.
func (g *Graph) Query(ask func(*Reader)) {
	r := Reader{owner: &cell{rank: len(g.stale)}}
	ask(&r)
	r.unsubscribe()
	r.release()
}
