package capture_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
)

func TestConnectionsReachTheProxyWithTheirOriginalDestination(t *testing.T) {
	inEachFamily(t, func(_ *testing.T, r *rig) {
		r.apply(everything)
		r.call(fromNode, r.pod, 80).reaches("inbound")
		r.call(fromNode, r.pod, 4660).reaches("inbound")
		r.call(r.fromApp, r.node, 81).reaches("outbound")
		r.call(r.fromApp, r.node, bootstrap.OutboundPort).reaches("outbound")
	})
}

func TestWhatStaysInThePodIsNotCaptured(t *testing.T) {
	inEachFamily(t, func(_ *testing.T, r *rig) {
		r.apply(everything)
		r.call(r.fromApp, r.localhost, 80).reaches("app")
		r.call(r.fromApp, r.pod, 80).reaches("app")
	})
}

func TestTheProxyPassesButMeetsItselfAtItsOwnPod(t *testing.T) {
	inEachFamily(t, func(_ *testing.T, r *rig) {
		r.apply(everything)
		for _, proxy := range []caller{r.as(bootstrap.ProxyUser, 5), r.as(5, bootstrap.ProxyUser)} {
			r.call(proxy, r.node, 80).reaches("node")
			r.call(proxy, r.localhost, 80).reaches("app")
			r.call(proxy, r.pod, 80).reaches("inbound")
		}
		r.call(r.as(5, 5), r.node, 80).reaches("outbound")
	})
}

func TestSettingsChooseWhatIsCaptured(t *testing.T) {
	node, port80 := prefixes("192.0.2.0/31", "2001:db8::/127"), []uint16{80}
	// Each case says who takes the connections to ports 80 and 81 of the pod, and then of the node.
	cases := []struct {
		name     string
		settings bootstrap.Capture
		want     string
	}{
		{"nothing", bootstrap.Capture{}, "app app node node"},
		{"some ports", bootstrap.Capture{InboundPorts: []uint16{80, 80}, OutboundPorts: []uint16{81}}, "inbound app node outbound"},
		{"excluded ports", bootstrap.Capture{AllInbound: true, ExcludeInboundPorts: port80, OutboundRanges: everywhere, ExcludeOutboundPorts: port80}, "app inbound node outbound"},
		{"an exclusion wins", bootstrap.Capture{InboundPorts: port80, ExcludeInboundPorts: port80, OutboundPorts: port80, ExcludeOutboundRanges: node}, "app app node node"},
		{"a range", bootstrap.Capture{OutboundRanges: node}, "app app outbound outbound"},
		{"ranges on both sides", bootstrap.Capture{OutboundRanges: prefixes("192.0.2.0/32", "192.0.2.2/31", "2001:db8::/128", "2001:db8::2/127")}, "app app node node"},
		{"ranges that overlap and touch", bootstrap.Capture{OutboundRanges: slices.Concat(node, node, prefixes("192.0.2.9/24", "192.0.1.0/24", "2001:db8::9/32", "2001:db7::/32"))}, "app app outbound outbound"},
		{"an excluded range", bootstrap.Capture{OutboundRanges: everywhere, ExcludeOutboundRanges: node}, "app app node node"},
		{"an excluded interface", bootstrap.Capture{AllInbound: true, OutboundRanges: everywhere, ExcludeInterfaces: []string{netnstest.Interface}}, "app app node node"},
		{"a pattern of interfaces", bootstrap.Capture{AllInbound: true, OutboundRanges: everywhere, ExcludeInterfaces: []string{"et+"}}, "app app node node"},
		{"another interface", bootstrap.Capture{AllInbound: true, OutboundRanges: everywhere, ExcludeInterfaces: []string{"eth"}}, "inbound inbound outbound outbound"},
		{"a virtual interface", bootstrap.Capture{AllInbound: true, OutboundPorts: port80, VirtualInterfaces: []string{netnstest.Interface}}, "outbound app outbound node"},
	}
	inEachFamily(t, func(t *testing.T, r *rig) {
		// One pod serves for all, so each case also shows that nothing is left of the one before.
		for _, c := range cases {
			t.Log(c.name)
			r.apply(c.settings)
			want := strings.Fields(c.want)
			r.call(fromNode, r.pod, 80).reaches(want[0])
			r.call(fromNode, r.pod, 81).reaches(want[1])
			r.call(r.fromApp, r.node, 80).reaches(want[2])
			r.call(r.fromApp, r.node, 81).reaches(want[3])
		}
	})
}

