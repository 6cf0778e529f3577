package operator

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// settle reads a file from standard input, and then some assignments.
func settle(file string, assignments ...string) (*Settings, error) {
	choices, err := Choices{}.WithFiles([]string{"-"}, strings.NewReader(file))
	if err == nil {
		choices, err = choices.WithAssignments(assignments)
	}
	if err != nil {
		return nil, err
	}
	return choices.Settle("")
}

func mustSettle(t *testing.T, file string, assignments ...string) *Settings {
	t.Helper()
	s, err := settle(file, assignments...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBadFilesAreRefusedWithLineAndCause(t *testing.T) {
	for file, want := range map[string]string{
		"":                                  "holds no IstioOperator",
		"kind: IstioOperater":               `<stdin>:1: kind: must be IstioOperator, not "IstioOperater"; did you mean "IstioOperator"?`,
		"global: {hub: x}":                  "Helm's values below spec.values",
		"- a":                               "<stdin>:1: must be a map, not a list",
		"spec: [a]":                         "<stdin>:1: spec: must be a map, not a list",
		"spec: {}\n---\nspec: {}":           "<stdin>:3: a second document",
		"spec:\n  hub: a\n  hub: b":         "<stdin>:3: hub: this key is already set on line 2",
		"spec:\n\thub: a":                   "indented with a tab",
		"kind: IstioOperator\nspc: {}":      `<stdin>:2: spc: unknown field; did you mean "spec"?`,
		"spec:\n  tag: 1.20":                "<stdin>:2: tag: must be a string, not the number 1.2; put it in quotes",
		"spec:\n  profile: deno":            `<stdin>:2: profile: Clew has the profiles ambient, default, demo and minimal, not "deno"; did you mean "demo"?`,
		"spec:\n  hub: https://r.example/a": `<stdin>:2: hub: "https://r.example/a" must be a registry and a path`,
		"spec:\n  revision: 1.2.3":          `<stdin>:2: revision: "1.2.3" must be at most 63 lower-case letters`,

		"spec:\n  revision: " + strings.Repeat("a", 52):                     "revision: is 2 characters too long",
		"spec:\n  hub: " + strings.Repeat("a", maxSize):                     "larger than the limit of 256 KiB",
		"spec:\n  meshConfig:\n    trustDomian: a":                          `<stdin>:3: meshConfig.trustDomian: unknown field; did you mean "trustDomain"?`,
		"spec:\n  meshConfig:\n    enableAutoMtls: flase":                   "<stdin>:3: meshConfig.enableAutoMtls: must be true or false",
		"spec:\n  meshConfig:\n    connectTimeout: 5":                       "<stdin>:3: meshConfig.connectTimeout: must be a duration with a unit",
		"spec:\n  meshConfig: [a]":                                          "<stdin>:2: meshConfig: must be a map",
		"spec:\n  components:\n    pilot:\n      k8s:\n        replicas: 2": `<stdin>:5: components.pilot.k8s.replicas: unknown field; did you mean "replicaCount"?`,
	} {
		if _, err := settle(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q:\n got %v\nwant %s", file, err, want)
		}
	}
}

func TestBadAssignmentsAreRefusedByName(t *testing.T) {
	const k8s = "components.ingressGateways[0].k8s."
	for assignment, want := range map[string]string{
		"tga=1":                                             `did you mean "tag"?`,
		"tag=a/b":                                           "must be at most 128 letters",
		"values.global.hbu=a":                               `did you mean "hub"?`,
		"components.pilot.enabled=false":                    "every installation has its control plane",
		"components.pilot.enabled=maybe":                    "must be true or false",
		"components.pilot.k8s.replicaCount=0":               "must be at least 1",
		"components.ingressGateways=x":                      "must be a list",
		"components.ingressGateways[0].name=clew-control":   "is also the name of the control plane",
		"components.ingressGateways[0].name=9lives":         "start with a letter",
		"components.ingressGateways[0].label.a=b/c":         "a valid label must be",
		"components.ingressGateways=[{name: a}, {name: a}]": "is also the name of components.ingressGateways[0]",
		"meshConfig.outboundTrafficPolicy.mode=REGISTRY":    "must be one of",
		"values.sidecarInjectorWebhook.neverInjectSelector=[{matchExpressions: [{key: a, operator: Is}]}]": "not a valid label selector operator",
		k8s + "imagePullPolicy=always":               `did you mean "Always"?`,
		k8s + "service.type=Nodeport":                `did you mean "NodePort"?`,
		k8s + "service.ports[0].port=70000":          "must be between 1 and 65535",
		k8s + "service.ports=[{port: 1}, {port: 2}]": "needs a name",
		k8s + "replicaCount=99999999999":             "must be a whole number of 32 bits",
		k8s + "resources.limits.cpu=lots":            "must be a quantity such as 100m",
		k8s + "env[0].value=x":                       "needs a name",
		k8s + "affinity.nodeAfinity={}":              `did you mean "nodeAffinity"?`,
	} {
		_, err := settle("spec: {}", assignment)
		if err == nil || !strings.HasPrefix(err.Error(), "--set "+assignment+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", assignment, err, want)
		}
	}
}

func TestEveryBadSettingIsReportedAtOnce(t *testing.T) {
	_, err := settle("spec:\n  tga: a\n  profile: nope\n  meshConfig: {x: 1}")
	if err == nil || strings.Count(err.Error(), "<stdin>:") != 3 {
		t.Errorf("want three errors, got %v", err)
	}
}

func TestSettingsWithNoEffectAreNamed(t *testing.T) {
	s := mustSettle(t, `spec:
  tag: a
  namespace: elsewhere
  hub: registry.example/istio
  meshConfig:
    trustDomain: example
    enablePrometheusMerge: false
    proxyHttpPort: 1
    defaultConfig: {concurrency: 2, statusPort: 1}
  components:
    istiodRemote: {enabled: true}
    cni: {enabled: false}
    pilot: {k8s: {env: [{name: PILOT_X, value: "1"}, {name: GOGC, value: "50"}]}}
  values:
    cni: {}
    global: {tag: b, meshID: m, network: ""}`)
	var got []string
	for _, warning := range s.Warnings {
		got = append(got, fmt.Sprint(warning.At.Line, " ", warning.Field))
	}
	want := []string{
		"2 tag", "3 namespace", "4 hub", "8 meshConfig.proxyHttpPort", "9 meshConfig.defaultConfig.statusPort",
		"11 components.istiodRemote.enabled", "13 components.pilot.k8s.env[0]", "16 values.global.meshID",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnAssignedValueTakesTheTypeOfItsField(t *testing.T) {
	s := mustSettle(t, "spec: {}", "tag=1.20", "spec.revision=2", "components.pilot.k8s.replicaCount=3",
		`components.pilot.k8s.podAnnotations.a\.b/c=true`, `components.pilot.k8s.podAnnotations.json={"a": 1}`,
		"meshConfig.defaultConfig.proxyMetadata.A=1", "meshConfig.enableAutoMtls=false", `values.global.proxy.excludeIPRanges=a\,b`)
	stored, err := s.Choices.Store()
	if err != nil {
		t.Fatal(err)
	}
	// The stored form must mean the same, when read as a file.
	for _, s := range []*Settings{s, mustSettle(t, stored)} {
		k8s := s.Components.Pilot.K8s
		got := fmt.Sprintln(s.Tag, s.Installation.Revision, *k8s.ReplicaCount, k8s.PodAnnotations,
			s.Mesh.GetDefaultConfig().GetProxyMetadata(), s.Mesh.GetEnableAutoMtls() != nil, *s.Values.Global.Proxy.ExcludeIPRanges)
		if want := `1.20 2 3 map[a.b/c:true json:{"a": 1}] map[A:1] true a,b` + "\n"; got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
}

func TestProfilesAndListsChooseTheGateways(t *testing.T) {
	for assignments, want := range map[string]string{
		"":                "istio-system/istio-ingressgateway",
		"profile=minimal": "",
		"profile=ambient": "",
		"profile=demo":    "istio-system/istio-ingressgateway istio-system/istio-egressgateway",
		"profile=minimal components.egressGateways[0].enabled=true":         "istio-system/istio-egressgateway",
		"profile=minimal values.gateways.istio-ingressgateway.enabled=true": "istio-system/istio-ingressgateway",
		"components.ingressGateways[name:edge].namespace=front":             "front/edge",
		"values.global.istioNamespace=mesh":                                 "mesh/istio-ingressgateway",
	} {
		var got []string
		for _, gateway := range mustSettle(t, "kind: IstioOperator\nspec:", strings.Fields(assignments)...).Gateways {
			got = append(got, gateway.Namespace+"/"+gateway.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", assignments, got, want)
		}
	}
}

func TestLaterFilesWinAndTheRootNamespaceFollows(t *testing.T) {
	first := filepath.Join(t.TempDir(), "first.yaml")
	if err := os.WriteFile(first, []byte("spec: {hub: one.example/a, tag: a, values: {revision: old, global: {istioNamespace: mesh}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	choices, err := Choices{}.WithFiles([]string{first, "-"}, strings.NewReader("spec: {tag: b}"))
	if err != nil {
		t.Fatal(err)
	}
	s, err := choices.WithRevision("new").Settle("")
	if err != nil {
		t.Fatal(err)
	}
	if want := (kube.Installation{Namespace: "mesh", Revision: "new"}); s.Installation != want || s.Hub != "one.example/a" || s.Tag != "b" {
		t.Errorf("got %+v from %s with tag %s", s.Installation, s.Hub, s.Tag)
	}
	if got := string(s.MeshTree.JSON()); got != `{"rootNamespace":"mesh"}` {
		t.Errorf("the mesh settings are %s", got)
	}
}

// formatOne is what clusters hold. Every later release must read it.
const formatOne = `apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
metadata:
  annotations:
    clew/format: "1"
spec:
  components:
    pilot:
      k8s:
        replicaCount: 2
        resources:
          requests:
            cpu: null
  hub: registry.example/mesh
  tag: "1.20"
`

func TestStoredChoicesAreReadAndWrittenInFormatOne(t *testing.T) {
	choices, err := Restore("stored", formatOne)
	if err != nil {
		t.Fatal(err)
	}
	s, err := choices.Settle("")
	if err != nil {
		t.Fatal(err)
	}
	if again, err := s.Choices.Store(); err != nil || again != formatOne {
		t.Errorf("%v:\n%s", err, cmp.Diff(formatOne, again))
	}
	if _, err := Restore("stored", strings.Replace(formatOne, `"1"`, `"2"`, 1)); err == nil || !strings.Contains(err.Error(), "use a newer one") {
		t.Errorf("a later format: %v", err)
	}
	fewer := mustSettle(t, formatOne, "tag=null", "components.pilot.k8s.replicaCount=null", "hub=other.example/a").Choices
	if diff := cmp.Diff([]config.Path{"components.pilot.k8s.replicaCount", "tag"}, fewer.Dropped(choices)); diff != "" {
		t.Error(diff)
	}
}
