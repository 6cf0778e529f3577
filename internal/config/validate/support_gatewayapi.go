package validate

import (
	"maps"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

// terminateModeOption is the one key of a listener's TLS options that Clew acts on.
const terminateModeOption = "gateway.istio.io/tls-terminate-mode"

// What Clew does instead of acting on a field of Gateway API's, if it is not just left out.
const (
	onlyNamedParents = "a route attaches only to the parents that it names"
	noStickySessions = "for sticky sessions, use a DestinationRule's consistentHash"
	onlyTheFirstRule = "connections go to the first rule's backends"
)

// unsupportedApplied is [Unsupported] for Gateway API's kinds and Ingress. What bears on a status, such as
// a filter that cannot be carried out, is left to the compiler. So is telling whose a Gateway, a route
// or an Ingress is, which takes other objects.
func unsupportedApplied(object config.Object) []config.Flaw {
	var g gaps
	switch o := object.(type) {
	case *config.GatewayClass:
		if config.Controller(gatewayv1.ObjectName(o.Name), o) == "" {
			return nil
		}
		g.field(o.Spec.ParametersRef != nil, "spec.parametersRef", "")
	case *config.IngressClass:
		if o.Spec.Controller != config.IngressController {
			return nil
		}
		g.field(o.Spec.Parameters != nil, "spec.parameters", "")
	case *config.APIGateway:
		g.field(o.Spec.DefaultScope == gatewayv1.GatewayDefaultScopeAll, "spec.defaultScope", onlyNamedParents)
		for i, listener := range o.Spec.Listeners {
			g.tlsOptions(listener.TLS, i)
		}
	case *config.ListenerSet:
		for i, listener := range o.Spec.Listeners {
			g.tlsOptions(listener.TLS, i)
		}
	case *config.HTTPRoute:
		g.route(o, o.Spec.CommonRouteSpec)
		for i, rule := range o.Spec.Rules {
			g.sessionPersistence(rule.SessionPersistence, i)
		}
	case *config.GRPCRoute:
		g.route(o, o.Spec.CommonRouteSpec)
		for i, rule := range o.Spec.Rules {
			g.sessionPersistence(rule.SessionPersistence, i)
		}
	case *config.TLSRoute:
		g.route(o, o.Spec.CommonRouteSpec)
		g.laterRules(len(o.Spec.Rules))
	case *config.TCPRoute:
		g.route(o, o.Spec.CommonRouteSpec)
		g.laterRules(len(o.Spec.Rules))
	case *config.BackendTLSPolicy:
		g.field(len(o.Spec.Options) > 0, "spec.options", "")
	case *config.ReferenceGrant, *config.Ingress:
	default:
		return nil
	}
	meta := object.Metadata()
	if meta.Kind != config.KindHTTPRoute && meta.Kind != config.KindGRPCRoute {
		g = append(g, unusableRateLimit(meta)...)
	}
	return append(g, meta.Unknown...)
}

// gaps collects what Clew does not act on in one object.
type gaps []config.Flaw

func (g *gaps) field(isSet bool, path config.Path, consequence string) {
	if isSet {
		*g = append(*g, unsupported(path, "this field", consequence))
	}
}

func (g *gaps) tlsOptions(tls *gatewayv1.ListenerTLSConfig, listener int) {
	if tls == nil {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(tls.Options)) {
		if key != terminateModeOption {
			*g = append(*g, unsupported(listenersPath.Index(listener).Field("tls").Field("options").Field(string(key)), "this option", ""))
		}
	}
}

func (g *gaps) route(route config.Object, spec gatewayv1.CommonRouteSpec) {
	g.field(spec.UseDefaultGateways == gatewayv1.GatewayDefaultScopeAll, "spec.useDefaultGateways", onlyNamedParents)
	for path, filter := range Filters(route) {
		g.headerEdits(filter.RequestHeaderModifier, path.Field("requestHeaderModifier"))
		g.headerEdits(filter.ResponseHeaderModifier, path.Field("responseHeaderModifier"))
	}
}

func (g *gaps) headerEdits(edits *gatewayv1.HTTPHeaderFilter, path config.Path) {
	if edits == nil {
		return
	}
	for i, header := range edits.Set {
		*g = append(*g, unsupportedEdit(string(header.Name), header.Value, path.Field("set").Index(i))...)
	}
	for i, header := range edits.Add {
		*g = append(*g, unsupportedEdit(string(header.Name), header.Value, path.Field("add").Index(i))...)
	}
	*g = append(*g, unsupportedRemovals(edits.Remove, path)...)
}

func (g *gaps) sessionPersistence(session *gatewayv1.SessionPersistence, rule int) {
	if session != nil {
		*g = append(*g, unsupported(rulesPath.Index(rule).Field("sessionPersistence"), "this field", noStickySessions))
	}
}

func (g *gaps) laterRules(count int) {
	for i := 1; i < count; i++ {
		*g = append(*g, unsupported(rulesPath.Index(i), "this rule", onlyTheFirstRule))
	}
}
