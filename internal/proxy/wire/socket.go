package wire

import (
	"net"
	"syscall"
	"time"
)

func rawConn(conn net.Conn) syscall.RawConn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// quietByReading is for connections that cannot be peeked at. It may lose a byte, but only of one
// that is unusable anyway.
func (c *Conn) quietByReading() bool {
	c.ReadBy(time.Now().Add(time.Millisecond))
	return IsDeadline(c.Await())
}
