// Package loopback is the network of clew up. It plays DNS, kube-proxy and traffic capture for pods
// with virtual addresses, over connections that never leave 127.0.0.1.
package loopback

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/clewmesh/clew/internal/virtual"
)

// ErrRefused is for a virtual address at which nothing listens.
var ErrRefused = errors.New("connection refused")

// Outside is the way to whatever is not in the mesh.
type Outside interface {
	// DialContext is as that of [net.Dialer].
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	// LookupNetIP is as that of [net.Resolver].
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Network joins pods. It is safe for concurrent use.
type Network struct {
	outside Outside
	names   outsideNames
	cluster atomic.Pointer[virtual.Cluster]

	mu   sync.RWMutex
	pods map[netip.Addr]*Pod

	pairing sync.Mutex
	pairs   *net.TCPListener
}

// Listen opens a port on 127.0.0.1, or any free one for 0.
func Listen(port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
}

// Address returns the address that a listener has.
func Address(listener net.Listener) netip.AddrPort { return addrPort(listener.Addr()) }

func addrPort(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String())
	return parsed
}

// New returns a network with no pods.
func New(outside Outside) (*Network, error) {
	pairs, err := Listen(0)
	if err != nil {
		return nil, err
	}
	n := &Network{outside: outside, pods: map[netip.Addr]*Pod{}, pairs: pairs}
	n.cluster.Store(virtual.New(nil))
	return n, nil
}

// Close stops new connections between pods.
func (n *Network) Close() { n.pairs.Close() }

// SetCluster changes what names and Service addresses lead to.
func (n *Network) SetCluster(cluster *virtual.Cluster) { n.cluster.Store(cluster) }

// Cluster returns what was last set.
func (n *Network) Cluster() *virtual.Cluster { return n.cluster.Load() }

// pair returns the two ends of a new TCP connection. A connection from any other process is closed,
// so that none can pose as a pod.
func (n *Network) pair() (near, far net.Conn, err error) {
	n.pairing.Lock()
	defer n.pairing.Unlock()
	if near, err = net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(Address(n.pairs))); err != nil {
		return nil, nil, err
	}
	for {
		if far, err = n.pairs.Accept(); err != nil {
			near.Close()
			return nil, nil, err
		}
		if addrPort(far.RemoteAddr()) == addrPort(near.LocalAddr()) {
			return near, far, nil
		}
		far.Close()
	}
}

// Connect returns one end of a new connection, and hands the other to serve.
func (n *Network) Connect(serve func(net.Conn) error) (net.Conn, error) {
	near, far, err := n.pair()
	if err != nil {
		return nil, err
	}
	if err := serve(far); err != nil {
		near.Close()
		far.Close()
		return nil, err
	}
	return near, nil
}

func (n *Network) dial(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error) {
	cluster := n.Cluster()
	backends := cluster.Backends(to)
	if len(backends) == 0 {
		return nil, fmt.Errorf("%s has no endpoints: %w", to, ErrRefused)
	}
	to = backends[rand.N(len(backends))]
	n.mu.RLock()
	pod := n.pods[to.Addr()]
	n.mu.RUnlock()
	switch {
	case pod != nil:
		return pod.connect(ctx, from, to)
	case cluster.IsVirtual(to.Addr()):
		return nil, fmt.Errorf("%s: %w", to, ErrRefused)
	}
	return n.dialOutside(ctx, to)
}
