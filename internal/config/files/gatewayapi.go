package files

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

// gatewayAPIReader returns the reader for a manifest of Gateway API's that Clew acts on, or nil.
func gatewayAPIReader(m *manifest) objectReader {
	if m.group != config.GatewayAPIGroup {
		return nil
	}
	if m.meta.Kind == config.KindGateway {
		m.meta.Kind = config.KindAPIGateway
	}
	return map[config.Kind]objectReader{
		config.KindAPIGateway:       readTyped[gatewayv1.GatewaySpec],
		config.KindGatewayClass:     readTyped[gatewayv1.GatewayClassSpec],
		config.KindListenerSet:      readTyped[gatewayv1.ListenerSetSpec],
		config.KindHTTPRoute:        readTyped[gatewayv1.HTTPRouteSpec],
		config.KindGRPCRoute:        readTyped[gatewayv1.GRPCRouteSpec],
		config.KindTLSRoute:         readTyped[gatewayv1.TLSRouteSpec],
		config.KindTCPRoute:         readTyped[gatewayv1.TCPRouteSpec],
		config.KindReferenceGrant:   readTyped[gatewayv1.ReferenceGrantSpec],
		config.KindBackendTLSPolicy: readTyped[gatewayv1.BackendTLSPolicySpec],
	}[m.meta.Kind]
}

// readTyped reads an object whose spec is kept whole, as its own Go type.
func readTyped[S any](m *manifest) config.Object {
	spec := decode[S](m, config.Spec)
	return &config.Resource[S]{Meta: m.meta, Spec: &spec}
}
