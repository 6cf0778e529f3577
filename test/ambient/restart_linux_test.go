package ambient

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/proxy"
)

func TestNoRequestFailsWhileTheAgentAndTheProxyAreReplaced(t *testing.T) {
	h := newCluster(t, []string{"web", "api"}, strict).newHost()
	old := h.startProxy(self)
	h.label(bootstrap.AmbientDataplane)
	web, api := h.runPod("web"), h.runPod("api")
	begun, finish := make(chan struct{}), make(chan struct{})
	api.serve(70, func(w http.ResponseWriter, _ *http.Request) {
		close(begun)
		<-finish
		fmt.Fprint(w, "slow")
	})
	awaitCapture(web, api)
	slow := make(chan string)
	go func() { slow <- web.get(netip.AddrPortFrom(h.service("api").Addr(), 70), "/") }()
	<-begun

	var calling sync.WaitGroup
	var calls atomic.Int64
	var over atomic.Bool
	defer calling.Wait()
	defer over.Store(true)
	for range 3 {
		calling.Go(func() {
			for !over.Load() && !t.Failed() {
				wantMutual(t, web.get(h.service("api"), "/"), web, api)
				calls.Add(1)
			}
		})
	}
	goOn := func() {
		t.Helper()
		enough := calls.Load() + 50
		eventually(t, "calls go on", func() bool { return calls.Load() > enough || t.Failed() })
	}
	goOn()
	h.stopAgent()
	goOn()
	h.startAgent()
	goOn()
	successor := h.startProxy(self)
	goOn()
	check(t, old.Cmd.Process.Signal(syscall.SIGTERM))
	goOn()
	close(finish)
	if got := <-slow; got != "200 slow" {
		t.Error("the request that was under way:", got)
	}
	if <-old.Ended; !old.ProcessState.Success() {
		t.Error("the old proxy has ended with", old.ProcessState)
	}
	goOn()
	page := fetch(nil, netip.AddrPortFrom(successor.Address, bootstrap.StatusPort).String(), bootstrap.MetricsPath)
	for _, want := range []string{`reporter="source"`, `reporter="destination"`, `clew_pod="shop/api"`, `clew_ambient_pods{state="captured"} 2`} {
		if !strings.Contains(page, want) {
			t.Errorf("%s is not in the metrics:\n%s", want, page)
		}
	}
}

func TestNothingGetsThroughWhileNoProxyRuns(t *testing.T) {
	h := newCluster(t, []string{"web", "api"}).newHost()
	killed := h.startProxy(self)
	h.label(bootstrap.AmbientDataplane)
	h.addresses["outsider"] = netip.MustParseAddr("10.9.0.1")
	web, api, outsider := h.runPod("web"), h.runPod("api"), h.newPod("outsider")
	awaitCapture(web, api)
	killed.Kill()
	wantNoAnswer(t, web.get(api.at(appPort), "/"))
	wantNoAnswer(t, web.get(outsider.at(appPort), "/"))
	wantNoAnswer(t, outsider.get(api.at(appPort), "/"))
	if status(api.at(probePort).String(), "/") != 200 {
		t.Error("the probe fails, and would have the app restarted")
	}
	h.startProxy(self)
	wantMutual(t, web.get(h.service("api"), "/"), web, api)
}

func TestOnePodsLoadDoesNotStarveAnother(t *testing.T) {
	const limit = 3
	h := newCluster(t, []string{"greedy", "web", "api"}).newHost()
	h.embedProxy(proxy.Limits{Connections: limit + 2, Requests: limit})
	h.label(bootstrap.AmbientDataplane)
	h.addresses["outsider"] = netip.MustParseAddr("10.9.0.1")
	greedy, web, api, outsider := h.runPod("greedy"), h.runPod("web"), h.runPod("api"), h.newPod("outsider")
	arrived := make(chan struct{}, limit)
	outsider.serve(80, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	})
	awaitCapture(greedy, web, api)
	send := func() *meshtest.Conn {
		conn := greedy.connect(outsider.at(80))
		conn.Send("GET / HTTP/1.1\r\nHost: outsider\r\n\r\n")
		return conn
	}
	var waiting []*meshtest.Conn
	for range limit {
		waiting = append(waiting, send())
		<-arrived
	}
	for i, want := range []int{503, 503, 0} {
		if reply := send().Reply("GET"); reply.Status != want {
			t.Errorf("over the limit by %d: got %d %q, want %d", i+1, reply.Status, reply.Body, want)
		}
	}
	wantMutual(t, web.get(h.service("api"), "/"), web, api)
	for _, conn := range waiting {
		conn.Close()
	}
	eventually(t, "there is room again", func() bool { return strings.HasPrefix(greedy.get(h.service("api"), "/"), "200") })
}
