package proxy

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry/export"
	"github.com/clewmesh/clew/internal/proxy/telemetry/tracing"
)

const (
	// maxCollectorReply is how much of a collector's response is read.
	maxCollectorReply = 16 << 10
	// lastExportWait is how long a proxy that is stopping waits for its collectors.
	lastExportWait = 2 * time.Second
)

var errStopped = errors.New("the proxy has stopped")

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
		x.span.EndAttempt(&x.record, x.record.Status, x.record.Flag)
	case errors.Is(err, errDiscarded):
		x.span.EndAttempt(&x.record, x.status, "")
	default:
		x.span.EndAttempt(&x.record, 0, refusalFor(err).Flag)
	}
	return err
}

// sendToCollector is an [export.Sender]. The request is balanced and secured as the mesh says of the
// collector's service, and is no part of the proxy's traffic: it has no record, and no span.
func (p *Proxy) sendToCollector(c *planv1.Collector, request message.Request) (export.Reply, error) {
	engine, stream := p.engine.Load(), &exportStream{unheard: unheard{request}}
	target := engine.Reach(decide.Callee{Host: c.Host, Port: c.Port, Layer: c.Layer, HTTP2: request.HTTP2})
	switch {
	case p.ctx.Err() != nil:
		return export.Reply{}, errStopped
	case target.Cluster == nil:
		return export.Reply{}, errNoEndpoint
	}
	x := exchange{session: &session{proxy: p, hop: decide.Hop{Side: decide.Leaving}}, engine: engine, stream: stream, target: target}
	x.decision.Outcome, x.decision.Timeout, x.start = decide.Forward, c.Timeout.AsDuration(), time.Now()
	// Only another endpoint is tried at once. What a collector has answered is for the exporter to judge.
	x.policy.Retry = &planv1.Retry{Attempts: 2, On: []planv1.Retry_Condition{planv1.Retry_CONNECT_FAILURE, planv1.Retry_REFUSED_STREAM}}
	x.forward(&stream.request)
	return stream.reply, x.record.Err
}

// exportStream is a request to a collector, whose response is kept.
type exportStream struct {
	unheard
	reply export.Reply
}

func (s *exportStream) Respond(response *message.Response) error {
	s.reply = export.Reply{Status: response.Status, Header: slices.Clone(response.Header)}
	if response.Body == nil {
		return nil
	}
	body := peekedBody{Body: response.Body}
	err := body.peek(maxCollectorReply)
	if s.reply.Body = body.held; body.ended {
		s.reply.Trailer = slices.Clone(body.Trailer())
	}
	return err
}

// flushExports gives collectors a short while to take what is left.
func (p *Proxy) flushExports(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastExportWait)
	defer cancel()
	p.exporters.Close(ctx)
}
