package wire

// tending is how a connection outlives the goroutine that serves it. A stack never shrinks to what an idle
// connection needs, and would be half of its cost, so a fresh goroutine does the waiting.
type tending struct {
	relievable bool
	next       func()
	atEnd      []func()
}

// Tend starts a goroutine that serves the connection. That is closed once serve has returned, and so has
// all that was given to Relieve.
func (c *Conn) Tend(serve func()) {
	c.socket.relievable = true
	go c.tend(serve)
}

func (c *Conn) tend(serve func()) {
	serve()
	t := &c.socket.tending
	if next := t.next; next != nil {
		t.next = nil
		go c.tend(next)
		return
	}
	c.Close()
	for _, f := range t.atEnd {
		f()
	}
}

// AtEnd has f called when a connection that is tended has been closed.
func (c *Conn) AtEnd(f func()) { c.socket.atEnd = append(c.socket.atEnd, f) }

// Relieve has next go on with the connection, on a fresh goroutine, once the present one has returned. It
// reports false, and does nothing, if there is nobody to see to that.
func (c *Conn) Relieve(next func()) bool {
	if c.socket.relievable {
		c.socket.next = next
	}
	return c.socket.relievable
}

// Stay is for a caller that must not be returned to before the connection is over. Relieve then fails.
func (c *Conn) Stay() { c.socket.relievable = false }
