package compile

import (
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// defaultHTTPPort is the one port on which a VirtualService can route a name that no service has.
const defaultHTTPPort = 80

// compileHost says which VirtualServices and routes decide for a host, on which ports, for a scope's sidecars.
func (c *Compiler) compileHost(r *memo.Reader, key scoped[hostname.Name]) *planv1.Host {
	host := &planv1.Host{Name: string(key.key)}
	listeners := c.egress.Get(r, key.scope)
	candidates := c.meshRoutes(r, key.scope, c.overlapping(r, key.key))
	httpPorts, streamPorts := map[*config.VirtualService][]uint32{}, map[*config.VirtualService][]uint32{}

	o := c.offer.Get(r, key)
	if o != nil {
		host = o.host()
		for _, port := range o.ports {
			if port.http {
				for _, vs := range closestRoutes(key.key, filter(candidates, httpEgress(listeners, port.number).importsRoutes)) {
					httpPorts[vs] = append(httpPorts[vs], port.number)
				}
			}
			if port.protocol != planv1.Protocol_PROTOCOL_HTTP {
				for _, vs := range filter(candidates, listeners[port.egress].importsRoutes) {
					streamPorts[vs] = append(streamPorts[vs], port.number)
				}
			}
		}
	} else {
		host.Service, host.AliasFor = c.unseenAlias(r, key)
	}
	for _, vs := range candidates {
		if slices.Contains(routedHosts(vs), key.key) {
			httpPorts[vs] = append(httpPorts[vs], filter(c.routedPorts.Get(r, scoped[*config.VirtualService]{key.scope, vs}), func(port uint32) bool {
				return httpEgress(listeners, port).importsRoutes(vs) && !c.hasService(r, key, port)
			})...)
		}
		routes := c.routes.Get(r, vs)
		table := &planv1.RouteTable{Origin: origin(vs.Ref, ""), Gateway: plan.MeshGateway}
		if len(httpPorts[vs]) > 0 && len(routes.http) > 0 {
			table.HttpPorts, table.Http = httpPorts[vs], routes.http
			table.Rank = tableRank(fmt.Sprint(c.routeVisibility(r, key.namespace)(vs)), vs.Created, vs.Name, vs.Namespace)
		}
		if len(streamPorts[vs]) > 0 && len(routes.tcp)+len(routes.tls) > 0 {
			table.StreamPorts, table.Tcp, table.Tls = streamPorts[vs], routes.tcp, routes.tls
		}
		if len(table.HttpPorts)+len(table.StreamPorts) > 0 {
			host.Tables = append(host.Tables, table)
		}
	}
	if o != nil {
		host.Tables = c.withAPITables(r, key, o, host.Tables)
	}
	if host.Service == nil && len(host.Tables) == 0 {
		return nil
	}
	return host
}

// unseenAlias returns an ExternalName Service that a scope does not see, and its target. In Istio it
// is one of the target's own names, and so works wherever the pattern that imports the target covers it.
func (c *Compiler) unseenAlias(r *memo.Reader, host scoped[hostname.Name]) (*planv1.Origin, string) {
	for _, s := range filter(c.index.services.Get(r, host.key), func(s service) bool { return s.alias() != "" }) {
		target := c.finalAlias(r, s)
		if host.narrowed() {
			o := c.offer.Get(r, scoped[hostname.Name]{host.scope, target})
			if o == nil || !slices.ContainsFunc(c.egress.Get(r, host.scope), func(e egress) bool { return e.imports(o.service.Namespace, host.key, hostname.Name.Covers) }) {
				continue
			}
		}
		return origin(s.meta().Ref, ""), string(target)
	}
	return nil, ""
}

// closestRoutes returns those that name a service's host exactly or, if none does, the first with
// the narrowest wildcard that covers it.
func closestRoutes(host hostname.Name, candidates []*config.VirtualService) []*config.VirtualService {
	exact := filter(candidates, func(vs *config.VirtualService) bool { return slices.Contains(routedHosts(vs), host) })
	if len(exact) > 0 && !host.IsWildcard() {
		return exact
	}
	var closest []*config.VirtualService
	var narrowest hostname.Name
	for _, vs := range candidates {
		for _, wildcard := range routedHosts(vs) {
			if wildcard.Covers(host) && len(wildcard) > len(narrowest) {
				closest, narrowest = []*config.VirtualService{vs}, wildcard
			}
		}
	}
	return closest
}

// offersFor returns the services that a host of a VirtualService stands for.
func (c *Compiler) offersFor(r *memo.Reader, host scoped[hostname.Name]) (offers []*offer) {
	names := []hostname.Name{host.key}
	if host.key.IsWildcard() {
		names = c.overlapping(r, host.key)
	}
	for _, name := range names {
		if o := c.offer.Get(r, scoped[hostname.Name]{host.scope, name}); o != nil {
			offers = append(offers, o)
		}
	}
	return offers
}

func (c *Compiler) hasService(r *memo.Reader, host scoped[hostname.Name], number uint32) bool {
	return slices.ContainsFunc(c.offersFor(r, host), func(o *offer) bool {
		port := o.port(number)
		return port != nil && port.byHost
	})
}

// compileRoutedPorts returns the ports on which a VirtualService routes those of its hosts that are
// not services there: port 80, and the HTTP ports of those that are.
func (c *Compiler) compileRoutedPorts(r *memo.Reader, vs scoped[*config.VirtualService]) []uint32 {
	ports := []uint32{defaultHTTPPort}
	for _, host := range routedHosts(vs.key) {
		for _, o := range c.offersFor(r, scoped[hostname.Name]{vs.scope, host}) {
			for _, port := range filter(o.ports, func(p offeredPort) bool { return p.http }) {
				ports = append(ports, port.number)
			}
		}
	}
	return sortedSet(ports)
}
