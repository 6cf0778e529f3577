package plan

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// MeshGateway is the name by which routes are bound to sidecars.
const MeshGateway = "mesh"

// Call is who is calling which port, and through what.
type Call struct {
	Namespace string
	Labels    map[string]string
	Gateway   string // MeshGateway, or a Gateway as "namespace/name"
	Port      uint32
}

// Fits reports whether something that is limited to caller applies to this call.
func (c Call) Fits(caller *planv1.Caller) bool {
	return caller == nil ||
		(caller.Port == 0 || caller.Port == c.Port) &&
			(caller.Namespace == "" || caller.Namespace == c.Namespace) &&
			(len(caller.Gateways) == 0 || slices.Contains(caller.Gateways, c.Gateway)) &&
			Selects(caller.Labels, c.Labels)
}

// Selects reports whether labels has every pair of selector.
func Selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// Inbound returns how a workload, which may be nil, treats the calls to one of its ports.
func Inbound(w *planv1.Workload, number uint32) *planv1.InboundPort {
	for _, port := range w.GetInbound() {
		if port.Number == number {
			return port
		}
	}
	return w.GetDefaultInbound()
}
