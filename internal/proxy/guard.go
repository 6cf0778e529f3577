package proxy

import (
	"cmp"
	"slices"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// guardedStream is an open TCP stream that policies bind.
type guardedStream struct {
	session *session
	conn    *wire.Conn
	// judges returns whose policies those are under a plan, and how they see the stream. It may return nil.
	judges func(*decide.Engine) (*decide.Engine, *decide.Hop)
	// asked has the authorizers that have agreed to it, or are being asked.
	asked []decide.Referral
}

// admitStream has the workload's own policies judge a connection that is not handled as HTTP, and go on
// judging it until release is called.
func (s *session) admitStream(conn *wire.Conn, d *decide.Decision) (release func()) {
	if s.hop.Side == decide.Leaving || d.Outcome == decide.Reject {
		return func() {}
	}
	return s.judgeStream(conn, d, func(engine *decide.Engine) (*decide.Engine, *decide.Hop) { return engine, &s.hop })
}

// judgeStream adds a verdict to d. Each outside authorizer is asked only once.
func (s *session) judgeStream(conn *wire.Conn, d *decide.Decision, judges func(*decide.Engine) (*decide.Engine, *decide.Hop)) (release func()) {
	var (
		referrals []decide.Referral
		answer    ruling
		verdict   decide.Verdict
	)
	if engine, hop := judges(s.proxy.engine.Load()); engine != nil {
		if referrals = engine.ReferStream(hop); len(referrals) > 0 {
			c := consultation{proxy: s.proxy, engine: engine, hop: *hop}
			answer, verdict.Rule = c.askAll(referrals)
			d.Provider, d.Reason = decide.Providers(referrals), answer.reason
		}
	}
	if release = func() {}; verdict.Rule == nil {
		verdict, release = s.proxy.guard(&guardedStream{s, conn, judges, referrals})
	}
	if d.Policy, d.Clearance = cmp.Or(verdict.Rule, d.Policy), cmp.Or(verdict.Clearance, d.Clearance); !verdict.Allowed {
		d.Outcome, d.Policy, d.Refusal = decide.Reject, verdict.Rule, answer.refusal
	}
	s.record.Clearance = d.Clearance
	return release
}

// guard judges a stream by the current plan and, until release is called, by every later one.
func (p *Proxy) guard(stream *guardedStream) (verdict decide.Verdict, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.guarded[stream] = struct{}{}
	return p.review(stream), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.guarded, stream)
	}
}

// review judges a stream by the current plan. Authorizers that are new to it are asked in the
// background, and it is closed if one refuses. The caller holds p.mu.
func (p *Proxy) review(stream *guardedStream) decide.Verdict {
	current := p.engine.Load()
	if s := stream.session; s.outlawed(current) {
		return decide.Verdict{Rule: current.Inbound(s.hop.Destination.Port()).GetModeOrigin()}
	}
	engine, hop := stream.judges(current)
	if engine == nil {
		return decide.Verdict{Allowed: true}
	}
	verdict := engine.JudgeStream(hop)
	if !verdict.Allowed || p.listeners == nil {
		return verdict
	}
	referrals := engine.ReferStream(hop)
	unasked := slices.DeleteFunc(slices.Clone(referrals), func(r decide.Referral) bool {
		return slices.ContainsFunc(stream.asked, func(asked decide.Referral) bool { return asked.Name == r.Name })
	})
	if stream.asked = referrals; len(unasked) > 0 {
		c := consultation{proxy: p, engine: engine, hop: *hop}
		p.running.Go(func() {
			if _, refusing := c.askAll(unasked); refusing != nil {
				stream.conn.Abort()
			}
		})
	}
	return verdict
}
