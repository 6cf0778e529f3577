package decide

import (
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Speech is what the first bytes of a connection look like.
type Speech uint8

// The kinds of speech.
const (
	// Other is anything else, or silence.
	Other Speech = iota
	HTTP
	// TLS is a client's own handshake.
	TLS
	// MeshTLS is the handshake of another of the mesh's proxies.
	MeshTLS
)

// Opening is how a connection begins.
type Opening struct {
	Speech Speech
	SNI    string
}

// Sniff says whether the first bytes of a connection must be seen before it can be decided.
type Sniff uint8

// The ways to sniff.
const (
	// NoSniff decides at once, since the server may be the first to speak.
	NoSniff Sniff = iota
	// SniffBriefly waits only as long as another proxy could take to start its handshake.
	SniffBriefly
	// SniffBounded waits for the mesh's sniff timeout, and then takes silence for TCP.
	SniffBounded
	// SniffHandshake is for ports that take only TLS. Silence ends the connection.
	SniffHandshake
	// SniffPatiently is for HTTP, whose clients may connect long before they have a request.
	SniffPatiently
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

// chain takes some connections. As in Envoy, the choice narrows by address, then by SNI, then by
// protocol, and never goes back.
type chain struct {
	subnets  []netip.Prefix
	sniHosts []string
	// onlyHTTP takes only what looks like HTTP.
	onlyHTTP bool

	// Exactly one of these three is set.
	routing *Routing
	stream  *planv1.StreamRoute
	service *planv1.Host

	host   string
	server *planv1.Server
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

func (l *Listener) choose(opening Opening) *chain {
	var candidates []*chain
	for i := range l.chains {
		candidates = append(candidates, &l.chains[i])
	}
	byAddress := closest(candidates, func(c *chain) int { return c.addressFit(l.address.Addr()) })
	sni := l.serverNames(opening.SNI)
	bySNI := closest(byAddress, func(c *chain) int { return c.sniFit(sni) })
	byProtocol := closest(bySNI, func(c *chain) int {
		switch {
		case !c.onlyHTTP:
			return 0
		case opening.Speech == HTTP:
			return 1
		}
		return noFit
	})
	if len(byProtocol) > 0 {
		return byProtocol[0]
	}
	// A chain with no conditions is the default, also for what has been narrowed away from it.
	if i := slices.IndexFunc(l.chains, func(c chain) bool { return !c.onlyHTTP && len(c.subnets)+len(c.sniHosts) == 0 }); i >= 0 {
		return &l.chains[i]
	}
	return nil
}

const noFit = -1

// closest returns the chains with the highest fit, in order.
func closest(chains []*chain, fit func(*chain) int) (best []*chain) {
	highest := 0
	for _, c := range chains {
		switch f := fit(c); {
		case f > highest:
			highest, best = f, []*chain{c}
		case f == highest:
			best = append(best, c)
		}
	}
	return best
}

func (c *chain) addressFit(ip netip.Addr) int {
	if len(c.subnets) == 0 {
		return 0
	}
	fit := noFit
	for _, subnet := range c.subnets {
		if subnet.Contains(ip) {
			fit = max(fit, subnet.Bits())
		}
	}
	return fit
}

// serverName is an SNI, and the host that it is an alias of, if any.
type serverName struct{ sent, aliasFor hostname.Name }

func (l *Listener) serverNames(sni string) serverName {
	name := serverName{sent: hostname.Name(strings.ToLower(sni))}
	if sni != "" {
		for _, full := range append(l.engine.serviceNames(string(name.sent)), string(name.sent)) {
			if alias := l.engine.host(full).GetHost().GetAliasFor(); alias != "" {
				name.aliasFor = hostname.Name(alias)
			}
		}
	}
	return name
}

func (c *chain) sniFit(name serverName) int {
	if len(c.sniHosts) == 0 {
		return 0
	}
	fit := noFit
	for _, host := range c.sniHosts {
		switch host := hostname.Name(host); {
		case host == name.sent || c.service != nil && host == name.aliasFor:
			return maxHostLength + 1
		case host.Covers(name.sent):
			fit = max(fit, len(host)-len("*"))
		}
	}
	return fit
}

func (l *Listener) traceMiss(opening Opening, trace *Trace) {
	if trace == nil {
		return
	}
	for _, c := range l.chains {
		switch at := c.origin(); {
		case c.addressFit(l.address.Addr()) == noFit:
			trace.Add(at, "%s is only for the addresses %v", Resource(at), c.subnets)
		case c.onlyHTTP && opening.Speech != HTTP:
			trace.Add(nil, "port %d is routed as HTTP, which this is not", l.address.Port())
		case len(c.sniHosts) > 0:
			trace.Add(at, "%s takes only TLS for %s", Resource(at), strings.Join(c.sniHosts, ", "))
		}
	}
	if l.engine.IsGateway() {
		trace.Add(nil, "no server takes this connection on port %d, so it is closed", l.address.Port())
	} else {
		trace.Add(nil, "no service takes this connection on port %d", l.address.Port())
	}
}

func (c *chain) origin() *planv1.Origin {
	switch {
	case c.stream.GetRule() != nil:
		return c.stream.Rule.Origin
	case c.server != nil:
		return c.server.Origin
	}
	return c.service.GetService()
}
