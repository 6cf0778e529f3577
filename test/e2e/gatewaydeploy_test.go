//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func apiGateway(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: %s, annotations: {networking.istio.io/service-type: ClusterIP}},
		spec: {%s}}`, name, entries("gatewayClassName: istio, listeners: [{name: web, port: 80, protocol: HTTP}]", spec))
}

// awaitOutput waits until kubectl prints a text.
func (n *namespace) awaitOutput(want string, args ...string) {
	n.t.Helper()
	eventually(n.t, func() error {
		got := n.try(args...)
		return unless(got.err == nil && got.out == want, "kubectl %s: got %q %s, want %q", strings.Join(args, " "), got.out, got.messages, want)
	})
}

func TestGatewayAPIGatewaysDeployThemselves(t *testing.T) {
	install(t, "--set", "profile=minimal")
	installGatewayAPI(t) // after Clew has started
	n := newNamespace(t, "istio-injection: enabled, pod-security.kubernetes.io/enforce: restricted")
	const all = "deployments,services,serviceaccounts,horizontalpodautoscalers,poddisruptionbudgets"
	parameters := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: edge}, data: {" + data + "}}"
	}
	long := "1." + strings.Repeat("long", 20)
	n.apply(
		apiGateway("edge", `infrastructure: {labels: {team: shop}, annotations: {sidecar.istio.io/proxyMemory: 48Mi}, parametersRef: {group: "", kind: ConfigMap, name: edge}}`),
		apiGateway(long, ""), service("taken-istio", ""), apiGateway("taken", ""),
		fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: away}, spec: {parentRefs: [{name: edge}, {name: %s}],
			rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: shop.example, statusCode: 301}}]}]}}`, long))
	condition := func(kind, field string) string {
		return fmt.Sprintf(`-o=jsonpath={.status.conditions[?(@.type=="%s")].%s}`, kind, field)
	}
	n.awaitOutput("InvalidParameters", "get", "gtw/edge", condition("Accepted", "reason"))

	n.apply(parameters(`deployment: "spec: {replicas: 2}", podDisruptionBudget: "spec: {minAvailable: 1}"`))
	for _, name := range []string{"edge", long} {
		n.kubectl("wait", "--for=condition=Programmed", "gtw/"+name, timeout)
		request := must(http.NewRequest(http.MethodGet, "http://"+n.kubectl("get", "gtw/"+name, "-o=jsonpath={.status.addresses[0].value}")+"/", nil))
		eventually(t, func() error {
			response, err := newClient().Transport.RoundTrip(request) // which follows no redirect
			if err != nil {
				return err
			}
			defer response.Body.Close()
			return unless(response.StatusCode == http.StatusMovedPermanently, "%s answers %s", name, response.Status)
		})
	}
	const sized = "-o=jsonpath={.spec.replicas} {.spec.template.spec.containers[0].resources.requests.memory}"
	n.awaitOutput("2 48Mi", "get", "deployment/edge-istio", sized)
	const made = "deployment.apps/edge-istio\nservice/edge-istio\nserviceaccount/edge-istio\n"
	n.awaitOutput(made+"poddisruptionbudget.policy/edge-istio\n", "get", all, "-l", "team=shop", "-o=name")

	eventually(t, func() error {
		message := n.kubectl("get", "gtw/taken", condition("Programmed", "message"))
		return unless(strings.Contains(message, "not this Gateway's"), "%s", message)
	})
	if theirs := get[corev1.Service](t, "-n", n.name, "service", "taken-istio"); len(theirs.Labels)+len(theirs.OwnerReferences) > 0 {
		t.Errorf("another's Service was changed: %+v", theirs)
	}

	n.kubectl("set", "resources", "deployment/edge-istio", "--requests=memory=40Mi")
	n.kubectl("patch", "service/edge-istio", "--type=json", "-p", `[{"op": "replace", "path": "/spec/ports/1/port", "value": 81}]`)
	n.kubectl("delete", "serviceaccount/edge-istio")
	n.awaitOutput("15021 80", "get", "service/edge-istio", "-o=jsonpath={.spec.ports[*].port}")
	n.awaitOutput("2 48Mi", "get", "deployment/edge-istio", sized)
	n.apply(parameters(""))
	n.awaitOutput(made, "get", all, "-l", "team=shop", "-o=name")

	n.kubectl("delete", "gtw", "--all")
	n.awaitOutput("", "get", all+",pods", "-l", "gateway.istio.io/managed", "-o=name")
}
