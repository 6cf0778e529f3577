package decide

import (
	"strings"

	"github.com/clewmesh/clew/internal/message"
)

// Request takes a request through every step of one proxy, and changes it on the way. One that an
// arriving side lets in has the outcome Passthrough: it goes on to the app.
func (e *Engine) Request(hop *Hop, r *message.Request, trace *Trace) Decision {
	hop.vouch(r)
	if refusal, ok := e.normalize(r, trace); !ok {
		return Decision{Refusal: refusal}
	}
	if r.Method == "CONNECT" || r.Upgrade != "" && !strings.EqualFold(r.Upgrade, "websocket") {
		trace.Add(nil, "the only tunnel allowed is an upgrade to WebSocket")
		return Decision{Refusal: tunnelRefused}
	}
	if hop.Side == Leaving {
		return e.route(hop.Routing, r, trace)
	}
	verdict := e.Authorize(&hop.Connection, r, trace)
	switch {
	case !verdict.Allowed:
		return Decision{Refusal: verdict.Refusal, Policy: verdict.Rule}
	case hop.Side == Arriving:
		return Decision{Outcome: Passthrough, Policy: verdict.Rule}
	}
	return e.route(hop.Routing, r, trace)
}

// Clearance is what judging a request has left for the proxy to do or to tell.
type Clearance struct{}
