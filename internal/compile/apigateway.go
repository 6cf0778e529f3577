package compile

import (
	"fmt"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// apiGatewaysOf returns the Gateways of Gateway API's that a workload is a pod of.
func (c *Compiler) apiGatewaysOf(r *memo.Reader, w *config.Workload) []config.Ref {
	var services []config.Ref
	for _, s := range c.index.servicesOf(r, w) {
		services = append(services, s.meta().Ref)
	}
	return c.index.api.GatewaysOf(r, w, services)
}

// listeners returns the servers that Gateway API and Ingress give to a workload.
func (c *Compiler) listeners(r *memo.Reader, w *config.Workload) (servers []server) {
	add := func(listeners []gatewayapi.Server, ageOf func(*gatewayapi.Server) config.Ref) {
		for i := range listeners {
			l := &listeners[i]
			s := server{
				written: written[*networking.Server]{owner: l.Owner, path: l.Path}, listener: l, protocol: l.Protocol,
				hosts: []hostPattern{{anyNamespace, l.Host}}, rank: c.index.byRef.First(r, ageOf(l)),
				call: plan.Call{Namespace: w.Namespace, Labels: w.Spec.Labels, Gateway: fmt.Sprintf("%s/%s/%s", l.Owner.Kind.Written(), l.Owner.Namespace, l.Owner.Name), Port: l.Port},
			}
			servers = append(servers, s)
		}
	}
	for _, gateway := range c.apiGatewaysOf(r, w) {
		add(c.index.api.Servers(r, gateway), func(*gatewayapi.Server) config.Ref { return gateway })
	}
	add(c.index.api.IngressServers(r, w), func(l *gatewayapi.Server) config.Ref { return l.Owner })
	return servers
}

// listenerServers returns what takes the connections for a listener that is not for plain HTTP.
func (b *gatewayBuilder) listenerServers(s server) (servers []*planv1.Server) {
	named := func(name hostname.Name) *planv1.Server {
		out := &planv1.Server{Origin: s.origin(), DeclaredPort: s.call.Port, Tls: s.listener.TLS, Isolated: s.owner.Kind != config.KindIngress}
		if s.protocol.IsTLS() {
			out.SniHosts = []string{string(name)}
		}
		return out
	}
	if s.protocol == config.HTTPS {
		out := named(s.listener.Host)
		out.Action = b.addListenerHosts(s, fmt.Sprintf("https.%s.%s.%s", s.call.Gateway, s.path.InSpec(), s.listener.Host))
		return []*planv1.Server{out}
	}
	for _, stream := range s.listener.Streams {
		out := named(stream.Name)
		out.Action = &planv1.Server_Stream{Stream: stream.Route}
		servers = append(servers, out)
	}
	return servers
}

func (b *gatewayBuilder) addListenerHosts(s server, group string) *planv1.Server_VirtualHosts {
	for _, host := range s.listener.Hosts {
		merged := b.virtualHost(group, host.Name)
		if specific, catchAll, ok := splitCatchAll(host.Rules, s.call); ok {
			first, _ := Source(host.Rules[0].Origin)
			merged.add(origin(first, ""), s.call, specific, catchAll)
		}
	}
	return &planv1.Server_VirtualHosts{VirtualHosts: group}
}

// warnOfSharedHosts tells of the hosts at a gateway that both APIs route.
func (b *gatewayBuilder) warnOfSharedHosts() {
	for _, host := range b.hosts {
		tables := slices.Concat(host.specific, host.catchAlls)
		i := slices.IndexFunc(tables, func(t *planv1.RouteTable) bool { return t.Merged != tables[0].Merged })
		if i < 0 {
			continue
		}
		first, _ := Source(tables[0].Origin)
		second, _ := Source(tables[i].Origin)
		b.findings = append(b.findings, config.Finding{
			Severity: config.Warning, Reason: config.HostConflict, Object: second, Field: config.Spec,
			Message: fmt.Sprintf("shares the host %s at one gateway with %s, whose rules are tried first; only those that take every request come last", host.name, first),
			Mend:    "keep a host to one of the two", Related: config.Related{Object: first, Field: config.Spec, Note: "this one comes first"},
		})
	}
}
