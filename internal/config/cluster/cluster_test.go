package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

// lists has the items of each list, in YAML, by the end of its path.
type lists map[string]string

// serve answers for Kubernetes' own resources, and with 404 for any other that is not given.
func serve(t *testing.T, given lists) *kube.Cluster {
	t.Helper()
	kinds := map[string]string{"v1/pods": "Pod", "v1/nodes": "Node", "v1/services": "Service", "v1/endpointslices": "EndpointSlice", "istio-system/configmaps": "ConfigMap",
		"v1/namespaces": "Namespace", "v1/jobs": "Job", "v1/cronjobs": "CronJob", "v2/horizontalpodautoscalers": "HorizontalPodAutoscaler"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parts := strings.Split(r.URL.Path, "/")
		key := strings.Join(parts[len(parts)-2:], "/")
		items, isGiven := given[key]
		document := fmt.Sprintf("{kind: %sList, items: [%s]}", kinds[key], items)
		switch {
		case key == "/version":
			document = "gitVersion: v1.34.0"
		case r.URL.Query().Has("resourceVersion"):
			document = "{kind: List, items: []}" // from a cache that is behind
		case !isGiven && key == "v1/nodes":
			// Few users may list them.
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		case !isGiven && kinds[key] == "":
			http.NotFound(w, r)
			return
		}
		text, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			t.Errorf("%v: %s", err, document)
		}
		w.Header().Set("Content-Type", "application/json")
		w.Write(text) //nolint:errcheck // the client reports it
	}))
	t.Cleanup(server.Close)
	cluster, err := kube.Connect(t.Context(), &rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func load(t *testing.T, given lists, revision kube.Revision) config.Set {
	t.Helper()
	objects, err := Load(t.Context(), serve(t, given), kube.Installation{Namespace: "istio-system", Revision: revision})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

// pod is one of a Deployment, at 10.0.0.host.
func pod(deployment string, host int, injected bool) string {
	var labels, annotations string
	if injected {
		labels, annotations = "security.istio.io/tlsMode: istio", "clew/revision: default"
	}
	return fmt.Sprintf(`{metadata: {namespace: shop, name: %s-abc-%d, generateName: %[1]s-abc-, labels: {app: %[1]s, pod-template-hash: abc, %[3]s}, annotations: {%s},
		ownerReferences: [{kind: ReplicaSet, name: %[1]s-abc, controller: true}]}, spec: {serviceAccountName: %[1]s},
		status: {podIP: 10.0.0.%[2]d, conditions: [{type: Ready, status: "True"}]}}`, deployment, host, labels, annotations)
}

func endpoint(host int, ready bool) string {
	return fmt.Sprintf("{addresses: [10.0.0.%d], conditions: {ready: %v}, targetRef: {kind: Pod, namespace: shop, name: api-abc-%[1]d}}", host, ready)
}

func istio(apiVersion, kind, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: shop, %s}, spec: {%s}}", apiVersion, kind, metadata, spec)
}

func shop(more lists) lists {
	more["v1/pods"] = strings.Join([]string{pod("web", 1, true), pod("api", 2, true), pod("api", 3, true), pod("api", 4, false), pod("api", 5, true)}, ",")
	more["v1/services"] = "{metadata: {namespace: shop, name: api}, spec: {clusterIP: 10.96.0.1, selector: {app: api}, ports: [{name: http, port: 80, targetPort: 8080}]}}"
	more["v1/endpointslices"] = fmt.Sprintf("{metadata: {namespace: shop, name: api-x, labels: {kubernetes.io/service-name: api}}, ports: [{name: http, port: 8080}], endpoints: [%s]}",
		strings.Join([]string{endpoint(2, true), endpoint(3, true), endpoint(4, true), endpoint(5, false), endpoint(6, true)}, ","))
	return more
}

func explain(t *testing.T, objects config.Set, from plan.WorkloadID) (receivers []string) {
	t.Helper()
	answer, err := inspect.Observed(objects).Explain(inspect.Question{From: from, Method: "GET", URL: "http://api/"})
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range answer.Destinations {
		receivers = append(receivers, d.Addresses...)
		for _, r := range d.Workloads {
			receivers = append(receivers, fmt.Sprintf("%s mtls=%v allowed=%v", r.Name, r.MTLS, r.Allowed))
		}
	}
	return receivers
}

// Two pods are alike, one has no sidecar, one is not ready, and one is not known yet.
func TestTrafficGoesToReadyPodsThatAreKnown(t *testing.T) {
	objects, want := load(t, shop(lists{}), ""), []string{"shop/api mtls=true allowed=true", "shop/api-abc-4 mtls=false allowed=true"}
	for _, from := range []plan.WorkloadID{"shop/web", "shop/web-abc-1"} {
		if diff := cmp.Diff(want, explain(t, objects, from)); diff != "" {
			t.Errorf("from %s: %s", from, diff)
		}
	}
	if _, err := inspect.Observed(objects).Explain(inspect.Question{From: "shop/wbe", URL: "tcp://api:80"}); err == nil ||
		err.Error() != `the cluster has no workload "shop/wbe"; did you mean "shop/web"?` {
		t.Error(err)
	}
}

