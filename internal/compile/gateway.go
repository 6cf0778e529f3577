package compile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// gatewayBuilder merges all that has one workload serve: Gateways of either API, and Ingresses.
type gatewayBuilder struct {
	*Compiler
	r        *memo.Reader
	workload *config.Workload

	listeners []*planv1.Listener
	hosts     map[plan.Key]*virtualHost
	findings  []config.Finding
	taken     map[uint32][]server // by the port listened on
	// firstPort is the declared port by which a VirtualService is read. Where two servers of a Gateway
	// come to one listener, as 80 and 8080 may, Istio goes by the first.
	firstPort map[binding]uint32
}

type binding struct{ group, gateway, namespace, name string }

// server is one of a Gateway's, or a listener.
type server struct {
	written[*networking.Server]
	// listener takes the place of the value, for Gateway API and Ingress.
	listener *gatewayapi.Server
	// rank is the object by whose age it stands among the workload's other servers.
	rank     config.Object
	protocol config.Protocol
	hosts    []hostPattern
	bind     string // empty for any address
	// call is what the rules bound to this server are tested against.
	call plan.Call
}

func (c *Compiler) compileGateway(r *memo.Reader, w *config.Workload) *gatewayBuilder {
	b := &gatewayBuilder{Compiler: c, r: r, workload: w, hosts: map[plan.Key]*virtualHost{}, taken: map[uint32][]server{}, firstPort: map[binding]uint32{}}
	servers := c.listeners(r, w)
	for _, gateway := range c.index.gateways.selecting(r, "", w.Spec.Labels) {
		for i, spec := range gateway.Spec.Servers {
			s := server{
				written:  written[*networking.Server]{spec, gateway.Ref, config.Path("spec.servers").Index(i)},
				protocol: config.ParseProtocol(spec.Port.Protocol), rank: gateway,
				call: plan.Call{Namespace: w.Namespace, Labels: w.Spec.Labels, Gateway: gateway.Namespace + "/" + gateway.Name, Port: spec.Port.Number},
			}
			for _, host := range spec.Hosts {
				s.hosts = append(s.hosts, parseHostPattern(host, gateway.Namespace))
			}
			var isAddress bool
			if s.bind, isAddress = bindAddress(spec.Bind); isAddress && s.call.Port != 0 && s.protocol != config.UDP {
				servers = append(servers, s)
			}
		}
	}
	slices.SortStableFunc(servers, func(a, b server) int { return config.OldestFirst(a.rank, b.rank) })
	for _, s := range servers {
		b.add(s)
	}
	b.warnOfSharedHosts()
	return b
}

// bindAddress returns the one address that a bind names, or "" for all. It reports false for a Unix socket.
func bindAddress(bind string) (string, bool) {
	ip, err := netip.ParseAddr(bind)
	if err != nil || ip.IsUnspecified() {
		return "", bind == "" || err == nil
	}
	return ip.Unmap().String(), true
}

// leaveOut tells of a server that an earlier one keeps from its port.
func (b *gatewayBuilder) leaveOut(s, winner server, port uint32) {
	related := config.Related{Object: winner.owner, Field: winner.path, Note: "this one comes first"}
	if winner.owner != s.owner {
		related = byAge(b.index.byRef.First(b.r, winner.owner).Metadata(), b.index.byRef.First(b.r, s.owner).Metadata(), winner.path)
	}
	b.findings = append(b.findings, config.Finding{
		Severity: config.Warning, Reason: config.ServerConflict, Object: s.owner, Field: s.path, Related: related,
		Message: fmt.Sprintf("is left out: it cannot share port %d with %s of %s", port, winner.path.InSpec(), winner.owner),
		Mend:    "give it another port or, with TLS, other hosts; or merge the two servers",
	})
}

// listenPort takes a server's port for that of the gateway's Service if it has one so numbered, and
// otherwise for the workload's own.
func (b *gatewayBuilder) listenPort(declared uint32) uint32 {
	for _, s := range b.index.servicesOf(b.r, b.workload) {
		for _, port := range s.ports() {
			if port.number == declared && port.target(b.workload) != 0 {
				return port.target(b.workload)
			}
		}
	}
	return declared
}

