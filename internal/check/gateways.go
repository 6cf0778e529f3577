package check

import (
	"maps"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// gateway is a gateway's proxy, and its servers. It stands for all pods with the same labels.
type gateway struct {
	*proxy
	compile.Gateway
}

// callAt returns what the rules of one of its tables are tested against.
func (g gateway) callAt(table *planv1.RouteTable) plan.Call {
	return plan.Call{Namespace: g.Namespace, Labels: g.Spec.Labels, Gateway: table.Gateway, Port: table.HttpPorts[0]}
}

func (c *checker) checkGateways() {
	seen, running := map[string]bool{}, []map[string]string(nil)
	for _, p := range c.proxies {
		if p.Spec.Proxy != config.GatewayProxy {
			continue
		}
		key := p.Namespace + " " + decide.Labels(p.Spec.Labels)
		if seen[key] {
			continue
		}
		seen[key] = true
		g := gateway{p, c.Gateway(p.Workload)}
		c.gateways = append(c.gateways, g)
		_, isDeployed := config.GatewayOf(p.Workload)
		if c.adopt(g.Findings); isDeployed || !c.isAssumed(p.Workload) {
			running = append(running, p.Spec.Labels)
			c.checkExposedPorts(g)
		}
	}
	if c.cluster.IsObserved() || !c.inventory.hasGatewayPods {
		return
	}
	// Files that have gateways of their own are unlikely to mean the one that is assumed.
	for _, g := range accepted[*config.Gateway](c) {
		if !slices.ContainsFunc(running, func(labels map[string]string) bool { return plan.Selects(g.Spec.Selector, labels) }) {
			c.report(place{g.Ref, "spec.selector"}, problemf(config.WorkloadNotFound, "no gateway's pod in the files has these labels").
				mendf("%s", mendLabels(g.Spec.Selector, running)))
		}
	}
}

func (c *checker) checkExposedPorts(g gateway) {
	served := c.ServedPorts(g.Workload)
	if len(served) == 0 {
		return // it may be reached by its node's ports
	}
	for _, s := range g.Servers {
		if !slices.ContainsFunc(served, func(port compile.ServedPort) bool { return port.Target == s.ListenPort }) {
			c.report(portOf(s), problemf(config.PortNotExposed, "no Service of %s has or leads to port %d", compile.OwnerID(g.Workload), s.ListenPort).
				mendf("add the port to %s, or use one that it has", served[0].Service).see(place{served[0].Service, "spec.ports"}.related("these are its ports")))
		}
	}
}

// portOf returns where a server's port is written. An Ingress has its ports without naming them.
func portOf(s compile.Server) place {
	switch where := placeOf(s.Origin); {
	case s.Listener == nil:
		return where.below("port").below("number")
	case where.object.Kind == config.KindIngress:
		return where
	default:
		return where.below("port")
	}
}

// checkBindings tells of the Gateways that do not take a VirtualService, and of hosts that none does.
func (c *checker) checkBindings(vs *config.VirtualService, routes compile.Routes) {
	var taken []hostname.Name
	allKnown := true
	for i, name := range routes.Gateways {
		ref, where := compile.GatewayRef(name), place{vs.Ref, config.Path("spec.gateways").Index(i)}
		exposure, found := c.Exposure(ref, vs)
		allKnown, taken = allKnown && found, append(taken, exposure.Hosts...)
		switch {
		case !found && c.cluster.Given[ref] != nil:
			c.report(where, leftOut(config.GatewayNotFound, ref, ref.String()))
		case !found:
		case len(exposure.Hosts) == 0:
			c.report(where, problemf(config.HostNotOnGateway, "no server of %s takes any of these hosts from the namespace %s", ref, vs.Namespace).
				mendf("add %s to a server's hosts", routes.Hosts[0]).see(place{ref, "spec.servers"}.related("these are its servers")))
		case exposure.HiddenFrom != "":
			c.report(where, problemf(config.HostNotOnGateway, "the pods of %s are in the namespace %s, to which this is not exported", ref, exposure.HiddenFrom).
				mendf("add %s to exportTo", exposure.HiddenFrom))
		}
	}
	for i, host := range routes.Hosts {
		if allKnown && len(taken) > 0 && !slices.Contains(taken, host) {
			c.report(place{vs.Ref, config.Path("spec.hosts").Index(i)}, problemf(config.HostNotOnGateway, "none of its gateways takes the host %s", host).
				mendf(`add it to a server's hosts or, if sidecars call it, add "mesh" to gateways`))
		}
	}
}

// checkUnboundRoutes tells of a VirtualService that names no gateway, for a host that is no service and that
// a Gateway serves with no routes.
func (c *checker) checkUnboundRoutes() {
	servers := map[hostname.Name]place{}
	for _, g := range accepted[*config.Gateway](c) {
		for i, s := range g.Spec.Servers {
			for _, host := range s.Hosts {
				servers[hostname.Name(host[strings.IndexByte(host, '/')+1:])] = place{g.Ref, config.Path("spec.servers").Index(i)}
			}
		}
	}
	all, routed := accepted[*config.VirtualService](c), map[hostname.Name]bool{}
	for _, vs := range all {
		if routes := c.Routes(vs); slices.ContainsFunc(routes.Gateways, func(name string) bool { return name != plan.MeshGateway }) {
			for _, host := range routes.Hosts {
				routed[host] = true
			}
		}
	}
	isRouted := func(host hostname.Name) bool {
		return routed[host] || slices.ContainsFunc(slices.Collect(maps.Keys(routed)), host.Overlaps)
	}
	for _, vs := range all {
		for i, host := range c.Routes(vs).Hosts {
			if server, served := servers[host]; served && len(vs.Spec.Gateways) == 0 && !c.Defined(host) && !isRouted(host) {
				c.report(place{vs.Ref, config.Path("spec.hosts").Index(i)},
					problemf(config.HostNotOnGateway, "%s serves %s, but with no gateways this is only for sidecars", server.object, host).
						mendf("add gateways: [%s/%s]", server.object.Namespace, server.object.Name).see(server.related("this has no routes for it")))
			}
		}
	}
}
