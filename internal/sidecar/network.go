package sidecar

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/proxy"
)

func (c Config) network() proxy.Network {
	kernel := capture.Network{Addresses: c.Addresses}
	if c.Explicit || c.Proxyless {
		return explicitNetwork{kernel}
	}
	return kernel
}

// explicitNetwork is that of a pod without capture. It asks for nothing but plain sockets, since a
// sandbox's kernel may have no more.
type explicitNetwork struct{ capture.Network }

func (n explicitNetwork) Listen(port uint16) (proxy.Listener, error) {
	address := &net.TCPAddr{Port: int(port)}
	if port == bootstrap.OutboundPort {
		address.IP = net.IPv4(127, 0, 0, 1) // whoever reaches it acts with the pod's identity
	}
	socket, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	return explicitListener{socket}, nil
}

func (n explicitNetwork) DialApp(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if !slices.Contains(n.Addresses, address.Addr()) {
		return nil, fmt.Errorf("%s is not an address of this pod", address.Addr())
	}
	return n.Dial(ctx, address)
}

type explicitListener struct{ net.Listener }

func (l explicitListener) Accept() (proxy.Accepted, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return proxy.Accepted{}, err
	}
	return proxy.Accepted{Conn: conn, Source: addrPort(conn.RemoteAddr()), Destination: addrPort(conn.LocalAddr())}, nil
}

func addrPort(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String())
	return netip.AddrPortFrom(parsed.Addr().WithZone(""), parsed.Port())
}
