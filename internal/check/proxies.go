package check

import (
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
)

// proxy is a workload in the mesh, and what guards it.
type proxy struct {
	*config.Workload
	*post
	// inbound and otherPorts are filled on first use, and only for a sidecar.
	inbound    []*planv1.InboundPort
	otherPorts *planv1.InboundPort
}

func (c *checker) checkProxies() {
	workloads := c.cluster.Pods()
	for _, entry := range accepted[*config.WorkloadEntry](c) {
		workloads = append(workloads, config.EntryWorkload(entry.Meta, entry.Spec))
	}
	for _, w := range workloads {
		if w.Spec.Proxy == config.NoProxy {
			continue
		}
		p := &proxy{Workload: w, post: &post{name: string(compile.OwnerID(w))}}
		p.policies, p.tokens = c.Guards(w)
		c.proxies, c.posts, c.proxyOf[w.Ref] = append(c.proxies, p), append(c.posts, p.post), p
		c.adopt(c.ProxyFindings(w))
		c.adopt(c.ProxylessFindings(w))
	}
}

// isAssumed reports whether a workload only stands in for a gateway that the files lack.
func (c *checker) isAssumed(w *config.Workload) bool { return c.cluster.Given[w.Ref] == nil }

// inboundPorts returns the known ports of a sidecar's app.
func (c *checker) inboundPorts(p *proxy) []*planv1.InboundPort {
	if p.otherPorts == nil && p.Spec.Proxy == config.SidecarProxy {
		p.inbound, p.otherPorts = c.Inbound(p.Workload)
	}
	return p.inbound
}

func (c *checker) inboundPort(p *proxy, number uint32) *planv1.InboundPort {
	if i := slices.IndexFunc(c.inboundPorts(p), func(port *planv1.InboundPort) bool { return port.Number == number }); i >= 0 {
		return p.inbound[i]
	}
	return p.otherPorts
}

// checkTargetPort tells of a number that is a Service's port for some workloads, and the own port of none.
func (c *checker) checkTargetPort(where place, number uint32, proxies []*proxy) {
	var mistaken compile.ServedPort
	for _, p := range proxies {
		if c.isAssumed(p.Workload) || slices.ContainsFunc(p.Spec.Ports, func(port config.WorkloadPort) bool { return port.Number == number }) {
			return
		}
		for _, port := range c.ServedPorts(p.Workload) {
			if port.Target == number {
				return
			} else if port.Number == number && port.Target != 0 {
				mistaken = port
			}
		}
	}
	if mistaken.Target != 0 {
		c.report(where, problemf(config.NotTargetPort, "%d is a port of %s, but a policy sees the workload's own, which is %d", number, mistaken.Service, mistaken.Target).
			mendf("write %d", mistaken.Target).see(place{mistaken.Service, "spec.ports"}.related(fmt.Sprintf("%d leads to %d here", number, mistaken.Target))))
	}
}
