package catalog

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// addAPIRoutes gives each service the routes of Gateway API's that it is a parent of, and the routes and
// Ingresses that send to it.
func (b *builder) addAPIRoutes() {
	for _, outline := range b.Outlines(b.cluster.Objects) {
		route := b.apiRoute(outline)
		b.apiRoutes[outline.Ref] = route
		var parents []hostname.Name
		for _, bound := range outline.Services {
			parents = append(parents, b.HostsOf(bound.Service)...)
		}
		b.spread(route, parents)
	}
}

func (b *builder) apiRoute(outline *gatewayapi.Outline) Route {
	route := Route{Place: b.place(outline.Ref, ""), Hosts: []hostname.Name{}, Gateways: []string{}, ByPrecedence: outline.Stream == nil}
	for _, bound := range outline.Listeners {
		route.Hosts, route.Gateways = append(route.Hosts, bound.Hosts...), append(route.Gateways, bound.Owner.Namespace+"/"+bound.Owner.Name)
	}
	for _, bound := range outline.Services {
		route.Hosts, route.Gateways = append(route.Hosts, b.HostsOf(bound.Service)...), append(route.Gateways, plan.MeshGateway)
	}
	if outline.Kind == config.KindIngress {
		front := config.IngressService(b.Mesh())
		route.Hosts, route.Gateways = append(route.Hosts, outline.Hostnames...), []string{front.Namespace + "/" + front.Name}
	}
	slices.Sort(route.Hosts)
	slices.Sort(route.Gateways)
	route.Hosts, route.Gateways = slices.Compact(route.Hosts), slices.Compact(route.Gateways)

	// The plan has a rule for each match, which are put together again here.
	for rest := outline.HTTP; len(rest) > 0; {
		rule, matches := rest[0], []*planv1.HTTPMatch(nil)
		for ; len(rest) > 0 && rest[0].Origin.Field == rule.Origin.Field; rest = rest[1:] {
			matches = append(matches, rest[0].Matches...)
		}
		described := b.httpRule(rule, matches)
		if len(described.When) == 1 && matches[0].Origin == nil && outline.Kind != config.KindIngress {
			described.When = nil // it has no match of its own
		}
		route.Rules = append(route.Rules, described)
	}
	if rule := outline.Stream; rule != nil {
		route.Rules = append(route.Rules, RouteRule{Place: b.placeOf(rule.Origin), Targets: b.shares(rule.Targets)})
	}
	return route
}
