package discovery

import (
	"encoding/base64"
	"maps"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/printable"
)

// A client's words end up in conditions and on terminals, so the server keeps only so much of them.
const (
	maxRejections = 64
	maxText       = 512
	// maxHolding has room for more than 300 roots.
	maxHolding = 16 << 10
)

// Certificate is what a client says of one workload's.
type Certificate struct {
	Expiry time.Time
	// Holding is nil from a client of an earlier release. It must not be changed.
	Holding *cav1.Holding
}

// Capture is what a node proxy says of an ambient pod's traffic.
type Capture struct {
	// On is set while all of it goes through that proxy.
	On bool
	// Fault says why it never will.
	Fault string
}

// self is what a client says of itself. It goes as xDS's node, with the certificates as its metadata.
type self struct {
	release      string
	certificates map[plan.WorkloadID]Certificate
	// captures has none that is the zero value.
	captures map[plan.WorkloadID]Capture
}

func newSelf(release string) self {
	return self{release, map[plan.WorkloadID]Certificate{}, map[plan.WorkloadID]Capture{}}
}

func (s self) equal(other self) bool {
	return maps.Equal(s.certificates, other.certificates) && maps.Equal(s.captures, other.captures)
}

func encodeSelf(s self) *core.Node {
	expiries, holdings := map[string]*structpb.Value{}, map[string]*structpb.Value{}
	for id, certificate := range s.certificates {
		expiries[string(id)] = structpb.NewStringValue(certificate.Expiry.UTC().Format(time.RFC3339))
		if encoded, err := proto.Marshal(certificate.Holding); err == nil {
			holdings[string(id)] = structpb.NewStringValue(base64.StdEncoding.EncodeToString(encoded))
		}
	}
	faults := map[string]*structpb.Value{}
	for id, capture := range s.captures {
		faults[string(id)] = structpb.NewStringValue(capture.Fault)
	}
	return &core.Node{
		UserAgentName:        "clew",
		UserAgentVersionType: &core.Node_UserAgentVersion{UserAgentVersion: s.release},
		Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
			expiriesField: structpb.NewStructValue(&structpb.Struct{Fields: expiries}),
			holdingsField: structpb.NewStructValue(&structpb.Struct{Fields: holdings}),
			capturesField: structpb.NewStructValue(&structpb.Struct{Fields: faults}),
		}},
	}
}

const (
	expiriesField = "certificateExpiries"
	holdingsField = "certificateHoldings"
	// capturesField has each pod's fault, or "" for one that is captured.
	capturesField = "captures"
)

func decodeSelf(node *core.Node) self {
	s, fields := newSelf(printable.Cut(node.GetUserAgentVersion(), maxText)), node.GetMetadata().GetFields()
	for id, fault := range fields[capturesField].GetStructValue().GetFields() {
		s.captures[plan.WorkloadID(id)] = Capture{On: fault.GetStringValue() == "", Fault: printable.Cut(fault.GetStringValue(), maxText)}
	}
	holdings := fields[holdingsField].GetStructValue().GetFields()
	for id, value := range fields[expiriesField].GetStructValue().GetFields() {
		if expiry, err := time.Parse(time.RFC3339, value.GetStringValue()); err == nil {
			s.certificates[plan.WorkloadID(id)] = Certificate{expiry, decodeHolding(holdings[id].GetStringValue())}
		}
	}
	return s
}

// decodeHolding returns nil for what is absent, too long or unreadable.
func decodeHolding(text string) *cav1.Holding {
	if text == "" || len(text) > maxHolding {
		return nil
	}
	holding := new(cav1.Holding)
	if encoded, err := base64.StdEncoding.DecodeString(text); err != nil || proto.Unmarshal(encoded, holding) != nil {
		return nil
	}
	return holding
}

// encodeRejections returns nil, which acknowledges a response, if there are none.
func encodeRejections(rejections []*planv1.Rejection) *rpcstatus.Status {
	if len(rejections) == 0 {
		return nil
	}
	answer := &rpcstatus.Status{Code: int32(codes.FailedPrecondition), Message: rejections[0].Message}
	for _, rejection := range rejections {
		if detail, err := anypb.New(rejection); err == nil {
			answer.Details = append(answer.Details, detail)
		}
	}
	return answer
}

func decodeRejections(answer *rpcstatus.Status) (rejections []*planv1.Rejection) {
	if answer == nil {
		return nil
	}
	for _, detail := range answer.Details {
		if rejection := new(planv1.Rejection); len(rejections) < maxRejections && detail.UnmarshalTo(rejection) == nil {
			rejections = append(rejections, rejection)
		}
	}
	if len(rejections) == 0 {
		rejections = []*planv1.Rejection{{Message: answer.Message}}
	}
	for _, rejection := range rejections {
		rejection.Message = printable.Cut(rejection.Message, maxText)
	}
	return rejections
}
