//go:build helm

package chart

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

func TestHelmMakesWhatTheInstallerDoes(t *testing.T) {
	release := Release{Version: version.Info{Version: "v1.2.3"}, Hub: version.DefaultHub}
	file, packed, err := Package(release)
	if err != nil {
		t.Fatal(err)
	}
	file = filepath.Join(t.TempDir(), file)
	if err := os.WriteFile(file, packed, 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("helm", "lint", "--strict", file).CombinedOutput(); err != nil {
		t.Errorf("helm lint: %s", output)
	}
	installer := func(t *testing.T, operator string) objects {
		t.Helper()
		m, err := install.Request{Files: []string{"-"}, Stdin: strings.NewReader(operator), Release: release.Version}.Manifest()
		if err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		if err := m.WriteYAML(&text); err != nil {
			t.Fatal(err)
		}
		return decode(t, text.String())
	}
	for _, c := range readCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			rendered, notes, refusal := render(t, file, c)
			if c.Refusal != "" || refusal != "" {
				if c.Refusal == "" || !strings.Contains(refusal, c.Refusal) {
					t.Errorf("Helm said %q, want %q", refusal, c.Refusal)
				}
				return
			}
			if got := strings.Split(notes, "\n  - ")[1:]; !slices.Equal(got, c.Warnings) {
				t.Errorf("the warnings are %q, want %q", got, c.Warnings)
			}
			spec := `{"values": ` + string(c.Values.JSON()) + "}"
			if c.Spec != nil {
				spec = string(c.Spec.JSON())
			}
			got := decode(t, rendered)
			if diff := installer(t, `{"spec": `+spec+"}").diff(got); diff != "" {
				t.Fatalf("-installer +chart:\n%s", diff)
			}
			if diff := installer(t, got.choices).diff(got); diff != "" {
				t.Errorf("-from the settings that the chart stores +chart:\n%s", diff)
			}
		})
	}
}

func render(t *testing.T, chart string, c valuesCase) (manifests, notes, refusal string) {
	t.Helper()
	var out, messages bytes.Buffer
	helm := exec.Command("helm", "install", "clew", chart, "--dry-run=client", "-n", cmp.Or(c.Namespace, config.SystemNamespace), "-f", "-", "-o", "json")
	helm.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	helm.Stdin, helm.Stdout, helm.Stderr = bytes.NewReader(c.Values.JSON()), &out, &messages
	if err := helm.Run(); err != nil {
		return "", "", messages.String() + err.Error()
	}
	release := parse[struct {
		Manifest string
		Info     struct{ Notes string }
	}](t, out.String())
	return release.Manifest, strings.TrimSpace(release.Info.Notes), ""
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

// objects are an installation's, without what tells Helm's from the installer's.
type objects struct {
	byRef   map[string]manifest.Typed
	choices string
}

func (want objects) diff(got objects) string {
	return gocmp.Diff(want.byRef, got.byRef, cmpopts.EquateEmpty())
}

func decode(t *testing.T, text string) objects {
	t.Helper()
	kinds := runtime.NewScheme()
	if err := cmp.Or(scheme.AddToScheme(kinds), apiextensions.AddToScheme(kinds)); err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(kinds, serializer.EnableStrict).UniversalDeserializer()
	all := objects{byRef: map[string]manifest.Typed{}}
	for document := range strings.SplitSeq(strings.TrimPrefix(text, "---\n"), "\n---\n") {
		decoded, _, err := decoder.Decode([]byte(document+"\n"), nil, nil)
		if err != nil {
			t.Fatalf("%v:\n%s", err, document)
		}
		switch object := decoded.(type) {
		case *corev1.Namespace:
			continue
		case *corev1.ConfigMap:
			all.choices += object.Data[manifest.ChoicesKey]
			delete(object.Data, manifest.ChoicesKey)
			if settings, has := object.Data[kube.InjectionKey]; has {
				object.Data[kube.InjectionKey] = canonical[inject.Settings](t, settings)
			}
		case *appsv1.Deployment:
			canonicalPod(t, &object.Spec.Template)
		case *appsv1.DaemonSet:
			canonicalPod(t, &object.Spec.Template)
		}
		object := decoded.(manifest.Typed)
		delete(object.GetLabels(), kube.ManagerLabel)
		delete(object.GetAnnotations(), "helm.sh/resource-policy")
		all.byRef[manifest.RefOf(object).String()] = object
	}
	return all
}

// canonicalPod writes anew the JSON in a pod's strings, whose keys Helm sorts.
func canonicalPod(t *testing.T, pod *corev1.PodTemplateSpec) {
	t.Helper()
	const status = "sidecar.istio.io/status"
	if text, has := pod.Annotations[status]; has {
		pod.Annotations[status] = canonical[map[string]json.RawMessage](t, text)
	}
	for i, variable := range pod.Spec.Containers[0].Env {
		if variable.Name == bootstrap.ProxyVariable {
			pod.Spec.Containers[0].Env[i].Value = canonical[bootstrap.Proxy](t, variable.Value)
		}
	}
}

func canonical[T any](t *testing.T, text string) string {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return string(must(json.Marshal(value)))
}
