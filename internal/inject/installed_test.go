package inject_test

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
)

func TestInstalledSettingsAreReadFromTheirRevisionsConfigMaps(t *testing.T) {
	canary := kube.Installation{Namespace: "mesh", Revision: "canary"}
	settings := inject.DefaultSettings(canary, "registry.example", "2.0")
	stored, _ := json.Marshal(settings)
	configMap := func(name, key, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "mesh", Name: name}, Data: map[string]string{key: value}}
	}
	cluster := fake.NewClientset(
		configMap("clew-canary", "injection", string(stored)), configMap("istio-canary", "mesh", "defaultConfig: {concurrency: 3}"),
		configMap("clew-spoilt", "injection", "{"),
		configMap("clew-bad-mesh", "injection", "{}"), configMap("istio-bad-mesh", "mesh", "defaultConfig: 3"),
	).CoreV1()

	in, err := inject.Installed(t.Context(), cluster, canary)
	same(t, "error", nil, err)
	same(t, "settings", settings, in.Settings)
	same(t, "concurrency", 3, in.Mesh.GetDefaultConfig().GetConcurrency().GetValue())

	for revision, want := range map[kube.Revision]string{
		"":         "revision default of Clew is not installed in the namespace mesh",
		"spoilt":   "ConfigMap mesh/clew-spoilt: the key injection",
		"bad-mesh": "ConfigMap mesh/istio-bad-mesh",
	} {
		if _, err := inject.Installed(t.Context(), cluster, kube.Installation{Namespace: "mesh", Revision: revision}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
