package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/cli"
	"github.com/clewmesh/clew/internal/config/files"
)

// injectionFacts are what a case of testdata/inject/expect.json may ask about.
type injectionFacts struct {
	Injected          bool                        `json:"injected"`
	ProxyResources    corev1.ResourceRequirements `json:"proxyResources"`
	CanonicalName     string                      `json:"canonicalName"`
	CanonicalRevision string                      `json:"canonicalRevision"`
	DefaultContainer  string                      `json:"defaultContainer"`
	RewrittenProbes   []string                    `json:"rewrittenProbes"`
}

func TestInjectGivesIstiosAnswers(t *testing.T) {
	var cases map[string]map[string]any
	data, err := os.ReadFile("testdata/inject/expect.json")
	if err = cmp.Or(err, json.Unmarshal(data, &cases)); err != nil || len(cases) == 0 {
		t.Fatalf("there are no cases (%v)", err)
	}
	for name, want := range cases {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join("testdata/inject", name+".yaml"))
			if err != nil {
				t.Fatal(err)
			}
			out, messages, status := runInject(t, string(text))
			if want["error"] == true {
				if status != 2 || out != "" || messages == "" {
					t.Fatalf("want an error and no output, got status %d, %q and %q", status, out, messages)
				}
				return
			}
			var got any
			facts, _ := json.Marshal(factsOf(firstPod(t, string(text)), firstPod(t, out)))
			if err := json.Unmarshal(facts, &got); err != nil || status != 0 {
				t.Fatalf("status %d: %s (%v)", status, messages, err)
			}
			if wrong := mismatch(want, got, ""); wrong != "" {
				t.Error(wrong)
			}
			if twice, _, _ := runInject(t, out); twice != out {
				t.Errorf("injected twice, it is:\n%s", twice)
			}
			if removed, _, _ := runInject(t, out, "--remove"); removed != string(text) {
				t.Errorf("with the sidecar removed, it is:\n%s", removed)
			}
		})
	}
}

func runInject(t *testing.T, text string, flags ...string) (output, messages string, status int) {
	var out, errs bytes.Buffer
	status = cli.Run(t.Context(), append([]string{"inject", "-f", "-"}, flags...), cli.Streams{In: strings.NewReader(text), Out: &out, Err: &errs})
	return out.String(), errs.String(), status
}

func firstPod(t *testing.T, text string) *corev1.Pod {
	_, read, err := files.LoadFiles(files.Input{Paths: []string{files.StandardInput}, Stdin: strings.NewReader(text)})
	if err != nil {
		t.Fatal(err)
	}
	for _, doc := range read[0].Documents {
		if len(doc.Workloads) > 0 {
			return doc.Workloads[0].Pod
		}
	}
	return &corev1.Pod{}
}

func factsOf(before, after *corev1.Pod) injectionFacts {
	containers := map[string]corev1.Container{}
	for _, c := range slices.Concat(after.Spec.InitContainers, after.Spec.Containers) {
		containers[c.Name] = c
	}
	proxy, hasProxy := containers["istio-proxy"]
	facts := injectionFacts{
		Injected:          hasProxy && after.Annotations["sidecar.istio.io/status"] != "",
		ProxyResources:    proxy.Resources,
		CanonicalName:     after.Labels["service.istio.io/canonical-name"],
		CanonicalRevision: after.Labels["service.istio.io/canonical-revision"],
		DefaultContainer:  after.Annotations["kubectl.kubernetes.io/default-container"],
		RewrittenProbes:   []string{},
	}
	probes := func(c corev1.Container) map[string]*corev1.Probe {
		return map[string]*corev1.Probe{"livenessProbe": c.LivenessProbe, "readinessProbe": c.ReadinessProbe, "startupProbe": c.StartupProbe}
	}
	for _, old := range slices.Concat(before.Spec.InitContainers, before.Spec.Containers) {
		for field, probe := range probes(old) {
			if old.Name != proxy.Name && !reflect.DeepEqual(probe, probes(containers[old.Name])[field]) {
				facts.RewrittenProbes = append(facts.RewrittenProbes, old.Name+"/"+field)
			}
		}
	}
	slices.Sort(facts.RewrittenProbes)
	return facts
}
