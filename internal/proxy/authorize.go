package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// decide takes the request through the plan, in Istio's order: outside authorizers, tokens, then
// DENY and ALLOW.
func (x *exchange) decide(r *message.Request) {
	if refusal, ok := x.engine.Receive(&x.hop, r, nil); !ok {
		x.decision.Refusal = refusal
	} else if c := x.engine.Arrival(&x.hop, nil); c != nil {
		x.arrive(c, r)
	} else {
		x.settle(&x.decision, x.engine, &x.hop, r)
	}
	x.record.Clearance = x.decision.Clearance
}

// settle fills in the decision of one engine: the workload's own, or a checkpoint's.
func (x *exchange) settle(d *decide.Decision, engine *decide.Engine, hop *decide.Hop, r *message.Request) {
	if referrals := engine.Referrals(hop, r, nil); len(referrals) > 0 {
		refer(d, &consultation{proxy: x.proxy, engine: engine, hop: *hop, stream: x.stream}, hop, referrals)
	} else {
		engine.Settle(d, hop, r, x.record.Start, nil)
	}
}

// refer decides a request in which outside authorizers have a say.
func refer(d *decide.Decision, c *consultation, hop *decide.Hop, referrals []decide.Referral) {
	answer, rule := c.askAll(referrals)
	if rule != nil {
		d.Refusal, d.Policy, d.Header = answer.refusal, rule, answer.toClient
	} else {
		c.engine.Settle(d, hop, c.stream.Request(), time.Now(), nil)
		d.ResponseHeader = append(d.ResponseHeader, answer.toClient...)
	}
	d.Provider, d.Reason = decide.Providers(referrals), cmp.Or(d.Reason, answer.reason)
}

// admitStream judges a connection that is not handled as HTTP, and goes on judging it until release
// is called. Each outside authorizer is asked only once.
func (s *session) admitStream(conn *wire.Conn, d *decide.Decision) (release func()) {
	if s.hop.Side == decide.Leaving || d.Outcome == decide.Reject {
		return func() {}
	}
	engine := s.proxy.engine.Load()
	referrals := engine.ReferStream(&s.hop)
	var answer ruling
	verdict, release := decide.Verdict{}, func() {}
	if len(referrals) > 0 {
		c := consultation{proxy: s.proxy, engine: engine, hop: s.hop}
		answer, verdict.Rule = c.askAll(referrals)
	}
	if verdict.Rule == nil {
		verdict, release = s.proxy.guard(s, &guardedStream{conn: conn, asked: referrals})
	}
	if d.Policy, d.Clearance = verdict.Rule, verdict.Clearance; !verdict.Allowed {
		d.Outcome, d.Refusal = decide.Reject, answer.refusal
	}
	d.Provider, d.Reason = decide.Providers(referrals), answer.reason
	s.record.Clearance = d.Clearance
	return release
}

// guardedStream is an open TCP stream that policies bind.
type guardedStream struct {
	conn *wire.Conn
	// asked has the authorizers that have agreed to it, or are being asked.
	asked []decide.Referral
}

// guard judges a stream by the current plan and, until release is called, by every later one.
func (p *Proxy) guard(s *session, stream *guardedStream) (verdict decide.Verdict, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.guarded[s] = stream
	return p.review(s, stream), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.guarded, s)
	}
}

// review judges a stream by the current plan. Authorizers that are new to it are asked in the
// background, and it is closed if one refuses. The caller holds p.mu.
func (p *Proxy) review(s *session, stream *guardedStream) decide.Verdict {
	engine := p.engine.Load()
	verdict := s.judgeStream(engine)
	if !verdict.Allowed || p.listeners == nil {
		return verdict
	}
	referrals := engine.ReferStream(&s.hop)
	unasked := slices.DeleteFunc(slices.Clone(referrals), func(r decide.Referral) bool {
		return slices.ContainsFunc(stream.asked, func(asked decide.Referral) bool { return asked.Name == r.Name })
	})
	if stream.asked = referrals; len(unasked) > 0 {
		c := consultation{proxy: p, engine: engine, hop: s.hop}
		p.running.Go(func() {
			if _, refusing := c.askAll(unasked); refusing != nil {
				stream.conn.Abort()
			}
		})
	}
	return verdict
}

// outlawed reports whether the connection was let in without mutual TLS, which the port now demands.
func (s *session) outlawed(engine *decide.Engine) bool {
	return s.hop.Side == decide.Arriving && s.caller == nil && !engine.Inbound(s.hop.Destination.Port()).Accepts(decide.Other, nil)
}

func (s *session) judgeStream(engine *decide.Engine) decide.Verdict {
	if s.outlawed(engine) {
		return decide.Verdict{Rule: engine.Inbound(s.hop.Destination.Port()).GetModeOrigin()}
	}
	return engine.JudgeStream(&s.hop)
}
