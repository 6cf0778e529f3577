//go:build linux

package ambient

import (
	"net/http"

	"github.com/clewmesh/clew/internal/ambient/handover"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/promtext"
	"github.com/clewmesh/clew/internal/proxy/telemetry/metrics"
)

// Handler serves the kubelet's probe, and the metrics of every pod.
func (n *Node) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+bootstrap.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if err := n.Ready(); err != nil {
			n.Log.Warn("not ready", "reason", err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET "+bootstrap.MetricsPath, n.serveMetrics)
	mux.HandleFunc("GET /metrics", n.serveMetrics)
	return mux
}

func (n *Node) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	byPod, states := map[promtext.Labels]*metrics.Metrics{}, map[handover.State]int64{}
	n.mu.Lock()
	for id, p := range n.pods {
		if states[p.State]++; p.metrics != nil {
			// Two pods of one workload would otherwise have the same series.
			byPod[promtext.Labels(promtext.AppendLabel(nil, "clew_pod", string(id)))] = p.metrics
		}
	}
	n.mu.Unlock()

	w.Header().Set("Content-Type", string(promtext.Text))
	page := promtext.NewWriter(w, promtext.Text)
	metrics.PrintAll(page, byPod, &n.lost)
	page.Metric("clew_ambient_pods", promtext.Gauge, "The node's ambient pods.")
	for _, state := range []handover.State{handover.Offered, handover.Captured, handover.Failed} {
		page.Value(promtext.Labels(promtext.AppendLabel(nil, "state", string(state))), states[state])
	}
	_ = page.Close() // the scraper has gone
}
