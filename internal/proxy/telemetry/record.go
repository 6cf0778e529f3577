// Package telemetry is what a proxy tells of its traffic.
package telemetry

import (
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Record is one request, or one connection that was not handled as HTTP.
type Record struct {
	Start    time.Time
	Duration time.Duration
	// Self is the workload whose proxy reports, and Pod its name in the plan.
	Self *planv1.Workload
	Pod  plan.WorkloadID
	Hop  *decide.Hop

	// Method is empty for a connection. These are as they were routed, before any rewrite. Query, which
	// may hold secrets, has its question mark.
	Method, Authority, Path, Query string
	// Request is as it was sent on. It is nil for a connection, and for what could not be read as a request.
	Request *message.Request
	GRPC    bool
	// Trace and Span are all zero unless this side of the proxy traces. They are set for what is not sampled too.
	Trace [16]byte
	Span  [8]byte

	Outcome      decide.Outcome
	Rule, Policy *planv1.Origin
	// RuleName and StatPrefix are those that the route's author gave, if any.
	RuleName, StatPrefix string
	// Clearance tells of outside authorizers, and of AUDIT and dry-run policies.
	Clearance decide.Clearance

	// Service is the host that was called, if the mesh knows it.
	Service string
	// Peer is the other end: the caller of what arrives, and otherwise the receiver.
	Peer plan.PartyRef
	// Caller is what an arriving peer says of itself, or nil. Only Hop.Peer is proved.
	Caller *planv1.Preamble
	// Cluster is nil where the traffic goes on to the address that was dialled, or nowhere.
	Cluster *decide.Cluster
	// The receiver is the workload that was last chosen, where the mesh knows one.
	Receiver         plan.WorkloadID
	ReceiverLabels   map[string]string
	ReceiverIdentity decide.Identities
	// Upstream is the address that was last chosen, and UpstreamConn the connection to it, or nil.
	Upstream     netip.AddrPort
	UpstreamConn interface{ LocalAddr() net.Addr }
	// Attempts counts the endpoints that were tried.
	Attempts int
	// MTLS is of the hop between the two workloads.
	MTLS bool

	// Refusal is the proxy's own, or the zero value.
	Refusal decide.Refusal
	// Status is 0 if the client got none. For gRPC, see [Record.SentStatus].
	Status                          int
	ResponseHeader, ResponseTrailer message.Header
	// Answered is the time from Start to the head of an upstream's response, or 0 if none was passed on.
	Answered time.Duration
	// Received came from the client, and Sent went to it.
	Received, Sent Size
	Flags          decide.Flags
	Err            error
}

// Size is how much has gone one way.
type Size struct {
	// Head counts the bytes of a message's head and trailer, as HTTP/1.1 would write them.
	Head int64
	// Body counts those of its body, or of a connection.
	Body int64
	// Messages counts those of gRPC.
	Messages int64
}

// Reporting returns what the plan wants told of traffic on this side of the proxy. It may be nil.
func (r *Record) Reporting() *planv1.Reporting {
	if r.Hop.Side == decide.Arriving {
		return r.Self.GetTelemetry().GetServer()
	}
	return r.Self.GetTelemetry().GetClient()
}

// UpstreamLocal returns this end of the connection to the upstream, or the zero value.
func (r *Record) UpstreamLocal() netip.AddrPort {
	if r.UpstreamConn != nil {
		if address, ok := r.UpstreamConn.LocalAddr().(*net.TCPAddr); ok {
			return netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), address.AddrPort().Port())
		}
	}
	return netip.AddrPort{}
}

// GRPCStatus returns the status that a gRPC client got, as its number, or "" for none.
func (r *Record) GRPCStatus() string {
	status, found := r.ResponseTrailer.Get(message.GRPCStatusHeader)
	if !found {
		status, _ = r.ResponseHeader.Get(message.GRPCStatusHeader)
	}
	return status
}

// GRPCCode returns what a gRPC client makes of the response.
func (r *Record) GRPCCode() codes.Code {
	status := r.GRPCStatus()
	if status == "" {
		return message.GRPCCode(r.Status)
	}
	if code, known := message.ParseGRPCStatus(status); known {
		return code
	}
	return codes.Unknown
}

// SentStatus is Status, but 200 where a reply of the proxy's own has gone out as a status of gRPC.
// That is the one which Envoy reports.
func (r *Record) SentStatus() int {
	if r.GRPC && r.Answered == 0 && r.GRPCStatus() != "" {
		return http.StatusOK
	}
	return r.Status
}

// Observer is told of records, by many goroutines at once. It must be quick, and must keep neither a
// record nor its strings, each of which holds a whole head in memory.
type Observer interface {
	Observe(*Record)
}

// Losses counts what a proxy had to tell and dropped, so that traffic would not wait.
type Losses struct {
	LogLines, Spans atomic.Uint64
}
