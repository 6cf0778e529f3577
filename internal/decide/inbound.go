package decide

import (
	"net/netip"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// Inbound is what a sidecar does with connections to one port of its app.
type Inbound struct {
	*planv1.InboundPort
}

// Inbound returns the rules of one of the app's ports.
func (e *Engine) Inbound(port uint16) Inbound {
	return Inbound{plan.Inbound(e.Workload(), uint32(port))}
}

// Sniff says how long the first bytes are waited for.
func (in Inbound) Sniff() Sniff {
	switch protocol := in.GetProtocol(); {
	case in.GetMode() == planv1.InboundPort_STRICT || protocol == planv1.Protocol_PROTOCOL_TLS || in.GetTls() != nil:
		return SniffHandshake
	case protocol == planv1.Protocol_PROTOCOL_HTTP:
		return SniffPatiently
	case protocol == planv1.Protocol_PROTOCOL_SNIFF:
		return SniffBounded
	case in.GetMode() == planv1.InboundPort_PERMISSIVE:
		return SniffBriefly
	}
	return NoSniff
}

// Accepts reports whether PeerAuthentication lets in a connection that opens with the given speech.
func (in Inbound) Accepts(speech Speech, trace *Trace) bool {
	mode, at := in.GetMode(), in.GetModeOrigin()
	switch {
	case mode == planv1.InboundPort_STRICT && speech != MeshTLS:
		trace.Add(at, "%s is STRICT, and the caller does not use mutual TLS", Resource(at))
		return false
	case mode == planv1.InboundPort_DISABLE && speech == MeshTLS:
		trace.Add(at, "%s disables mutual TLS, which the caller uses", Resource(at))
		return false
	case speech == TLS && in.GetTls() != nil:
		trace.Add(in.Listener, "%s of %s ends the caller's own TLS", Field(in.Listener), Resource(in.Listener))
	case speech == TLS && in.GetProtocol() == planv1.Protocol_PROTOCOL_HTTP:
		trace.Add(nil, "the port is declared as HTTP, and takes no TLS but the mesh's")
		return false
	case trace != nil && at != nil:
		trace.Add(at, "%s is %s, which takes this connection", Resource(at), mode)
	}
	return true
}

// IsHTTP reports whether a connection is handled request by request. seemsHTTP is what its first
// bytes say or, under mutual TLS, what the caller's proxy says.
func (in Inbound) IsHTTP(seemsHTTP bool) bool {
	return in.GetProtocol() == planv1.Protocol_PROTOCOL_HTTP || in.GetProtocol() == planv1.Protocol_PROTOCOL_SNIFF && seemsHTTP
}

// App returns where the app takes the connections that were made to an address.
func (in Inbound) App(dialled netip.AddrPort) netip.AddrPort {
	if in.GetAppPort() == 0 {
		return dialled
	}
	ip, err := netip.ParseAddr(in.AppAddress)
	if err != nil {
		ip = dialled.Addr()
	}
	return netip.AddrPortFrom(ip, uint16(in.AppPort))
}
