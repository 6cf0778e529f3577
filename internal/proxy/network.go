package proxy

import (
	"context"
	"net"
	"net/netip"
)

// Network is the world as one workload sees it. It is the proxy's only way to listen, to dial and to
// learn where a connection was headed.
type Network interface {
	Listen(port uint16) (Listener, error)
	// Dial connects from the workload to anywhere, past its own sidecar.
	Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error)
	// DialApp connects to the workload's own app, at the address that a caller dialled.
	DialApp(ctx context.Context, address netip.AddrPort) (net.Conn, error)
	Resolve(ctx context.Context, host string) ([]netip.Addr, error)
}

// Listener accepts connections. After Close, Accept returns [net.ErrClosed].
type Listener interface {
	Accept() (Accepted, error)
	Close() error
}

// Accepted is a connection and its addresses, as they were before any redirection.
type Accepted struct {
	Conn                net.Conn
	Source, Destination netip.AddrPort
}
