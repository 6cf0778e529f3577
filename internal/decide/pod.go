package decide

import (
	"net/netip"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// wholeService is the subset of a cluster that belongs to no service.
var wholeService = &planv1.Subset{}

// PodAt returns how the workload reaches an address that no service has. That is in plain text, but from
// an ambient pod to another pod of the mesh.
func (e *Engine) PodAt(dialled netip.AddrPort) Endpoint {
	endpoint := Endpoint{IP: dialled.Addr(), Port: dialled.Port(), Security: planv1.ClientTLS_PLAIN}
	if !e.IsAmbient() {
		return endpoint
	}
	pod := e.get(plan.PodKey(dialled.Addr())).GetPod()
	mutual := pod.GetEagerMtls()
	for _, port := range pod.GetPorts() {
		if port.TargetPort == uint32(dialled.Port()) {
			mutual = port.Mtls
		}
	}
	if mutual {
		endpoint.Security, endpoint.SidecarPort, endpoint.Identities = planv1.ClientTLS_MESH, uint16(pod.SidecarPort), Identities(pod.Identity)
		endpoint.Workload, endpoint.Labels = plan.WorkloadID(pod.Workload), pod.Labels
	}
	return endpoint
}

// toPod decides a connection for which [Engine.PodAt] has mutual TLS, and reports false for any other.
func (e *Engine) toPod(d *Decision, dialled netip.AddrPort, trace *Trace) bool {
	endpoint := e.PodAt(dialled)
	if endpoint.Security != planv1.ClientTLS_MESH {
		return false
	}
	trace.Add(nil, "%s is a pod of %s, which an ambient pod reaches with mutual TLS", dialled.Addr(), endpoint.Workload)
	cluster := &Cluster{Port: uint32(dialled.Port()), Subset: wholeService, Carriage: asDialled, KeepsAddress: true, kept: endpoint, caller: e.Workload()}
	d.Outcome, d.Targets = Forward, []Target{{Target: &planv1.Target{Weight: 1}, Port: cluster.Port, Cluster: cluster}}
	return true
}

// ToUnknown decides a connection to an address for which the mesh has no service or route.
func (e *Engine) ToUnknown(dialled netip.AddrPort, trace *Trace) (d Decision) {
	e.unknown(&d, dialled, trace)
	return d
}

// IsPod reports whether it is no service's, but stands for the pod that was dialled. It may be nil.
func (c *Cluster) IsPod() bool { return c != nil && c.Subset == wholeService }
