package replica

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/plan"
)

// pushes follows changes from the cluster to the proxies, under istiod's names and with its buckets. It is
// a [discovery.Observer].
type pushes struct {
	registryEvents, configEvents, triggers *prometheus.CounterVec
	sent, rejects                          *prometheus.CounterVec
	internalErrors                         prometheus.Counter
	sendTime, size                         *prometheus.HistogramVec
	eachProxy, lastProxy                   prometheus.Histogram
}

func newPushes(with promauto.Factory) *pushes {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	byType, delays := []string{"type"}, []float64{.1, .5, 1, 3, 5, 10, 20, 30}
	p := &pushes{
		registryEvents: counter("pilot_k8s_reg_events", "Changes to Kubernetes' own objects.", "type", "event"),
		configEvents:   counter("pilot_k8s_cfg_events", "Changes to Istio's resources.", "type", "event"),
		triggers:       counter("pilot_push_triggers", "Changes in the batches that led to a new plan.", "type"),
		sent:           counter("pilot_xds_pushes", "Updates that were sent to a proxy, or could not be, by what they held.", "type"),
		rejects:        counter("pilot_total_xds_rejects", "Updates that a proxy could not act on in full, by what they held.", "type"),
		internalErrors: counter("pilot_total_xds_internal_errors", "Plans that could not be encoded, and proxies that fell too far behind.").WithLabelValues(),
		sendTime: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pilot_xds_push_time", Help: "Seconds to make and send one update.", Buckets: append([]float64{.01}, delays...),
		}, byType),
		size: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pilot_xds_config_size_bytes", Help: "The size of the resources in one update.", Buckets: []float64{1, 1e4, 1e6, 4e6, 1e7, 4e7},
		}, byType),
		eachProxy: with.NewHistogram(prometheus.HistogramOpts{
			Name: "pilot_proxy_convergence_time", Help: "Seconds from hearing of a change to one proxy's answer.", Buckets: delays,
		}),
		lastProxy: with.NewHistogram(prometheus.HistogramOpts{
			Name: metricsPrefix + "convergence_seconds", Help: "The time from hearing of a change to the last proxy's answer.",
			Buckets: append([]float64{.01, .05, .1, .25}, delays[1:]...),
		}),
	}
	// A series that began at 1 would hide the first rejection from rate().
	for _, kind := range []string{"cds", "eds", "lds", "rds"} {
		p.sent.WithLabelValues(kind)
		p.rejects.WithLabelValues(kind)
	}
	return p
}

// typeOf returns the type of Envoy's resource that does the same job.
func typeOf(key plan.Key) string {
	switch kind, _, _ := strings.Cut(string(key), "/"); kind {
	case "destination":
		return "cds"
	case "endpoints":
		return "eds"
	case "host", "vhost":
		return "rds"
	}
	return "lds"
}

// sizesOf has each type that a change touches, and at least one.
func sizesOf(change plan.Change) map[string]int {
	sizes := map[string]int{}
	for _, name := range change.Remove {
		sizes[typeOf(name.Key)] = 0
	}
	for _, entry := range change.Put {
		sizes[typeOf(entry.Name.Key)] += len(entry.Encoded)
	}
	if len(sizes) == 0 {
		sizes[typeOf(plan.WorkloadKey)] = 0
	}
	return sizes
}

func (p *pushes) Pushed(change plan.Change, took time.Duration, err error) {
	for kind, size := range sizesOf(change) {
		switch grpcstatus.Code(err) {
		case codes.OK:
			p.sent.WithLabelValues(kind).Inc()
			p.sendTime.WithLabelValues(kind).Observe(took.Seconds())
			p.size.WithLabelValues(kind).Observe(float64(size))
		case codes.Unavailable, codes.Canceled: // the proxy has left
		default:
			p.sent.WithLabelValues(kind + "_senderr").Inc()
		}
	}
}

func (p *pushes) Answered(change plan.Change, delay time.Duration, rejected bool) {
	if delay > 0 {
		p.eachProxy.Observe(delay.Seconds())
	}
	if rejected {
		for kind := range sizesOf(change) {
			p.rejects.WithLabelValues(kind).Inc()
		}
	}
}

func (p *pushes) Converged(delay time.Duration) { p.lastProxy.Observe(delay.Seconds()) }

func (p *pushes) Overtaken() { p.internalErrors.Inc() }

// heard counts a batch of changes, and says whether they have changed the plan.
func (p *pushes) heard(updates []cluster.Update, published bool) {
	for _, update := range updates {
		events, trigger := p.registryEvents, "global"
		switch kind := update.Ref.Kind; {
		case kind == config.KindPod || kind == config.KindEndpointSlice:
			trigger = "endpoint"
		case kind == config.KindService || kind == config.KindSecret || kind == config.KindNamespace:
			trigger = strings.ToLower(string(kind))
		case slices.ContainsFunc(config.IstioKinds(), func(k config.CustomKind) bool { return k.Kind == kind }):
			events, trigger = p.configEvents, "config"
		}
		event := "update"
		if update.Object == nil {
			event = "delete"
		}
		if events.WithLabelValues(string(update.Ref.Kind), event).Inc(); published {
			p.triggers.WithLabelValues(trigger).Inc()
		}
	}
}