func TestAPodThatIsEndingGetsNothingThoughItsSliceIsBehind(t *testing.T) {
	given := shop(lists{})
	given["v1/pods"] = strings.Replace(given["v1/pods"], "name: api-abc-4,", `name: api-abc-4, deletionTimestamp: "2030-01-01T00:00:00Z",`, 1)
	if got := explain(t, load(t, given, ""), "shop/web"); len(got) != 1 {
		t.Error(got)
	}
	given["v1/services"] = strings.Replace(given["v1/services"], "spec: {", "spec: {publishNotReadyAddresses: true, ", 1)
	if got := explain(t, load(t, given, ""), "shop/web"); len(got) != 2 {
		t.Errorf("with publishNotReadyAddresses: %v", got)
	}
}

func TestWhichPoliciesBind(t *testing.T) {
	policy := func(version, metadata, spec string) lists {
		return shop(lists{version + "/authorizationpolicies": istio("security.istio.io/"+version, "AuthorizationPolicy", metadata, spec)})
	}
	const forCanary = "name: p, labels: {istio.io/rev: canary}"
	for name, c := range map[string]struct {
		given    lists
		revision kube.Revision
		allowed  bool
	}{
		"one that admits all":                  {policy("v1", "name: p", "rules: [{}]"), "", true},
		"one from an older CRD":                {policy("v1beta1", "name: p", ""), "", false},
		"one for another revision":             {policy("v1", forCanary, ""), "", true},
		"one for this revision":                {policy("v1", forCanary, ""), "canary", false},
		"one with a field that Clew never saw": {policy("v1", "name: p", "rules: [{until: tomorrow}]"), "", false},
		"one nested too deep to be read":       {policy("v1", "name: p", "rules: "+strings.Repeat("[", 300)+strings.Repeat("]", 300)), "", false},
	} {
		if got := explain(t, load(t, c.given, c.revision), "shop/web")[0]; !strings.HasSuffix(got, fmt.Sprint("allowed=", c.allowed)) {
			t.Errorf("with %s: %s", name, got)
		}
	}
}

func TestBrokenMeshSettingsAreAnErrorThatNamesTheLine(t *testing.T) {
	cluster := serve(t, lists{"istio-system/configmaps": `{metadata: {namespace: istio-system, name: istio}, data: {mesh: "trustDomain: a\nconnectTimeout: soon"}}`})
	if _, err := Load(t.Context(), cluster, kube.Installation{Namespace: "istio-system"}); err == nil || !strings.HasPrefix(err.Error(), "ConfigMap istio-system/istio:2: ") {
		t.Error(err)
	}
}

func TestAMisspeltMeshSettingIsNamed(t *testing.T) {
	objects := load(t, lists{"istio-system/configmaps": `{metadata: {namespace: istio-system, name: istio}, data: {mesh: "outboundTraficPolicy: {mode: REGISTRY_ONLY}"}}`}, "")
	if got := fmt.Sprint(inspect.Observed(objects).Findings()); !strings.Contains(got, `outboundTraficPolicy: is passed over: Istio has no such field; did you mean "outboundTrafficPolicy"?`) {
		t.Error(got)
	}
}

// An API server that is starting may answer 404 for a kind that it has. Believed, that would drop every policy.
func TestAKindIsAbsentOnlyIfItsCRDIs(t *testing.T) {
	list := func(definitions string) error {
		served := &servedKind{client: serve(t, lists{"v1/customresourcedefinitions": definitions}).Dynamic, kind: config.IstioKinds()[0], confirmAbsence: true}
		_, err := served.ListWithContext(t.Context(), metav1.ListOptions{})
		return err
	}
	absent, starting := list(""), list("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}")
	if absent != nil || starting == nil {
		t.Error(errors.Join(absent, starting, errors.New("want an error only for the CRD that exists")))
	}
}

func TestAnInformerStartsFromThePoliciesAsTheyAreNow(t *testing.T) {
	cluster := serve(t, lists{"v1/authorizationpolicies": istio("security.istio.io/v1", "AuthorizationPolicy", "name: p", "")})
	served := &servedKind{client: cluster.Dynamic, kind: config.IstioKinds()[0]}
	if list, err := served.ListWithContext(t.Context(), metav1.ListOptions{ResourceVersion: "0"}); err != nil || meta.LenList(list) != 1 {
		t.Errorf("got %v and %v", list, err)
	}
}
