package validate

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
)

// appliedActedOn has, for each Go type of Gateway API's and of an Ingress, the fields that Clew acts on.
var appliedActedOn = map[string]string{
	"GatewayClassSpec": "controllerName description",

	"GatewaySpec":              "gatewayClassName listeners addresses infrastructure allowedListeners tls",
	"Listener":                 "name hostname port protocol tls allowedRoutes",
	"ListenerTLSConfig":        "mode certificateRefs",
	"SecretObjectReference":    "group kind name namespace",
	"AllowedRoutes":            "namespaces kinds",
	"RouteNamespaces":          "from selector",
	"LabelSelector":            "matchLabels matchExpressions",
	"LabelSelectorRequirement": "key operator values",
	"RouteGroupKind":           "group kind",
	"GatewaySpecAddress":       "type value",
	"GatewayInfrastructure":    "labels annotations parametersRef",
	"LocalParametersReference": "group kind name",
	"AllowedListeners":         "namespaces",
	"ListenerNamespaces":       "from selector",
	"GatewayTLSConfig":         "backend frontend",
	"GatewayBackendTLS":        "clientCertificateRef",
	"FrontendTLSConfig":        "default perPort",
	"TLSConfig":                "validation",
	"TLSPortConfig":            "port tls",
	"FrontendTLSValidation":    "caCertificateRefs mode",
	"ObjectReference":          "group kind name namespace",

	"ListenerSetSpec":        "parentRef listeners",
	"ParentGatewayReference": "group kind name namespace",
	"ListenerEntry":          "name hostname port protocol tls allowedRoutes",

	"CommonRouteSpec":        "parentRefs",
	"ParentReference":        "group kind namespace name sectionName port",
	"BackendRef":             "weight",
	"BackendObjectReference": "group kind name namespace port",

	"HTTPRouteSpec":             "hostnames rules",
	"HTTPRouteRule":             "name matches filters backendRefs timeouts retry",
	"HTTPRouteMatch":            "path headers queryParams method",
	"HTTPPathMatch":             "type value",
	"HTTPHeaderMatch":           "type name value",
	"HTTPQueryParamMatch":       "type name value",
	"HTTPRouteFilter":           "type requestHeaderModifier responseHeaderModifier requestMirror requestRedirect urlRewrite cors",
	"HTTPHeaderFilter":          "set add remove",
	"HTTPHeader":                "name value",
	"HTTPRequestMirrorFilter":   "backendRef percent fraction",
	"Fraction":                  "numerator denominator",
	"HTTPRequestRedirectFilter": "scheme hostname path port statusCode",
	"HTTPURLRewriteFilter":      "hostname path",
	"HTTPPathModifier":          "type replaceFullPath replacePrefixMatch",
	"HTTPCORSFilter":            "allowOrigins allowCredentials allowMethods allowHeaders exposeHeaders maxAge",
	"HTTPBackendRef":            "filters",
	"HTTPRouteTimeouts":         "request backendRequest",
	"HTTPRouteRetry":            "codes attempts backoff",

	"GRPCRouteSpec":   "hostnames rules",
	"GRPCRouteRule":   "name matches filters backendRefs",
	"GRPCRouteMatch":  "method headers",
	"GRPCMethodMatch": "type service method",
	"GRPCHeaderMatch": "type name value",
	"GRPCRouteFilter": "type requestHeaderModifier responseHeaderModifier requestMirror",
	"GRPCBackendRef":  "filters",

	"TLSRouteSpec": "hostnames rules",
	"TLSRouteRule": "name backendRefs",
	"TCPRouteSpec": "rules",
	"TCPRouteRule": "name backendRefs",

	"ReferenceGrantSpec": "from to",
	"ReferenceGrantFrom": "group kind namespace",
	"ReferenceGrantTo":   "group kind name",

	"BackendTLSPolicySpec":                      "targetRefs validation",
	"LocalPolicyTargetReferenceWithSectionName": "sectionName",
	"LocalPolicyTargetReference":                "group kind name",
	"BackendTLSPolicyValidation":                "caCertificateRefs wellKnownCACertificates hostname subjectAltNames",
	"LocalObjectReference":                      "group kind name",
	"SubjectAltName":                            "type hostname uri",

	"IngressSpec":           "ingressClassName tls rules",
	"IngressTLS":            "hosts secretName",
	"IngressRule":           "host",
	"IngressRuleValue":      "http",
	"HTTPIngressRuleValue":  "paths",
	"HTTPIngressPath":       "path pathType backend",
	"IngressBackend":        "service",
	"IngressServiceBackend": "name port",
	"ServiceBackendPort":    "name number",
	"IngressClassSpec":      "controller",
}

// appliedGap is a field that Clew does not act on.
type appliedGap struct {
	consequence string
	// ofCompiler is set where the compiler reports it, and [Unsupported] must not.
	ofCompiler bool
}

const refusesRequests = "its requests are refused, and the route's status says so"

var appliedGaps = map[string]appliedGap{
	"GatewayClassSpec.parametersRef":     {},
	"GatewaySpec.defaultScope":           {consequence: onlyNamedParents},
	"ListenerTLSConfig.options":          {consequence: "only `" + terminateModeOption + "` is acted on"},
	"CommonRouteSpec.useDefaultGateways": {consequence: onlyNamedParents},
	"HTTPRouteRule.sessionPersistence":   {consequence: noStickySessions},
	"GRPCRouteRule.sessionPersistence":   {consequence: noStickySessions},
	"HTTPRouteFilter.externalAuth":       {refusesRequests, true},
	"HTTPRouteFilter.extensionRef":       {refusesRequests, true},
	"GRPCRouteFilter.extensionRef":       {refusesRequests, true},
	"BackendTLSPolicySpec.options":       {},
	"IngressSpec.defaultBackend":         {"nor does Istio; add a rule for the path `/`", true},
	"IngressBackend.resource":            {"its requests get 503", true},
	"IngressClassSpec.parameters":        {},
}

