package metrics

import (
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

// key is all that a record's labels follow from, but for the proxy's own workload. It is much cheaper to
// make and to look up than they are. Nothing in it comes from a request, unless a Telemetry asks for that.
type key struct {
	group                group
	arriving, grpc, mtls bool
	// overflow is set where it stands for all that have found no room.
	overflow bool
	// These are for a destination that the mesh does not know.
	passedThrough, blocked bool
	status                 int
	// code is a gRPC call's, unless status is 0.
	code                      codes.Code
	flags                     decide.Flags
	statPrefix                string
	service, serviceNamespace string
	peer                      plan.PartyRef
	// values are those of a Telemetry's expressions, each ended by valueEnd.
	values string
}

func (rules *rules) keyOf(r *telemetry.Record, g group) key {
	k := key{
		group: g, arriving: r.Hop.Side == decide.Arriving, grpc: r.GRPC, mtls: r.MTLS,
		passedThrough: r.Outcome == decide.Passthrough, blocked: r.Refusal.IsOfRegistry(), service: r.Service, peer: r.Peer,
	}
	if r.Cluster != nil {
		k.serviceNamespace = r.Cluster.Service.GetNamespace()
	}
	if g != messages {
		k.status, k.flags, k.statPrefix = r.SentStatus(), r.Flags, r.StatPrefix
	}
	if g == requests && r.GRPC {
		k.code = r.GRPCCode()
	}
	if k.arriving { // this may be the caller's word
		k.service = telemetry.Clip(k.service)
	}
	k.values = rules.sideOf(&k).evaluate(r)
	return k
}

// detached returns a copy that keeps no request, connection or plan in memory.
func (k key) detached() key {
	k.statPrefix, k.service, k.serviceNamespace = strings.Clone(k.statPrefix), strings.Clone(k.service), strings.Clone(k.serviceNamespace)
	return k
}

// overflowed keeps only what has few values, so that totals and shares of errors stay right.
func (k key) overflowed() key {
	kept := key{group: k.group, arriving: k.arriving, grpc: k.grpc, mtls: k.mtls, overflow: true, status: k.status, code: codes.Unknown, flags: k.flags}
	if k.status == http.StatusOK {
		kept.code = k.code
	}
	return kept
}
