package check

import (
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
)

// checkSidecarHosts looks at a VirtualService's hosts as sidecars do.
func (c *checker) checkSidecarHosts(vs *config.VirtualService, routes compile.Routes) {
	if !slices.Contains(routes.Gateways, plan.MeshGateway) {
		return
	}
	for i, host := range routes.Hosts {
		where := place{vs.Ref, config.Path("spec.hosts").Index(i)}
		if !c.Defined(host) {
			c.checkUndefinedHost(where, host, routes)
		}
		if len(routes.HTTP) > 0 && len(c.RoutesFor(host)) > 1 {
			c.checkRivalRoutes(where, vs, host)
		}
		if len(routes.TLS) > 0 {
			c.checkServerNames(vs, routes, host)
		}
	}
	c.checkDefaultRoute(vs, routes)
}

func (c *checker) checkUndefinedHost(where place, host hostname.Name, routes compile.Routes) {
	if full, ok := hostname.Expand(string(host), where.object.Namespace, config.ClusterDomain); ok && c.Defined(full) && !slices.Contains(routes.Hosts, full) {
		c.report(where, problemf(config.HostUnmatched, "%s names no Service: a name with a dot is not expanded", host).mendf("write %s", full))
		return
	}
	// If it is a destination too, that has been told of. If it has gateways, it may be a name for those.
	name, namespace, isService := splitServiceHost(host)
	if !isService || host.IsWildcard() || len(routes.Gateways) > 1 || !c.cluster.IsObserved() && c.inventory.services[namespace] == nil ||
		slices.ContainsFunc(targetsOf(routes), func(t *planv1.Target) bool { return t.Host == string(host) }) {
		return
	}
	c.report(where, problemf(config.HostUnmatched, "there is no Service %s, so callers cannot resolve it%s", host, suggest.Hint(name, c.inventory.services[namespace])).
		mendf("correct the name; a short one means a Service in the VirtualService's own namespace"))
}

// checkRivalRoutes tells of a VirtualService whose http rules no sidecar uses for a host.
func (c *checker) checkRivalRoutes(where place, vs *config.VirtualService, host hostname.Name) {
	var winner *planv1.RouteTable
	for _, view := range c.SidecarViews(vs, host) {
		own := slices.IndexFunc(view.Tables, func(t *planv1.RouteTable) bool { return placeOf(t.Origin).object == vs.Ref })
		if own < 0 {
			continue
		}
		for _, port := range view.Tables[own].HttpPorts {
			for _, rule := range view.Tables[own].Http {
				for _, match := range rule.Matches {
					call, fits := entrance{call: plan.Call{Gateway: plan.MeshGateway, Port: port}}.callFor(match.Caller)
					if !fits {
						continue
					}
					first := slices.IndexFunc(view.Tables[:own], func(t *planv1.RouteTable) bool { return hasRuleFor(t, call) })
					if first < 0 {
						return
					}
					winner = view.Tables[first]
				}
			}
		}
	}
	if winner != nil {
		by := placeOf(winner.Origin).object
		c.report(where, problemf(config.HostConflict, "its http rules are not used for %s: a sidecar takes one VirtualService for a host, and %s wins", host, by).
			mendf("merge the two into one").see(place{by, "spec.hosts"}.related("this wins: the more narrowly exported, then the older, then the first by name")))
	}
}

func hasRuleFor(table *planv1.RouteTable, call plan.Call) bool {
	return slices.Contains(table.HttpPorts, call.Port) && slices.ContainsFunc(table.Http, func(rule *planv1.HTTPRule) bool {
		return slices.ContainsFunc(rule.Matches, func(match *planv1.HTTPMatch) bool { return call.Fits(match.Caller) })
	})
}

// anySidecar is an entrance for every port and every caller.
var anySidecar = entrance{call: plan.Call{Gateway: plan.MeshGateway}}

// checkDefaultRoute tells of rules that all ask for a header or a parameter. To list only some paths is common, and meant.
func (c *checker) checkDefaultRoute(vs *config.VirtualService, routes compile.Routes) {
	isOptional := func(header *planv1.NamedMatch) bool {
		return !strings.HasPrefix(header.Name, ":") && header.Name != "host"
	}
	var asking, plain []*planv1.Caller
	for _, rule := range routes.HTTP {
		for _, match := range rule.Matches {
			// A service may have no port but the one that a match names.
			caller := &planv1.Caller{Namespace: match.Caller.GetNamespace(), Labels: match.Caller.GetLabels(), Gateways: match.Caller.GetGateways()}
			if len(match.Query) == 0 && !slices.ContainsFunc(match.Headers, isOptional) {
				plain = append(plain, caller)
			} else {
				asking = append(asking, caller)
			}
		}
	}
	isStranded := func(caller *planv1.Caller) bool {
		call, fits := anySidecar.callFor(caller)
		return fits && !slices.ContainsFunc(plain, call.Fits)
	}
	if len(routes.Dropped) > 0 || !slices.ContainsFunc(asking, isStranded) {
		return
	}
	rules := "every rule"
	if slices.ContainsFunc(plain, func(caller *planv1.Caller) bool { _, fits := anySidecar.callFor(caller); return fits }) {
		rules = "for some callers, every rule"
	}
	c.report(place{vs.Ref, httpRules}, problemf(config.NoDefaultRoute, "%s asks for a header or a query parameter, and a request with none gets 404, not the service", rules).
		mendf("end with a rule that has no match"))
}

// checkServerNames tells of a name of a service that no tls rule takes. With such rules, its ports have no default route.
func (c *checker) checkServerNames(vs *config.VirtualService, routes compile.Routes, host hostname.Name) {
	isRouted := func(e entrance) bool {
		return e.list == tlsRules && e.host != "" && slices.ContainsFunc(routes.TLS, func(rule *planv1.StreamRule) bool {
			return slices.ContainsFunc(rule.Matches, func(match *planv1.StreamMatch) bool { _, fits := e.callFor(match.Caller); return fits })
		})
	}
	if !slices.ContainsFunc(c.sidecarEntrances(vs, routes, host), isRouted) {
		return
	}
	missed := []string{string(host)}
	if name, namespace, isService := splitServiceHost(host); isService {
		missed = append(missed, name, name+"."+namespace)
	}
	for _, other := range c.RoutesFor(host) {
		for _, rule := range c.Routes(other).TLS {
			for _, match := range rule.Matches {
				for _, sni := range match.SniHosts {
					missed = slices.DeleteFunc(missed, func(name string) bool { return hostname.Name(sni).Covers(hostname.Name(name)) })
				}
			}
		}
	}
	if len(missed) > 0 {
		c.report(place{vs.Ref, tlsRules}, problemf(config.NoDefaultRoute, "no rule takes the SNI %s, so a caller that uses it for this service is treated as leaving the mesh", strings.Join(missed, " or ")).
			mendf("list each name that callers use, under both hosts and sniHosts").minorIf(missed[0] != string(host)))
	}
}

// splitServiceHost takes apart the full name of a Service.
func splitServiceHost(host hostname.Name) (name, namespace string, ok bool) {
	short, ok := strings.CutSuffix(string(host), config.ServiceSuffix)
	name, namespace, cut := strings.Cut(short, ".")
	return name, namespace, ok && cut && !strings.Contains(namespace, ".")
}
