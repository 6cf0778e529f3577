package proxy

import (
	"cmp"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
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

// outlawed reports whether the connection was let in without mutual TLS, which the port now demands.
// One with mutual TLS outlasts a change to DISABLE, which its caller may hear of later.
func (s *session) outlawed(engine *decide.Engine) bool {
	return s.hop.Side == decide.Arriving && s.caller == nil && !engine.Inbound(s.hop.Destination.Port()).Accepts(decide.Other, nil)
}
