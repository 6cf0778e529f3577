package memo

// Func is a pure function whose results are kept while something uses them.
type Func[K comparable, V any] struct {
	graph   *Graph
	rank    int
	compute func(*Reader, K) V
	equal   func(a, b V) bool
	observe func(key K, before, after V)
	results map[K]*result[V]
}

type result[V any] struct {
	cell
	value V
}

// NewFunc returns a function that may read indexes, and functions made before it. A new result that
// is equal to the last disturbs no reader; with a nil equal, every new result does.
func NewFunc[K comparable, V any](g *Graph, compute func(*Reader, K) V, equal func(a, b V) bool) *Func[K, V] {
	g.stale = append(g.stale, nil)
	return &Func[K, V]{graph: g, rank: len(g.stale) - 1, compute: compute, equal: equal, results: map[K]*result[V]{}}
}

// Observe has report called whenever a result appears, changes or is dropped. A result that is not
// there is given as the zero value.
func (f *Func[K, V]) Observe(report func(key K, before, after V)) { f.observe = report }

// Get returns the result for key. The caller must not modify it.
func (f *Func[K, V]) Get(r *Reader, key K) V {
	res := f.result(key)
	r.read(&res.cell)
	return res.value
}

// Keep holds the result for key in use without depending on its value.
func (f *Func[K, V]) Keep(r *Reader, key K) { r.use(&f.result(key).cell) }

// Pin holds the result for key in use until unpin is called. The graph must be settled.
func (f *Func[K, V]) Pin(key K) (unpin func()) {
	res := f.result(key)
	res.users++
	return res.release
}

func (f *Func[K, V]) result(key K) *result[V] {
	if res := f.results[key]; res != nil {
		return res
	}
	res := &result[V]{cell: cell{graph: f.graph, rank: f.rank}}
	res.refresh = func() {
		if value := f.run(res, key); f.equal == nil || !f.equal(res.value, value) {
			f.set(res, key, value)
			res.changed()
		}
	}
	res.drop = func() {
		var none V
		f.set(res, key, none)
		delete(f.results, key)
	}
	f.results[key] = res
	f.set(res, key, f.run(res, key))
	return res
}

func (f *Func[K, V]) run(res *result[V], key K) V {
	f.graph.runs++
	last := res.reads
	last.unsubscribe()
	res.reads = Reader{owner: &res.cell}
	value := f.compute(&res.reads, key)
	// Released only now, so that what both runs need is not dropped and computed again.
	last.release()
	return value
}

func (f *Func[K, V]) set(res *result[V], key K, value V) {
	if f.observe != nil {
		f.observe(key, res.value, value)
	}
	res.value = value
}
