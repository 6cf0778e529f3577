package proxy

import (
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

// pass returns what a waypoint's policies say of a request.
func (x *exchange) pass(c *decide.Checkpoint, r *message.Request) *decide.Decision {
	passed := new(decide.Decision)
	c.Prepare(r)
	x.settle(passed, c.Guard, &c.Hop, r)
	return passed
}

// arrive decides a request that comes by way of a waypoint.
func (x *exchange) arrive(c *decide.Checkpoint, r *message.Request) {
	passed := x.pass(c, r)
	if passed.Outcome == decide.Reject {
		x.decision = *passed
		return
	}
	x.settle(&x.decision, x.engine, c.Onward(x.hop, nil), r)
	x.decision.Follow(passed)
}

// depart settles how a routed request comes to its target. A waypoint's policies may yet refuse it.
func (x *exchange) depart(r *message.Request) {
	var c *decide.Checkpoint
	if x.via, c = x.engine.Departure(&x.hop, &x.decision, x.target, nil); c == nil {
		return
	}
	if passed := x.pass(c, r); passed.Outcome == decide.Reject {
		x.decision = *passed
		x.target = x.pick(passed)
	} else {
		x.decision.Follow(passed)
	}
	x.record.Policy, x.record.Clearance = x.decision.Policy, x.decision.Clearance
}

// departStream is depart for a connection that is not handled as HTTP. It reports whether that may go on.
func (s *session) departStream(engine *decide.Engine, d *decide.Decision, target *decide.Target) (decide.Via, bool) {
	via, c := engine.Departure(&s.hop, d, target, nil)
	if c == nil {
		return via, true
	}
	var verdict decide.Verdict
	asking := consultation{proxy: s.proxy, engine: c.Guard, hop: c.Hop}
	if _, verdict.Rule = asking.askAll(c.Guard.ReferStream(&c.Hop)); verdict.Rule == nil {
		verdict = c.Guard.JudgeStream(&c.Hop)
	}
	if s.record.Policy, s.record.Clearance = verdict.Rule, verdict.Clearance; !verdict.Allowed {
		s.record.Outcome, s.record.Refusal = decide.Reject, verdict.Refusal
	}
	return via, verdict.Allowed
}
