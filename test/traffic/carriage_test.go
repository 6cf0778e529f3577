package traffic

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
)

func TestAPoolsTermsEndItsConnections(t *testing.T) {
	server := bilingualServer(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
	for _, protocol := range []string{"HTTP", "HTTP2"} {
		for pool, want := range map[string]int{
			"":                                    1,
			"http: {idleTimeout: 1h}":             1,
			"http: {maxRequestsPerConnection: 2}": 2,
			"http: {idleTimeout: 1ms}":            4,
			"tcp: {maxConnectionDuration: 1ms}":   4,
		} {
			mesh := start(t, "", farEntry(server, protocol, "connectionPool: {"+pool+"}"))
			// On one connection, a request starts only once the last has given back what it held.
			client, connections := versionedClient(t, mesh, web, 1), map[string]bool{}
			for range 4 {
				reply := replyOf(client.Get("http://far.example/"))
				wantStatus(t, reply, 200)
				connections[reply.Body] = true
				time.Sleep(20 * time.Millisecond)
			}
			if len(connections) != want && (want < 4 || len(connections) < 2) {
				t.Errorf("%s with {%s}: %d connections, want %d", protocol, pool, len(connections), want)
			}
		}
	}
}

func TestRequestsAtOnceShareAConnectionUpToMaxConcurrentStreams(t *testing.T) {
	const requests = 6
	for pool, want := range map[string]int{"": 1, "maxConcurrentStreams: 2": 3} {
		var arrived, clients sync.WaitGroup
		arrived.Add(requests)
		from := make(chan string, requests)
		mesh := start(t, "", farEntry(bilingualServer(t, func(_ http.ResponseWriter, r *http.Request) {
			from <- r.RemoteAddr
			arrived.Done()
			arrived.Wait()
		}), "HTTP2", "connectionPool: {http: {"+pool+"}}"))
		connections := map[string]bool{}
		for range requests {
			clients.Go(func() { wantStatus(t, mesh.Get(web, "http://far.example/"), 200) })
		}
		for range requests {
			connections[<-from] = true
		}
		if clients.Wait(); len(connections) != want {
			t.Errorf("with {%s}: %d connections, want %d", pool, len(connections), want)
		}
	}
}

// frameServer begins HTTP/2 on each connection, and then gives onFrame all that it reads.
func frameServer(t *testing.T, onFrame func(*h2.Framer, h2.Frame)) string {
	t.Helper()
	return rawServer(t, func(conn *meshtest.Conn) {
		_, _ = io.ReadFull(conn, make([]byte, len(h2.ClientPreface)))
		framer := h2.NewFramer(conn, conn)
		_ = framer.WriteSettings()
		for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
			onFrame(framer, frame)
		}
	})
}

func TestKeepAliveFindsAServerThatHasGoneSilent(t *testing.T) {
	silent := frameServer(t, func(*h2.Framer, h2.Frame) {})
	mesh := start(t, "", farEntry(silent, "HTTP2", "connectionPool: {http: {http2KeepAlive: {interval: 10ms, timeout: 10ms}}}"))
	wantStatus(t, mesh.Get(web, "http://far.example/"), 503)
}

func TestARefusedStreamIsSentAgainWithItsBody(t *testing.T) {
	const status200 = "\x88"
	var streams, received atomic.Int32
	server := frameServer(t, func(framer *h2.Framer, frame h2.Frame) {
		data, ok := frame.(*h2.DataFrame)
		if !ok {
			return
		}
		switch received.Add(int32(len(data.Data()))); {
		case !data.StreamEnded():
		case streams.Add(1) == 1:
			_ = framer.WriteRSTStream(data.StreamID, h2.ErrCodeRefusedStream)
		default:
			_ = framer.WriteHeaders(h2.HeadersFrameParam{StreamID: data.StreamID, BlockFragment: []byte(status200), EndHeaders: true, EndStream: true})
		}
	})
	client := versionedClient(t, start(t, "", farEntry(server, "HTTP2", "")), web, 1)
	wantStatus(t, replyOf(client.Post("http://far.example/", "text/plain", io.MultiReader(strings.NewReader("hello")))), 200)
	if received.Load() != 2*int32(len("hello")) {
		t.Errorf("the server got %d bytes", received.Load())
	}
}

type noApp struct{}

func (noApp) Dial(context.Context, uint16) (net.Conn, error) { return nil, net.ErrClosed }

// Between the sidecars this is HTTP/2, as it is from the client.
func TestNoPostIsLostOverHTTP2AsPodsLoseTheirAppDrainAndExit(t *testing.T) {
	var delivered atomic.Int64
	app := appAt(httpServer(t, echoBody(&delivered)))
	plane, listener := meshtest.NewPlane(t, replicas(t, 3, 0, 2, configtest.MeshConfig("h2UpgradePolicy: UPGRADE"))), must(loopback.Listen(0))
	plane.Serve(listener)
	network := must(loopback.New(meshtest.LoopbackOnly{}))
	defer network.Close()
	network.SetCluster(plane.Cluster)
	a := must(agent.Start(agent.Config{
		Address: listener.Addr().String(), ServerName: meshtest.PlaneName,
		Roots: agent.Trust(plane.Root), Token: agent.FixedToken(meshtest.PlaneToken), Report: func(err error) { t.Log(err) },
	}))
	defer a.Close()
	run := func(id plan.WorkloadID, app loopback.App) (*loopback.Pod, *proxy.Proxy) {
		pod := network.AddPod(must(plane.Cluster.Workload(id)), app)
		w := a.Add(id, proxy.Config{Network: pod})
		t.Cleanup(func() { w.Shutdown(t.Context()) })
		if !meshtest.Eventually(func() bool { return w.Ready() == nil }) {
			t.Fatal(w.Ready())
		}
		return pod, w.Proxy
	}
	run("shop/api-0", app)
	_, leaver := run("shop/api-1", app)
	run("shop/api-2", noApp{})
	caller, callersProxy := run(web, nil)

	var dials, sent atomic.Int64
	client := clientOver(t, 2, func(ctx context.Context, _ string) (net.Conn, error) {
		dials.Add(1)
		return caller.DialAsApp(ctx, netip.AddrPortFrom(plane.Cluster.Resolve("shop", "api").Addresses[0], 80))
	})
	during := func(change func()) {
		var running sync.WaitGroup
		for range 8 {
			running.Go(func() {
				for range 10 {
					text := fmt.Sprint(sent.Add(1))
					wantReply(t, replyOf(client.Post("http://api/", "text/plain", strings.NewReader(text))), 200, text)
				}
			})
		}
		change()
		running.Wait()
	}
	during(func() {})
	during(leaver.Drain)
	during(func() { leaver.Shutdown(t.Context()) })
	before := dials.Load()
	callersProxy.Drain()
	during(func() {})
	if dials.Load() == before || delivered.Load() != sent.Load() {
		t.Errorf("%d new connections on draining; %d of %d delivered", dials.Load()-before, delivered.Load(), sent.Load())
	}
}
