package decide

import (
	"net/netip"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Bound returns the listener of a Sidecar that has an address as its own, or nil.
func (e *Engine) Bound(address netip.AddrPort, inbound bool) *planv1.BoundPort {
	for _, port := range e.Workload().BoundPorts {
		if port.Number == uint32(address.Port()) && port.Inbound == inbound && binds(port.Bind, address.Addr()) {
			return port
		}
	}
	return nil
}

// addBound adds the chains of an egress listener that is bound to the address, and reports whether one is.
// The address tells no service from another, so only a Host header or an SNI can.
func (l *Listener) addBound(trace *Trace) bool {
	bound := l.engine.Bound(l.address, false)
	if bound == nil {
		return false
	}
	trace.Add(bound.Origin, "%s of %s is bound to this address", Field(bound.Origin), Resource(bound.Origin))
	for _, host := range bound.Hosts {
		l.addService(l.engine.host(host).GetHost(), nil, true, trace)
	}
	if bound.Protocol == planv1.Protocol_PROTOCOL_HTTP || bound.Protocol == planv1.Protocol_PROTOCOL_SNIFF {
		l.chains = append(l.chains, chain{onlyHTTP: true, routing: &Routing{port: bound.Number}})
	}
	switch bound.Protocol {
	case planv1.Protocol_PROTOCOL_HTTP:
		l.Sniff = SniffPatiently
	case planv1.Protocol_PROTOCOL_TCP:
	default:
		l.Sniff = SniffBounded
	}
	return true
}
