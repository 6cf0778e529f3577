//go:build unix

package wire

import (
	"errors"
	"syscall"
)

// Quiet asks whether an unused connection is still open, with nothing to read.
func (c *Conn) Quiet() bool {
	if c.socket.raw == nil {
		return c.Drained() && c.quietByReading()
	}
	var peekErr error
	err := c.socket.raw.Control(func(fd uintptr) {
		var b [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN) && c.Drained()
}
