package proxy

import (
	"errors"
	"sync/atomic"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry/tracing"
)

// tracers holds that of each side of a proxy, or nil where it does not trace.
type tracers struct {
	client, server atomic.Pointer[tracing.Tracer]
}

func (t *tracers) of(side decide.Side) *tracing.Tracer {
	if side == decide.Arriving {
		return t.server.Load()
	}
	return t.client.Load()
}

// updateTracers leaves those alone whose settings are the same, so that their batches go on filling.
func (p *Proxy) updateTracers(plan *planv1.Telemetry) {
	update := func(current *atomic.Pointer[tracing.Tracer], wanted *planv1.Tracing) {
		switch {
		case wanted == nil:
			current.Store(nil)
		case !current.Load().Follows(wanted):
			current.Store(tracing.New(wanted, p.exporters, &p.config.Metrics.Lost.Spans, p.config.Getenv))
		}
	}
	update(&p.tracers.client, plan.GetClient().GetTracing())
	update(&p.tracers.server, plan.GetServer().GetTracing())
}

// tracedAttempt is attempt, for a request that has a span.
func (x *exchange) tracedAttempt(to *upstream, r *message.Request) error {
	x.span.StartAttempt(&x.record)
	err := x.attempt(to, r)
	switch {
	case err == nil:
		x.span.EndAttempt(&x.record, x.record.Status, x.record.Flags)
	case errors.Is(err, errDiscarded):
		x.span.EndAttempt(&x.record, x.status, 0)
	default:
		x.span.EndAttempt(&x.record, 0, refusalFor(err).Flags)
	}
	return err
}
