package proxy

import (
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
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

// departStream is depart for a connection that is not handled as HTTP. It is judged until release is called.
func (s *session) departStream(engine *decide.Engine, conn *wire.Conn, d *decide.Decision, target *decide.Target) (_ decide.Via, release func()) {
	if !engine.UsesWaypoints() || s.hop.Side == decide.Arriving {
		return decide.Via{}, func() {}
	}
	routed := *d
	via, _ := engine.Departure(&s.hop, &routed, target, nil)
	release = s.judgeStream(conn, d, func(engine *decide.Engine) (*decide.Engine, *decide.Hop) {
		if _, c := engine.Departure(&s.hop, &routed, target, nil); c != nil {
			return c.Guard, &c.Hop
		}
		return nil, nil
	})
	s.record.Outcome, s.record.Policy, s.record.Refusal = d.Outcome, d.Policy, d.Refusal
	return via, release
}
