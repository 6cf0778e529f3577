package inspect

import (
	"slices"

	"github.com/clewmesh/clew/internal/decide"
)

// departure is how traffic leaves the caller's proxy for one target.
type departure struct {
	via decide.Via
	// refusal is that of a waypoint which the caller's proxy enforces, or nil.
	refusal *decide.Decision
}

// depart returns the departure for each of a decision's targets. If a waypoint refuses all, so does the decision.
func (q *inquiry) depart(engine *decide.Engine, isHTTP bool, d *decide.Decision) (departures []departure) {
	hop := decide.Hop{Connection: decide.Connection{Source: q.caller.Spec.IP()}, Side: decide.Leaving}
	if engine.IsGateway() {
		hop.Side = decide.Edge
	} else if len(q.dialled) > 0 {
		hop.Destination = q.dialled[0]
	}
	for i := range max(len(d.Targets), 1) {
		var target *decide.Target
		if i < len(d.Targets) {
			target = &d.Targets[i]
		}
		via, checkpoint := engine.Departure(&hop, d, target, &q.trace)
		if departures = append(departures, departure{via: via}); checkpoint == nil {
			continue
		}
		judged := q.copy().request
		if !isHTTP {
			judged = nil
		}
		passed := checkpoint.Pass(judged, &q.trace)
		if q.reached(passed.Policy); passed.Outcome == decide.Reject {
			departures[i].refusal = &passed
		}
	}
	if !slices.ContainsFunc(departures, func(each departure) bool { return each.refusal == nil }) {
		*d = *departures[0].refusal
	}
	return departures
}
