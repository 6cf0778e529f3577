package tap

import (
	"net/http"
	"net/netip"
	"strings"

	"google.golang.org/grpc/codes"

	livev1 "github.com/clewmesh/clew/api/live/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

// maxName is the longest that DNS allows. What a peer says of itself is cut to it.
const maxName = 253

// link is a [livev1.Link] that can be compared. Its strings may be a record's.
type link struct {
	reporter        livev1.Reporter
	namespace, name string
	address         netip.Addr
	service         string
	protocol        livev1.Link_Protocol
}

func linkOf(r *telemetry.Record) link {
	l := link{reporter: reporterOf(r), service: r.Service}
	if l.reporter == livev1.Reporter_DESTINATION {
		l.namespace, l.name, l.address = r.Hop.Peer.Namespace, r.Caller.GetWorkload(), r.Hop.Source
	} else {
		l.namespace, l.name = r.Receiver.Split()
		l.address = r.Upstream.Addr()
	}
	if r.GRPC {
		l.protocol = livev1.Link_GRPC
	} else if r.Method != "" {
		l.protocol = livev1.Link_HTTP
	}
	return l
}

func reporterOf(r *telemetry.Record) livev1.Reporter {
	if r.Hop.Side == decide.Arriving {
		return livev1.Reporter_DESTINATION
	}
	return livev1.Reporter_SOURCE
}

func (l link) encode() *livev1.Link {
	encoded := &livev1.Link{
		Reporter: l.reporter, Protocol: l.protocol, Service: own(l.service, maxName),
		Peer: &livev1.Party{Namespace: own(l.namespace, maxName), Name: own(l.name, maxName)},
	}
	if l.address.IsValid() {
		encoded.Address = l.address.String()
	}
	return encoded
}

// own returns a copy of a record's text that protobuf takes, of at most limit bytes.
func own(text string, limit int) string {
	return strings.Clone(printable.Cut(strings.ToValidUTF8(text, "\uFFFD"), limit))
}

// verdict is how a request or a connection counts.
type verdict uint8

const (
	served verdict = iota
	failed
	refused
)

func verdictOf(r *telemetry.Record) verdict {
	if r.Method == "" {
		switch {
		case r.Flags != 0 || r.Err != nil:
			return failed
		case r.Outcome == decide.Reject:
			return refused
		}
		return served
	}
	switch {
	case r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden:
		return refused
	case r.Status == 0 || r.Status >= http.StatusInternalServerError:
		return failed
	}
	if !hasGRPCStatus(r) {
		return served
	}
	switch r.GRPCCode() {
	case codes.Unauthenticated, codes.PermissionDenied:
		return refused
	case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
		return failed
	default:
		return served
	}
}

func hasGRPCStatus(r *telemetry.Record) bool { return r.GRPC && r.GRPCStatus() != "" }
