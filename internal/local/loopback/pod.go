package loopback

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/proxy"
)

// maxNameLength is that of DNS.
const maxNameLength = 253

// App is what runs in a pod.
type App interface {
	// Dial connects to one of the app's ports, as its pod declares them.
	Dial(ctx context.Context, port uint16) (net.Conn, error)
}

// Pod is one workload's place in the network. It implements [proxy.Network].
type Pod struct {
	network   *Network
	ip        netip.Addr
	namespace string
	proxy     config.Proxy
	app       App

	mu        sync.Mutex
	listeners map[uint16]*listener
}

// AddPod puts a workload at its address, in place of whatever was there.
func (n *Network) AddPod(w *config.Workload, app App) *Pod {
	p := &Pod{network: n, ip: w.Spec.IP(), namespace: w.Namespace, proxy: w.Spec.Proxy, app: app, listeners: map[uint16]*listener{}}
	if p.proxy == config.SidecarProxy {
		// Callers may hear of a new pod before its sidecar is up. They wait for it rather than fail.
		p.listeners[bootstrap.InboundPort], p.listeners[bootstrap.OutboundPort] = newListener(), newListener()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pods[p.ip] = p
	return p
}

// Remove takes the pod out of the network. Its connections stay.
func (p *Pod) Remove() {
	p.network.mu.Lock()
	if p.network.pods[p.ip] == p {
		delete(p.network.pods, p.ip)
	}
	p.network.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.listeners {
		l.Close()
	}
}

// IP returns the pod's address.
func (p *Pod) IP() netip.Addr { return p.ip }

// Listen implements [proxy.Network].
func (p *Pod) Listen(port uint16) (proxy.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.listeners[port]; l == nil || l.isClosed() {
		p.listeners[port] = newListener()
	}
	return p.listeners[port], nil
}

// Dial implements [proxy.Network].
func (p *Pod) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return p.network.dial(ctx, p.ip, address)
}

// DialApp implements [proxy.Network].
func (p *Pod) DialApp(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return p.app.Dial(ctx, address.Port())
}

// Resolve implements [proxy.Network]. A name that the cluster lacks gets a placeholder address.
func (p *Pod) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if len(host) > maxNameLength {
		return nil, fmt.Errorf("the name is longer than %d characters", maxNameLength)
	}
	found := p.network.Cluster().Resolve(p.namespace, host)
	if len(found.Addresses) > 0 {
		return found.Addresses, nil
	}
	// A ServiceEntry with a range goes by the real address.
	if found.Within.IsValid() {
		if addresses, _ := p.network.outside.LookupNetIP(ctx, "ip", string(found.Name)); len(addresses) > 0 {
			return []netip.Addr{addresses[0].Unmap()}, nil
		}
	}
	return []netip.Addr{p.network.names.address(string(found.Name))}, nil
}

// DialAsApp connects as the pod's app would: through its sidecar, if it has one.
func (p *Pod) DialAsApp(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if p.proxy != config.SidecarProxy {
		return p.Dial(ctx, address)
	}
	return p.network.Connect(func(conn net.Conn) error {
		return p.deliver(bootstrap.OutboundPort, proxy.Accepted{Conn: conn, Source: netip.AddrPortFrom(p.ip, 0), Destination: address})
	})
}

// Arrive hands a gateway a connection from outside the cluster. With an error, the caller keeps it.
func (p *Pod) Arrive(conn net.Conn, port uint16) error {
	return p.deliver(port, proxy.Accepted{Conn: conn, Source: addrPort(conn.RemoteAddr()), Destination: netip.AddrPortFrom(p.ip, port)})
}

func (p *Pod) connect(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error) {
	port := to.Port()
	switch p.proxy {
	case config.NoProxy:
		return p.app.Dial(ctx, port)
	case config.SidecarProxy:
		port = bootstrap.InboundPort
	case config.GatewayProxy:
	}
	return p.network.Connect(func(conn net.Conn) error {
		return p.deliver(port, proxy.Accepted{Conn: conn, Source: netip.AddrPortFrom(from, 0), Destination: to})
	})
}

func (p *Pod) deliver(port uint16, accepted proxy.Accepted) error {
	p.mu.Lock()
	l := p.listeners[port]
	p.mu.Unlock()
	if l == nil || !l.offer(accepted) {
		return fmt.Errorf("%s: %w", accepted.Destination, ErrRefused)
	}
	return nil
}
