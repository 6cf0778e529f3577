package ambient

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

// segment is one of TCP, as a pod has put it on its link.
type segment struct {
	from, to netip.Addr
	payload  []byte
}

// listenOnLink returns a function that gives what a pod has sent since.
func listenOnLink(t *testing.T, p *pod) (sent func() []segment) {
	routes, err := netlink.RouteGet(p.Addresses[0].AsSlice())
	check(t, err)
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { unix.Close(socket) })
	// A socket for one protocol gets only what comes in.
	onlyIPv4 := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	check(t, unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: onlyIPv4, Ifindex: routes[0].LinkIndex}))
	return func() (segments []segment) {
		for {
			packet := make([]byte, 1<<16)
			length, err := unix.Read(socket, packet)
			if err != nil {
				return segments
			}
			if tcp := packet[packet[0]&0xf*4 : length]; packet[9] == unix.IPPROTO_TCP {
				segments = append(segments, segment{netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:])), tcp[tcp[12]>>4*4:]})
			}
		}
	}
}

// provedBy returns the identity that a port shows in a handshake.
func provedBy(t *testing.T, address netip.AddrPort, root *x509.Certificate) (identity string) {
	roots := x509.NewCertPool()
	roots.AddCert(root)
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if _, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots}); err != nil {
			return err
		}
		identity = state.PeerCertificates[0].URIs[0].String()
		return context.Canceled // this end has none to show
	}}}
	if _, err := dialer.DialContext(t.Context(), "tcp", address.String()); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	return identity
}

func TestTheWireBetweenNodesCarriesTLSWithEachPodsIdentity(t *testing.T) {
	c := newCluster(t, []string{"web", "cart", "api", "stock"}, strict)
	near, far := c.newHost(), c.newHost()
	callers, receivers := []*pod{near.runPod("web"), near.runPod("cart")}, []*pod{far.runPod("api"), far.runPod("stock")}
	for _, h := range []*host{near, far} {
		h.startProxy(self)
		h.label(bootstrap.AmbientDataplane)
	}
	all := slices.Concat(callers, receivers)
	awaitCapture(all...)
	var links []func() []segment
	for _, p := range all {
		links = append(links, listenOnLink(t, p))
	}
	const secret = "/a-secret-path"
	for _, from := range callers {
		for _, to := range receivers {
			wantMutual(t, from.get(c.service(to.object.Name), secret), from, to)
		}
	}

	for i, p := range all {
		const handshakeRecord = 22
		greeted := map[netip.Addr]bool{}
		for _, s := range links[i]() {
			if s.from != p.Addresses[0] {
				t.Errorf("%s has sent a packet from %s, which a check of source addresses would drop", p.object.Name, s.from)
			}
			if bytes.Contains(s.payload, []byte(secret)) || bytes.Contains(s.payload, []byte("HTTP/1.1")) {
				t.Errorf("%s has sent plain text: %q", p.object.Name, s.payload)
			}
			if _, begun := greeted[s.to]; !begun && len(s.payload) > 0 {
				greeted[s.to] = s.payload[0] == handshakeRecord
			}
		}
		if fmt.Sprint(greeted) != fmt.Sprint(map[netip.Addr]bool{all[2-i/2*2].Addresses[0]: true, all[3-i/2*2].Addresses[0]: true}) {
			t.Errorf("%s has begun with a handshake towards %v", p.object.Name, greeted)
		}
		if got := provedBy(t, p.at(appPort), c.Root); got != identityOf(p.object.Name) {
			t.Errorf("%s proves %q", p.object.Name, got)
		}
	}
}

func TestAReplyToOnePodNeverUsesAnothersConnection(t *testing.T) {
	names := []string{"api", "a", "b", "c"}
	h := newCluster(t, names, strict, configtest.Object("DestinationRule", "api", "host: api, trafficPolicy: {connectionPool: {http: {h2UpgradePolicy: UPGRADE}}}")).newHost()
	h.startProxy(self)
	h.label(bootstrap.AmbientDataplane)
	api := h.runPod("api")
	awaitCapture(api)
	var calling sync.WaitGroup
	for _, name := range names[1:] {
		caller := h.runPod(name)
		awaitCapture(caller)
		for _, to := range []netip.AddrPort{h.service("api"), api.at(appPort)} {
			calling.Go(func() {
				for range 30 {
					wantMutual(t, caller.get(to, "/"), caller, api)
				}
			})
		}
	}
	calling.Wait()
}

func TestAnAppSeesTheRealAddressOfAnyCallerOverTCP(t *testing.T) {
	h := newCluster(t, []string{"web", "api"}).newHost()
	h.startProxy(self)
	h.label(bootstrap.AmbientDataplane)
	h.addresses["outsider"] = netip.MustParseAddr("10.9.0.1")
	web, api, outsider := h.runPod("web"), h.runPod("api"), h.newPod("outsider")
	listener := api.Listen(":90")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			all, _ := io.ReadAll(conn)
			fmt.Fprint(conn, string(all), " from ", conn.RemoteAddr().(*net.TCPAddr).IP)
			conn.Close()
		}
	}()
	awaitCapture(web, api)
	for caller, to := range map[*pod]netip.AddrPort{web: netip.AddrPortFrom(h.service("api").Addr(), 90), outsider: api.at(90)} {
		conn := caller.connect(to)
		conn.Send("ping")
		if check(t, conn.CloseWrite()); conn.Rest() != "ping from "+caller.Addresses[0].String() {
			t.Errorf("the app has not seen the address of %s", caller.object.Name)
		}
	}
	if got := web.get(outsider.at(appPort), "/"); !strings.HasPrefix(got, "200 outsider from "+web.Addresses[0].String()) {
		t.Error("outside the mesh:", got)
	}
}

func TestAStrangerCannotBorrowAPodsWayOut(t *testing.T) {
	h := newCluster(t, []string{"web", "api"}, configtest.Object("Service", "lure", "selector: {app: api}, ports: [{name: http, port: 15001, targetPort: 8080}]")).newHost()
	h.startProxy(self)
	h.label(bootstrap.AmbientDataplane)
	h.addresses["outsider"] = netip.MustParseAddr("10.9.0.1")
	web, api, outsider := h.runPod("web"), h.runPod("api"), h.newPod("outsider")
	awaitCapture(web, api)
	for _, port := range []uint16{bootstrap.OutboundPort, bootstrap.InboundPort} {
		conn := outsider.connect(web.at(port))
		conn.Send("GET / HTTP/1.1\r\nHost: lure\r\n\r\n")
		if reply := conn.Reply("GET"); reply.Status == 200 {
			t.Errorf("through port %d: %s", port, reply.Body)
		}
	}
}
