package telemetry

import "log/slog"

// FailureLog is an [Observer] that tells, when debugging, why a request or a connection has failed.
type FailureLog struct{ Log *slog.Logger }

// Observe implements [Observer].
func (l FailureLog) Observe(r *Record) {
	if r.Err != nil {
		l.Log.Debug("traffic failed", "from", r.Hop.Source, "to", r.Hop.Destination, "service", r.Service, "flag", r.Flags.String(), "error", r.Err)
	}
}
