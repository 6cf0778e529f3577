//go:build !unix

package wire

// Quiet asks whether an unused connection is still open, with nothing to read.
func (c *Conn) Quiet() bool { return c.Drained() && c.quietByReading() }
