// Package proxyless cuts the plan down to what a gRPC library can do in a sidecar's place, and says
// what is lost. Explanations, findings and the xDS that gRPC is sent all start from its result, so
// they cannot disagree. It does no I/O.
//
// It lists what gRPC can do, and not what it cannot: a field that is added to the plan is a gap until
// it is named here.
package proxyless

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// Gap is a part of the plan that gRPC does not follow as a sidecar would.
type Gap struct {
	// Origin is nil for a default, which nobody has written.
	Origin *planv1.Origin
	Effect Effect
	Text   string
	// Callers are those whom the part is for, if that is not everybody. A nil entry is everybody too.
	Callers []*planv1.Caller
}

// Effect is what comes of a gap.
type Effect uint8

// The effects.
const (
	// Ignored leaves a setting out.
	Ignored Effect = iota
	// Unmatched leaves a route's match out, so that calls go on to the next.
	Unmatched
	// Fails makes the calls fail that a setting is for.
	Fails
	// FailsClosed has a policy refuse more than it says.
	FailsClosed
	// NotPermissive has a server take only one of plain text and mutual TLS.
	NotPermissive
)

// Concerns reports whether the gap bears on a workload, on any port.
func (g Gap) Concerns(w *planv1.Workload) bool {
	return len(g.Callers) == 0 || slices.ContainsFunc(g.Callers, func(caller *planv1.Caller) bool {
		return plan.Call{Namespace: w.Namespace, Labels: w.Labels, Gateway: plan.MeshGateway, Port: caller.GetPort()}.Fits(caller)
	})
}

// Reduce returns a copy of a resource with only what gRPC acts on.
func Reduce(resource *planv1.Resource) (*planv1.Resource, []Gap) {
	var r reduction
	resource = proto.CloneOf(resource)
	switch body := resource.GetBody().(type) {
	case *planv1.Resource_Workload:
		r.workload(body.Workload)
	case *planv1.Resource_Host:
		r.host(body.Host)
	case *planv1.Resource_Destination:
		r.destination(body.Destination)
	case *planv1.Resource_Endpoints:
		reduceEndpoints(body.Endpoints)
	}
	return resource, r.gaps
}

// reduction gathers the gaps of one resource, which its methods change in place.
type reduction struct {
	gaps []Gap
	// callers are those of the part at hand.
	callers []*planv1.Caller
}

func (r *reduction) note(origin *planv1.Origin, effect Effect, text string) {
	// A DestinationRule's settings come up once for each subset and port.
	if !slices.ContainsFunc(r.gaps, func(g Gap) bool { return g.Text == text && proto.Equal(g.Origin, origin) }) {
		r.gaps = append(r.gaps, Gap{origin, effect, text, r.callers})
	}
}

func (r *reduction) ignore(origin *planv1.Origin, what ...string) {
	if what = slices.Compact(slices.Sorted(slices.Values(what))); len(what) > 0 && origin != nil {
		r.note(origin, Ignored, "proxyless gRPC does not act on "+strings.Join(what, ", "))
	}
}

// keepOnly clears all other fields of a message, which may be nil, and names those that said anything.
func keepOnly(message proto.Message, kept ...protoreflect.Name) (dropped []string) {
	m := message.ProtoReflect()
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Name() == "origin" || slices.Contains(kept, field.Name()) {
			return true
		}
		if part, isMessage := value.Interface().(protoreflect.Message); !isMessage || proto.Size(part.Interface()) > 0 {
			dropped = append(dropped, describe(field))
		}
		m.Clear(field)
		return true
	})
	return dropped
}

// describe names a field of the plan as the author of a resource knows it.
func describe(field protoreflect.FieldDescriptor) string {
	switch name := string(field.Name()); {
	case strings.HasPrefix(name, "rewrite_"):
		return "rewrites"
	case name == "request_headers" || name == "response_headers":
		return "header edits"
	case name == "cors":
		return "CORS"
	case name == "rate_limit":
		return "rate limits"
	case name == "per_try_timeout":
		return "perTryTimeout"
	case name == "statuses":
		return "HTTP statuses"
	default:
		return strings.ReplaceAll(name, "_", " ")
	}
}

// testsStrings reports whether xDS has a matcher of this kind. match may be nil.
func testsStrings(match *planv1.StringMatch) bool {
	return match.GetKind() <= planv1.StringMatch_SEGMENTS && len(keepOnly(proto.CloneOf(match), "kind", "value", "ignore_case")) == 0
}

// isMetadata reports whether a header is among what an app sends and receives as text.
func isMetadata(name string) bool {
	name = strings.ToLower(name)
	return !strings.HasPrefix(name, ":") && !strings.HasPrefix(name, "@") && !strings.HasPrefix(name, "grpc-") && !strings.HasSuffix(name, "-bin") &&
		name != "te" && name != "host"
}
