package validate

import (
	"iter"
	"math"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

var (
	grpcFilterForm = oneOf("RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "ExtensionRef")
	httpFilterForm = oneOf("RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "RequestRedirect", "URLRewrite", "CORS", "ExternalAuth", "ExtensionRef")

	schemeForm       = oneOf("http", "https")
	pathChangeForm   = oneOf("ReplaceFullPath", "ReplacePrefixMatch")
	authProtocolForm = oneOf("HTTP", "GRPC")
	corsMethodForm   = oneOf(append([]string{"*"}, httpMethods...)...)
	originForm       = form{
		limit: maxNameLength, fits: matches(`^(\*|https?://(\*|(\*\.)?[-[:alnum:]]+(\.[-[:alnum:]]+)*)(:\d{1,5})?)$`),
		want: `"*", or an origin with no path, such as https://example.com or https://*.example.com:8443`,
	}
)

// Filters yields those of a route's rules and of their backends, each with its path. Their settings are
// the route's own, and no copies.
func Filters(route config.Object) iter.Seq2[config.Path, gatewayv1.HTTPRouteFilter] {
	return func(yield func(config.Path, gatewayv1.HTTPRouteFilter) bool) {
		more := true
		visit := func(filters []gatewayv1.HTTPRouteFilter, owner config.Path) {
			for i, filter := range filters {
				more = more && yield(owner.Field("filters").Index(i), filter)
			}
		}
		switch route := route.(type) {
		case *config.HTTPRoute:
			for i, rule := range route.Spec.Rules {
				visit(rule.Filters, rulesPath.Index(i))
				for j, backend := range rule.BackendRefs {
					visit(backend.Filters, rulesPath.Index(i).Field("backendRefs").Index(j))
				}
			}
		case *config.GRPCRoute:
			for i, rule := range route.Spec.Rules {
				visit(asHTTPFilters(rule.Filters), rulesPath.Index(i))
				for j, backend := range rule.BackendRefs {
					visit(asHTTPFilters(backend.Filters), rulesPath.Index(i).Field("backendRefs").Index(j))
				}
			}
		}
	}
}

// asHTTPFilters takes a GRPCRoute's, which are some of an HTTPRoute's under another type.
func asHTTPFilters(filters []gatewayv1.GRPCRouteFilter) []gatewayv1.HTTPRouteFilter {
	same := make([]gatewayv1.HTTPRouteFilter, len(filters))
	for i, f := range filters {
		same[i] = gatewayv1.HTTPRouteFilter{
			Type: gatewayv1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier,
			ResponseHeaderModifier: f.ResponseHeaderModifier, RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
		}
	}
	return same
}

func (s *server) filters(filters []gatewayv1.HTTPRouteFilter, types form, owner config.Path) {
	all := owner.Field("filters")
	s.atMost(16, len(filters), all)
	var seen distinct[gatewayv1.HTTPRouteFilterType]
	for i, filter := range filters {
		path := all.Index(i)
		if !required(s, filter.Type, types, path.Field("type")) {
			continue
		}
		s.filter(filter, path)
		switch isNew := seen.add(filter.Type); filter.Type {
		case gatewayv1.HTTPRouteFilterRequestMirror, gatewayv1.HTTPRouteFilterExternalAuth, gatewayv1.HTTPRouteFilterExtensionRef:
		case gatewayv1.HTTPRouteFilterCORS:
			s.requireOfNew(isNew, path.Field("type"), "an earlier filter is also of type %s", filter.Type)
		default:
			s.require(isNew, path.Field("type"), "an earlier filter is also of type %s", filter.Type)
		}
	}
	s.require(!seen[gatewayv1.HTTPRouteFilterRequestRedirect] || !seen[gatewayv1.HTTPRouteFilterURLRewrite], all, "cannot have both a RequestRedirect and a URLRewrite")
}

func (s *server) filter(f gatewayv1.HTTPRouteFilter, path config.Path) {
	settings(s, f.Type, gatewayv1.HTTPRouteFilterRequestHeaderModifier, f.RequestHeaderModifier, s.headerModifier, path.Field("requestHeaderModifier"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterResponseHeaderModifier, f.ResponseHeaderModifier, s.headerModifier, path.Field("responseHeaderModifier"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterRequestMirror, f.RequestMirror, s.requestMirror, path.Field("requestMirror"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterRequestRedirect, f.RequestRedirect, s.requestRedirect, path.Field("requestRedirect"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterURLRewrite, f.URLRewrite, s.urlRewrite, path.Field("urlRewrite"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterCORS, f.CORS, s.corsFilter, path.Field("cors"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterExternalAuth, f.ExternalAuth, s.externalAuth, path.Field("externalAuth"))
	settings(s, f.Type, gatewayv1.HTTPRouteFilterExtensionRef, f.ExtensionRef, s.extensionRef, path.Field("extensionRef"))
}

// settings takes the field that a filter of the type owner must have, and no other may.
func settings[T any](s *server, actual, owner gatewayv1.HTTPRouteFilterType, value *T, judge func(*T, config.Path), path config.Path) {
	s.belongsTo("type is "+string(owner), actual == owner, value != nil, path)
	if actual == owner && value != nil {
		judge(value, path)
	}
}

func (s *server) headerModifier(edits *gatewayv1.HTTPHeaderFilter, path config.Path) {
	s.headerList(edits.Set, path.Field("set"))
	s.headerList(edits.Add, path.Field("add"))
	set(s, 16, edits.Remove, anyText(unlimited), path.Field("remove"))
}

func (s *server) headerList(headers []gatewayv1.HTTPHeader, path config.Path) {
	s.atMost(16, len(headers), path)
	var names distinct[gatewayv1.HTTPHeaderName]
	for i, header := range headers {
		listedName(s, header.Name, &names, path.Index(i))
		s.headerValue(header.Value, path.Index(i).Field("value"))
	}
}

func (s *server) requestMirror(mirror *gatewayv1.HTTPRequestMirrorFilter, path config.Path) {
	if s.present(path.Field("backendRef")) {
		s.backend(mirror.BackendRef, path.Field("backendRef"))
	}
	between(s, mirror.Percent, 0, 100, path.Field("percent"))
	if fraction := mirror.Fraction; fraction != nil {
		path = path.Field("fraction")
		s.require(mirror.Percent == nil, path, "cannot be set together with percent")
		denominator := or(fraction.Denominator, 100)
		if s.require(denominator >= 1, path.Field("denominator"), "must be at least 1") && s.present(path.Field("numerator")) {
			between(s, &fraction.Numerator, 0, denominator, path.Field("numerator"))
		}
	}
}

func (s *server) requestRedirect(redirect *gatewayv1.HTTPRequestRedirectFilter, path config.Path) {
	optional(s, redirect.Scheme, schemeForm, path.Field("scheme"))
	optional(s, redirect.Hostname, exactHostForm, path.Field("hostname"))
	between(s, redirect.Port, 1, maxPort, path.Field("port"))
	s.pathChange(redirect.Path, path.Field("path"))
	status := or(redirect.StatusCode, 302)
	s.require(slices.Contains([]int{301, 302, 303, 307, 308}, status), path.Field("statusCode"), "%d must be one of 301, 302, 303, 307, 308", status)
}

func (s *server) urlRewrite(rewrite *gatewayv1.HTTPURLRewriteFilter, path config.Path) {
	optional(s, rewrite.Hostname, exactHostForm, path.Field("hostname"))
	s.pathChange(rewrite.Path, path.Field("path"))
}

func (s *server) pathChange(change *gatewayv1.HTTPPathModifier, path config.Path) {
	if change == nil || !required(s, change.Type, pathChangeForm, path.Field("type")) {
		return
	}
	whole, prefix := path.Field("replaceFullPath"), path.Field("replacePrefixMatch")
	s.belongsTo("type is ReplaceFullPath", change.Type == gatewayv1.FullPathHTTPPathModifier, change.ReplaceFullPath != nil, whole)
	s.belongsTo("type is ReplacePrefixMatch", change.Type == gatewayv1.PrefixMatchHTTPPathModifier, change.ReplacePrefixMatch != nil, prefix)
	optional(s, change.ReplaceFullPath, anyPathForm, whole)
	optional(s, change.ReplacePrefixMatch, anyPathForm, prefix)
}

func (s *server) corsFilter(cors *gatewayv1.HTTPCORSFilter, path config.Path) {
	if !s.Stored { // before v1.5, an origin could have any scheme
		allowed(s, 64, cors.AllowOrigins, originForm, path.Field("allowOrigins"))
	}
	allowed(s, 9, cors.AllowMethods, corsMethodForm, path.Field("allowMethods"))
	allowed(s, 64, cors.AllowHeaders, headerNameForm, path.Field("allowHeaders"))
	set(s, 64, cors.ExposeHeaders, headerNameForm, path.Field("exposeHeaders"))
	if s.Has(path.Field("maxAge")) {
		between(s, &cors.MaxAge, 1, math.MaxInt32, path.Field("maxAge"))
	}
}

// allowed takes a set in which "*" stands for everything.
func allowed[S ~string](s *server, limit int, items []S, f form, path config.Path) {
	set(s, limit, items, f, path)
	if i := slices.Index(items, "*"); i >= 0 {
		s.requireOfNew(len(items) == 1, path.Index(i), `"*" cannot be listed with anything else`)
	}
}

func (s *server) externalAuth(auth *gatewayv1.HTTPExternalAuthFilter, path config.Path) {
	s.needsExperimental = true
	if s.present(path.Field("backendRef")) {
		s.backend(auth.BackendRef, path.Field("backendRef"))
	}
	if protocol := auth.ExternalAuthProtocol; required(s, protocol, authProtocolForm, path.Field("protocol")) {
		s.belongsTo("protocol is GRPC", protocol == gatewayv1.HTTPRouteExternalAuthGRPCProtocol, auth.GRPCAuthConfig != nil, path.Field("grpc"))
		s.belongsTo("protocol is HTTP", protocol == gatewayv1.HTTPRouteExternalAuthHTTPProtocol, auth.HTTPAuthConfig != nil, path.Field("http"))
	}
	if grpc := auth.GRPCAuthConfig; grpc != nil {
		set(s, 64, grpc.AllowedRequestHeaders, anyText(unlimited), path.Field("grpc").Field("allowedHeaders"))
	}
	if http := auth.HTTPAuthConfig; http != nil {
		omissible(s, http.Path, pathForm, path.Field("http").Field("path"))
		set(s, 64, http.AllowedRequestHeaders, anyText(unlimited), path.Field("http").Field("allowedHeaders"))
		set(s, 64, http.AllowedResponseHeaders, anyText(unlimited), path.Field("http").Field("allowedResponseHeaders"))
	}
}

func (s *server) extensionRef(ref *gatewayv1.LocalObjectReference, path config.Path) {
	s.reference(ref.Group, ref.Kind, ref.Name, path)
}
