package gatewayapi

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
)

// route is what the four kinds have in common. The zero value stands for one that is missing.
type route struct {
	config.Ref
	annotations map[string]string
	parents     []gatewayv1.ParentReference
	hostnames   []gatewayv1.Hostname
	// rules are all in an HTTPRoute's terms, but for the matches of a GRPCRoute, which grpcMatches has by rule.
	rules       []gatewayv1.HTTPRouteRule
	grpcMatches [][]gatewayv1.GRPCRouteMatch
}

func asRoute(object config.Object) (out route) {
	switch o := object.(type) {
	case *config.HTTPRoute:
		out = route{parents: o.Spec.ParentRefs, hostnames: o.Spec.Hostnames, rules: o.Spec.Rules}
		if len(out.rules) == 0 {
			out.rules = []gatewayv1.HTTPRouteRule{{}} // as its CRD has it
		}
	case *config.GRPCRoute:
		out = route{parents: o.Spec.ParentRefs, hostnames: o.Spec.Hostnames}
		for _, rule := range o.Spec.Rules {
			out.rules, out.grpcMatches = append(out.rules, grpcRule(rule)), append(out.grpcMatches, rule.Matches)
		}
	case *config.TLSRoute:
		out = route{parents: o.Spec.ParentRefs, hostnames: o.Spec.Hostnames}
		for _, rule := range o.Spec.Rules {
			out.rules = append(out.rules, streamRule(rule.BackendRefs))
		}
	case *config.TCPRoute:
		out = route{parents: o.Spec.ParentRefs}
		for _, rule := range o.Spec.Rules {
			out.rules = append(out.rules, streamRule(rule.BackendRefs))
		}
	default:
		return out
	}
	out.Ref, out.annotations = object.Metadata().Ref, object.Metadata().Annotations
	return out
}

func (rt route) hosts() (names []hostname.Name) {
	for _, name := range rt.hostnames {
		names = append(names, hostname.Name(name))
	}
	return names
}

func routesStreams(kind config.Kind) bool {
	return kind == config.KindTLSRoute || kind == config.KindTCPRoute
}

func grpcRule(in gatewayv1.GRPCRouteRule) gatewayv1.HTTPRouteRule {
	out := gatewayv1.HTTPRouteRule{Name: in.Name, Filters: grpcFilters(in.Filters)}
	for _, backend := range in.BackendRefs {
		out.BackendRefs = append(out.BackendRefs, gatewayv1.HTTPBackendRef{BackendRef: backend.BackendRef, Filters: grpcFilters(backend.Filters)})
	}
	return out
}

func grpcFilters(filters []gatewayv1.GRPCRouteFilter) (out []gatewayv1.HTTPRouteFilter) {
	for _, f := range filters {
		out = append(out, gatewayv1.HTTPRouteFilter{
			Type: gatewayv1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier,
			ResponseHeaderModifier: f.ResponseHeaderModifier, RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
		})
	}
	return out
}

func streamRule(backends []gatewayv1.BackendRef) (out gatewayv1.HTTPRouteRule) {
	for _, backend := range backends {
		out.BackendRefs = append(out.BackendRefs, gatewayv1.HTTPBackendRef{BackendRef: backend})
	}
	return out
}

// backends returns all that the route sends to, or sends copies to.
func (rt route) backends() (refs []config.Ref) {
	for _, rule := range rt.rules {
		for _, backend := range rule.BackendRefs {
			refs = append(refs, backendOf(rt.Namespace, backend.BackendObjectReference))
		}
		for _, filter := range rule.Filters {
			if filter.RequestMirror != nil {
				refs = append(refs, backendOf(rt.Namespace, filter.RequestMirror.BackendRef))
			}
		}
	}
	return refs
}
