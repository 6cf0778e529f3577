package gatewayapi

import (
	"maps"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// Server is a listener with its routes, or one port of an Ingress.
type Server struct {
	Owner    config.Ref
	Path     config.Path
	Port     uint32
	Protocol config.Protocol
	// Host covers all the names that it takes.
	Host hostname.Name
	// TLS is set where it ends TLS.
	TLS *planv1.ServerTLS
	// It has Hosts for HTTP and HTTPS, and otherwise Streams. Both are in order of name.
	Hosts   []VirtualHost
	Streams []Stream
}

// VirtualHost is the rules for one name, in the order in which they are tried. It may have none.
type VirtualHost struct {
	Name  hostname.Name
	Rules []*planv1.HTTPRule
}

// Stream says where the connections for one name go. A route with no rule closes them.
type Stream struct {
	Name  hostname.Name
	Route *planv1.StreamRoute
}

// Servers returns those of one of [Resolver.GatewaysOf].
func (x *Resolver) Servers(r *memo.Reader, gateway config.Ref) []Server {
	return x.servers.Get(r, gateway)
}

func (x *Resolver) compileServers(r *memo.Reader, ref config.Ref) (servers []Server) {
	g := x.gateway.Get(r, ref)
	if g == nil || !g.accepted() || g.isWaypoint() {
		return nil
	}
	var routes map[place][]boundRoute
	for i, l := range g.listeners {
		if i == 0 || l.owner != g.listeners[i-1].owner {
			routes = x.routesOn(r, l.owner)
		}
		if !l.hasPort() {
			continue
		}
		s := Server{Owner: l.owner, Path: l.path, Port: uint32(l.Port), Protocol: config.ParseProtocol(string(l.Protocol)), Host: l.host, TLS: l.tls}
		byHost := g.routesByHost(l, routes[l.place])
		for _, name := range slices.Sorted(maps.Keys(byHost)) {
			if s.Protocol == config.HTTP || s.Protocol == config.HTTPS {
				s.Hosts = append(s.Hosts, VirtualHost{name, x.rulesFor(r, name, byHost)})
			} else {
				s.Streams = append(s.Streams, Stream{name, x.streamFor(r, name, byHost)})
			}
		}
		servers = append(servers, s)
	}
	return servers
}

// hostRoutes has the routes that name each host, oldest first.
type hostRoutes map[hostname.Name][]config.Ref

// routesByHost leaves out the hosts that a closer listener takes. It always has the listener's own, so
// that no wider listener gets what is this one's.
func (g *gateway) routesByHost(l *listener, routes []boundRoute) hostRoutes {
	closer := slices.DeleteFunc(slices.Clone(g.listeners), func(other *listener) bool { return !l.host.Covers(other.host) || other == l })
	byHost := hostRoutes{l.host: nil}
	for _, route := range routes {
		for _, host := range route.hosts {
			if !slices.ContainsFunc(closer, func(other *listener) bool { return other.shields(host, l) }) {
				byHost[host] = append(byHost[host], route.ref)
			}
		}
	}
	return byHost
}

// withWildcards returns a name, and then each wildcard above it.
func withWildcards(name hostname.Name) []hostname.Name {
	names := []hostname.Name{name}
	for ancestor := range name.Ancestors() {
		names = append(names, hostname.Name(strings.TrimSuffix("*."+string(ancestor), ".")))
	}
	return names
}

// covering returns the routes for a name and then those for each wildcard above it, each route once.
func (byHost hostRoutes) covering(name hostname.Name) (tiers [][]config.Ref) {
	seen := map[config.Ref]bool{}
	for _, name := range withWildcards(name) {
		tier := slices.DeleteFunc(slices.Clone(byHost[name]), func(ref config.Ref) bool { return seen[ref] })
		for _, ref := range tier {
			seen[ref] = true
		}
		if len(tier) > 0 {
			tiers = append(tiers, tier)
		}
	}
	return tiers
}

func (x *Resolver) rulesFor(r *memo.Reader, name hostname.Name, byHost hostRoutes) (rules []*planv1.HTTPRule) {
	for _, tier := range byHost.covering(name) {
		rules = append(rules, x.merged(r, tier, false)...)
	}
	return rules
}

// merged returns the HTTP rules of some routes, given oldest first, in the order in which they are tried.
func (x *Resolver) merged(r *memo.Reader, routes []config.Ref, inMesh bool) (rules []*planv1.HTTPRule) {
	for _, route := range routes {
		rules = append(rules, x.rules.Get(r, ruleQuery{route, inMesh}).http...)
	}
	slices.SortStableFunc(rules, closestFirst)
	return rules
}

func (x *Resolver) streamFor(r *memo.Reader, name hostname.Name, byHost hostRoutes) *planv1.StreamRoute {
	tiers := byHost.covering(name)
	if len(tiers) == 0 {
		return &planv1.StreamRoute{}
	}
	oldest := tiers[0][0]
	return &planv1.StreamRoute{Origin: planpart.Origin(oldest, ""), Rule: x.rules.Get(r, ruleQuery{route: oldest}).matching()}
}

// matching returns the stream rule for connections with one of some SNI hosts, or with none, for all. It may be nil.
func (rs *rules) matching(sniHosts ...string) *planv1.StreamRule {
	if rs.stream == nil {
		return nil
	}
	return &planv1.StreamRule{Origin: rs.stream.Origin, Targets: rs.stream.Targets, Matches: []*planv1.StreamMatch{{SniHosts: sniHosts}}}
}
