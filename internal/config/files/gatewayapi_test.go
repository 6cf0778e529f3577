package files

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
)

const (
	cleanRoute = `apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web
spec:
  parentRefs:
  - name: edge
  hostnames:
  - shop.example.com
  rules:
  - matches:
    - path:
        value: /cart
      headers:
      - name: x-user
        value: jo
    timeouts:
      request: 5s
    backendRefs:
    - name: cart
      port: 80
      weight: 90
`
	cleanIngress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}`
)

func typed(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %q, kind: %s, metadata: {name: web}, spec: {%s}}", apiVersion, kind, spec)
}

// verdict returns a line for each flaw of each object or, where it has none, for each that is unsupported.
func verdict(objects config.Set) string {
	var lines []string
	for ref, object := range objects {
		reason, flaws := config.InvalidSpec, validate.Flaws(object)
		if len(flaws) == 0 {
			reason, flaws = config.Unsupported, validate.Unsupported(object)
		}
		for _, flaw := range flaws {
			lines = append(lines, fmt.Sprintf("%s %d %s: %s: %s", reason, objects.Position(ref, flaw.Field).Line, ref.Kind, flaw.Field, flaw.Message))
		}
	}
	return strings.Join(lines, "\n")
}

func TestASlipInARouteIsNamedOnItsLine(t *testing.T) {
	if got := verdict(mustLoad(t, cleanRoute)); got != "" {
		t.Fatal(got)
	}
	for _, c := range []struct{ from, to, want string }{
		{"backendRefs", "backendrefs", `19 HTTPRoute: spec.rules[0].backendrefs: unknown field; did you mean "backendRefs"?`},
		{"    timeouts:\n  ", "", "17 HTTPRoute: spec.rules[0].request: unknown field; it belongs under timeouts"},
		{"    timeouts:\n      request: 5s", "      timeouts: {}", "17 HTTPRoute: spec.rules[0].matches[0].timeouts: unknown field; it belongs one level further out"},
		{"value: jo", "value: 1", "16 HTTPRoute: spec.rules[0].matches[0].headers[0].value: must be a string, not the number 1; put it in quotes"},
		{"port: 80", "port: '80'", `21 HTTPRoute: spec.rules[0].backendRefs[0].port: must be a number, not the string "80"; take the quotes away`},
		{"weight: 90", "weight: 0.9", `22 HTTPRoute: spec.rules[0].backendRefs[0].weight: "0.9" is not a whole number within the range of int32`},
		{"5s", "5", "18 HTTPRoute: spec.rules[0].timeouts.request: must be a duration with a unit, such as 5s or 250ms, not the number 5"},
		{"      port: 80\n", "", "20 HTTPRoute: spec.rules[0].backendRefs[0].port: is required for a Service"},
		{"value: /cart", "type: exact", `13 HTTPRoute: spec.rules[0].matches[0].path.type: "exact" must be one of Exact, PathPrefix, RegularExpression; did you mean "Exact"?`},
		{"  name: web", "  name: web\n  namespce: a", `5 HTTPRoute: metadata.namespce: unknown field; did you mean "namespace"?`},
		{"  name: web", "  name: Web", `4 HTTPRoute: metadata.name: "Web" must be at most 253 lower-case letters, digits, - and .`},
	} {
		if got := verdict(mustLoad(t, strings.Replace(cleanRoute, c.from, c.to, 1))); got != "InvalidSpec "+c.want {
			t.Errorf("got  %s\nwant InvalidSpec %s", got, c.want)
		}
	}
}

func TestANearMissOfAKindIsFlawedAndOthersKindsArePassedOver(t *testing.T) {
	const group, backend = config.GatewayAPIGroup, "defaultBackend: {resource: {kind: A, name: a}}"
	const routeVersion = "InvalidSpec 1 HTTPRoute: apiVersion: must be gateway.networking.k8s.io/v1 or v1beta1"
	for document, want := range map[string]string{
		typed(group+"/v1", "HttpRoute", ""):                            `InvalidSpec 1 HTTPRoute: kind: Gateway API has no kind "HttpRoute"; did you mean "HTTPRoute"?`,
		typed(group+"/v1", "Listener", ""):                             `InvalidSpec 1 ListenerSet: kind: Gateway API has no kind "Listener"; did you mean "ListenerSet"?`,
		typed(group+"/v1", "Policy", ""):                               `InvalidSpec 1 Policy.gateway.networking.k8s.io: kind: Gateway API has no kind "Policy"`,
		typed(group+"/v1", "AuthorizationPolicy", ""):                  "InvalidSpec 1 AuthorizationPolicy: apiVersion: must be security.istio.io/v1, or an older version that Istio serves",
		typed(group+"/v1alpha2", "HTTPRoute", ""):                      routeVersion,
		typed("gateway.networking.k8.io/v1", "HTTPRoute", ""):          routeVersion,
		typed("networking.k8s.io/v1", "HTTPRoute", ""):                 routeVersion,
		typed("networking.istio.io/v1", "HTTPRoute", ""):               routeVersion,
		typed("v1", "HTTPRoute", ""):                                   routeVersion,
		typed(group+"/v1", "UDPRoute", ""):                             "Unsupported 1 UDPRoute.gateway.networking.k8s.io: : Clew does not act on this kind",
		typed(experimentalGroup+"/v1alpha1", "XMesh", ""):              "Unsupported 1 XMesh.gateway.networking.x-k8s.io: : Clew does not act on this kind",
		typed("extensions/v1beta1", "Ingress", "backend: {}"):          "InvalidSpec 1 Ingress: apiVersion: must be networking.k8s.io/v1: Kubernetes has not served v1beta1 since 1.22",
		typed("v1", "Ingress", backend):                                "InvalidSpec 1 Ingress: apiVersion: must be networking.k8s.io/v1",
		typed("networking.k8s.io/v1", "Ingres", backend):               `InvalidSpec 1 Ingress: kind: Kubernetes has no kind "Ingres"; did you mean "Ingress"?`,
		typed("policy.linkerd.io/v1beta3", "HTTPRoute", "a: b"):        "",
		typed("networking.internal.knative.dev/v1", "Ingress", "a: b"): "",
		typed("networking.k8s.io/v1", "IPAddress", "a: b"):             "",
	} {
		if objects := mustLoad(t, document); verdict(objects) != want || want == "" && len(objects) > 0 {
			t.Errorf("%s\ngot  %s\nwant %s", document, verdict(objects), want)
		}
	}
	if _, err := load("apiVersion: " + group + "/v1\nmetadata: {name: a}"); err == nil || !strings.Contains(err.Error(), "<stdin>:1: this object of Gateway API's has no kind") {
		t.Errorf("with no kind: %v", err)
	}
}

func TestAClusterMayHaveOlderOrNewerCRDs(t *testing.T) {
	const group, backend = config.GatewayAPIGroup, "{backendRefs: [{name: a, port: 1}]}"
	const unknown = ": Clew does not know this field, and does not act on it"
	for document, want := range map[string]string{
		typed(group+"/v1", "HTTPRoute", "rules: [{novelty: 1}]"):                     "Unsupported 0 HTTPRoute: spec.rules[0].novelty" + unknown,
		typed(group+"/v1", "HTTPRoute", "hostnames: ["+strings.Repeat("a,", 17)+"]"): "",
		typed(group+"/v1", "HTTPRoute", "rules: []"):                                 "",
		typed(group+"/v1alpha2", "GRPCRoute", ""):                                    "",
		typed(group+"/v1", "TLSRoute", "rules: ["+backend+", {}]"): "Unsupported 0 TLSRoute: spec.rules[1]: " +
			"Clew does not act on this rule: connections go to the first rule's backends",
		typed(group+"/v1", "Gateway", "gatewayClassName: a, listeners: [{name: a, port: 1, protocol: TLS}]"):                                   "",
		typed(group+"/v1alpha2", "BackendTLSPolicy", "tls: {}"):                                                                                "Unsupported 0 BackendTLSPolicy: spec.tls" + unknown,
		strings.Replace(cleanIngress, "web}, spec: {", "web, annotations: {kubernetes.io/ingress.class: a}}, spec: {ingressClassName: b, ", 1): "",
	} {
		stored, err := Decode([]byte(document))
		if err != nil {
			t.Fatal(err)
		}
		if got := verdict(config.Set{stored.Metadata().Ref: stored}); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", document, got, want)
		}
		if got := verdict(mustLoad(t, document)); !strings.HasPrefix(got, "InvalidSpec") {
			t.Errorf("%s is taken from a file: %s", document, got)
		}
	}
}

func TestWhatIsAnothersOrAsksForNothingIsNotReported(t *testing.T) {
	const v1, parameters = config.GatewayAPIGroup + "/v1", "parametersRef: {group: '', kind: A, name: a}"
	for _, document := range []string{
		typed(v1, "GatewayClass", "controllerName: example.com/other, "+parameters),
		typed("networking.k8s.io/v1", "IngressClass", "controller: example.com/other, parameters: {kind: A, name: a}"),
		typed(v1, "HTTPRoute", "useDefaultGateways: None"),
		typed(v1, "Gateway", "gatewayClassName: a, listeners: [{name: a, port: 1, protocol: HTTPS, tls: {options: {gateway.istio.io/tls-terminate-mode: ISTIO_MUTUAL}}}]"),
	} {
		if objects := mustLoad(t, document); len(objects) != 1 || verdict(objects) != "" {
			t.Errorf("%s: %s", document, verdict(objects))
		}
	}
}

func TestALineBreakInAFilterIsEscaped(t *testing.T) {
	const filters = `filters: [{type: RequestHeaderModifier, requestHeaderModifier: {add: [{name: a, value: "b\r\nc: d"}]}}, ` +
		`{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: "/\n"}}}]`
	objects := mustLoad(t, typed(config.GatewayAPIGroup+"/v1", "HTTPRoute", "rules: [{backendRefs: [{name: a, port: 1, "+filters+"}]}]"))
	route := slices.Collect(maps.Values(objects))[0].(*config.HTTPRoute)
	got := route.Spec.Rules[0].BackendRefs[0].Filters
	if value, path := got[0].RequestHeaderModifier.Add[0].Value, *got[1].URLRewrite.Path.ReplaceFullPath; value != "b%0D%0Ac: d" || path != "/%0A" {
		t.Errorf("the header is %q, and the path %q", value, path)
	}
	if len(route.Flaws) > 0 || len(route.Unknown) != 2 {
		t.Errorf("got %s", verdict(objects))
	}
}

func BenchmarkReadAThousandRoutes(b *testing.B) {
	const virtualService = `apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: web
spec:
  gateways:
  - edge
  hosts:
  - shop.example.com
  http:
  - match:
    - uri:
        prefix: /cart
      headers:
        x-user:
          exact: jo
    timeout: 5s
    route:
    - destination:
        host: cart
        port:
          number: 80
      weight: 90
`
	for kind, document := range map[string]string{"HTTPRoute": cleanRoute, "VirtualService": virtualService} {
		var text strings.Builder
		for i := range 1000 {
			text.WriteString("---\n" + strings.Replace(document, "web", fmt.Sprint("web-", i), 1))
		}
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				if read, err := load(text.String()); err != nil || len(read.Objects) != 1000 || verdict(read.Objects) != "" {
					b.Fatal(err, verdict(read.Objects))
				}
			}
		})
	}
}
