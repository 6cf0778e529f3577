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

// LoopbackDialer is a [Network] whose DialApp refuses loopback, as an address that a caller has chosen.
type LoopbackDialer interface {
	// DialLoopback connects to the workload's own app, at an address that the plan has given.
	DialLoopback(ctx context.Context, address netip.AddrPort) (net.Conn, error)
}

// CallerDialer is a [Network] that can show the app its callers' own addresses.
type CallerDialer interface {
	DialAppFrom(ctx context.Context, caller netip.Addr, address netip.AddrPort) (net.Conn, error)
}

// plannedNetwork follows a Sidecar's defaultEndpoint.
type plannedNetwork struct {
	Network
	proxy *Proxy
}

func (n *plannedNetwork) DialApp(ctx context.Context, dialled netip.AddrPort) (net.Conn, error) {
	inbound := n.proxy.engine.Load().Inbound(dialled.Port())
	if dialer, ok := n.Network.(LoopbackDialer); ok && inbound.GetAppAddress() != "" {
		return dialer.DialLoopback(ctx, inbound.App(dialled))
	}
	return n.Network.DialApp(ctx, inbound.App(dialled))
}

// Lookup returns the addresses that the mesh has for a full name, if any.
func (p *Proxy) Lookup(name string) (addresses []netip.Addr) {
	if engine := p.engine.Load(); engine != nil {
		addresses, _ = engine.Lookup(name)
	}
	return addresses
}

// CapturesDNS reports whether the plan has the app's names looked up in the mesh first.
func (p *Proxy) CapturesDNS() bool {
	engine := p.engine.Load()
	return engine != nil && engine.Workload().CapturesDns
}
