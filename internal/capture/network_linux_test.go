package capture_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// dialApp connects as the proxy does for a caller who has dialled the given address.
func (r *rig) dialApp(from caller, ip netip.Addr, port uint16) error {
	return from(func() error {
		conn, err := r.network.DialApp(r.t.Context(), netip.AddrPortFrom(ip, port))
		if err == nil {
			r.t.Cleanup(func() { conn.Close() })
		}
		return err
	})
}

func TestTheAppSeesCallersAtTheInboundSource(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		r.apply(everything)
		app := r.Listen(netip.AddrPortFrom(r.pod, 90).String())
		check(t, r.dialApp(r.as(bootstrap.ProxyUser, bootstrap.ProxyUser), r.pod, 90))
		conn, err := app.Accept()
		check(t, err)
		defer conn.Close()
		if source := netip.MustParseAddrPort(conn.RemoteAddr().String()).Addr(); source != r.inboundSource {
			t.Errorf("the app was called from %s", source)
		}
	})
}

func TestOnlyThePodsOwnAddressesLeadToTheApp(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		r.apply(everything)
		r.Listen(netip.AddrPortFrom(r.localhost, 90).String())
		if r.dialApp(r.fromApp, r.pod, 90) == nil {
			t.Error("an app on localhost was reached by the pod's address")
		}
		for _, ip := range []netip.Addr{r.localhost, r.inboundSource, r.node} {
			if err := r.dialApp(r.fromApp, ip, 80); err == nil || !strings.Contains(err.Error(), "is not an address of this pod") {
				t.Errorf("%s: %v", ip, err)
			}
		}
		// That of a second interface is not among those that Kubernetes lists.
		r.network.Addresses = nil
		check(t, r.dialApp(r.fromApp, r.pod, 80))
	})
}

func TestAConnectionStraightToACapturePortIsClosed(t *testing.T) {
	inEachFamily(t, func(_ *testing.T, r *rig) {
		straight := func() {
			for _, port := range []uint16{bootstrap.InboundPort, bootstrap.OutboundPort} {
				r.call(fromNode, r.pod, port).reaches("")
				r.call(r.fromApp, r.pod, port).reaches("")
				r.call(r.fromApp, r.localhost, port).reaches("")
			}
		}
		straight() // with no conntrack to ask
		r.apply(everything)
		straight()
		r.call(fromNode, r.pod, 80).reaches("inbound")
	})
}

func TestAGatewaysPortNeedsNoCapture(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		listener, to := r.listenAsProxy(8443), netip.AddrPortFrom(r.pod, 8443)
		conn, err := net.Dial("tcp", to.String())
		check(t, err)
		defer conn.Close()
		accepted, err := listener.Accept()
		check(t, err)
		defer accepted.Conn.Close()
		if accepted.Destination != to || accepted.Source.String() != conn.LocalAddr().String() {
			t.Errorf("%s to %s was taken for %s to %s", conn.LocalAddr(), to, accepted.Source, accepted.Destination)
		}
	})
}

// tracked counts the pod's conntrack entries in the family under test.
func (r *rig) tracked() (count int) {
	family := netlink.InetFamily(netlink.FAMILY_V6)
	if r.pod.Is4() {
		family = netlink.FAMILY_V4
	}
	check(r.t, r.Do(func() error {
		flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, family)
		count = len(flows)
		return err
	}))
	return count
}
