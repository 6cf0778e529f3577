package capture_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/proxy"
)

// patience only turns a hang into a failure.
const patience = time.Minute

var (
	pod4, pod6 = netip.MustParseAddr("10.1.0.2"), netip.MustParseAddr("fd01::2")
	everywhere = prefixes("0.0.0.0/0", "::/0")
	everything = bootstrap.Capture{AllInbound: true, OutboundRanges: everywhere}
)

func TestMain(m *testing.M) { os.Exit(netnstest.Main(m)) }

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a pod and its node, with a server on ports 80 and 81 of each. Whoever takes a connection says
// who it is, in one line, and then echoes.
type rig struct {
	*netnstest.Pod
	t       *testing.T
	network capture.Network
	// The addresses are those of the family under test.
	pod, node, localhost, inboundSource netip.Addr
}

// inEachFamily runs a test on pods with one family, and on a pod with both.
func inEachFamily(t *testing.T, test func(*testing.T, *rig)) {
	for name, addresses := range map[string][]netip.Addr{"IPv4": {pod4}, "IPv6": {pod6}, "IPv4 of both": {pod4, pod6}, "IPv6 of both": {pod6, pod4}} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, addresses...)) })
	}
}

func newRig(t *testing.T, addresses ...netip.Addr) *rig {
	r := &rig{Pod: netnstest.NewPod(t, addresses...), t: t, network: capture.Network{Addresses: addresses}, pod: addresses[0]}
	if r.node, r.localhost, r.inboundSource = netnstest.Node6, netip.IPv6Loopback(), netip.MustParseAddr("::6"); r.pod.Is4() {
		r.node, r.localhost, r.inboundSource = netnstest.Node4, netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.6")
	}
	for _, port := range []string{":80", ":81"} {
		go serve(r.Listen(port), "app")
		outside, err := net.Listen("tcp", port)
		check(t, err)
		t.Cleanup(func() { outside.Close() })
		go serve(outside, "node")
	}
	for port, name := range map[uint16]string{bootstrap.InboundPort: "inbound", bootstrap.OutboundPort: "outbound"} {
		listener := r.listenAsProxy(port)
		go func() {
			for accepted, err := listener.Accept(); err == nil; accepted, err = listener.Accept() {
				go greet(accepted.Conn, fmt.Sprint(name, " ", accepted.Destination))
			}
		}()
	}
	return r
}

func (r *rig) listenAsProxy(port uint16) (listener proxy.Listener) {
	check(r.t, r.Do(func() (err error) {
		listener, err = r.network.Listen(port)
		return err
	}))
	r.t.Cleanup(func() { listener.Close() })
	return listener
}

func serve(listener net.Listener, name string) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go greet(conn, name)
	}
}

func greet(conn net.Conn, line string) {
	defer conn.Close()
	fmt.Fprintln(conn, line)
	_, _ = io.Copy(conn, conn) // until the test has closed it
}

func (r *rig) apply(settings bootstrap.Capture) {
	r.t.Helper()
	check(r.t, capture.Apply(capture.Namespace(r.Path()), settings))
}

// call is a connection, and the line that it was greeted with: none if it was refused or closed.
type call struct {
	net.Conn
	to       netip.AddrPort
	greeting string
	t        *testing.T
}

// caller runs what opens a socket in some namespace, as some user.
type caller func(func() error) error

func fromNode(f func() error) error { return f() }

func (r *rig) fromApp(f func() error) error { return r.Do(f) }

func (r *rig) as(user, group int) caller {
	netnstest.RequireUsers(r.t)
	return func(f func() error) error { return r.DoAs(user, group, f) }
}

func (r *rig) call(from caller, ip netip.Addr, port uint16) call {
	return r.callWith(from, net.Dialer{}, netip.AddrPortFrom(ip, port))
}

func (r *rig) callWith(from caller, dialer net.Dialer, to netip.AddrPort) call {
	c := call{to: to, t: r.t}
	dialer.Timeout = patience
	if err := from(func() (err error) {
		c.Conn, err = dialer.Dial("tcp", to.String())
		return err
	}); err != nil {
		r.t.Log(err)
		return c
	}
	r.t.Cleanup(func() { c.Close() })
	c.greeting = c.readLine()
	return c
}

func (c call) readLine() string {
	check(c.t, c.SetDeadline(time.Now().Add(patience)))
	line, err := bufio.NewReader(c).ReadString('\n')
	if os.IsTimeout(err) {
		c.t.Errorf("the connection to %s hangs", c.to)
	}
	return strings.TrimSpace(line)
}

// reaches checks who has taken the call. The proxy must also know where it was headed.
func (c call) reaches(want string) call {
	c.t.Helper()
	if want == "inbound" || want == "outbound" {
		want += " " + c.to.String()
	}
	if c.greeting != want {
		c.t.Errorf("a connection to %s reached %q, want %q", c.to, c.greeting, want)
	}
	return c
}

func (c call) isAlive() bool {
	fmt.Fprintln(c, "ping")
	return c.readLine() == "ping"
}
