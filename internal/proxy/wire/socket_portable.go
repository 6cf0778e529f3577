//go:build !(linux && (amd64 || arm64))

package wire

import (
	"io"
	"net"
	"syscall"
)

// socket is a connection as the standard library provides it.
type socket struct {
	net.Conn
	tending
	budget *Budget
	raw    syscall.RawConn // nil for what is not a socket
}

func newSocket(conn net.Conn) *socket { return &socket{Conn: conn, raw: rawConn(conn)} }

func (*socket) expectMore(bool) {}

func (s *socket) copyTo(to counted) error {
	_, err := io.Copy(to, s)
	return err
}

func (*socket) expectAnswer(bool) {}
