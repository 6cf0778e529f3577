package ambient

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

var programs = flag.String("programs", "", "the `folder` that has clew-proxy, for benchmarks")

func program(b *testing.B) string {
	if netnstest.Require(b); *programs == "" {
		b.Skip("make bench runs this")
	}
	return podtest.Expose(b, filepath.Join(*programs, "clew-proxy"), "clew-proxy")
}

// BenchmarkAmbientMemory has each pod behind a Service.
func BenchmarkAmbientMemory(b *testing.B) {
	const pods, rest = 50, 5 * time.Second
	var names []string
	for i := range pods {
		names = append(names, fmt.Sprint("app-", i))
	}
	binary, h := program(b), newCluster(b, names, strict).newHost()
	proxy := h.startProxy(binary)
	h.label(bootstrap.AmbientDataplane)
	for _, name := range names {
		awaitCapture(h.runPod(name))
	}
	time.Sleep(rest)
	used := proxy.Memory()
	measure.Table(fmt.Sprintf("A node proxy with %d idle pods", pods), []string{"PRIVATE", "RESIDENT"}, []string{measure.MiB(used.Private), measure.MiB(used.Resident)})
}

func BenchmarkAmbientCPU(b *testing.B) {
	binary := program(b)
	c := newCluster(b, []string{"web", "api", "local", "old/web", "old/api"}, configtest.Object("PeerAuthentication", "istio-system/default", "mtls: {mode: STRICT}"))
	near, far := c.newHost(), c.newHost()
	nearProxy, farProxy := near.startProxy(binary), far.startProxy(binary)
	near.label(bootstrap.AmbientDataplane)
	far.label(bootstrap.AmbientDataplane)
	web := near.runPod("web")
	awaitCapture(web, far.runPod("api"), near.runPod("local"))
	client, server := podtest.NewCapturedPod(b, c.addresses["old/web"]), podtest.NewCapturedPod(b, c.addresses["old/api"])
	first, second := podtest.StartSidecar(b, binary, client, "old/web"), podtest.StartSidecar(b, binary, server, "old/api")
	(&pod{Pod: server, host: far}).serve(appPort, tellCaller("api"))

	measure.Race(b, "HTTP/1.1 with mutual TLS, 64 connections", measure.HTTP1(b, 64, len("api from ")),
		measure.Contender{Name: "Two sidecars", Client: client, Address: c.service("old/api"), Host: "api", Target: "/", Proxies: []*podtest.Process{first.Process, second.Process}},
		measure.Contender{Name: "Two node proxies", Client: web.Pod, Address: c.service("api"), Host: "api", Target: "/", Proxies: []*podtest.Process{nearProxy.Process, farProxy.Process}},
		measure.Contender{Name: "One node proxy, for both pods", Client: web.Pod, Address: c.service("local"), Host: "local", Target: "/", Proxies: []*podtest.Process{nearProxy.Process}})
}
