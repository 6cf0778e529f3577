package inspect

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxyless"
)

// throughGRPC follows a proxyless caller. Only its gRPC is in the mesh, so that is taken to send any http:// request.
func (q *inquiry) throughGRPC(engine *decide.Engine) {
	if q.opening.Speech != decide.HTTP {
		q.withoutSidecar()
		return
	}
	q.trace.Add(planpart.Origin(q.caller.Ref, ""), "%s is proxyless, so this is taken for a gRPC call to xds:///%s:%d; its other clients pass the mesh by", q.caller.Ref, q.host, q.port)
	q.request.Method, q.request.Target = "POST", q.request.Path()
	q.request.Header.Set("content-type", "application/grpc")
	channel := engine.Channel(q.host, uint32(q.port), &q.trace)
	if channel == nil {
		q.trace.Add(nil, "no service or route on port %d has the name %q as gRPC can dial it, so the call fails with UNAVAILABLE", q.port, q.host)
		q.answer.Protocol, q.answer.Status = HTTP, http.StatusServiceUnavailable
		return
	}
	q.note(q.compiler.HostNotes, channel.Host)
	decision := channel.Call(q.request, &q.trace)
	q.noteGaps(engine, plan.HostKey(channel.Host), func(gap proxyless.Gap) bool {
		return gap.Effect == proxyless.Unmatched || isWithin(gap.Origin, decision.Rule)
	})
	for _, target := range decision.Targets {
		q.noteGaps(engine, plan.DestinationKey(hostname.Name(target.Host)), func(proxyless.Gap) bool { return true })
	}
	if decision.Outcome == decide.Reject {
		q.trace.Add(nil, "the call fails with UNAVAILABLE")
	}
	q.conclude(engine, true, &decision)
}

func (q *inquiry) noteGaps(engine *decide.Engine, key plan.Key, bears func(proxyless.Gap) bool) {
	for _, gap := range engine.Gaps(key) {
		if bears(gap) {
			q.trace.Add(gap.Origin, "%s", gap.Text)
		}
	}
}

// isWithin reports whether one part of a resource is another, or lies in it. whole may be nil.
func isWithin(part, whole *planv1.Origin) bool {
	return whole != nil && decide.Resource(part) == decide.Resource(whole) && strings.HasPrefix(part.GetField()+".", whole.Field+".")
}

// receiveByGRPC is receive at a proxyless workload. speech is how the connection opens.
func (q *inquiry) receiveByGRPC(out *Receiver, w *config.Workload, from decide.Connection, speech decide.Speech, sent delivery) Protocol {
	engine, port := q.engineOf(w), from.Destination.Port()
	inbound, r := engine.Inbound(port), sent.copy().request
	if !sent.byGRPC && (sent.opening.Speech != decide.HTTP || !proxyless.MayBeGRPC(inbound.InboundPort)) {
		if out.Allowed = !out.MTLS; out.Allowed {
			q.trace.Add(planpart.Origin(w.Ref, ""), "%s is proxyless, and this is not gRPC, so no policy binds it", w.Ref)
		} else {
			q.trace.Add(planpart.Origin(w.Ref, ""), "%s is proxyless, and only its gRPC can answer mutual TLS", w.Ref)
		}
		return ""
	}
	q.trace.Add(planpart.Origin(w.Ref, ""), "%s is proxyless, so its port %d is taken to be that of an xDS server of gRPC's; no policy binds any other", w.Ref, port)
	q.noteGaps(engine, plan.WorkloadKey, func(gap proxyless.Gap) bool {
		return gap.Effect != proxyless.NotPermissive && !proto.Equal(gap.Origin, engine.Workload().Settings.GetRetry().GetOrigin())
	})
	takes, mode := decide.HTTP, "plain text"
	if inbound.GetMode() == planv1.InboundPort_STRICT {
		takes, mode = decide.MeshTLS, "mutual TLS"
	}
	if q.trace.Add(inbound.GetModeOrigin(), "gRPC has no PERMISSIVE mode, and this port takes only %s", mode); speech != takes {
		return HTTP
	}
	r.Method, r.Header = "POST", splitValues(r.Header)
	verdict := engine.Authorize(&from, r, &q.trace)
	out.Allowed, out.Status = verdict.Allowed, verdict.Refusal.Status
	q.reached(verdict.Rule)
	return HTTP
}

// splitValues is how a policy sees metadata in gRPC, which cannot tell a comma from a repeated header.
func splitValues(header message.Header) (split message.Header) {
	for _, field := range header {
		for value := range strings.SplitSeq(field.Value, ",") {
			split.Add(field.Name, value)
		}
	}
	return split
}
