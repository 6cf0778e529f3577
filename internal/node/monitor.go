//go:build linux

package node

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/clewmesh/clew/internal/kube"
)

// trigger is what has brought a pod to the agent.
type trigger string

const (
	byPlugin trigger = "plugin"
	byRepair trigger = "repair"
	byLabel  trigger = "label"
)

type metrics struct {
	registry  *prometheus.Registry
	captures  *prometheus.CounterVec
	chainings prometheus.Counter
}

func newMetrics(isChained func() bool) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "clew_node_chained", Help: "1 while the CNI plugin is chained."}, func() float64 {
		if isChained() {
			return 1
		}
		return 0
	})
	return &metrics{
		registry:  registry,
		captures:  with.NewCounterVec(prometheus.CounterOpts{Name: "clew_node_captures_total", Help: "Attempts to set up a pod's capture."}, []string{"by", "result"}),
		chainings: with.NewCounter(prometheus.CounterOpts{Name: "clew_node_chainings_total", Help: "Times that the CNI plugin was chained."}),
	}
}

func (m *metrics) count(by trigger, err error) {
	result := "ok"
	if err != nil {
		result = "failed"
	}
	m.captures.WithLabelValues(string(by), result).Inc()
}

// ready returns why a new pod would not be captured as it starts, or nil.
func (a *agent) ready() error {
	if !a.members.knowsAll() {
		return errors.New("the node's pods are not known yet")
	}
	// The installer removes the node proxy once this agent is ready.
	if a.Ambient == nil && a.members.enrolment.wasOn() {
		return errors.New("the node's pods are still being taken out of ambient mode")
	}
	return *a.notChained.Load()
}

// monitor serves probes and metrics until ctx ends.
func (a *agent) monitor(ctx context.Context) error {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(a.metrics.registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET "+kube.LivePath, func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET "+kube.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if err := a.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: askTimeout}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(a.Monitoring); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
