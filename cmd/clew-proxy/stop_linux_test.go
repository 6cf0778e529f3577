package main

import (
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/sidecar"
)

// slowApp holds a request for /slow until finish is called.
func slowApp(t *testing.T) (app http.HandlerFunc, arrived <-chan struct{}, finish func()) {
	in, out := make(chan struct{}), make(chan struct{})
	finish = sync.OnceFunc(func() { close(out) })
	t.Cleanup(finish)
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(in)
			<-out
		}
		sayOK(w, r)
	}, in, finish
}

// awaitClosed waits until the pod refuses connections to a port.
func (p *pod) awaitClosed(port uint16) {
	p.t.Helper()
	if !meshtest.Eventually(func() bool {
		conn, err := net.Dial("tcp", netip.AddrPortFrom(p.Addresses[0], port).String())
		if err == nil {
			conn.Close()
		}
		return err != nil
	}) {
		p.t.Fatalf("port %d stays open", port)
	}
}

// permissive is the shop with no demand for mutual TLS.
func permissive() []string { return shop(ipv4)[:2] }

func TestSIGTERMBeforeTheFirstPlanExitsZero(t *testing.T) {
	api := newCluster(t, shop(ipv4)...).newPod("shop/api")
	api.serve(sayOK)
	for _, role := range []sidecar.Role{sidecar.Sidecar, sidecar.Gateway} {
		proxy := api.startProxy(role, bootstrap.Proxy{Grace: forever, Drain: forever})
		proxy.output.Await(t, "msg=starting")
		proxy.terminate()
		proxy.exits(0)
	}
}

func TestDrainComesOnlyFromInsideAndLeavesTheAppsOwnCallsAlone(t *testing.T) {
	c := newCluster(t, permissive()...).startControlPlane()
	web, _ := c.startSidecar("shop/web", bootstrap.Proxy{Native: true})
	api, _ := c.startSidecar("shop/api", bootstrap.Proxy{})
	web.serve(sayOK)
	api.serve(sayOK)
	in, out := web.fromNode(8080), web.connect(c.api())
	for _, port := range []uint16{bootstrap.StatusPort, bootstrap.HealthPort, bootstrap.MetricsPort} {
		for _, conn := range []*meshtest.Conn{web.fromNode(port), api.connect(netip.AddrPortFrom(web.Addresses[0], port))} {
			send(conn, "POST", "/drain")
			if status := conn.Reply("POST").Status; status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
				t.Errorf("port %d answered %d", port, status)
			}
		}
	}
	if api.hook("drain").exits(0); isAskedToMoveOn(t, in) {
		t.Fatal("the sidecar was drained from outside its pod")
	}

	web.hook("drain").exits(0)
	if !isAskedToMoveOn(t, in) || !isAskedToMoveOn(t, web.fromNode(8080)) {
		t.Error("a caller was not asked to move on")
	}
	if isAskedToMoveOn(t, out) || isAskedToMoveOn(t, web.connect(c.api())) {
		t.Error("the app's own connection was closed")
	}
}

func TestANativeSidecarFinishesWhatIsUnderWayAndExits(t *testing.T) {
	c := newCluster(t, shop(ipv4)...).startControlPlane()
	web, _ := c.startSidecar("shop/web", bootstrap.Proxy{})
	api, proxy := c.startSidecar("shop/api", bootstrap.Proxy{Native: true, Grace: forever, Drain: forever})
	app, arrived, finish := slowApp(t)
	api.serve(app)
	conn := web.connect(c.api())
	send(conn, "POST", "/slow")
	<-arrived
	proxy.terminate()
	api.awaitClosed(bootstrap.InboundPort)
	finish()
	if reply := conn.Reply("POST"); reply.Body != "ok" {
		t.Errorf("got %+v", reply)
	}
	proxy.exits(0)
}

func TestAPlainSidecarServesItsAppToTheEnd(t *testing.T) {
	c := newCluster(t, shop(ipv4)...).startControlPlane()
	web, proxy := c.startSidecar("shop/web", bootstrap.Proxy{Grace: forever})
	api, _ := c.startSidecar("shop/api", bootstrap.Proxy{})
	api.serve(sayOK)
	app := web.Listen(":8080")
	proxy.terminate()
	proxy.terminate()           // a second signal changes nothing
	time.Sleep(2 * time.Second) // for a sidecar that does not see the app to exit
	conn := web.connect(c.api())
	get(t, conn, "/", 200)
	get(t, web.fromNode(bootstrap.HealthPort), bootstrap.ReadyPath, 200)

	// An open connection is a sign of life too, and the plan is still followed.
	app.Close()
	time.Sleep(2 * time.Second)
	c.Apply(configtest.Read(t, shop(ipv4, configtest.Object("VirtualService", "api", "hosts: [api], http: [{directResponse: {status: 418}}]"))...))
	get(t, conn, "/", 418)
	conn.Close()
	proxy.exits(0)
}

