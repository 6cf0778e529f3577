//go:build faults && linux

package faults

import (
	"flag"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

var soak = flag.Duration("soak", 0, "how long TestSoak lasts")

// gauge is something that must stay flat. It may grow by a tenth, and by slack.
type gauge struct {
	name     string
	slack    float64
	read     func() float64
	readings measure.Series
}

func (m *mesh) gaugesOf(name string, p *podtest.Process, metrics, goroutines string) []*gauge {
	return []*gauge{
		{name: name + ", private MiB", slack: 1, read: func() float64 { return float64(p.Memory().Private) / (1 << 20) }},
		{name: name + ", descriptors", slack: 5, read: func() float64 {
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))
			m.check(err)
			return float64(len(open))
		}},
		{name: name + ", goroutines", slack: 5, read: func() float64 {
			got, err := get(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, metrics)
			m.check(err)
			page, err := meshtest.ParsePage(got.body)
			m.check(err)
			return page[goroutines].GetMetric()[0].GetGauge().GetValue()
		}},
	}
}

// TestSoak keeps routes changing, pods rolling and certificates turning over. It holds the last fifth of the
// time against the second.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("make soak runs this")
	}
	m := newMesh(t)
	l := m.startLoad()
	gauges := m.gaugesOf("the control plane", m.replica, url(netip.MustParseAddr("127.0.0.1"), kube.MonitoringPort, "/metrics"), "go_goroutines")
	for name, p := range map[string]*pod{"a sidecar": m.web, "a gateway": m.gateways.pick()} {
		gauges = append(gauges, m.gaugesOf(name, p.proxy.Process, url(p.Addresses[0], bootstrap.MetricsPort, "/stats/prometheus"), "clew_proxy_goroutines")...)
	}
	l.during("the soak", func() {
		for end := time.Now().Add(*soak); time.Now().Before(end); {
			m.rollAPI()
			for range 6 {
				m.change()
				time.Sleep(time.Second)
			}
			for _, g := range gauges {
				g.readings = append(g.readings, g.read())
			}
		}
	})
	for _, g := range gauges {
		fifth := max(len(g.readings)/5, 1)
		early, late := g.readings[fifth:2*fifth].Median(), g.readings[len(g.readings)-fifth:].Median()
		if t.Logf("%s: %.1f, then %.1f", g.name, early, late); late > early*1.1+g.slack {
			t.Errorf("%s has grown: %.0f", g.name, g.readings)
		}
	}
}
