//go:build !unix

package wire

// WasReset cannot tell on this system. A broken connection shows at its next read or write.
func (*Conn) WasReset() bool { return false }

// Quiet asks whether an unused connection is still open, with nothing to read.
func (c *Conn) Quiet() bool { return c.Drained() && c.quietByReading() }