// appliedKinds returns an empty object of each kind. The classes are Clew's own.
func appliedKinds() []config.Object {
	gatewayClass, ingressClass := empty(config.KindGatewayClass, new(config.GatewayClass)), empty(config.KindIngressClass, new(config.IngressClass))
	gatewayClass.Spec.ControllerName, ingressClass.Spec.Controller = config.ClewController, config.IngressController
	return []config.Object{
		gatewayClass, empty(config.KindAPIGateway, new(config.APIGateway)), empty(config.KindListenerSet, new(config.ListenerSet)),
		empty(config.KindHTTPRoute, new(config.HTTPRoute)), empty(config.KindGRPCRoute, new(config.GRPCRoute)),
		empty(config.KindTLSRoute, new(config.TLSRoute)), empty(config.KindTCPRoute, new(config.TCPRoute)),
		empty(config.KindReferenceGrant, new(config.ReferenceGrant)), empty(config.KindBackendTLSPolicy, new(config.BackendTLSPolicy)),
		empty(config.KindIngress, new(config.Ingress)), ingressClass,
	}
}

func empty[S any](kind config.Kind, object *config.Resource[S]) *config.Resource[S] {
	object.Kind, object.Spec = kind, new(S)
	return object
}

// appliedField is one that is acted on, or whose parent is.
type appliedField struct {
	// owner is the name of the Go type, and name that in JSON.
	owner, name string
	parent      config.Path
}

func (f appliedField) key() string { return f.owner + "." + f.name }

func (f appliedField) isActedOn() bool {
	return slices.Contains(strings.Fields(appliedActedOn[f.owner]), f.name)
}

// fill sets every field of an object's spec, with one item to a list, and returns those that can be reached.
func fill(object config.Object) []appliedField {
	return fillValue(reflect.ValueOf(object).Elem().FieldByName("Spec").Elem(), config.Spec)
}

func fillValue(value reflect.Value, path config.Path) (fields []appliedField) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		return fillValue(value.Elem(), path)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		return fillValue(value.Index(0), path.Index(0))
	case reflect.Map:
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(reflect.Zero(value.Type().Key()), reflect.Zero(value.Type().Elem()))
	case reflect.String:
		if value.IsZero() {
			value.SetString("All") // the one scope that asks for anything
		}
	case reflect.Struct:
		for member, inner := range value.Fields() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			if member.Anonymous {
				fields = append(fields, fillValue(inner, path)...)
				continue
			}
			field := appliedField{value.Type().Name(), name, path}
			below := fillValue(inner, path.Field(name))
			if fields = append(fields, field); field.isActedOn() {
				fields = append(fields, below...)
			}
		}
	default:
	}
	return fields
}

func TestEachFieldOfGatewayAPIIsActedOnOrReported(t *testing.T) {
	listed := map[string]bool{}
	for key := range appliedGaps {
		listed[key] = true
	}
	for owner, names := range appliedActedOn {
		for name := range strings.FieldsSeq(names) {
			listed[owner+"."+name] = true
		}
	}
	if got, want := len(appliedKinds()), len(config.GatewayAPIKinds())+len(config.IngressKinds()); got != want {
		t.Errorf("%d of %d kinds are walked", got, want)
	}
	for _, object := range appliedKinds() {
		var got, want []config.Path
		for _, field := range fill(object) {
			delete(listed, field.key())
			if gap, isGap := appliedGaps[field.key()]; isGap == field.isActedOn() {
				t.Errorf("%s must be in one of the two lists", field.key())
			} else if isGap && !gap.ofCompiler {
				want = append(want, field.parent.Field(field.name))
			}
		}
		for _, flaw := range Unsupported(object) {
			got = append(got, config.Path(strings.TrimSuffix(string(flaw.Field), `[""]`)))
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: %v are reported, want %v", object.Metadata().Kind, got, want)
		}
	}
	if len(listed) > 0 {
		t.Errorf("there are no such fields as %v", slices.Sorted(maps.Keys(listed)))
	}
}

// generateAppliedTables returns the part of the compatibility page on these kinds.
func generateAppliedTables() string {
	var gapRows, actedRows strings.Builder
	brief := strings.NewReplacer("[0]", "", "spec.", "")
	for _, object := range appliedKinds() {
		kind, seen := object.Metadata().Kind.Written(), map[string]bool{}
		var parents []config.Path
		names := map[config.Path][]string{}
		for _, field := range fill(object) {
			switch {
			case seen[field.key()]:
			case !field.isActedOn():
				fmt.Fprintf(&gapRows, "| %s | `%s` | %s |\n", kind, brief.Replace(string(field.parent.Field(field.name))), appliedGaps[field.key()].consequence)
			default:
				if names[field.parent] == nil {
					parents = append(parents, field.parent)
				}
				names[field.parent] = append(names[field.parent], "`"+field.name+"`")
			}
			seen[field.key()] = true
		}
		for _, parent := range parents {
			where := "`" + brief.Replace(string(parent)) + "`"
			if parent == config.Spec {
				where = "The top"
			}
			fmt.Fprintf(&actedRows, "| %s | %s | %s |\n", kind, where, strings.Join(names[parent], ", "))
			kind = ""
		}
	}
	return "\n## Gateway API and Ingress\n\nA type that is used in several places of one kind, as a filter is, is listed once.\n\n" +
		"| Kind | Not acted on | What happens instead, if it is not just left out |\n| --- | --- | --- |\n" + gapRows.String() +
		"\n### Acted on\n\n| Kind | Below | Fields |\n| --- | --- | --- |\n" + actedRows.String()
}
