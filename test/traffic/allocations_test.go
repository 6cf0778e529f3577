//go:build !race

package traffic

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
)

// wiring is a proxy's network in which one port takes connections as if for one address, and all lead on to next.
type wiring struct {
	net.Listener
	port    uint16
	dialled netip.AddrPort
	next    string
}

func (w wiring) Listen(port uint16) (_ proxy.Listener, err error) {
	if port != w.port {
		w.Listener, err = loopback.Listen(0)
	}
	return w, err
}

func (w wiring) Accept() (proxy.Accepted, error) {
	conn, err := w.Listener.Accept()
	return proxy.Accepted{Conn: conn, Destination: w.dialled}, err
}

func (w wiring) Dial(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", w.next)
}

func (w wiring) DialApp(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return w.Dial(ctx, to)
}

func (wiring) Resolve(context.Context, string) ([]netip.Addr, error) { return nil, nil }

// A hop of HTTP/1.1 makes one copy of each head, the first proxy makes the request's ID, and TLS reads through
// a small object.
func TestARequestAllocatesOnlyForItsHeads(t *testing.T) {
	const request, response = "GET /a HTTP/1.1\r\nHost: api\r\nAccept: */*\r\n\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	listen := func() net.Listener {
		listener, err := loopback.Listen(0)
		must(err)
		t.Cleanup(func() { listener.Close() })
		return listener
	}
	app := listen()
	go func() {
		conn, err := app.Accept()
		for buffer, answer := make([]byte, 4096), []byte(response); err == nil; {
			if _, err = conn.Read(buffer); err == nil {
				_, err = conn.Write(answer)
			}
		}
	}()
	plane, control := meshtest.NewPlane(t, configtest.Read(t, shop(strict(), ruleWith("timeout: 15s"),
		policy("rules: [{from: [{source: {serviceAccounts: [web]}}], to: [{operation: {methods: [GET]}}]}]"))...)), listen()
	plane.Serve(control)
	a, err := agent.Start(agent.Config{
		Address: control.Addr().String(), ServerName: meshtest.PlaneName, Roots: agent.Trust(plane.Root), Token: agent.FixedToken(meshtest.PlaneToken), Report: func(error) {},
	})
	must(err)
	defer a.Close()
	service := netip.AddrPortFrom(plane.Cluster.Resolve("shop", "api").Addresses[0], 80)
	second := wiring{listen(), bootstrap.InboundPort, netip.AddrPortFrom(service.Addr(), 8080), app.Addr().String()}
	first := wiring{listen(), bootstrap.OutboundPort, service, second.Addr().String()}
	for id, network := range map[plan.WorkloadID]wiring{web: first, "shop/api": second} {
		sidecar := a.Add(id, proxy.Config{Network: network})
		must(sidecar.AwaitStart(t.Context()))
		defer sidecar.Shutdown(t.Context())
	}

	conn, err := net.Dial("tcp", first.Addr().String())
	must(err)
	defer conn.Close()
	question, want, got := []byte(request), []byte(response), make([]byte, len(response))
	allocations := testing.AllocsPerRun(2000, func() {
		if _, err = conn.Write(question); err == nil {
			_, err = io.ReadFull(conn, got)
		}
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %q (%v)", got, err)
		}
	})
	if allocations > 7 {
		t.Errorf("a request through two sidecars has allocated %v times", allocations)
	}
}