func TestAPlainSidecarStaysForTheDrainButNotPastTheGracePeriod(t *testing.T) {
	c := newCluster(t, shop(ipv4)...).startControlPlane()
	const drain = 2 * time.Second
	_, appless := c.startSidecar("shop/web", bootstrap.Proxy{Grace: forever, Drain: bootstrap.Duration(drain)})
	api, stuck := c.startSidecar("shop/api", bootstrap.Proxy{Grace: bootstrap.Duration(time.Second), Drain: forever})
	app, arrived, _ := slowApp(t)
	api.serve(app)
	send(api.connect(c.api()), "GET", "/slow")
	<-arrived

	start := time.Now()
	appless.terminate()
	stuck.terminate()
	if appless.exits(0); time.Since(start) < drain {
		t.Errorf("it left after %s", time.Since(start))
	}
	wantText(t, stuck.exits(0), "the app may still be running")
}

func TestAGatewayStopsInGoodOrder(t *testing.T) {
	c := newCluster(t, gateway(8001)...).startControlPlane()
	api, _ := c.startSidecar("shop/api", bootstrap.Proxy{})
	app, arrived, finish := slowApp(t)
	api.serve(app)
	door := c.newPod(ingress)

	t.Log("while endpoints are withdrawn")
	proxy := door.startProxy(sidecar.Gateway, bootstrap.Proxy{Grace: forever, Drain: forever})
	door.hook("wait").exits(0)
	open := door.fromNode(8001)
	if isAskedToMoveOn(t, open) {
		t.Error("a client was asked to move on before SIGTERM")
	}
	proxy.terminate()
	get(t, door.fromNode(bootstrap.HealthPort), bootstrap.ReadyPath, 503)
	if !isAskedToMoveOn(t, open) || !isAskedToMoveOn(t, door.fromNode(8001)) {
		t.Error("a client was not asked to move on")
	}
	check(t, proxy.cmd.Process.Kill())
	<-proxy.ended

	t.Log("once that time is over")
	proxy = door.startProxy(sidecar.Gateway, bootstrap.Proxy{Grace: forever})
	door.hook("wait").exits(0)
	conn := door.fromNode(8001)
	send(conn, "POST", "/slow")
	<-arrived
	proxy.terminate()
	door.awaitClosed(8001)
	finish()
	if reply := conn.Reply("POST"); reply.Body != "ok" {
		t.Errorf("got %+v", reply)
	}
	proxy.exits(0)
}

func TestAPodEndsUnderLoadWithNoFailedRequestThoughItsCallerNeverHears(t *testing.T) {
	c := newCluster(t, shop(ipv4, configtest.Pod("spare", "app: api"))...).startControlPlane()
	web, _ := c.startSidecar("shop/web", bootstrap.Proxy{})
	api, proxy := c.startSidecar("shop/api", bootstrap.Proxy{Native: true, Grace: forever})
	spare, _ := c.startSidecar("shop/spare", bootstrap.Proxy{})
	spare.serve(sayOK)
	app := api.serve(sayOK)

	var stop atomic.Bool
	var answered atomic.Int64
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop.Store(true)
	load := func(method string) {
		for range 4 {
			conn := web.connect(c.api())
			clients.Go(func() {
				for ; !stop.Load() && !t.Failed(); answered.Add(1) {
					send(conn, method, "/")
					if reply := conn.Reply(method); reply.Body != "ok" {
						t.Errorf("a %s got %+v", method, reply)
					}
				}
			})
		}
	}
	letRun := func() {
		enough := answered.Load() + 200
		meshtest.Eventually(func() bool { return answered.Load() > enough || t.Failed() })
	}
	load("GET")
	letRun()
	// An app that closes on a POST which it has been handed fails it, with or without a mesh.
	check(t, app.Shutdown(t.Context()))
	load("POST")
	letRun()
	proxy.terminate()
	proxy.exits(0)
	letRun()
}
