package inspect

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
)

// delivery is traffic on its way to a receiver.
type delivery struct {
	traffic
	// from is the SPIFFE ID that the caller's proxy can prove.
	from          string
	proxiedAsHTTP bool
	// byGRPC is set for the call of a proxyless client.
	byGRPC bool
	// toPods is the caller's proxy, if the traffic is for no service but for whichever pod was dialled.
	toPods *decide.Engine
	departure
}

// deliver judges the traffic at each workload behind the endpoints.
func (q *inquiry) deliver(destination *Destination, endpoints []decide.Endpoint, sent delivery) {
	destination.Workloads = []Receiver{}
	judged := map[*config.Workload][]uint16{}
	for _, endpoint := range endpoints {
		for _, address := range q.cluster.Backends(netip.AddrPortFrom(endpoint.IP, endpoint.Port)) {
			w := q.cluster.WorkloadAt(address.Addr())
			if endpoint.Workload != "" && (w == nil || compile.OwnerID(w) != endpoint.Workload) {
				w, _ = q.cluster.Workload(endpoint.Workload)
			}
			if w == nil {
				destination.Addresses = append(destination.Addresses, net.JoinHostPort(cmp.Or(endpoint.Name, address.Addr().String()), strconv.Itoa(int(address.Port()))))
				continue
			}
			// A ServiceEntry may add another port of the same pod to a Service.
			if ports := judged[w]; !slices.Contains(ports, address.Port()) {
				if judged[w] = append(ports, address.Port()); len(ports) > 0 {
					q.trace.Add(nil, "it is an endpoint on its port %d as well", address.Port())
				}
				receiver := Receiver{Name: compile.OwnerID(w), MTLS: endpoint.Security == planv1.ClientTLS_MESH}
				receiver.Protocol = q.receive(&receiver, w, address, endpoint, sent)
				q.list(destination, w, receiver)
			}
		}
	}
	if sent.refusal != nil && len(destination.Workloads) == 0 && !destination.Missing {
		destination.Status, destination.Reason = sent.refusal.Refusal.Status, "a waypoint's policy does not admit it"
	}
	slices.SortStableFunc(destination.Workloads, func(a, b Receiver) int { return cmp.Compare(a.Name, b.Name) })
}

// list names the pods of a workload as one. A pod that fares differently from the first, as may happen
// during a rollout, goes by its own name.
func (q *inquiry) list(destination *Destination, w *config.Workload, receiver Receiver) {
	if slices.Contains(destination.Workloads, receiver) {
		q.trace.Steps = nil
		return
	}
	if slices.ContainsFunc(destination.Workloads, func(r Receiver) bool { return r.Name == receiver.Name }) {
		receiver.Name = compile.PodID(w)
	}
	q.flush(receiver.Name)
	destination.Workloads = append(destination.Workloads, receiver)
}

