package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Route is a VirtualService, with its delegates merged in, or a route of Gateway API's, or an Ingress.
type Route struct {
	Place    Place           `json:"place"`
	Hosts    []hostname.Name `json:"hosts"`
	Gateways []string        `json:"gateways"`
	Rules    []RouteRule     `json:"rules,omitempty"`
	// ByPrecedence is set where the closest match wins, and not the first.
	ByPrecedence bool `json:"byPrecedence,omitempty"`
}

// RouteRule is one rule of a route, in words.
type RouteRule struct {
	Place Place  `json:"place"`
	Name  string `json:"name,omitempty"`
	// When has the matches, of which any one suffices. With none, it takes everything.
	When    []string `json:"when,omitempty"`
	Targets []Target `json:"targets,omitempty"`
	// Notes tell what else it does.
	Notes []string `json:"notes,omitempty"`
}

// Target is one share of a rule's traffic.
type Target struct {
	Host    hostname.Name `json:"host"`
	Subset  string        `json:"subset,omitempty"`
	Percent float64       `json:"percent"`
	// Refused says why a route cannot use it. Its host is empty where that is so of the whole rule.
	Refused string `json:"refused,omitempty"`
}

// Server is one of a Gateway's, or a listener, or a port of an Ingress.
type Server struct {
	Place    Place    `json:"place"`
	Port     uint32   `json:"port"`
	Protocol string   `json:"protocol"`
	Hosts    []string `json:"hosts"`
}

// DestinationRule is one that names a service.
type DestinationRule struct {
	Place   Place    `json:"place"`
	Subsets []Subset `json:"subsets,omitempty"`
}

// Subset is one of a DestinationRule's, and the workloads that are in it.
type Subset struct {
	Place     Place             `json:"place"`
	Name      string            `json:"name"`
	Labels    string            `json:"labels"`
	Workloads []plan.WorkloadID `json:"workloads,omitempty"`
}

func (b *builder) placeOf(origin *planv1.Origin) Place { return b.place(compile.Source(origin)) }

// addRoutes gives each service the routes for its host, and those that send to it.
func (b *builder) addRoutes() {
	for _, vs := range config.All[*config.VirtualService](b.cluster.Objects) {
		if !b.Accepted(vs.Ref) {
			for _, host := range vs.Spec.GetHosts() {
				for _, service := range b.named(config.FullHost(host, vs.Namespace)) {
					b.bears(vs.Ref, service)
				}
			}
			continue
		}
		route := b.route(vs)
		if len(route.Hosts) == 0 {
			continue // a delegate shows in its root
		}
		if slices.Contains(route.Gateways, plan.MeshGateway) {
			b.spread(route, route.Hosts)
		} else {
			b.spread(route, nil)
		}
	}
}

// spread gives a route to the services that it sends to, and to those for which sidecars use it.
func (b *builder) spread(route Route, inMesh []hostname.Name) {
	targets := route.targets()
	for _, host := range inMesh {
		for _, service := range b.named(host) {
			b.give(service, route)
		}
		for _, target := range targets {
			if b.details[host] != nil {
				b.link(Link{Service: host, To: target})
			}
		}
	}
	for _, target := range targets {
		if service := b.details[target]; service != nil {
			b.give(service, route)
		}
	}
}

func (r Route) targets() (hosts []hostname.Name) {
	for _, rule := range r.Rules {
		for _, target := range rule.Targets {
			if target.Refused == "" {
				hosts = append(hosts, target.Host)
			}
		}
	}
	return hosts
}

func (b *builder) give(service *Detail, route Route) {
	if b.bears(route.Place.Ref(), service) {
		service.Routes = append(service.Routes, route)
	}
	for _, rule := range route.Rules {
		b.bears(rule.Place.Ref(), service)
	}
}

func (b *builder) route(vs *config.VirtualService) Route {
	compiled := b.Routes(vs)
	route := Route{Place: b.place(vs.Ref, ""), Hosts: compiled.Hosts, Gateways: compiled.Gateways}
	for _, rule := range compiled.HTTP {
		route.Rules = append(route.Rules, b.httpRule(rule, rule.Matches))
	}
	for _, rule := range slices.Concat(compiled.TLS, compiled.TCP) {
		route.Rules = append(route.Rules, RouteRule{Place: b.placeOf(rule.Origin), When: alternatives(rule.Matches, describeStreamMatch), Targets: b.shares(rule.Targets)})
	}
	return route
}