func TestALoopbackRangeIsCapturedWhenAskedFor(t *testing.T) {
	r := newRig(t, pod4)
	r.apply(bootstrap.Capture{OutboundRanges: prefixes("0.0.0.0/0", "127.0.0.0/16")})
	r.call(r.fromApp, netip.MustParseAddr("127.0.2.3"), 80).reaches("outbound")
	r.call(r.fromApp, netip.MustParseAddr("127.1.2.3"), 80).reaches("app")
	r.call(r.fromApp, r.localhost, 80).reaches("app")
}

func TestTheProxysOwnPortsAreNeverCaptured(t *testing.T) {
	inEachFamily(t, func(_ *testing.T, r *rig) {
		ports := []uint16{bootstrap.StatusPort, bootstrap.HealthPort, bootstrap.MetricsPort}
		r.apply(bootstrap.Capture{InboundPorts: ports})
		for _, port := range ports {
			go serve(r.Listen(fmt.Sprint(":", port)), "status")
			r.call(fromNode, r.pod, port).reaches("status")
		}
	})
}

func TestUDPIsLeftAlone(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		r.apply(everything)
		server, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(r.node, 53)))
		check(t, err)
		defer server.Close()
		client, err := r.DialContext(t.Context(), "udp", server.LocalAddr().String())
		check(t, err)
		defer client.Close()
		fmt.Fprint(client, "?")
		check(t, server.SetDeadline(time.Now().Add(patience)))
		_, err = server.Read(make([]byte, 1))
		check(t, err)
	})
}

func TestRunningAgainDisturbsNoConnection(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		settings := bootstrap.Capture{AllInbound: true, ExcludeInboundPorts: []uint16{81}, OutboundRanges: everywhere, ExcludeOutboundPorts: []uint16{81}}
		r.apply(settings)
		open := []call{
			r.call(fromNode, r.pod, 80).reaches("inbound"), r.call(r.fromApp, r.node, 80).reaches("outbound"),
			r.call(fromNode, r.pod, 81).reaches("app"), r.call(r.fromApp, r.node, 81).reaches("node"),
		}
		tracked := r.tracked()
		r.apply(settings)
		if now := r.tracked(); now != tracked || now < len(open) {
			t.Errorf("%d connections were tracked, and now %d are", tracked, now)
		}
		for _, c := range open {
			if !c.isAlive() {
				t.Errorf("the connection to %s has broken", c.to)
			}
		}
		r.call(fromNode, r.pod, 80).reaches("inbound")
	})
}

func TestOldConntrackStateLetsNoConnectionSkipCapture(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		r.apply(bootstrap.Capture{InboundPorts: []uint16{81}})
		captured := r.call(fromNode, r.pod, 81).reaches("inbound")
		in, out := r.call(fromNode, r.pod, 80).reaches("app"), r.call(r.fromApp, r.node, 80).reaches("node")
		r.apply(everything)
		if in.isAlive() || out.isAlive() {
			t.Error("a connection from before goes on past the proxy")
		}
		if !captured.isAlive() {
			t.Error("a connection to the proxy has broken")
		}
	})
}

