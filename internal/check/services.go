package check

import (
	"fmt"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) checkServices() {
	for _, service := range accepted[*config.Service](c) {
		if len(service.Spec.Selector) == 0 {
			continue
		}
		selected := c.Selected(service.Namespace, service.Spec.Selector)
		if len(selected) == 0 {
			c.unmatched(place{service.Ref, "spec.selector"}, service.Spec.Selector, "it has no endpoints")
		}
		if slices.ContainsFunc(selected, func(w *config.Workload) bool { return w.Spec.Proxy == config.SidecarProxy }) {
			c.checkDeclaredProtocols(service)
		}
		for _, port := range service.Spec.Ports {
			if len(selected) > 0 && !slices.ContainsFunc(selected, func(w *config.Workload) bool { return config.TargetPort(w, port) != 0 }) {
				c.report(place{service.Ref, "spec.ports"}, problemf(config.PortNotFound, "port %d leads to the port named %q, which none of its workloads has", port.Number, port.Target.StrVal).
					mendf("give a container's port that name, or write the number").see(place{object: selected[0].Ref}.related("this is one of them")))
			}
		}
	}
	for _, p := range c.proxies {
		if p.Spec.Proxy == config.SidecarProxy {
			c.checkSharedPorts(p)
		}
	}
	for _, entry := range accepted[*config.ServiceEntry](c) {
		c.checkServiceEntry(entry)
	}
}

func (c *checker) checkDeclaredProtocols(service *config.Service) {
	var numbers []string
	for _, port := range service.Spec.Ports {
		if port.Protocol() == config.Undeclared {
			numbers = append(numbers, fmt.Sprint(port.Number))
		}
	}
	if len(numbers) > 0 {
		c.report(place{service.Ref, "spec.ports"},
			problemf(config.ProtocolUndeclared, "the protocol of port %s is found from its traffic, which delays a server that speaks first", strings.Join(numbers, " and of port ")).
				mendf("set appProtocol, or start the port's name with http, grpc, tcp or tls"))
	}
}

// checkSharedPorts tells of services that lead to one port of a workload, one as HTTP and another not.
func (c *checker) checkSharedPorts(p *proxy) {
	ports := c.ServedPorts(p.Workload)
	for _, port := range ports {
		first := ports[slices.IndexFunc(ports, func(other compile.ServedPort) bool { return other.Target == port.Target })]
		isHTTP := func(port compile.ServedPort) bool { return port.Protocol == planv1.Protocol_PROTOCOL_HTTP }
		if port.Target == 0 || isHTTP(port) == isHTTP(first) || port.Protocol == planv1.Protocol_PROTOCOL_SNIFF || first.Protocol == planv1.Protocol_PROTOCOL_SNIFF {
			continue
		}
		c.report(place{port.Service, "spec.ports"}, problemf(config.ProtocolConflict, "port %d leads to port %d of %s as %s, but its sidecar takes that as %s, after port %d of %s",
			port.Number, port.Target, compile.OwnerID(p.Workload), protocolName(port.Protocol), protocolName(first.Protocol), first.Number, first.Service).
			mendf("declare the same protocol for both").see(place{first.Service, "spec.ports"}.related("this wins")))
	}
}

func protocolName(p planv1.Protocol) string { return strings.TrimPrefix(p.String(), "PROTOCOL_") }

func (c *checker) checkServiceEntry(entry *config.ServiceEntry) {
	for _, loss := range c.EntryLosses(entry) {
		c.report(place{entry.Ref, loss.Field}, problemf(config.HostConflict, "is not used: %s defines it otherwise, and wins", loss.Winner.Object).
			mendf("define the host once, or alike in both").see(loss.Winner))
	}
	for i, host := range entry.Spec.Hosts {
		if winner := c.PublicRival(entry, host); winner != (config.Related{}) {
			c.report(place{entry.Ref, config.Path("spec.hosts").Index(i)},
				problemf(config.HostConflict, "is used only in its own namespace: for the others, %s wins", winner.Object).
					mendf(`give each exportTo: ["."], or keep one`).see(winner).minorIf(true))
		}
	}
	if selector := entry.Spec.WorkloadSelector; selector != nil {
		if len(c.Selected(entry.Namespace, selector.Labels)) == 0 {
			c.unmatched(place{entry.Ref, "spec.workloadSelector"}, selector.Labels, "it has no endpoints")
		}
	}
	for i, port := range entry.Spec.Ports {
		if protocol := config.ParseProtocol(port.Protocol); !protocol.IsHTTP() && !protocol.IsTLS() && c.TakesPort(entry, port.Number) {
			c.report(place{entry.Ref, config.Path("spec.ports").Index(i)},
				problemf(config.PortCaptured, "with no addresses, it takes TCP connections to port %d of every address that no other service has", port.Number).
					mendf("list its addresses, declare the port as TLS or HTTP, or have sidecars capture DNS").minorIf(config.CapturesDNS(nil, c.Mesh().GetDefaultConfig())))
		}
	}
}
