package tracing

import (
	"cmp"
	"strconv"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/otlp"
)

const (
	// nameHeader has the receiver's span named as its caller's is, which knows the route.
	nameHeader = "x-envoy-decorator-operation"
	// maxState is as much of tracestate as W3C asks to be kept.
	maxState = 512
)

// Span is one request's, from when it is decided until it ends. One that is not sampled only carries the
// context on. It holds strings of the request, and must not outlast it.
type Span struct {
	tracer *Tracer
	traceContext
	parent spanID
	// name and state are set only if it is sampled.
	name, state string

	// These are of the attempt under way, where that is a span.
	attempt      spanID
	attemptStart time.Time
}

// Start joins the caller's trace, or begins one. The request has been decided, and is not yet edited.
func (t *Tracer) Start(r *telemetry.Record, engine *decide.Engine, d *decide.Decision) *Span {
	header := &r.Request.Header
	s := &Span{tracer: t, traceContext: t.read(*header)}
	if s.parent, s.span = s.span, newSpanID(); s.trace == (traceID{}) {
		if s.trace = newTraceID(t.plan.ShortTraceIds); t.plan.W3C {
			header.Delete(stateHeader) // it is of no trace, or of one that could not be read
		}
	}
	if s.verdict == undecided {
		s.verdict = t.sample(header)
	}
	if s.verdict >= sampled {
		if r.Hop.Side == decide.Arriving {
			s.name = first(*header, nameHeader)
		}
		if s.name == "" {
			s.name = cmp.Or(engine.Operation(r.Hop, d), "egress "+r.Authority)
		}
		if state, _ := header.Get(stateHeader); t.plan.W3C && len(state) <= maxState {
			s.state = state
		}
	}
	header.Delete(nameHeader)
	r.Trace, r.Span = s.trace, s.span
	return s
}

func (t *Tracer) read(header message.Header) (c traceContext) {
	if t.plan.B3 {
		c = readB3(header)
	}
	if t.plan.W3C && c.trace == (traceID{}) {
		c = cmp.Or(readW3C(header), c)
	}
	return c
}

// Propagate makes the span the parent of whatever the request leads to.
func (s *Span) Propagate(header *message.Header) { s.tracer.write(header, s.traceContext, s.parent) }

func (t *Tracer) write(header *message.Header, c traceContext, parent spanID) {
	if t.plan.WithholdsContext {
		header.Delete(parentHeader)
		header.Delete(stateHeader)
		removeB3(header)
		return
	}
	if t.plan.B3 {
		c.writeB3(header, parent)
	}
	if t.plan.W3C {
		header.Set(parentHeader, c.traceparent())
	}
}

// StartAttempt readies the request for the endpoint that the record has last noted.
func (s *Span) StartAttempt(r *telemetry.Record) {
	if s.verdict < sampled || r.Hop.Side == decide.Arriving {
		return
	}
	header := &r.Request.Header
	// Only another proxy has a use for the name, and only mutual TLS has it believed.
	if header.Delete(nameHeader); r.MTLS && !s.tracer.plan.WithholdsContext && !message.HasControl(s.name) {
		header.Add(nameHeader, message.TrimSpace(cut(s.name, maxValue)))
	}
	if s.tracer.plan.SpansAttempts {
		child := s.traceContext
		child.span = newSpanID()
		s.attempt, s.attemptStart = child.span, time.Now()
		s.tracer.write(header, child, s.span)
	}
}

// EndAttempt takes the status of the endpoint's response, or 0, and the flags of its failure.
func (s *Span) EndAttempt(r *telemetry.Record, status int, flags decide.Flags) {
	if s.attempt == (spanID{}) {
		return
	}
	d := s.newDraft()
	d.ID, d.Parent, d.Kind, d.Name = s.attempt, s.span, otlp.Client, "router "+clusterOf(r)+"; egress"
	d.Start, d.Duration = s.attemptStart, time.Since(s.attemptStart)
	d.tag("http.protocol", protocolOf(r))
	if r.Upstream.IsValid() {
		d.tag("upstream_address", r.Upstream.String())
		d.tag("peer.address", r.Upstream.String())
	}
	if r.Attempts > 1 {
		d.tag("retry.count", strconv.Itoa(r.Attempts-1))
	}
	d.tagOutcome(r, status, flags)
	d.tagAsPlanned(s.tracer, r)
	s.export(d)
}

// End takes the record of a request that is over.
func (s *Span) End(r *telemetry.Record) {
	if s.verdict < sampled {
		return
	}
	d, t := s.newDraft(), s.tracer
	d.ID, d.Parent, d.Kind, d.Name, d.Start, d.Duration = s.span, s.parent, otlp.Client, s.name, r.Start, r.Duration
	if r.Hop.Side == decide.Arriving || t.plan.SpansAttempts {
		d.Kind = otlp.Server
	}
	d.tagRequest(r, int(t.plan.MaxPathLength))
	if d.tagOutcome(r, r.SentStatus(), r.Flags); r.GRPC {
		d.tagGRPC(r)
	}
	if t.plan.NamesRules {
		d.tagRules(r)
	}
	d.tagAsPlanned(t, r)
	d.tagByTemplates(t.templates, r)
	s.export(d)
}

// draft is a span on its way to being encoded.
type draft struct {
	otlp.Span
	encoded []byte
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

func (s *Span) newDraft() *draft {
	d, _ := drafts.Get().(*draft)
	d.Trace, d.State = s.trace, s.state
	return d
}

// export takes the draft back.
func (s *Span) export(d *draft) {
	if d.Name = cut(d.Name, maxValue); s.tracer.plan.Collector.Protocol == planv1.Collector_ZIPKIN {
		d.encoded = appendZipkin(d.encoded, &d.Span, s.tracer.plan, s.verdict == debugged)
	} else {
		d.encoded = d.Append(d.encoded)
	}
	s.tracer.exporter.Add(d.encoded)
	clear(d.Attributes)
	*d = draft{otlp.Span{Attributes: d.Attributes[:0]}, d.encoded[:0]}
	drafts.Put(d)
}
