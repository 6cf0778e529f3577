package compile

import (
	"strconv"

	security "istio.io/api/security/v1beta1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// peerMode is a mutual TLS mode, and the setting that chose it.
type peerMode struct {
	mode   planv1.InboundPort_Mode
	origin *planv1.Origin
}

// peerModes is what PeerAuthentication asks of one workload.
type peerModes struct {
	general peerMode
	ports   map[uint32]peerMode // by target port
}

func (m peerModes) on(port uint32) peerMode {
	if mode, ok := m.ports[port]; ok {
		return mode
	}
	return m.general
}

// override returns the mode that a setting asks for, or m where it leaves that unset.
func (m peerMode) override(setting *security.PeerAuthentication_MutualTLS, policy config.Ref, path config.Path) peerMode {
	switch setting.GetMode() {
	case security.PeerAuthentication_MutualTLS_UNSET:
		return m
	case security.PeerAuthentication_MutualTLS_DISABLE:
		return peerMode{planv1.InboundPort_DISABLE, origin(policy, path)}
	case security.PeerAuthentication_MutualTLS_PERMISSIVE:
		return peerMode{planv1.InboundPort_PERMISSIVE, origin(policy, path)}
	default:
		return peerMode{planv1.InboundPort_STRICT, origin(policy, path)}
	}
}

// peerModes applies the oldest policy of each level in turn: the mesh, the namespace, the workload.
// A policy with a selector does nothing in the root namespace.
func (c *Compiler) peerModes(r *memo.Reader, namespace string, workload labels) peerModes {
	modes := peerModes{general: peerMode{mode: planv1.InboundPort_PERMISSIVE}, ports: map[uint32]peerMode{}}
	root := config.RootNamespace(c.index.mesh(r))
	apply := func(namespace string, withSelector bool) {
		if policy := c.peerPolicy(r, namespace, withSelector, workload); policy != nil {
			modes.general = modes.general.override(policy.Spec.Mtls, policy.Ref, "spec.mtls")
			for port, setting := range policy.Spec.PortLevelMtls {
				modes.ports[port] = modes.general.override(setting, policy.Ref, config.Path("spec.portLevelMtls").Field(strconv.Itoa(int(port))))
			}
		}
	}
	if apply(root, false); namespace != root {
		apply(namespace, false)
		apply(namespace, true)
	}
	return modes
}

// peerPolicy returns the oldest of a namespace's policies, with a selector or without, that takes a workload.
func (c *Compiler) peerPolicy(r *memo.Reader, namespace string, withSelector bool, workload labels) *config.PeerAuthentication {
	for _, policy := range c.index.peerAuthentications.Get(r, namespace) {
		if selector := policy.Spec.Selector.GetMatchLabels(); len(selector) > 0 == withSelector && plan.Selects(selector, workload) {
			return policy
		}
	}
	return nil
}
