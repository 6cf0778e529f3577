package check

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// listenerHost is one name on one listener.
type listenerHost struct {
	listener place
	name     hostname.Name
}

// audience is a service, as the callers of one namespace see it.
type audience struct {
	service   config.Ref
	namespace string
}

// checkAPIRoutes follows the rules of Gateway API's routes and of Ingresses through each list that they are merged into.
func (c *checker) checkAPIRoutes() {
	l := &ledger{rules: map[place][]*fate{}}
	// hosts has the route that gets the connections for each, or nil for HTTP.
	listeners, hosts := map[place]bool{}, map[listenerHost]*planv1.Origin{}
	for _, g := range c.gateways {
		for _, s := range g.Servers {
			if s.Listener == nil {
				continue
			}
			listeners[placeOf(s.Origin)] = true
			for _, host := range s.Listener.Hosts {
				hosts[listenerHost{placeOf(s.Origin), host.Name}] = nil
				c.followByPrecedence(l, host.Rules)
			}
			for _, stream := range s.Listener.Streams {
				hosts[listenerHost{placeOf(s.Origin), stream.Name}] = stream.Route.Origin
			}
		}
	}
	followed := map[audience]bool{}
	for _, route := range c.Outlines(c.cluster.Given) {
		c.noteBackends(route)
		followBindings(l, route, listeners, hosts)
		for _, bound := range route.Services {
			c.checkParentPorts(route, bound)
			if key := (audience{bound.Service, route.Namespace}); !followed[key] {
				followed[key] = true
				c.followInMesh(l, key)
			}
		}
	}
	c.reportDead(l)
}

// followByPrecedence tries rules with one match each, which are in the order of their precedence.
func (c *checker) followByPrecedence(l *ledger, rules []*planv1.HTTPRule) {
	var earlier rivals
	for _, rule := range rules {
		m := &contender{HTTPMatch: rule.Matches[0], rule: rule}
		if f := l.fateOf(placeOf(rule.Origin), placeOf(m.Origin)); !f.alive {
			rivals := earlier.of(m.HTTPMatch, plan.Call{})
			if why, impossible := c.contradiction(m.HTTPMatch); impossible {
				f.dies(why)
			} else if f.alive = c.isLeft(m, rivals...); !f.alive {
				f.dies(c.shadow(m, rivals))
			}
		}
		earlier.add(m)
	}
}

// precedenceMend says how a match can come before a rival, where the order of rules has little say.
func precedenceMend(m, rival *contender) string {
	const regex = planv1.StringMatch_REGEX
	if m.Path.GetKind() == regex && rival.Path.GetKind() != regex {
		return "match a prefix in its place, or make that one a regular expression too: expressions come after every prefix, wherever they stand"
	}
	return "narrow or remove one of the two: the closer match wins, then the older resource, then the first by name, then the earlier rule"
}

// followBindings settles what the lists of rules do not show: hosts that a closer listener keeps from a
// route, and connections that another route gets.
func followBindings(l *ledger, route *gatewayapi.Outline, listeners map[place]bool, hosts map[listenerHost]*planv1.Origin) {
	whole := l.fateOf(place{route.Ref, "spec.parentRefs"}, place{})
	whole.alive = len(route.Services) > 0
	for _, bound := range route.Listeners {
		listener := place{bound.Owner, bound.Path}
		for _, name := range bound.Hosts {
			winner, served := hosts[listenerHost{listener, name}]
			if !served && listeners[listener] {
				whole.dies(problemf(config.RuleNeverMatches, "gets no traffic: another listener has a hostname closer to %s, and takes all of that", name).
					mendf("attach it to that listener").see(listener.related("it is attached to this one")))
				continue
			}
			if whole.alive = true; winner == nil || route.Stream == nil {
				continue
			}
			if f, by := l.fateOf(placeOf(route.Stream.Origin), place{}), placeOf(winner); by.object == route.Ref {
				f.alive = true
			} else {
				f.dies(takenByOlder(by.object))
			}
		}
	}
}

func takenByOlder(winner config.Ref) problem {
	return problemf(config.RuleShadowed, "is never reached: %s takes all of its connections", winner).
		mendf("give each its own port or hostname, or put both backends in one rule").see(place{winner, "spec.parentRefs"}.related("this wins: the older, then the first by name"))
}

func (c *checker) followInMesh(l *ledger, a audience) {
	earlier := map[uint32][]*planv1.StreamRule{}
	for _, table := range c.MeshTables(a.service, a.namespace) {
		c.followByPrecedence(l, table.Http)
		for _, port := range table.StreamPorts {
			rule := table.Tls[0]
			f := l.fateOf(placeOf(rule.Origin), place{})
			// A closer SNI wins wherever it stands, and a TCPRoute also has ports that are not for TLS.
			rivals := slices.DeleteFunc(slices.Clone(earlier[port]), func(rival *planv1.StreamRule) bool { return rival.Origin.Kind != rule.Origin.Kind })
			if winner := anySidecar.streamShadow(rule.Matches[0], rivals); winner != nil {
				f.dies(takenByOlder(placeOf(winner.Origin).object))
			} else {
				f.alive = true
			}
			earlier[port] = append(earlier[port], rule)
		}
	}
}

// checkParentPorts tells of a route that suits none of the ports which it is attached to.
func (c *checker) checkParentPorts(route *gatewayapi.Outline, bound gatewayapi.ServiceBinding) {
	wanted, suits := "HTTP", func(port *planv1.HostPort) bool { return port.Http }
	switch route.Kind {
	case config.KindTLSRoute:
		wanted, suits = "TLS", func(port *planv1.HostPort) bool { return port.Protocol == planv1.Protocol_PROTOCOL_TLS }
	case config.KindTCPRoute:
		wanted, suits = "TCP or TLS", func(port *planv1.HostPort) bool { return port.Protocol != planv1.Protocol_PROTOCOL_HTTP }
	default:
	}
	for _, host := range c.HostsOf(bound.Service) {
		service := c.Service(route.Namespace, host)
		if service == nil || service.AliasFor != "" ||
			slices.ContainsFunc(service.Ports, func(port *planv1.HostPort) bool { return slices.Contains(bound.Ports, port.Number) && suits(port) }) {
			return
		}
	}
	c.report(place{route.Ref, bound.Field}, problemf(config.Ineffective, "is for %s, and none of the ports of %s that it is attached to is, so no sidecar uses it", wanted, bound.Service).
		mendf("write the kind of route that suits the port, or declare another protocol for it").see(place{bound.Service, "spec.ports"}.related("these are its ports")))
}

// noteBackends records the hosts that a route sends to.
func (c *checker) noteBackends(route *gatewayapi.Outline) {
	targets := slices.Clone(route.Stream.GetTargets())
	for _, rule := range route.HTTP {
		targets = append(targets, rule.GetForward().GetTargets()...)
	}
	for _, target := range targets {
		if host := hostname.Name(target.Host); c.usedSubsets[host] == nil {
			c.usedSubsets[host] = []string{}
		}
	}
}
