package proxy

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

// exchange is one request on its way through the proxy.
type exchange struct {
	*session
	engine   *decide.Engine
	stream   message.Stream
	decision decide.Decision
	target   *decide.Target // nil unless the decision is to forward
	via      decide.Via
	choices  chooser
	timing   message.Timing // of the attempt under way
	progress
	delayed bool
	// replay holds what has been sent of a streamed body, in case it must go again.
	replay *replayBody
}

// Handle is the request pipeline. Every version of HTTP feeds it.
func (s *session) Handle(stream message.Stream) {
	engine, r := s.proxy.engine.Load(), stream.Request()
	if s.outlawed(engine) {
		return
	}
	record := s.begin(engine)
	defer s.end()
	record.Request, record.GRPC = r, isGRPC(r)
	s.received.measureRequest(r, record.GRPC)
	if _, found := r.Header.Get(message.RequestIDHeader); !found || s.hop.Side == decide.Edge {
		r.Header.Set(message.RequestIDHeader, newRequestID())
	}
	x := exchange{session: s, engine: engine, stream: stream}
	if limit := s.proxy.config.Limits.Requests; limit > 0 {
		defer s.proxy.load.requests.Add(-1)
		if s.proxy.load.requests.Add(1) > limit {
			x.decision.Refusal = tooManyRequests
		}
	}
	if x.decision.Refusal.Status == 0 {
		x.decide(r)
	}
	record.Method, record.Authority, record.Path = r.Method, r.Authority, r.Path()
	record.Query = r.Target[len(record.Path):]

	d := &x.decision
	if tracer := s.proxy.tracers.of(s.hop.Side); tracer != nil {
		s.span = tracer.Start(record, engine, d)
	}
	x.start = record.Start
	if x.limit(r); d.Fault() != nil && d.Refusal != rateLimited && !x.injectFault(r) {
		return
	}
	x.target = s.pick(d)
	switch x.depart(r); {
	case d.Outcome == decide.Redirect:
		response := message.Text(d.Status, "")
		response.Header.Add("location", d.Location)
		x.reply(response)
	case d.Outcome == decide.Respond:
		x.reply(message.NewResponse(d.Status, "text/plain", d.Body))
	case d.Outcome == decide.Reject:
		x.refuse(d.Refusal)
	case x.target != nil && x.target.Cluster == nil:
		x.refuse(x.target.Refusal())
	default:
		if x.policy = engine.RetryOf(s.hop.Side, d); x.target != nil {
			d.EditRequest(r, x.target)
		}
		if s.span != nil {
			s.span.Propagate(&r.Header)
		}
		x.forward(r)
	}
	if x.delayed {
		record.Flags |= decide.Delayed
	}
}

// injectFault holds the request and refuses it, as chance has it. It reports whether the client is still there.
func (x *exchange) injectFault(r *message.Request) bool {
	if delay := x.decision.Delay(rand.Uint64()); delay > 0 {
		if x.pause(r, delay, time.Time{}) != nil {
			x.pick(&x.decision)
			x.record.Flags = decide.Delayed | decide.ClientGone
			return false
		}
		x.delayed, x.start = true, time.Now() // the route's timeout is for what follows
	}
	x.decision.Abort(rand.Uint64())
	return true
}

// newRequestID returns a random UUID.
func newRequestID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()&^0xf000|0x4000)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()>>2|1<<63)
	text := make([]byte, 0, 36)
	for _, group := range [][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	return string(hex.AppendEncode(text, id[10:]))
}
