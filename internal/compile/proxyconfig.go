package compile

import (
	"cmp"

	"istio.io/api/annotation"
	meshv1 "istio.io/api/mesh/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// ownProxyConfig returns what a pod's proxy.istio.io/config says, or nil.
func ownProxyConfig(w *config.Workload) (*meshv1.ProxyConfig, []config.Finding) {
	text, ok := w.Spec.Annotations[annotation.ProxyConfig.Name]
	if !ok {
		return nil, nil
	}
	own, _, err := files.ParseProxyConfig(text)
	if err != nil {
		message := "the annotation " + annotation.ProxyConfig.Name + " cannot be read, so the mesh's defaults apply: " + err.Error()
		return nil, []config.Finding{{Severity: config.Warning, Reason: config.InvalidSpec, Object: w.Ref, Message: message}}
	}
	return own, nil
}

var clientCertModes = map[meshv1.ForwardClientCertDetails]planv1.Topology_ClientCert{
	meshv1.ForwardClientCertDetails_SANITIZE:            planv1.Topology_SANITIZE,
	meshv1.ForwardClientCertDetails_FORWARD_ONLY:        planv1.Topology_FORWARD_ONLY,
	meshv1.ForwardClientCertDetails_APPEND_FORWARD:      planv1.Topology_APPEND_FORWARD,
	meshv1.ForwardClientCertDetails_ALWAYS_FORWARD_ONLY: planv1.Topology_ALWAYS_FORWARD_ONLY,
}

// topology takes a pod's own in place of the mesh's, as a whole. Either config may be nil.
func topology(own, mesh *meshv1.ProxyConfig) *planv1.Topology {
	given := cmp.Or(own.GetGatewayTopology(), mesh.GetGatewayTopology())
	if given == nil {
		return nil
	}
	return &planv1.Topology{
		TrustedProxies: given.NumTrustedProxies,
		ClientCert:     clientCertModes[given.ForwardClientCertDetails],
		ProxyProtocol:  given.ProxyProtocol != nil,
	}
}

// isUncaptured reports whether a pod's connections are not redirected to its sidecar. Either config may be nil.
func isUncaptured(w *config.Workload, own, mesh *meshv1.ProxyConfig) bool {
	if mode, ok := w.Spec.Annotations[annotation.SidecarInterceptionMode.Name]; ok {
		return mode == meshv1.ProxyConfig_NONE.String()
	}
	return cmp.Or(own.GetInterceptionMode(), mesh.GetInterceptionMode()) == meshv1.ProxyConfig_NONE
}