func (b *gatewayBuilder) add(s server) {
	port := b.listenPort(s.call.Port)
	if i := slices.IndexFunc(b.taken[port], s.conflictsWith); i >= 0 {
		b.leaveOut(s, b.taken[port][i], port)
		return
	}
	if len(b.taken[port]) == 0 {
		b.listeners = append(b.listeners, &planv1.Listener{Port: port})
	}
	b.taken[port] = append(b.taken[port], s)
	listener := b.listeners[slices.IndexFunc(b.listeners, func(l *planv1.Listener) bool { return l.Port == port })]

	out := &planv1.Server{Origin: s.origin(), DeclaredPort: s.call.Port, Bind: s.bind}
	switch mode := s.value.GetTls().GetMode(); {
	case s.protocol.IsHTTP():
		// Plain HTTP servers on one port act as one.
		group := strings.TrimSuffix(fmt.Sprintf("http.%d.%s", port, s.bind), ".")
		out.Action = b.addVirtualHosts(s, group)
		if slices.ContainsFunc(listener.Servers, func(earlier *planv1.Server) bool { return earlier.Bind == s.bind }) {
			return
		}
	case s.listener != nil:
		listener.Servers = append(listener.Servers, b.listenerServers(s)...)
		return
	case !s.protocol.IsTLS():
		out.Action = b.tcpRoute(s)
	case mode == networking.ServerTLSSettings_AUTO_PASSTHROUGH:
		out.Action = exposedHosts(s)
	case mode == networking.ServerTLSSettings_PASSTHROUGH:
		listener.Servers = append(listener.Servers, b.passthroughServers(s)...)
		return
	default:
		var findings []config.Finding
		out.Tls, findings = b.serverTLS(b.r, b.workload.Namespace, written[*networking.ServerTLSSettings]{s.value.Tls, s.owner, s.path.Field("tls")})
		b.findings = append(b.findings, findings...)
		for _, pattern := range s.hosts {
			out.SniHosts = append(out.SniHosts, string(pattern.host))
		}
		if s.protocol == config.HTTPS {
			out.Action = b.addVirtualHosts(s, fmt.Sprintf("https.%s.%s", s.call.Gateway, s.path.InSpec()))
		} else {
			out.Action = b.tcpRoute(s)
		}
	}
	// With nowhere to send them, a server must not keep connections from one with a wider name.
	if out.GetStream() == nil || out.GetStream().Rule != nil || out.Tls == nil {
		listener.Servers = append(listener.Servers, out)
	}
}

func (s server) hasTLS() bool {
	return s.value.GetTls() != nil || s.listener != nil && s.protocol.IsTLS()
}

func (s server) conflictsWith(earlier server) bool {
	if s.bind != earlier.bind {
		return false
	}
	sameHost := slices.ContainsFunc(s.hosts, func(p hostPattern) bool { return slices.Contains(earlier.hosts, p) })
	if s.hasTLS() && earlier.hasTLS() && sameHost {
		return true
	}
	mayShare := s.protocol.IsHTTP() && earlier.protocol.IsHTTP() || s.protocol.IsTLS() && earlier.protocol.IsTLS()
	return !mayShare
}

// boundRoute is a VirtualService bound to a server, and the hosts that the two share.
type boundRoute struct {
	routes
	origin *planv1.Origin
	hosts  []hostname.Name
}

func (b *gatewayBuilder) boundRoutes(s server) (bound []boundRoute) {
	for _, vs := range visibleTo(b.index.boundToGateway.Get(b.r, s.call.Gateway), b.routeVisibility(b.r, b.workload.Namespace)) {
		if shared := s.within(routedHosts(vs), vs.Namespace); len(shared) > 0 {
			bound = append(bound, boundRoute{b.routes.Get(b.r, vs), origin(vs.Ref, ""), shared})
		}
	}
	return bound
}