// receive fills in the verdict of one receiver, and returns how its proxy treats the traffic, or "".
func (q *inquiry) receive(out *Receiver, w *config.Workload, address netip.AddrPort, endpoint decide.Endpoint, sent delivery) Protocol {
	t, from := sent.copy(), decide.Connection{Source: q.caller.Spec.IP(), Destination: address, SNI: sent.opening.SNI}
	isHTTP := t.opening.Speech == decide.HTTP
	seemsHTTP, outer := isHTTP, t.opening
	switch endpoint.Security {
	case planv1.ClientTLS_REFUSE:
		return ""
	case planv1.ClientTLS_SIMPLE:
		outer, seemsHTTP = decide.Opening{Speech: decide.TLS, SNI: endpoint.ServerName}, false
	case planv1.ClientTLS_MESH:
		outer, seemsHTTP = decide.Opening{Speech: decide.MeshTLS, SNI: endpoint.ServerName}, sent.proxiedAsHTTP
		from.Peer, from.SNI, from.Via = decide.NewPeer(sent.from), endpoint.ServerName, sent.via
	default:
	}

	if sent.toPods != nil && !out.MTLS && sent.toPods.Workload().RegistryOnly != nil {
		// The caller's decision was for a pod in the mesh, but a headless Service's may be outside it.
		if refusal := sent.toPods.ToUnknown(address, &q.trace).Refusal; sent.proxiedAsHTTP {
			out.Status = refusal.Status
		}
		return ""
	}

	engine := q.engineOf(w)
	switch {
	case sent.refusal != nil:
		out.Status = sent.refusal.Refusal.Status
		return ""
	case out.MTLS && engine == nil:
		q.trace.Add(planpart.Origin(w.Ref, ""), "%s has no sidecar to answer mutual TLS", w.Ref)
		return ""
	case engine == nil:
		q.trace.Add(planpart.Origin(w.Ref, ""), "%s has no sidecar, so no policy binds it", w.Ref)
		out.Allowed = true
		return ""
	case w.Spec.ExplicitProxy && !out.MTLS && engine.Bound(address, true) == nil:
		q.trace.Add(planpart.Origin(w.Ref, ""), "the traffic of %s is not captured, so without mutual TLS this passes its sidecar by, and no policy binds it", w.Ref)
		out.Allowed = true
		return ""
	case engine.IsGateway():
		t.opening = outer
		isHTTP, decision := q.atGateway(engine, from, &t)
		out.Allowed, out.Status, out.Authorizer = decision.Outcome != decide.Reject, decision.Refusal.Status, decision.Provider
		q.reached(decision.Rule, decision.Policy)
		return protocolOf(isHTTP)
	case out.MTLS && !endpoint.Identities.AllowsUnder(engine.Workload().Settings.GetTrustDomains(), engine.Workload().Identity):
		q.trace.Add(planpart.Origin(w.Ref, ""), "it proves the identity %s, but the caller expects %s", engine.Workload().Identity, endpoint.Identities)
		return ""
	case engine.IsProxyless():
		return q.receiveByGRPC(out, w, from, outer.Speech, sent)
	case out.MTLS && sent.byGRPC && (w.Spec.ExplicitProxy || engine.Inbound(address.Port()).GetMode() != planv1.InboundPort_STRICT):
		q.trace.Add(engine.Inbound(address.Port()).GetModeOrigin(), "a sidecar answers a proxyless caller's mutual TLS only on a captured port that is STRICT")
		return ""
	}

	inbound := engine.Inbound(address.Port())
	if at := inbound.GetListener(); at != nil {
		q.trace.Add(at, "%s of %s describes port %d, and sends it to the app at %s", decide.Field(at), decide.Resource(at), address.Port(), inbound.App(address))
	}
	endsTLS := inbound.GetTls() != nil
	if endsTLS {
		isHTTP = t.request != nil
	}
	switch asHTTP := inbound.IsHTTP(seemsHTTP); {
	case !inbound.Accepts(outer.Speech, &q.trace):
	case endsTLS && outer.Speech != decide.TLS:
		q.trace.Add(inbound.Listener, "this port takes only a client's own TLS, so the connection is closed")
	case !asHTTP:
		verdict := engine.Authorize(&from, nil, &q.trace)
		out.Allowed, out.Authorizer = verdict.Allowed, verdict.Provider
		q.reached(verdict.Rule)
	case !isHTTP:
		q.trace.Add(nil, "its port %d is declared as HTTP, which this is not", address.Port())
		out.Status = http.StatusBadRequest
	default:
		decision := engine.Request(&decide.Hop{Connection: from, Side: decide.Arriving, Secure: endsTLS}, t.request, &q.trace)
		out.Allowed, out.Status, out.Authorizer = decision.Outcome == decide.Passthrough, decision.Refusal.Status, decision.Provider
		if q.reached(decision.Policy); out.Allowed {
			q.noteRateLimit(engine.Workload().RateLimit)
		}
		if t.request.Target != sent.request.Target {
			out.Path = t.request.Target
		}
	}
	return protocolOf(inbound.IsHTTP(seemsHTTP))
}

func protocolOf(isHTTP bool) Protocol {
	if isHTTP {
		return HTTP
	}
	return TCP
}
