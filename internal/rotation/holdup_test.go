package rotation

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAmbientPodsHoldUpARotationAndTheirNodeProxyDoesNot(t *testing.T) {
	const proxy = "status: {containerStatuses: [{name: istio-proxy, state: {running: {}}}]}"
	for text, want := range map[string]bool{
		"{}":  false,
		proxy: true,
		"metadata: {annotations: {clew/ambient: default}}":  true,
		"metadata: {labels: {app: clew-ambient}}\n" + proxy: false,
	} {
		var pod corev1.Pod
		if err := yaml.Unmarshal([]byte(text), &pod); err != nil {
			t.Fatal(err)
		}
		if got := runsProxy(&pod); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
