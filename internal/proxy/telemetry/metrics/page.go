package metrics

import (
	"maps"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/promtext"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/version"
)

// Handler serves the metrics at /stats/prometheus.
func (m *Metrics) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /stats/prometheus", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", string(promtext.Text))
		page := promtext.NewWriter(w, promtext.Text)
		m.Print(page)
		_ = page.Close() // the scraper has gone
	})
	return mux
}

// Print adds the metrics to a page. However slowly that is read, no traffic waits.
func (m *Metrics) Print(page *promtext.Writer) {
	PrintAll(page, map[promtext.Labels]*Metrics{"": m}, new(telemetry.Losses))
}

// PrintAll is Print for the metrics of several workloads, each with the labels that tell it from the others.
// shared is what has been lost of no workload in particular.
func PrintAll(page *promtext.Writer, all map[promtext.Labels]*Metrics, shared *telemetry.Losses) {
	var parts [familyCount][]part
	overflows, logLines, spans := int64(0), shared.LogLines.Load(), shared.Spans.Load()
	for _, labels := range slices.Sorted(maps.Keys(all)) {
		m := all[labels]
		m.mu.Lock()
		m.sweep(time.Now(), nil)
		for f := range m.tables {
			if overflows += m.tables[f].overflows; len(m.tables[f].all) > 0 {
				parts[f] = append(parts[f], part{labels, m.tables[f].all})
			}
		}
		m.mu.Unlock()
		logLines, spans = logLines+m.Lost.LogLines.Load(), spans+m.Lost.Spans.Load()
	}

	for f := range familyCount {
		printFamily(page, f, parts[f])
	}
	page.Metric("istio_build", promtext.Gauge, "The proxy's version.")
	page.Value(promtext.Labels(promtext.AppendLabel([]byte(`component="proxy"`), "tag", version.Get().Version)), 1)
	page.Metric("clew_metrics_overflows_total", promtext.Counter, "Additions to a metric that had no room for their labels.")
	page.Value("", overflows)
	page.Metric("clew_access_log_dropped_lines_total", promtext.Counter, "Lines that the access log's reader was too slow for.")
	page.Value("", int64(logLines))
	page.Metric("clew_tracing_dropped_spans_total", promtext.Counter, "Spans that no collector has taken.")
	page.Value("", int64(spans))
	page.Metric("clew_proxy_goroutines", promtext.Gauge, "The process's, of which each connection has one or more.")
	page.Value("", int64(runtime.NumGoroutine()))
}

// part is one workload's series of a family.
type part struct {
	labels promtext.Labels
	series []*series
}

func printFamily(page *promtext.Writer, f family, parts []part) {
	if len(parts) == 0 {
		return
	}
	kind := promtext.Counter
	if families[f].unit != 0 {
		kind = promtext.Histogram
	}
	page.Metric(families[f].name, kind, families[f].help)
	var counts []int64
	for _, p := range parts {
		for _, s := range p.series {
			labels, h := s.labels+p.labels, s.histogram
			if s.labels != "" && p.labels != "" {
				labels = s.labels + "," + p.labels
			}
			if h == nil {
				page.Value(labels, s.total.Load())
				continue
			}
			counts = counts[:0]
			for i := range h.counts {
				counts = append(counts, h.counts[i].Load())
			}
			page.Histogram(labels, h.bounds, counts, float64(s.total.Load())/h.unit)
		}
	}
}
