package proxy

import (
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// decide takes the request through the plan.
func (x *exchange) decide(r *message.Request) { x.decision = x.engine.Request(&x.hop, r, nil) }

// admitStream judges a connection that is not handled as HTTP, and goes on judging it until release is called.
func (s *session) admitStream(conn *wire.Conn, d *decide.Decision) (release func()) {
	if s.hop.Side == decide.Leaving || d.Outcome == decide.Reject {
		return func() {}
	}
	verdict, release := s.proxy.guard(s, conn)
	if d.Policy = verdict.Rule; !verdict.Allowed {
		d.Outcome = decide.Reject
	}
	return release
}

// guard judges a stream by the current plan and, until release is called, by every later one.
func (p *Proxy) guard(s *session, conn *wire.Conn) (verdict decide.Verdict, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.guarded[s] = conn
	return s.judgeStream(p.engine.Load()), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.guarded, s)
	}
}

// outlawed reports whether the connection was let in without mutual TLS, which the port now demands.
func (s *session) outlawed(engine *decide.Engine) bool {
	return s.hop.Side == decide.Arriving && s.caller == nil && !engine.Inbound(s.hop.Destination.Port()).Accepts(decide.Other, nil)
}

func (s *session) judgeStream(engine *decide.Engine) decide.Verdict {
	if s.outlawed(engine) {
		return decide.Verdict{Rule: engine.Inbound(s.hop.Destination.Port()).GetModeOrigin()}
	}
	return engine.Authorize(&s.hop.Connection, nil, nil)
}

// authorizers holds the clients of outside authorizers. The zero value is ready to use.
type authorizers struct{}

func (a *authorizers) close() {}
