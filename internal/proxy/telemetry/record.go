// Package telemetry is what a proxy tells of its traffic.
package telemetry

import (
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// Record is one request, or one connection that was not handled as HTTP.
type Record struct {
	Start    time.Time
	Duration time.Duration
	// Self is the workload whose proxy reports.
	Self *planv1.Workload
	Hop  *decide.Hop

	// Method is empty for a connection. Path has no query, which may hold secrets.
	Method, Authority, Path string

	Outcome      decide.Outcome
	Rule, Policy *planv1.Origin
	// Clearance tells of outside authorizers, and of AUDIT and dry-run policies.
	Clearance decide.Clearance
	// Service is the host that was called, if the mesh knows it.
	Service string
	// Caller is the name that an arriving peer gave for itself.
	Caller           string
	Receiver         plan.WorkloadID
	ReceiverIdentity decide.Identities
	// MTLS is of the hop between the two workloads.
	MTLS bool

	// Status is 0 if the client got none.
	Status int
	// Flag is Envoy's response flag, if any.
	Flag string
	Err  error
}

// Observer is told of records, by many goroutines at once. It must be quick, and must not keep one.
type Observer interface {
	Observe(*Record)
}
