package inspect

import (
	"net/netip"
	"strings"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
)

func (q *inquiry) throughGateway(engine *decide.Engine) {
	port := uint32(q.port)
	if ports := q.cluster.ServicePorts(q.caller); ports[port] != 0 {
		q.trace.Add(nil, "port %d of the gateway's Service leads to its own port %d", port, ports[port])
		port = ports[port]
	}
	from := decide.Connection{Source: outsideClient, Destination: netip.AddrPortFrom(q.caller.Spec.IP(), uint16(port))}
	authority := q.host
	if q.request != nil {
		authority = q.request.Authority
	}
	name, _ := hostname.SplitAuthority(strings.ToLower(authority))
	q.note(q.compiler.HostNotes(q.id, hostname.Name(name)))
	isHTTP, decision := q.atGateway(engine, from, &q.traffic)
	q.conclude(engine, isHTTP, &decision)
}

// atGateway decides traffic that arrives at a gateway, and leaves it as the gateway sends it on.
func (q *inquiry) atGateway(engine *decide.Engine, from decide.Connection, t *traffic) (isHTTP bool, _ decide.Decision) {
	handling := engine.Gateway(from.Destination).Handle(t.opening, &q.trace)
	from.SNI = t.opening.SNI
	if handling.EndTLS != nil {
		if t.opening.Speech != decide.TLS {
			q.trace.Add(nil, "this server takes only a client's own TLS, so the connection is closed")
			return false, decide.Decision{}
		}
		if t.opening = (decide.Opening{}); t.request != nil {
			t.opening.Speech = decide.HTTP
		}
	}
	switch {
	case handling.HTTP && t.opening.Speech != decide.HTTP:
		q.trace.Add(nil, "this server takes only HTTP; ask with an http:// or https:// URL to match it")
		return true, decide.Decision{}
	case handling.HTTP:
		hop := decide.Hop{Connection: from, Side: decide.Edge, Routing: handling.Routing, Secure: handling.EndTLS != nil}
		return true, engine.Request(&hop, t.request, &q.trace)
	case handling.Stream.Outcome == decide.Forward && !engine.Authorize(&from, nil, &q.trace).Allowed:
		return false, decide.Decision{}
	}
	return false, handling.Stream
}
