package capture

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/proxy"
)

// Network is the kernel's network, as the proxy in a pod sees it. It implements [proxy.Network].
type Network struct {
	// Addresses are the pod's.
	Addresses []netip.Addr
}

// Listen opens a port on every address, in both families where the kernel has them.
func (Network) Listen(port uint16) (proxy.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // its sockets do not tell their original destination
	socket, err := config.Listen(context.Background(), "tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return nil, err
	}
	tcp, _ := socket.(*net.TCPListener)
	return listener{tcp, port == bootstrap.InboundPort || port == bootstrap.OutboundPort}, nil
}

// Dial implements [proxy.Network]. The rules know the proxy by its user.
func (Network) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address.String())
}

// DialApp implements [proxy.Network]. A neighbour can hand the pod packets for any address, so only
// the pod's own are dialled: never another host's, nor loopback, where an app may trust whoever comes.
func (n Network) DialApp(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if !n.has(address.Addr()) {
		return nil, fmt.Errorf("%s is not an address of this pod", address.Addr())
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: inboundSourceFor(address.Addr()).AsSlice()}, Control: deferPortChoice}
	return dialer.DialContext(ctx, "tcp", address.String())
}

// DialLoopback implements [proxy.LoopbackDialer].
func (n Network) DialLoopback(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address", address.Addr())
	}
	return n.Dial(ctx, address)
}

func (n Network) has(ip netip.Addr) bool {
	if slices.Contains(n.Addresses, ip) {
		return true
	}
	// Kubernetes does not list the addresses of a pod's further interfaces.
	others, _ := net.InterfaceAddrs() // with none known, none is dialled
	return isPodAddress(ip) && slices.ContainsFunc(others, func(other net.Addr) bool {
		subnet, ok := other.(*net.IPNet)
		return ok && subnet.IP.Equal(ip.AsSlice())
	})
}

// Resolve implements [proxy.Network]. It asks only for the families that the pod has.
func (n Network) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	families := "ip"
	if !slices.ContainsFunc(n.Addresses, netip.Addr.Is6) {
		families = "ip4"
	} else if !slices.ContainsFunc(n.Addresses, netip.Addr.Is4) {
		families = "ip6"
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, families, host)
	for i, ip := range addresses {
		addresses[i] = ip.Unmap()
	}
	return addresses, err
}

type listener struct {
	*net.TCPListener
	// captured is set for a port that takes only what the rules have sent there.
	captured bool
}

func (l listener) Accept() (proxy.Accepted, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return proxy.Accepted{}, err
		}
		accepted := proxy.Accepted{Conn: conn, Source: addrPort(conn.RemoteAddr()), Destination: addrPort(conn.LocalAddr())}
		if !l.captured {
			return accepted, nil
		}
		// A connection made straight to this port would be passed on to this port, without end.
		if original, err := originalDestination(conn, accepted.Destination.Addr().Is4()); err == nil && original != accepted.Destination {
			accepted.Destination = original
			return accepted, nil
		}
		conn.Close()
	}
}

// addrPort gives an address as the plan has it: IPv4 as such, and with no zone.
func addrPort(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr)
	full := tcp.AddrPort()
	return netip.AddrPortFrom(full.Addr().Unmap().WithZone(""), full.Port())
}