// virtualHost returns one of a group's, which it makes if need be.
func (b *gatewayBuilder) virtualHost(group string, name hostname.Name) *virtualHost {
	key := plan.VirtualHostKey(group, name)
	if b.hosts[key] == nil {
		b.hosts[key] = &virtualHost{group: group, name: name}
	}
	return b.hosts[key]
}

func (b *gatewayBuilder) addVirtualHosts(s server, group string) *planv1.Server_VirtualHosts {
	if s.listener != nil {
		return b.addListenerHosts(s, group)
	}
	get := func(name hostname.Name) *virtualHost {
		host := b.virtualHost(group, name)
		if s.value.Tls.GetHttpsRedirect() {
			host.httpsRedirect = origin(s.owner, s.path.Field("tls").Field("httpsRedirect"))
		}
		return host
	}
	for _, route := range b.boundRoutes(s) {
		key, call := binding{group, s.call.Gateway, route.origin.Namespace, route.origin.Name}, s.call
		call.Port = cmp.Or(b.firstPort[key], call.Port)
		if specific, catchAll, ok := splitCatchAll(route.http, call); ok {
			b.firstPort[key] = call.Port
			for _, name := range route.hosts {
				get(name).add(route.origin, call, specific, catchAll)
			}
		}
	}
	for _, pattern := range s.hosts {
		if s.value.Tls.GetHttpsRedirect() && pattern.namespace == anyNamespace {
			get(pattern.host)
		}
	}
	return &planv1.Server_VirtualHosts{VirtualHosts: group}
}

// takes reports whether a tcp or tls match is for this server. Who is calling plays no part here.
func (s server) takes(match *planv1.StreamMatch) bool {
	return s.call.Fits(&planv1.Caller{Port: match.Caller.GetPort(), Gateways: match.Caller.GetGateways()})
}

// tcpRoute returns the first tcp rule for a server. Without any, the route has no rule.
func (b *gatewayBuilder) tcpRoute(s server) *planv1.Server_Stream {
	for _, route := range b.boundRoutes(s) {
		for _, rule := range route.tcp {
			if slices.ContainsFunc(rule.Matches, s.takes) {
				return &planv1.Server_Stream{Stream: &planv1.StreamRoute{Origin: route.origin, Rule: rule}}
			}
		}
	}
	return &planv1.Server_Stream{Stream: &planv1.StreamRoute{}}
}

func (b *gatewayBuilder) passthroughServers(s server) (servers []*planv1.Server) {
	for _, route := range b.boundRoutes(s) {
		for _, rule := range route.tls {
			for _, match := range filter(rule.Matches, s.takes) {
				out := &planv1.Server{
					Origin: s.origin(), DeclaredPort: s.call.Port, Bind: s.bind,
					Action: &planv1.Server_Stream{Stream: &planv1.StreamRoute{Origin: route.origin, Rule: rule}},
				}
				for _, sni := range match.SniHosts {
					for _, host := range s.within([]hostname.Name{entryHost(sni)}, route.origin.Namespace) {
						out.SniHosts = append(out.SniHosts, string(host))
					}
				}
				if len(out.SniHosts) > 0 {
					servers = append(servers, out)
				}
			}
		}
	}
	return servers
}

// exposedHosts returns the services that an SNI may name at a server.
func exposedHosts(s server) *planv1.Server_BySni {
	exposed := &planv1.ExposedHosts{}
	for _, p := range s.hosts {
		exposed.Patterns = append(exposed.Patterns, &planv1.ExposedHosts_Pattern{Namespace: strings.TrimPrefix(p.namespace, anyNamespace), Host: string(p.host)})
	}
	return &planv1.Server_BySni{BySni: exposed}
}

// within returns the part of some hosts that a server exposes to the routes of a namespace.
func (s server) within(hosts []hostname.Name, namespace string) (shared []hostname.Name) {
	for _, pattern := range filter(s.hosts, func(p hostPattern) bool { return p.in(namespace) }) {
		for _, host := range filter(hosts, pattern.host.Overlaps) {
			if pattern.host.Narrower(host) {
				host = pattern.host
			}
			shared = append(shared, host)
		}
	}
	return sortedSet(shared)
}
