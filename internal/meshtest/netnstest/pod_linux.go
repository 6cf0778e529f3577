package netnstest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Interface is the one that joins a pod to the node.
const Interface = "eth0"

// Pod is a network namespace that the node routes to, until its test ends.
type Pod struct {
	Addresses []netip.Addr
	namespace netns.NsHandle
	t         testing.TB
}

// NewPod returns a pod with the given addresses. With no IPv6 address among them, it has IPv6 turned off.
func NewPod(t testing.TB, addresses ...netip.Addr) *Pod {
	t.Helper()
	Require(t)
	p := &Pod{Addresses: addresses, t: t}
	p.check(onOwnThread(func() (err error) {
		p.namespace, err = netns.New()
		return err
	}))
	link := &netlink.Veth{
		LinkAttrs: netlink.NewLinkAttrs(), PeerName: Interface, PeerNamespace: netlink.NsFd(p.namespace), PeerTxQLen: -1,
	}
	link.Name = fmt.Sprint("pod", int(p.namespace))
	p.check(netlink.LinkAdd(link))
	t.Cleanup(func() { p.check(errors.Join(netlink.LinkDel(link), p.namespace.Close())) })
	p.check(errors.Join(netlink.LinkSetUp(link), netlink.AddrAdd(link, address(router4)), netlink.AddrAdd(link, address(router6))))
	p.check(p.Do(p.setUp))
	for _, ip := range addresses {
		p.check(netlink.RouteAdd(&netlink.Route{LinkIndex: link.Index, Dst: address(ip).IPNet}))
	}
	return p
}

// The node has these addresses on each pod's link.
var (
	router4 = netip.MustParseAddr("192.0.2.254")
	router6 = netip.MustParseAddr("fe80::1")
)

func (p *Pod) setUp() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	link, err := netlink.LinkByName(Interface)
	if err != nil {
		return err
	}
	errs := []error{sysctl("ipv6/conf/"+Interface+"/accept_dad", "0")}
	if !slices.ContainsFunc(p.Addresses, netip.Addr.Is6) {
		errs = append(errs, sysctl("ipv6/conf/all/disable_ipv6", "1"))
	}
	errs = append(errs, netlink.LinkSetUp(loopback), netlink.LinkSetUp(link))
	for _, ip := range p.Addresses {
		router := router6
		if ip.Is4() {
			router = router4
		}
		errs = append(errs, netlink.AddrAdd(link, address(ip)),
			netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: router.AsSlice(), Flags: int(netlink.FLAG_ONLINK)}))
	}
	return errors.Join(errs...)
}

func (p *Pod) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Path returns that of the pod's namespace.
func (p *Pod) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(p.namespace)) }

// Do calls f inside the pod. Sockets that it opens, and processes that it starts, stay there.
func (p *Pod) Do(f func() error) error {
	return onOwnThread(func() error {
		if err := netns.Set(p.namespace); err != nil {
			return err
		}
		return f()
	})
}

// DoAs is like Do, and has the sockets belong to a user and a group.
func (p *Pod) DoAs(user, group int, f func() error) error {
	return p.Do(func() error {
		if err := errors.Join(unix.Setfsgid(group), unix.Setfsuid(user)); err != nil {
			return err
		}
		return f()
	})
}

// DialContext connects as the pod's app would. address must be an IP address and a port.
func (p *Pod) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = p.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a port in the pod, until the test ends.
func (p *Pod) Listen(address string) (listener net.Listener) {
	p.t.Helper()
	p.check(p.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	p.t.Cleanup(func() { listener.Close() })
	return listener
}

// onOwnThread calls f on a thread that ends with it, so that what f changes of the thread reaches nothing else.
func onOwnThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			result <- f()
			return
		}
		// The first thread cannot end, and is the one that /proc/self shows. It is held while another is found.
		defer runtime.UnlockOSThread()
		result <- onOwnThread(f)
	}()
	return <-result
}
