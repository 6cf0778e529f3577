package decide

import (
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Handling is what becomes of a connection. The zero value closes it.
type Handling struct {
	// EndTLS is set where a gateway ends TLS first.
	EndTLS *planv1.ServerTLS
	// HTTP is set where each request is routed. Otherwise Stream decides the whole connection.
	HTTP    bool
	Routing Routing
	Stream  Decision
	// Sealed is set where the stream is the mesh's mutual TLS already, and must go on as it is.
	Sealed bool
	// Host is the service that took the connection, if one did.
	Host hostname.Name
}

// Listener is the ways in which connections to one address and port may be handled.
type Listener struct {
	engine  *Engine
	address netip.AddrPort
	chains  []chain
	// bySNI holds the servers of a gateway at which the SNI names a destination.
	bySNI []*planv1.Server
	Sniff Sniff
}

// Outbound returns what a sidecar does with its app's connections to an address.
func (e *Engine) Outbound(address netip.AddrPort, trace *Trace) *Listener {
	l := &Listener{engine: e, address: address}
	if l.addBound(trace) {
		return l
	}
	number := uint32(address.Port())
	declaredHTTP := false
	names := e.get(plan.AddressKey(address.Addr())).GetAddress().GetHosts()
	for _, name := range names {
		host := e.host(name).GetHost()
		switch port := portNumbered(host.GetPorts(), number); {
		case port == nil:
			trace.Add(host.GetService(), "%s has this address, but no port %d", Resource(host.GetService()), number)
		case port.Protocol == planv1.Protocol_PROTOCOL_HTTP && e.IsAmbient() && len(names) == 1:
			// Another Host, or bytes that are not HTTP, would otherwise go round the service's waypoint.
			trace.Add(host.Service, "%s has this address, which in ambient mode settles the service whatever the Host", Resource(host.Service))
			declaredHTTP = true
			l.chains = append(l.chains, chain{service: host, host: name}, chain{onlyHTTP: true, routing: &Routing{port: number, service: name}})
		case port.Protocol == planv1.Protocol_PROTOCOL_HTTP:
			declaredHTTP = true
		default:
			trace.Add(host.Service, "%s has this address, and its port %d %s", Resource(host.Service), number, describeProtocol(port.Protocol))
			l.addService(host, nil, false, trace)
			if port.Protocol == planv1.Protocol_PROTOCOL_SNIFF {
				l.chains = append(l.chains, chain{onlyHTTP: true, routing: &Routing{port: number, service: name}})
			}
		}
	}
	if len(l.chains) == 0 {
		port := e.get(plan.PortKey(number)).GetPort()
		for _, claim := range port.GetClaims() {
			l.addService(e.host(claim.Host).GetHost(), parseSubnets(claim.Subnets), true, trace)
		}
		if port.GetHttp() {
			l.chains = append(l.chains, chain{onlyHTTP: true, routing: &Routing{port: number}})
		}
	}
	if slices.ContainsFunc(l.chains, func(c chain) bool { return c.onlyHTTP || len(c.sniHosts) > 0 }) {
		if l.Sniff = SniffBounded; declaredHTTP {
			l.Sniff = SniffPatiently
		}
	}
	return l
}

func describeProtocol(protocol planv1.Protocol) string {
	if protocol == planv1.Protocol_PROTOCOL_SNIFF {
		return "declares no protocol, so the first bytes decide"
	}
	return "is declared as " + strings.TrimPrefix(protocol.String(), "PROTOCOL_")
}

// addService adds the chains of a host's tcp or tls rules, and its default where they leave one.
func (l *Listener) addService(host *planv1.Host, subnets []netip.Prefix, sharedAddress bool, trace *Trace) {
	call := l.engine.call(plan.MeshGateway, uint32(l.address.Port()))
	bySNI := portNumbered(host.GetPorts(), call.Port).GetProtocol() == planv1.Protocol_PROTOCOL_TLS
	routed := false
	for _, t := range host.GetTables() {
		rules := t.Tcp
		if bySNI {
			rules = t.Tls
		}
		if !slices.Contains(t.StreamPorts, call.Port) {
			continue
		}
		for _, rule := range rules {
			for _, match := range rule.Matches {
				if !call.Fits(match.Caller) {
					trace.Add(rule.Origin, "%s of %s skipped: %s", Field(rule.Origin), Resource(t.Origin), describeMisfit(match.Caller, call))
					continue
				}
				c := chain{subnets: subnets, sniHosts: match.SniHosts, stream: &planv1.StreamRoute{Origin: t.Origin, Rule: rule}, host: host.Name}
				if len(match.Subnets) > 0 {
					c.subnets = parseSubnets(match.Subnets)
				}
				if l.chains, routed = append(l.chains, c), true; !bySNI && len(match.Subnets) == 0 {
					return
				}
			}
		}
	}
	// Once a service has a tls rule, no other SNI reaches it.
	if host != nil && (!bySNI || !routed) {
		c := chain{subnets: subnets, service: host, host: host.Name}
		if bySNI && sharedAddress {
			c.sniHosts = []string{host.Name}
		}
		l.chains = append(l.chains, c)
	}
}

// Handle decides a connection.
func (l *Listener) Handle(opening Opening, trace *Trace) Handling {
	e, port := l.engine, uint32(l.address.Port())
	if h, ok := l.passBySNI(opening, trace); ok {
		return h
	}
	c := l.choose(opening)
	if c == nil {
		l.traceMiss(opening, trace)
		var h Handling
		if !e.IsGateway() {
			e.unknown(&h.Stream, l.address, trace)
		}
		return h
	}
	h := Handling{EndTLS: c.server.GetTls(), Host: hostname.Name(c.host)}
	if e.IsAmbient() {
		h.Stream.Host = c.host
	}
	if c.server != nil {
		port = c.server.DeclaredPort
		trace.Add(c.server.Origin, "%s of %s takes the connection", Field(c.server.Origin), Resource(c.server.Origin))
	}
	switch {
	case c.routing != nil:
		h.HTTP, h.Routing = true, *c.routing
	case c.service != nil:
		trace.Add(c.service.Service, "no tcp or tls rule applies, so %s gets the connection", Resource(c.service.Service))
		h.Stream.Targets = []Target{e.resolve(&planv1.Target{Host: c.host, Port: port, Weight: 1}, port, false, trace)}
		if h.Stream.Targets[0].Cluster != nil {
			h.Stream.Outcome = Forward
		}
	case c.stream.Rule == nil:
		trace.Add(nil, "no route has a rule for this connection")
	default:
		h.Stream.Route, h.Stream.Rule = c.stream.Origin, c.stream.Rule.Origin
		trace.Add(h.Stream.Rule, "%s of %s wins", Field(h.Stream.Rule), Resource(h.Stream.Route))
		e.forward(&h.Stream, c.stream.Rule.Targets, port, false, trace)
	}
	return h
}
