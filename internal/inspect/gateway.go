package inspect

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

func (q *inquiry) throughGateway(engine *decide.Engine) {
	port := uint32(q.port)
	if ports := q.cluster.ServicePorts(q.caller); ports[port] != 0 {
		q.trace.Add(nil, "port %d of the gateway's Service leads to its own port %d", port, ports[port])
		port = ports[port]
	}
	from := decide.Connection{Source: cmp.Or(q.client, outsideClient), Destination: netip.AddrPortFrom(q.caller.Spec.IP(), uint16(port))}
	authority := q.host
	if q.request != nil {
		authority = q.request.Authority
	}
	name, _ := hostname.SplitAuthority(strings.ToLower(authority))
	q.note(q.compiler.HostNotes, hostname.Name(name))
	isHTTP, decision := q.atGateway(engine, from, &q.traffic)
	q.conclude(engine, isHTTP, &decision)
}

// atGateway decides traffic that arrives at a gateway, and leaves it as the gateway sends it on.
func (q *inquiry) atGateway(engine *decide.Engine, from decide.Connection, t *traffic) (isHTTP bool, _ decide.Decision) {
	handling := engine.Gateway(from.Destination).Handle(t.opening, &q.trace)
	if from.SNI = t.opening.SNI; handling.EndTLS == nil {
		from.Peer = decide.Peer{} // a handshake that is passed on proves nothing here
	}
	topology := engine.Workload().Topology
	q.noteTopology(topology)
	if handling.EndTLS != nil && !q.endTLS(handling.EndTLS, &from, t) {
		return false, decide.Decision{}
	}
	if t == &q.traffic { // it is the gateway that was called, and none further on
		q.answer.ClientCertificate = map[planv1.ServerTLS_Clients]string{planv1.ServerTLS_VERIFIED: "required", planv1.ServerTLS_OPTIONAL: "optional"}[handling.EndTLS.GetClients()]
	}
	switch {
	case handling.HTTP && t.opening.Speech != decide.HTTP:
		q.trace.Add(nil, "this server takes only HTTP; ask with an http:// or https:// URL to match it")
		return true, decide.Decision{}
	case handling.HTTP:
		hop := decide.Hop{Connection: from, Side: decide.Edge, Routing: handling.Routing, Secure: handling.EndTLS != nil, Topology: topology}
		return true, engine.Request(&hop, t.request, &q.trace)
	case handling.Stream.Outcome == decide.Forward && !engine.Authorize(&from, nil, &q.trace).Allowed:
		return false, decide.Decision{}
	}
	return false, handling.Stream
}

func (q *inquiry) noteTopology(topology *planv1.Topology) {
	if topology.GetProxyProtocol() {
		q.trace.Add(nil, "the gateway's topology has each connection open with a PROXY header, which this one is taken to have")
	}
	if n := topology.GetTrustedProxies(); n > 0 {
		q.trace.Add(nil, "the gateway's topology trusts the last %d of the addresses in x-forwarded-for", n)
	}
}

// endTLS leaves traffic as it is inside its TLS, and reports whether the handshake can succeed.
func (q *inquiry) endTLS(server *planv1.ServerTLS, from *decide.Connection, t *traffic) bool {
	switch isMesh := server.Clients == planv1.ServerTLS_MESH; {
	case isMesh && t.opening.Speech != decide.MeshTLS:
		q.trace.Add(nil, "this server takes only the mesh's mutual TLS (ISTIO_MUTUAL), so the connection is closed")
		return false
	case !isMesh && t.opening.Speech != decide.TLS:
		q.trace.Add(nil, "this server takes only a client's own TLS, so the connection is closed")
		return false
	case isMesh:
		id := plan.IdentityScheme + from.Peer.Principal
		if len(server.SubjectAltNames) > 0 && !slices.Contains(server.SubjectAltNames, id) {
			q.trace.Add(nil, "the caller proves %s, which is not among the server's subjectAltNames", id)
			return false
		}
		q.trace.Add(nil, "the server ends the mesh's mutual TLS, in which the caller proves %s", id)
	case server.Clients == planv1.ServerTLS_VERIFIED:
		q.trace.Add(nil, "the server ends TLS and demands a certificate of the client, which is taken to have one that passes")
	case server.Clients == planv1.ServerTLS_OPTIONAL:
		q.trace.Add(nil, "the server ends TLS, and checks the client's certificate if it has one")
	}
	if t.opening = (decide.Opening{}); t.request != nil {
		t.opening.Speech = decide.HTTP
	}
	return true
}
