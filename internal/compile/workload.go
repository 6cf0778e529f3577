package compile

import (
	"cmp"
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// workloadOutput is a workload's own layer.
type workloadOutput struct {
	entries  []*plan.Entry
	findings []config.Finding
}

func (c *Compiler) compileWorkload(r *memo.Reader, id plan.WorkloadID) (out workloadOutput) {
	w := c.index.workloads.First(r, id)
	if w == nil || w.Spec.Proxy == config.NoProxy {
		return out
	}
	mesh := c.index.mesh(r)
	workload := &planv1.Workload{
		Namespace: w.Namespace,
		Name:      config.WorkloadName(w),
		Labels:    w.Spec.Labels,
		Identity:  identityOf(mesh, w),
		Settings:  settings(mesh),
	}
	sidecar := c.sidecarOf(r, w)
	for _, s := range scopeOf(w, sidecar).stack() {
		c.layer.Keep(r, s)
		workload.Layers = append(workload.Layers, string(s.layer()))
	}
	out.findings = slices.Concat(c.addSecurity(r, w, workload), c.addClient(r, w, workload), c.addRouting(r, w, workload), c.addTelemetry(r, w, workload))

	own, findings := ownProxyConfig(w)
	out.findings = append(out.findings, findings...)

	add := func(key plan.Key, resource *planv1.Resource) {
		out.entries = append(out.entries, plan.NewEntry(plan.Name{Layer: id.Layer(), Key: key}, c.encode(resource)))
	}
	if w.Spec.Proxy == config.GatewayProxy {
		gateway := c.compileGateway(r, w)
		workload.Topology = topology(own, mesh.GetDefaultConfig())
		workload.Role, workload.Listeners, out.findings = planv1.Workload_GATEWAY, gateway.listeners, append(out.findings, gateway.findings...)
		for key, host := range gateway.hosts {
			add(key, &planv1.Resource{Body: &planv1.Resource_VirtualHost{VirtualHost: host.finish()}})
		}
	} else {
		workload.RegistryOnly, workload.AppEnded = registryOnly(mesh, sidecar), w.Spec.AppEnded
		workload.CapturesDns = config.CapturesDNS(own, mesh.GetDefaultConfig())
		out.findings = append(out.findings, c.addInbound(r, w, sidecar, workload)...)
		workload.BoundPorts = c.boundPorts(r, w, sidecar, isUncaptured(w, own, mesh.GetDefaultConfig()))
	}
	if c.addAmbient(r, w, workload); w.Spec.IsProxyless() {
		workload.Role, out.findings = planv1.Workload_PROXYLESS, append(out.findings, c.proxylessFindings(r, w, workload)...)
	}
	add(plan.WorkloadKey, &planv1.Resource{Body: &planv1.Resource_Workload{Workload: workload}})
	return out
}

// registryOnly returns the setting that refuses unknown destinations, or nil if they are allowed.
func registryOnly(mesh *meshv1.MeshConfig, sidecar *config.Sidecar) *planv1.Origin {
	if sidecar != nil && sidecar.Spec.OutboundTrafficPolicy != nil {
		if sidecar.Spec.OutboundTrafficPolicy.Mode == networking.OutboundTrafficPolicy_REGISTRY_ONLY {
			return origin(sidecar.Ref, "spec.outboundTrafficPolicy")
		}
		return nil
	}
	if policy := mesh.GetOutboundTrafficPolicy(); policy != nil && policy.Mode == meshv1.MeshConfig_OutboundTrafficPolicy_REGISTRY_ONLY {
		return origin(config.MeshRef(), "outboundTrafficPolicy")
	}
	return nil
}

func identityOf(mesh *meshv1.MeshConfig, w *config.Workload) string {
	return config.Identity(mesh, w.Namespace, cmp.Or(w.Spec.ServiceAccount, "default"))
}
