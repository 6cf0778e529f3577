package ambient

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
)

var proxyProgram = flag.String("proxy", "", "the clew-proxy `binary` that benchmarks measure")

// program returns a copy of that which any user may run.
func program(b *testing.B) string {
	if netnstest.Require(b); *proxyProgram == "" {
		b.Skip("make bench runs this")
	}
	const copied = "/run/clew-proxy"
	// On a disk its pages are the page cache's, as in a cluster, and so the mount.
	writeFile(b, copied, "")
	check(b, syscall.Mount(*proxyProgram, copied, "", syscall.MS_BIND, ""))
	b.Cleanup(func() { check(b, syscall.Unmount(copied, syscall.MNT_DETACH)) })
	return copied
}

func number(b *testing.B, pattern string, text []byte) float64 {
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		b.Fatalf("%s is not in:\n%s", pattern, text)
	}
	n, err := strconv.ParseFloat(string(match[1]), 64)
	check(b, err)
	return n
}

// BenchmarkIdlePods reports the anonymous memory of a node proxy with 50 pods, each behind a Service.
func BenchmarkIdlePods(b *testing.B) {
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
	for b.Loop() {
		time.Sleep(rest)
	}
	usage, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", proxy.Process.Pid))
	check(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(number(b, `Anonymous: +(\d+) kB`, usage)/1024, "MiB-private")
}

// contender is a way from a client to a server.
type contender struct {
	unit    string
	client  *netnstest.Pod
	to      netip.AddrPort
	proxies []*process
	costs   []float64
}

func (c *contender) cpu(b *testing.B) (nanoseconds float64) {
	for _, p := range c.proxies {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
		check(b, err)
		for _, thread := range threads {
			if text, err := os.ReadFile(thread); err == nil { // or it has just ended
				nanoseconds += number(b, `^(\d+)`, text)
			}
		}
	}
	return nanoseconds
}

func (c *contender) measure(b *testing.B) {
	var output []byte
	before := c.cpu(b)
	check(b, c.client.Do(func() (err error) {
		output, err = exec.Command("wrk", "-t1", "-c32", "-d1s", "http://"+c.to.String()).CombinedOutput()
		return err
	}))
	if regexp.MustCompile("Non-2xx|Socket errors").Match(output) {
		b.Fatalf("%s", output)
	}
	c.costs = append(c.costs, (c.cpu(b)-before)/1000/number(b, `(\d+) requests in`, output))
}

func (c *cluster) startSidecar(binary, name string) (*netnstest.Pod, *process) {
	p := netnstest.NewPod(c.t, c.addresses[name])
	settings, err := json.Marshal(bootstrap.Capture{AllInbound: true, OutboundRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}})
	check(c.t, err)
	capturing, serving := exec.Command(binary, "capture"), exec.Command(binary, "proxy", "sidecar")
	capturing.Env = []string{bootstrap.CaptureVariable + "=" + string(settings)}
	check(c.t, p.Do(capturing.Run))
	serving.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: bootstrap.ProxyUser, Gid: bootstrap.ProxyUser}}
	proxy := c.run(p, name, serving)
	eventually(c.t, "the sidecar is ready", proxy.isReady)
	return p, proxy
}

// BenchmarkRequests reports the proxies' CPU for a request with mutual TLS, as medians of rounds taken in turn.
func BenchmarkRequests(b *testing.B) {
	netnstest.RequireUsers(b)
	binary := program(b)
	c := newCluster(b, []string{"web", "api", "local", "old/web", "old/api"}, configtest.Object("PeerAuthentication", "istio-system/default", "mtls: {mode: STRICT}"))
	near, far := c.newHost(), c.newHost()
	nearProxy, farProxy := near.startProxy(binary), far.startProxy(binary)
	near.label(bootstrap.AmbientDataplane)
	far.label(bootstrap.AmbientDataplane)
	web := near.runPod("web")
	awaitCapture(web, far.runPod("api"), near.runPod("local"))
	client, first := c.startSidecar(binary, "old/web")
	server, second := c.startSidecar(binary, "old/api")
	(&pod{Pod: server, host: far}).serve(appPort, tellCaller("api"))

	contenders := []*contender{
		{unit: "µs/two-sidecars", client: client, to: c.service("old/api"), proxies: []*process{first, second}},
		{unit: "µs/two-nodes", client: web.Pod, to: c.service("api"), proxies: []*process{nearProxy, farProxy}},
		{unit: "µs/one-node", client: web.Pod, to: c.service("local"), proxies: []*process{nearProxy}},
	}
	for b.Loop() {
		for _, each := range contenders {
			each.measure(b)
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, each := range contenders {
		slices.Sort(each.costs)
		b.ReportMetric(each.costs[len(each.costs)/2], each.unit)
	}
}
