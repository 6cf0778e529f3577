package traffic

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
)

// farPod is a pod with a long way to one other. While crossing is set, what that one sends is still
// on its way, until a request has left in the other direction.
type farPod struct {
	*loopback.Pod
	from     netip.Addr
	crossing atomic.Bool
}

func (p *farPod) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	conn, err := p.Pod.Dial(ctx, address)
	if err == nil && address.Addr() == p.from {
		conn = farConn{conn, &p.crossing}
	}
	return conn, err
}

type farConn struct {
	net.Conn
	crossing *atomic.Bool
}

func (c farConn) Read(b []byte) (int, error) {
	if c.crossing.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Read(b)
}

func (c farConn) Write(b []byte) (int, error) {
	if c.crossing.Swap(false) {
		return len(b), nil // nobody is left to read it
	}
	return c.Conn.Write(b)
}

// appAt is the server at an address, on whichever port it is asked for.
type appAt string

func (a appAt) Dial(ctx context.Context, _ uint16) (net.Conn, error) {
	return meshtest.LoopbackOnly{}.DialContext(ctx, "tcp", string(a))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAPostThatCrossesASidecarsExitGoesToAnotherEndpoint(t *testing.T) {
	var atLeaver, atStayer atomic.Int64
	leaverApp, stayerApp := appAt(httpServer(t, echoBody(&atLeaver))), appAt(httpServer(t, echoBody(&atStayer)))

	plane, listener := meshtest.NewPlane(t, replicas(t, 2, 0, 1)), must(loopback.Listen(0))
	plane.Serve(listener)
	network := must(loopback.New(meshtest.LoopbackOnly{}))
	defer network.Close()
	network.SetCluster(plane.Cluster)
	a := must(agent.Start(agent.Config{
		Address: listener.Addr().String(), ServerName: meshtest.PlaneName,
		Roots: agent.Trust(plane.Root), Token: agent.FixedToken(meshtest.PlaneToken), Report: func(err error) { t.Log(err) },
	}))
	defer a.Close()
	pod := func(id plan.WorkloadID, app loopback.App) *loopback.Pod {
		return network.AddPod(must(plane.Cluster.Workload(id)), app)
	}
	run := func(id plan.WorkloadID, pod proxy.Network) *proxy.Proxy {
		w := a.Add(id, proxy.Config{Network: pod})
		t.Cleanup(func() { w.Shutdown(t.Context()) })
		if !meshtest.Eventually(func() bool { return w.Ready() == nil }) {
			t.Fatal(w.Ready())
		}
		return w.Proxy
	}
	leaverPod := pod("shop/api-0", leaverApp)
	caller := &farPod{Pod: pod(web, nil), from: leaverPod.IP()}
	leaver := run("shop/api-0", leaverPod)
	run("shop/api-1", pod("shop/api-1", stayerApp))
	run(web, caller)

	conn := meshtest.Wrap(t, must(caller.DialAsApp(t.Context(), netip.AddrPortFrom(plane.Cluster.Resolve("shop", "api").Addresses[0], 80))))
	defer conn.Close()
	var sent int64
	postUntil := func(done func() bool) {
		for ; !done() && !t.Failed(); sent++ {
			wantReply(t, roundTrip(conn, post("a")), 200, "a")
		}
	}
	postUntil(func() bool { return atLeaver.Load() > 0 })
	caller.crossing.Store(true)
	leaver.Shutdown(t.Context())
	postUntil(func() bool { return !caller.crossing.Load() })
	if delivered := atLeaver.Load() + atStayer.Load(); delivered != sent {
		t.Errorf("%d POSTs were delivered %d times", sent, delivered)
	}
}
