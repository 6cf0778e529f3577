package telemetry

import (
	"log/slog"
)

// PolicyLog is an [Observer] that logs what AUDIT and dry-run policies say. Why a token or an authorizer
// has led to a refusal is for debugging only, since any client can cause that.
type PolicyLog struct{ Log *slog.Logger }

// Observe implements [Observer].
func (l PolicyLog) Observe(r *Record) {
	remarks, reason := r.Clearance.Remarks(), r.Clearance.Reason
	if remarks == "" && reason == "" {
		return
	}
	log := l.Log.With("source", r.Hop.Source, "principal", r.Hop.Peer.Principal, "port", r.Hop.Destination.Port(),
		"method", r.Method, "authority", r.Authority, "path", r.Path, "status", r.Status)
	if remarks != "" {
		log.Info("policy", "result", remarks)
	}
	if reason != "" {
		log.Debug("policy", "reason", reason)
	}
}