func TestAnOldAttemptLetsNoNewConnectionSkipCapture(t *testing.T) {
	inEachFamily(t, func(t *testing.T, r *rig) {
		r.apply(bootstrap.Capture{})
		// The node drops what is for a port whose queue is full, so the attempt stays in conntrack.
		to := netip.AddrPortFrom(r.node, 82)
		full, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(to))
		check(t, err)
		defer full.Close()
		raw, err := full.SyscallConn()
		check(t, err)
		check(t, raw.Control(func(fd uintptr) { check(t, syscall.Listen(int(fd), 0)) }))
		filler, err := net.Dial("tcp", to.String())
		check(t, err)
		defer filler.Close()

		samePort := net.Dialer{LocalAddr: &net.TCPAddr{Port: 20000}, Timeout: 100 * time.Millisecond}
		if err := r.Do(func() error { _, err := samePort.Dial("tcp", to.String()); return err }); err == nil {
			t.Fatal("the attempt was answered")
		}
		full.Close()
		r.apply(everything)
		r.callWith(r.fromApp, samePort, to).reaches("outbound")
	})
}

func TestOthersRulesStay(t *testing.T) {
	r := newRig(t, pod4)
	check(t, r.Do(func() error {
		var conn nftables.Conn
		conn.AddTable(&nftables.Table{Name: "theirs", Family: nftables.TableFamilyIPv4})
		return conn.Flush()
	}))
	r.apply(everything)
	check(t, r.Do(func() error { _, err := new(nftables.Conn).ListTable("theirs"); return err }))
}

func TestTheLargestSettingsFit(t *testing.T) {
	r, settings := newRig(t, pod6, pod4), bootstrap.Capture{OutboundRanges: everywhere}
	for i := range 1997 {
		settings.ExcludeOutboundRanges = append(settings.ExcludeOutboundRanges, netip.MustParsePrefix(fmt.Sprintf("2001:%x::/48", i)))
	}
	for i := range 16 {
		settings.ExcludeInterfaces = append(settings.ExcludeInterfaces, fmt.Sprint("net", i))
	}
	settings.ExcludeOutboundRanges = append(settings.ExcludeOutboundRanges, netip.PrefixFrom(r.node, 128))
	r.apply(settings)
	r.call(r.fromApp, r.node, 80).reaches("node")
	r.call(r.fromApp, r.node.Next(), 80).reaches("outbound")
}

func TestAsManyLoopbackRangesFit(t *testing.T) {
	r, settings := newRig(t, pod4), bootstrap.Capture{}
	for i := range 2000 {
		settings.OutboundRanges = append(settings.OutboundRanges, netip.PrefixFrom(netip.AddrFrom4([4]byte{127, byte(1 + i>>8), byte(i), 1}), 32))
	}
	for i := range 16 {
		settings.VirtualInterfaces = append(settings.VirtualInterfaces, fmt.Sprint("net", i))
	}
	settings.DNS = true
	r.apply(settings)
	r.call(r.fromApp, netip.MustParseAddr("127.2.7.1"), 80).reaches("outbound")
	r.call(r.fromApp, netip.MustParseAddr("127.2.7.2"), 80).reaches("app")
}

func TestBadSettingsAreNamedAndChangeNothing(t *testing.T) {
	r := newRig(t, pod4)
	r.apply(everything)
	for want, settings := range map[string]bootstrap.Capture{
		`"sixteen-letters-" is not the name of an interface`: {VirtualInterfaces: []string{"sixteen-letters-"}},
		"a range of addresses is empty":                      {OutboundRanges: make([]netip.Prefix, 1)},
		"2001 ports and ranges are over the limit of 2000":   {InboundPorts: make([]uint16, 2001)},
	} {
		if err := capture.Apply(capture.Namespace(r.Path()), settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	r.call(fromNode, r.pod, 80).reaches("inbound")
}

func TestCaptureNeedsNetAdminAndNothingElse(t *testing.T) {
	r := newRig(t, pod6, pod4)
	applyWith := func(capabilities uint32) error {
		return r.Do(func() error {
			sets := [2]unix.CapUserData{{Effective: capabilities, Permitted: capabilities}}
			if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
				return err
			}
			return capture.Apply(capture.Own, everything)
		})
	}
	if err := applyWith(0); err == nil || !strings.Contains(err.Error(), "needs the capability NET_ADMIN") {
		t.Error(err)
	}
	check(t, applyWith(1<<unix.CAP_NET_ADMIN))
	r.call(fromNode, r.pod, 80).reaches("inbound")
}
