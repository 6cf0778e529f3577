//go:build unix

package wire

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// WasReset asks whether the connection has broken, whatever is still unread. Any goroutine may call it.
func (c *Conn) WasReset() (broken bool) {
	if c.socket.raw == nil {
		return false
	}
	err := c.socket.raw.Control(func(fd uintptr) {
		state := []unix.PollFd{{Fd: int32(fd)}}
		_, err := unix.Poll(state, 0)
		broken = err == nil && state[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
	})
	return broken || err != nil
}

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
