package decide

import (
	"strings"
	"time"

	"github.com/clewmesh/clew/internal/message"
)

// Request takes a request through every step of one proxy, and changes it on the way. One that an
// arriving side lets in has the outcome Passthrough: it goes on to the app.
//
// It is for explanations, which have no clock and take every outside authorizer to agree. A proxy
// calls [Engine.Receive], asks those whom [Engine.Referrals] names, and calls [Engine.Settle].
func (e *Engine) Request(hop *Hop, r *message.Request, trace *Trace) Decision {
	if refusal, ok := e.Receive(hop, r, trace); !ok {
		return Decision{Refusal: refusal}
	}
	c := e.Arrival(hop, trace)
	if c == nil {
		return e.settleUnasked(hop, r, trace)
	}
	passed := c.Pass(r, trace)
	if passed.Outcome == Reject {
		return passed
	}
	d := e.settleUnasked(c.Onward(*hop, trace), r, trace)
	d.Follow(&passed)
	return d
}

func (e *Engine) settleUnasked(hop *Hop, r *message.Request, trace *Trace) (d Decision) {
	referrals := e.Referrals(hop, r, trace)
	e.Settle(&d, hop, r, time.Time{}, trace)
	d.Provider = Providers(referrals)
	return d
}

// Receive makes a request fit to be judged, or refuses it.
func (e *Engine) Receive(hop *Hop, r *message.Request, trace *Trace) (_ Refusal, ok bool) {
	hop.vouch(r)
	if refusal, ok := e.normalize(r, trace); !ok {
		return refusal, false
	}
	if r.Method == "CONNECT" || r.Upgrade != "" && !strings.EqualFold(r.Upgrade, "websocket") {
		trace.Add(nil, "the only tunnel allowed is an upgrade to WebSocket")
		return tunnelRefused, false
	}
	if e.misdirected(hop, r, trace) {
		return wrongServer, false
	}
	if hop.Side != Leaving {
		e.dropClaimHeaders(r)
	}
	return Refusal{}, true
}

// Settle verifies the tokens of a request that has been received, judges it and routes it. It fills in d,
// which must be the zero Decision: one is too large to pass up through every call.
func (e *Engine) Settle(d *Decision, hop *Hop, r *message.Request, now time.Time, trace *Trace) {
	if hop.Side == Leaving {
		e.route(d, hop, r, now, trace)
		return
	}
	if failure := e.authenticate(hop, r, now, trace); failure != nil {
		d.Refusal, d.Policy, d.Header, d.Reason = failure.refusal, failure.rule, failure.challenge(r), failure.refusal.Body
		return
	}
	verdict := e.judge(evidence{hop, r}, trace)
	switch d.Policy, d.Clearance = verdict.Rule, verdict.Clearance; {
	case !verdict.Allowed:
		d.Refusal = verdict.Refusal
	case hop.Side == Edge:
		e.route(d, hop, r, now, trace)
	default:
		d.Outcome = Passthrough
	}
}
