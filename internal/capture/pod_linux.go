package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/proxy"
)

// NamespaceOf returns the path of one that is open.
func NamespaceOf(namespace *os.File) Namespace {
	return Namespace(fmt.Sprint("/proc/self/fd/", namespace.Fd()))
}

// Listeners are the descriptors of the sockets that take an ambient pod's connections. They are not
// files, which the runtime would poll, waking a process that only holds them for each connection.
type Listeners struct{ Outbound, Inbound int }

// Listen opens them in a pod.
func Listen(namespace *os.File) (*Listeners, error) {
	outbound, err := listenIn(namespace, bootstrap.OutboundPort)
	if err != nil {
		return nil, err
	}
	inbound, err := listenIn(namespace, bootstrap.InboundPort)
	if err != nil {
		unix.Close(outbound)
		return nil, err
	}
	return &Listeners{outbound, inbound}, nil
}

// Close closes this process's descriptors. Connections are refused once no process has any. l may be nil.
func (l *Listeners) Close() {
	if l != nil {
		unix.Close(l.Outbound)
		unix.Close(l.Inbound)
	}
}

// Same reports whether both are of the same sockets. Either may be nil.
func (l *Listeners) Same(other *Listeners) bool {
	var a, b unix.Stat_t
	return l != nil && other != nil && unix.Fstat(l.Inbound, &a) == nil && unix.Fstat(other.Inbound, &b) == nil && a.Ino == b.Ino
}

func listenIn(namespace *os.File, port int) (int, error) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	fd, err := socketIn(namespace, unix.AF_INET6)
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	} else if errors.Is(err, unix.EAFNOSUPPORT) {
		address = &unix.SockaddrInet4{Port: port}
		fd, err = socketIn(namespace, unix.AF_INET)
	}
	if err == nil {
		err = cmp.Or(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address))
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("listening on port %d of the pod: %w", port, err)
	}
	return fd, nil
}

// socketIn returns a TCP socket that belongs to a namespace, and stays there wherever it is used.
func socketIn(namespace *os.File, domain int) (fd int, err error) {
	file, err := namespace.SyscallConn() // which keeps its descriptor from going to another file meanwhile
	if err != nil {
		return -1, err
	}
	fd, done := -1, make(chan error)
	go func() {
		runtime.LockOSThread()
		var failure error
		closed := file.Control(func(pod uintptr) { fd, failure = visit(int(pod), domain) })
		done <- cmp.Or(closed, failure)
	}()
	err = <-done
	return fd, err
}

// visit unlocks its thread only once that is back where it was. Otherwise the thread ends with its goroutine.
func visit(namespace, domain int) (fd int, err error) {
	home, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(home)
	if err := unix.Setns(namespace, unix.CLONE_NEWNET); err != nil {
		return -1, fmt.Errorf("entering the pod's network namespace, which needs the capability SYS_ADMIN: %w", err)
	}
	fd, err = unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if unix.Setns(home, unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return fd, err
}

// PodNetwork is an ambient pod's network, as a proxy outside it sees it. It implements [proxy.Network]
// and [proxy.CallerDialer].
type PodNetwork struct {
	namespace *os.File
	addresses []netip.Addr
	listeners map[uint16]*net.TCPListener
}

// NewPodNetwork uses the namespace for as long as that is open, and makes its own copies of the listeners.
// addresses are those that the pod has joined with.
func NewPodNetwork(namespace *os.File, addresses []netip.Addr, listeners *Listeners) (*PodNetwork, error) {
	n := &PodNetwork{namespace, addresses, map[uint16]*net.TCPListener{}}
	for port, fd := range map[uint16]int{bootstrap.OutboundPort: listeners.Outbound, bootstrap.InboundPort: listeners.Inbound} {
		socket, err := listenerFrom(fd)
		if err != nil {
			n.StopListening()
			return nil, fmt.Errorf("taking the pod's port %d over: %w", port, err)
		}
		n.listeners[port] = socket
	}
	return n, nil
}

func listenerFrom(fd int) (*net.TCPListener, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(own), "listener")
	defer file.Close()
	socket, err := net.FileListener(file)
	tcp, isTCP := socket.(*net.TCPListener)
	if err == nil && !isTCP {
		socket.Close()
		return nil, errors.New("it is not a TCP socket")
	}
	return tcp, err
}

// StopListening leaves new connections to whoever else has the listeners.
func (n *PodNetwork) StopListening() {
	for _, socket := range n.listeners {
		socket.Close()
	}
}

// Listen implements [proxy.Network].
func (n *PodNetwork) Listen(port uint16) (proxy.Listener, error) {
	if n.listeners[port] == nil {
		return nil, errors.New("an ambient pod has no such port")
	}
	return listener{n.listeners[port], true}, nil
}

// Dial implements [proxy.Network].
func (n *PodNetwork) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return n.dial(ctx, netip.Addr{}, address, proxyMark)
}

// DialApp implements [proxy.Network].
func (n *PodNetwork) DialApp(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return n.DialAppFrom(ctx, address.Addr(), address)
}

// DialAppFrom implements [proxy.CallerDialer]. As for a sidecar, only the pod's own addresses are dialled.
func (n *PodNetwork) DialAppFrom(ctx context.Context, caller netip.Addr, address netip.AddrPort) (net.Conn, error) {
	i := slices.Index(n.addresses, address.Addr())
	if i < 0 {
		return nil, fmt.Errorf("%s is not an address of this pod", address.Addr())
	}
	// Behind these is the proxy itself, which would take a stranger's connection for the app's own.
	if n.listeners[address.Port()] != nil {
		return nil, fmt.Errorf("port %d is the proxy's", address.Port())
	}
	// An app may trust whoever comes from loopback. A link-local address means nothing without its link.
	if !caller.IsGlobalUnicast() {
		caller = inboundSourceFor(address.Addr())
	}
	return n.dial(ctx, caller, netip.AddrPortFrom(aliasOf(i, address.Addr()), address.Port()), appMark)
}

// dial has package net connect a socket of the pod's, which takes the place of the one that it has made.
// from may be the zero value.
func (n *PodNetwork) dial(ctx context.Context, from netip.Addr, to netip.AddrPort, mark int) (net.Conn, error) {
	domain, level, transparent := unix.AF_INET6, unix.SOL_IPV6, unix.IPV6_TRANSPARENT
	if to.Addr().Unmap().Is4() {
		domain, level, transparent = unix.AF_INET, unix.SOL_IP, unix.IP_TRANSPARENT
	}
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		fd, err := socketIn(n.namespace, domain)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, mark); err == nil && from.IsValid() {
			err = cmp.Or(unix.SetsockoptInt(fd, level, transparent, 1), unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1))
		}
		if err != nil {
			return fmt.Errorf("marking a socket, which needs the capability NET_ADMIN: %w", err)
		}
		controlErr := raw.Control(func(own uintptr) { err = unix.Dup3(fd, int(own), unix.O_CLOEXEC) })
		return cmp.Or(controlErr, err)
	}}
	if from.IsValid() {
		dialer.LocalAddr = &net.TCPAddr{IP: from.AsSlice()}
	}
	return dialer.DialContext(ctx, "tcp", to.String())
}

// Resolve implements [proxy.Network]. The query is the proxy's own, not the pod's.
func (n *PodNetwork) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return Network{Addresses: n.addresses}.Resolve(ctx, host)
}
