package compile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	defaultConnectTimeout = 10 * time.Second
	// Istio waits for ever, which hangs protocols in which the server speaks first. A short wait would
	// take slow HTTP clients for TCP.
	defaultSniffTimeout = 2 * time.Second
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
		Identity:  config.Identity(mesh, w.Namespace, cmp.Or(w.Spec.ServiceAccount, "default")),
		Settings:  settings(mesh),
	}
	sidecar := c.sidecarOf(r, w)
	for _, s := range scopeOf(w, sidecar).stack() {
		c.layer.Keep(r, s)
		workload.Layers = append(workload.Layers, string(s.layer()))
	}
	for _, namespace := range slices.Compact([]string{config.RootNamespace(mesh), w.Namespace}) {
		for _, policy := range c.index.policies.selecting(r, namespace, w.Spec.Labels) {
			workload.Policies = append(workload.Policies, c.policy.Get(r, policy))
		}
		for _, policy := range c.index.tokenRules.selecting(r, namespace, w.Spec.Labels) {
			workload.Tokens = append(workload.Tokens, tokenRules(policy)...)
		}
	}

	add := func(key plan.Key, resource *planv1.Resource) {
		out.entries = append(out.entries, plan.NewEntry(plan.Name{Layer: id.Layer(), Key: key}, c.encode(resource)))
	}
	if w.Spec.Proxy == config.GatewayProxy {
		gateway := c.compileGateway(r, w)
		workload.Role, workload.Listeners, out.findings = planv1.Workload_GATEWAY, gateway.listeners, gateway.findings
		for key, host := range gateway.hosts {
			add(key, &planv1.Resource{Body: &planv1.Resource_VirtualHost{VirtualHost: host.finish()}})
		}
	} else {
		workload.RegistryOnly = registryOnly(mesh, sidecar)
		workload.Inbound, workload.DefaultInbound = c.inboundPorts(r, w)
	}
	add(plan.WorkloadKey, &planv1.Resource{Body: &planv1.Resource_Workload{Workload: workload}})
	return out
}

func settings(mesh *meshv1.MeshConfig) *planv1.Settings {
	orDefault := func(set *durationpb.Duration, fallback time.Duration) *durationpb.Duration {
		return durationpb.New(cmp.Or(max(set.AsDuration(), 0), fallback))
	}
	s := &planv1.Settings{
		Domain:         config.ClusterDomain,
		ConnectTimeout: orDefault(mesh.GetConnectTimeout(), defaultConnectTimeout),
		SniffTimeout:   orDefault(mesh.GetProtocolDetectionTimeout(), defaultSniffTimeout),
	}
	switch mesh.GetPathNormalization().GetNormalization() {
	case meshv1.MeshConfig_ProxyPathNormalization_NONE:
		s.PathNormalization = planv1.Settings_NONE
	case meshv1.MeshConfig_ProxyPathNormalization_MERGE_SLASHES:
		s.PathNormalization = planv1.Settings_MERGE_SLASHES
	case meshv1.MeshConfig_ProxyPathNormalization_DECODE_AND_MERGE_SLASHES:
		s.PathNormalization = planv1.Settings_DECODE_SLASHES
	default:
		s.PathNormalization = planv1.Settings_BASE
	}
	return s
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

// inboundPorts gives each port the protocol that the oldest service leading to it declares.
func (c *Compiler) inboundPorts(r *memo.Reader, w *config.Workload) (ports []*planv1.InboundPort, others *planv1.InboundPort) {
	modes := c.peerModes(r, w.Namespace, w.Spec.Labels)
	byNumber := map[uint32]*planv1.InboundPort{}
	add := func(port *planv1.InboundPort) {
		if mode := modes.on(port.Number); byNumber[port.Number] == nil {
			port.Mode, port.ModeOrigin = mode.mode, mode.origin
			byNumber[port.Number] = port
		}
	}
	add(&planv1.InboundPort{})
	for _, s := range c.index.servicesBySelector.selecting(r, w.Namespace, w.Spec.Labels) {
		for _, port := range s.ports() {
			add(&planv1.InboundPort{Number: port.target(w), Protocol: port.protocol, Service: string(s.host)})
		}
	}
	for number := range modes.ports {
		add(&planv1.InboundPort{Number: number})
	}
	ports = slices.SortedFunc(maps.Values(byNumber), func(a, b *planv1.InboundPort) int { return cmp.Compare(a.Number, b.Number) })
	return ports[1:], ports[0]
}
