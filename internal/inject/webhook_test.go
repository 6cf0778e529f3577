package inject_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/inject/tree"
)

func reviewOf(namespace string, pod []byte) string {
	return `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "7", "operation": "CREATE",
		"kind": {"version": "v1", "kind": "Pod"}, "namespace": "` + namespace + `", "object": ` + string(pod) + `}}`
}

func send(method, contentType, body string) (reply *httptest.ResponseRecorder, outcomes []inject.Outcome) {
	request, reply := httptest.NewRequest(method, "/inject", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", contentType)
	inject.Webhook(injector, func(o inject.Outcome) { outcomes = append(outcomes, o) }).ServeHTTP(reply, request)
	return reply, outcomes
}

// admit plays the API server, and returns the pod as it would store it.
func admit(t *testing.T, namespace, text string, want inject.Outcome) (*admissionv1.AdmissionResponse, []byte) {
	t.Helper()
	pod, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	reply, outcomes := send(http.MethodPost, "application/json; charset=utf-8", reviewOf(namespace, pod))
	same(t, "outcomes", []inject.Outcome{want}, outcomes)
	review := decode[admissionv1.AdmissionReview](t, reply.Body.String())
	same(t, "envelope", "admission.k8s.io/v1 AdmissionReview 7", review.APIVersion+" "+review.Kind+" "+string(review.Response.UID))
	same(t, "allowed", want != inject.Refused, review.Response.Allowed)
	same(t, "patched", want == inject.Injected, review.Response.Patch != nil)
	if review.Response.Patch != nil {
		patch, err := jsonpatch.DecodePatch(review.Response.Patch)
		if err == nil {
			pod, err = patch.Apply(pod)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return review.Response, pod
}

func TestThePatchGivesThePodThatTheInjectorDoes(t *testing.T) {
	for _, text := range []string{plainPod, probedPod, gatewayPod, afterIstio} {
		if !strings.Contains(text, "metadata:") {
			text = "metadata:\n" + text
		}
		text = strings.Replace(strings.Replace(text, "metadata: {", "metadata: {name: web, ", 1), "metadata:\n", "metadata:\n  name: web\n", 1)
		_, stored := admit(t, "shop", text, inject.Injected)
		same(t, "pod", mustInject(t, injector(), podOf(t, text)).Pod, podOf(t, string(stored)))
		admit(t, "shop", string(stored), inject.Skipped)
	}
}

func TestAPodIsNamedAfterItsDeployment(t *testing.T) {
	_, stored := admit(t, "shop", `
metadata:
  generateName: cart-5d9c-
  labels: {pod-template-hash: 5d9c}
  ownerReferences: [{kind: ReplicaSet, name: cart-5d9c, controller: true}]
`+plainPod, inject.Injected)
	same(t, "canonical name", "cart", decode[corev1.Pod](t, string(stored)).Labels["service.istio.io/canonical-name"])
}

func TestFieldsOfANewerAPIServerStayWithTheirOwners(t *testing.T) {
	_, stored := admit(t, "shop", `
spec:
  future: pod
  initContainers: [{name: migrate, future: init}]
  containers:
  - {name: istio-proxy, image: auto, future: override}
  - {name: app, future: app, readinessProbe: {future: probe, httpGet: {port: 80, future: request}}}
  volumes: [{name: data, future: {size: 9007199254740993}}]`, inject.Injected)
	pod, err := tree.ParseJSON(stored)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"future":                  `"pod"`,
		"initContainers 0 future": "null", "initContainers 1 future": `"override"`, "initContainers 2 future": `"init"`,
		"containers 0 future": `"app"`, "containers 0 readinessProbe future": `"probe"`, "containers 0 readinessProbe httpGet future": `"request"`,
		"volumes 0 future size": "9007199254740993",
	} {
		got, _ := json.Marshal(pod.Get("spec").Get(strings.Fields(path)...))
		same(t, path, want, string(got))
	}
}

func TestTheWebhookSaysWhyAndWarns(t *testing.T) {
	refused, _ := admit(t, "shop", "metadata: {annotations: {sidecar.istio.io/proxyCPU: lots}}\n"+plainPod, inject.Refused)
	if !strings.Contains(refused.Result.Message, `sidecar.istio.io/proxyCPU cannot be "lots"`) {
		t.Errorf("got %v", refused.Result)
	}
	warned, _ := admit(t, "shop", "metadata: {annotations: {sidecar.istio.io/bootstrapOverride: own}}\n"+plainPod, inject.Injected)
	same(t, "warnings", []string{"clew: annotation sidecar.istio.io/bootstrapOverride has no effect in Clew"}, warned.Warnings)
	admit(t, "shop", "spec: {containers: app}", inject.Refused)
	admit(t, "kube-system", plainPod, inject.Skipped)
}

func TestAQuantityOfAnySizeIsComparedAtOnce(t *testing.T) {
	admit(t, "shop", `spec: {containers: [{name: app}, {name: istio-proxy, resources: {requests: {cpu: "1e999999999"}}}]}`, inject.Injected)
}

func TestWhatIsNoReviewGetsAnHTTPError(t *testing.T) {
	const asJSON = "application/json"
	for _, test := range []struct {
		method, contentType, body string
		status                    int
		message                   string
	}{
		{http.MethodGet, asJSON, "", 405, "POST"},
		{http.MethodPost, "text/plain", "{}", 415, asJSON},
		{http.MethodPost, asJSON, "{", 400, "not an AdmissionReview"},
		{http.MethodPost, asJSON, `{"apiVersion": "admission.k8s.io/v1"}`, 400, "not the request"},
		{http.MethodPost, asJSON, reviewOf(strings.Repeat("n", 4<<20), []byte("{}")), 413, "limit of 4 MiB"},
	} {
		reply, outcomes := send(test.method, test.contentType, test.body)
		if reply.Code != test.status || !strings.Contains(reply.Body.String(), test.message) || len(outcomes) != 1 || outcomes[0] != inject.Refused {
			t.Errorf("want %d %s, got %d %s and %v", test.status, test.message, reply.Code, reply.Body, outcomes)
		}
	}
}

func FuzzWebhook(f *testing.F) {
	for _, text := range []string{probedPod, gatewayPod, beforeIstio, afterIstio} {
		pod, _ := yaml.YAMLToJSON([]byte(text))
		f.Add(pod)
		injected, _ := json.Marshal(mustInject(f, injector(), podOf(f, text)).Pod)
		f.Add(injected)
	}
	f.Fuzz(func(t *testing.T, pod []byte) {
		reply, outcomes := send(http.MethodPost, "application/json", reviewOf("shop", pod))
		if len(outcomes) != 1 || reply.Code == http.StatusOK && !json.Valid(reply.Body.Bytes()) {
			t.Errorf("got %v and %s", outcomes, reply.Body)
		}
	})
}
