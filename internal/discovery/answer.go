package discovery

import (
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/printable"
)

// A client's words end up in conditions and on terminals, so the server keeps only so much of them.
const (
	maxRejections = 64
	maxText       = 512
)

// self is what a client says of itself. It goes as xDS's node, with the expiries as its metadata.
type self struct {
	release  string
	expiries map[plan.WorkloadID]time.Time
}

func encodeSelf(s self) *core.Node {
	expiries := map[string]*structpb.Value{}
	for id, expiry := range s.expiries {
		expiries[string(id)] = structpb.NewStringValue(expiry.UTC().Format(time.RFC3339))
	}
	return &core.Node{
		UserAgentName:        "clew",
		UserAgentVersionType: &core.Node_UserAgentVersion{UserAgentVersion: s.release},
		Metadata:             &structpb.Struct{Fields: map[string]*structpb.Value{expiriesField: structpb.NewStructValue(&structpb.Struct{Fields: expiries})}},
	}
}

const expiriesField = "certificateExpiries"

func decodeSelf(node *core.Node) self {
	s := self{printable.Cut(node.GetUserAgentVersion(), maxText), map[plan.WorkloadID]time.Time{}}
	for id, value := range node.GetMetadata().GetFields()[expiriesField].GetStructValue().GetFields() {
		if expiry, err := time.Parse(time.RFC3339, value.GetStringValue()); err == nil {
			s.expiries[plan.WorkloadID(id)] = expiry
		}
	}
	return s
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
