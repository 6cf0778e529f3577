package inject_test

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
)

const (
	proxyImage = "registry.example/mesh/clew-proxy:1.0"
	plainPod   = `spec: {containers: [{name: app, image: app}]}`
	gatewayPod = `
metadata: {annotations: {inject.istio.io/templates: gateway}}
spec: {containers: [{name: istio-proxy, image: auto}]}`
)

func injector() inject.Injector {
	return inject.Injector{Settings: inject.DefaultSettings(kube.Installation{Namespace: "istio-system"}, "registry.example/mesh", "1.0"), NativeSidecars: true}
}

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func podOf(t testing.TB, text string) *corev1.Pod {
	t.Helper()
	return decode[corev1.Pod](t, text)
}

// annotated returns a plain pod with annotations, given as names and values in turn.
func annotated(t testing.TB, pairs ...string) *corev1.Pod {
	t.Helper()
	pod := podOf(t, plainPod)
	pod.Annotations = map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		pod.Annotations[pair[0]] = pair[1]
	}
	return pod
}

// mustInject injects a pod. It also holds every pod of every test to the rules that the input is left
// alone, that injecting again changes nothing, and that removing gives back the original.
func mustInject(t testing.TB, in inject.Injector, pod *corev1.Pod) inject.Result {
	t.Helper()
	original := pod.DeepCopy()
	result, err := in.Inject(pod, "web")
	if err != nil {
		t.Fatal(err)
	}
	same(t, "the pod that was given", original, pod)
	for name, again := range map[string]func(*corev1.Pod, string) (inject.Result, error){"injected": in.Inject, "refreshed": in.Refresh} {
		twice, err := again(result.Pod, "web")
		if err != nil {
			t.Fatal(err)
		}
		same(t, "the pod "+name+" a second time", result.Pod, twice.Pod)
	}
	if result.Skipped == "" {
		same(t, "the pod with its proxy removed", mustRemove(t, original), mustRemove(t, result.Pod))
	}
	return result
}

func mustRemove(t testing.TB, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	removed, err := inject.Remove(pod, "web")
	if err != nil {
		t.Fatal(err)
	}
	return removed
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func container(t testing.TB, pod *corev1.Pod, name string) corev1.Container {
	t.Helper()
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == name {
			return c
		}
	}
	t.Fatalf("the pod has no container %s", name)
	return corev1.Container{}
}

// order lists the init containers, a bar, and the others.
func order(pod *corev1.Pod) string {
	var names []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, []corev1.Container{{Name: "|"}}, pod.Spec.Containers) {
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func variable(c corev1.Container, name string) string {
	for _, v := range c.Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func told[T any](t testing.TB, pod *corev1.Pod, containerName, variableName string) (settings T) {
	t.Helper()
	if err := json.Unmarshal([]byte(variable(container(t, pod, containerName), variableName)), &settings); err != nil {
		t.Fatal(err)
	}
	return settings
}

func proxySettings(t testing.TB, pod *corev1.Pod) bootstrap.Proxy {
	t.Helper()
	return told[bootstrap.Proxy](t, pod, bootstrap.ProxyContainer, bootstrap.ProxyVariable)
}

// warns checks that there is one warning for each part, which has that part in it.
func warns(t testing.TB, result inject.Result, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(result.Warnings, parts, func(w config.Flaw, part string) bool { return strings.Contains(w.Message, part) }) {
		t.Errorf("want warnings of %q, got %q", parts, result.Warnings)
	}
}