func (b *builder) httpRule(rule *planv1.HTTPRule, matches []*planv1.HTTPMatch) RouteRule {
	return RouteRule{b.placeOf(rule.Origin), rule.Name, alternatives(matches, describeHTTPMatch), b.shares(rule.GetForward().GetTargets()), describeAction(rule)}
}

func (b *builder) shares(targets []*planv1.Target) (out []Target) {
	var total float64
	for _, target := range targets {
		total += float64(target.Weight)
	}
	for _, target := range targets {
		share := Target{hostname.Name(target.Host), target.Subset, 100 * float64(target.Weight) / total, target.Unusable.GetWhy()}
		if route, field := compile.Source(target.Origin); target.Unusable != nil {
			share.Host, _ = gatewayapi.NamedBackend(b.cluster.Objects[route], field)
		}
		out = append(out, share)
	}
	return out
}

// addGateways gives the services of each gateway its servers, and the routes that are bound to those.
func (b *builder) addGateways() {
	for _, w := range b.Workloads {
		if w.pod.Spec.Proxy != config.GatewayProxy {
			continue
		}
		own := b.servicesOf(w)
		for _, server := range b.Gateway(w.pod).Servers {
			for _, service := range own {
				b.addServer(service, server)
			}
			for _, route := range b.routesOf(server) {
				for _, service := range own {
					b.give(service, route)
				}
				for _, target := range route.targets() {
					b.link(Link{Workload: w.ID, To: target})
				}
			}
		}
	}
}

func (b *builder) routesOf(server compile.Server) (routes []Route) {
	for _, ref := range server.Bound {
		vs, _ := b.cluster.Objects[ref].(*config.VirtualService)
		routes = append(routes, b.route(vs))
	}
	if server.Listener != nil {
		for _, ref := range server.Listener.Routes() {
			routes = append(routes, b.apiRoutes[ref])
		}
	}
	return routes
}

func (b *builder) servicesOf(w *Workload) (services []*Detail) {
	for _, host := range b.bearing[w.pod.Ref] {
		services = append(services, b.details[host])
	}
	return services
}

func (b *builder) addServer(service *Detail, given compile.Server) {
	at := b.placeOf(given.Origin)
	if at.Kind != config.KindIngress { // which bears on it as a route
		b.bears(at.Ref(), service)
	}
	known := slices.IndexFunc(service.Servers, func(s Server) bool { return s.Place == at })
	switch l := given.Listener; {
	case l != nil && known < 0:
		service.Servers = append(service.Servers, Server{at, l.Port, strings.ToUpper(string(l.Protocol)), []string{string(l.Host)}})
	case l != nil && !slices.Contains(service.Servers[known].Hosts, string(l.Host)):
		service.Servers[known].Hosts = append(service.Servers[known].Hosts, string(l.Host))
	case known < 0:
		gateway, _ := b.cluster.Objects[at.Ref()].(*config.Gateway)
		for i, server := range gateway.Spec.Servers {
			if config.Spec.Field("servers").Index(i) == at.Field {
				service.Servers = append(service.Servers, Server{at, server.Port.GetNumber(), server.Port.GetProtocol(), server.Hosts})
			}
		}
	}
}

func (b *builder) addDestinationRules() {
	for _, given := range config.All[*config.DestinationRule](b.cluster.Objects) {
		for _, service := range b.named(config.FullHost(given.Spec.GetHost(), given.Namespace)) {
			if !b.bears(given.Ref, service) || !b.Accepted(given.Ref) {
				continue
			}
			rule := DestinationRule{Place: b.place(given.Ref, "")}
			for i, subset := range given.Spec.Subsets {
				isOutside := func(id plan.WorkloadID) bool {
					return !plan.Selects(subset.GetLabels(), b.workloads[id].pod.Spec.Labels)
				}
				rule.Subsets = append(rule.Subsets, Subset{
					b.place(given.Ref, config.Spec.Field("subsets").Index(i)), subset.GetName(), describeLabels(subset.GetLabels()),
					slices.DeleteFunc(slices.Clone(service.Workloads), isOutside),
				})
			}
			service.DestinationRules = append(service.DestinationRules, rule)
		}
	}
}

func describeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", key, labels[key]))
	}
	return strings.Join(pairs, ", ")
}
