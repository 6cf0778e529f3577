package config

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// GatewayAPIGroup is the API group of Gateway API's kinds.
const GatewayAPIGroup = gatewayv1.GroupName

// Gateway API's kinds.
const (
	// KindAPIGateway has its group in its name, since one of Istio's kinds is called the same.
	KindAPIGateway       Kind = "Gateway." + GatewayAPIGroup
	KindGatewayClass     Kind = "GatewayClass"
	KindListenerSet      Kind = "ListenerSet"
	KindHTTPRoute        Kind = "HTTPRoute"
	KindGRPCRoute        Kind = "GRPCRoute"
	KindTLSRoute         Kind = "TLSRoute"
	KindTCPRoute         Kind = "TCPRoute"
	KindReferenceGrant   Kind = "ReferenceGrant"
	KindBackendTLSPolicy Kind = "BackendTLSPolicy"
)

// Gateway API's kinds. All versions of each share its spec.
//
//nolint:revive // a comment on each would only repeat its name
type (
	APIGateway       = Resource[gatewayv1.GatewaySpec]
	GatewayClass     = Resource[gatewayv1.GatewayClassSpec]
	ListenerSet      = Resource[gatewayv1.ListenerSetSpec]
	HTTPRoute        = Resource[gatewayv1.HTTPRouteSpec]
	GRPCRoute        = Resource[gatewayv1.GRPCRouteSpec]
	TLSRoute         = Resource[gatewayv1.TLSRouteSpec]
	TCPRoute         = Resource[gatewayv1.TCPRouteSpec]
	ReferenceGrant   = Resource[gatewayv1.ReferenceGrantSpec]
	BackendTLSPolicy = Resource[gatewayv1.BackendTLSPolicySpec]
)

// GatewayAPIKinds lists those that Clew acts on, in order of name.
func GatewayAPIKinds() []CustomKind {
	return []CustomKind{
		{KindBackendTLSPolicy, GatewayAPIGroup, "backendtlspolicies"},
		{KindGRPCRoute, GatewayAPIGroup, "grpcroutes"},
		{KindAPIGateway, GatewayAPIGroup, "gateways"},
		{KindGatewayClass, GatewayAPIGroup, "gatewayclasses"},
		{KindHTTPRoute, GatewayAPIGroup, "httproutes"},
		{KindListenerSet, GatewayAPIGroup, "listenersets"},
		{KindReferenceGrant, GatewayAPIGroup, "referencegrants"},
		{KindTCPRoute, GatewayAPIGroup, "tcproutes"},
		{KindTLSRoute, GatewayAPIGroup, "tlsroutes"},
	}
}

// IsRoute reports whether the kind is one of Gateway API's routes.
func (k Kind) IsRoute() bool {
	return k == KindHTTPRoute || k == KindGRPCRoute || k == KindTLSRoute || k == KindTCPRoute
}

// IsGatewayAPIOrIngress reports whether the kind is among [GatewayAPIKinds] or [IngressKinds].
func (k Kind) IsGatewayAPIOrIngress() bool {
	return k.IsRoute() || slices.Contains([]Kind{KindAPIGateway, KindGatewayClass, KindListenerSet, KindReferenceGrant, KindBackendTLSPolicy, KindIngress, KindIngressClass}, k)
}

// The controllers that Clew answers to. It treats their classes alike.
const (
	IstioController gatewayv1.GatewayController = "istio.io/gateway-controller"
	ClewController  gatewayv1.GatewayController = "github.com/clewmesh/clew"
)

// IsOwnController reports whether Clew answers to a name.
func IsOwnController(name gatewayv1.GatewayController) bool {
	return name == IstioController || name == ClewController || name == WaypointController
}

// BuiltinClasses returns the controller of each class that needs no GatewayClass, by the class's name.
func BuiltinClasses() map[gatewayv1.ObjectName]gatewayv1.GatewayController {
	return map[gatewayv1.ObjectName]gatewayv1.GatewayController{"istio": IstioController, "clew": ClewController, WaypointClass: WaypointController}
}

// ClassRef returns the GatewayClass that a Gateway names.
func ClassRef(gateway *APIGateway) Ref {
	return Ref{Kind: KindGatewayClass, Name: string(gateway.Spec.GatewayClassName)}
}

// Controller returns the name that Clew has as the controller of a class, or "" if the class is another's.
// class is the GatewayClass of that name, or nil.
func Controller(name gatewayv1.ObjectName, class *GatewayClass) gatewayv1.GatewayController {
	if class == nil {
		return BuiltinClasses()[name]
	}
	if IsOwnController(class.Spec.ControllerName) {
		return class.Spec.ControllerName
	}
	return ""
}
