package inject_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

const proxylessPod = `
metadata: {annotations: {inject.istio.io/templates: grpc-agent}}
spec:
  initContainers: [{name: setup, image: app}]
  containers: [{name: app, image: app, readinessProbe: {grpc: {port: 7071}}}]`

func TestAProxylessPodGetsIstiosPathsAndNoCapture(t *testing.T) {
	for native, want := range map[bool]string{true: "istio-proxy setup | app", false: "setup | istio-proxy app"} {
		in := injector()
		in.NativeSidecars = native
		result := mustInject(t, in, podOf(t, proxylessPod))
		pod, app := result.Pod, container(t, result.Pod, "app")
		warns(t, result)
		same(t, "the order", want, order(pod))
		same(t, "the bootstrap file", "/etc/istio/proxy/grpc-bootstrap.json", variable(app, "GRPC_XDS_BOOTSTRAP"))
		same(t, "the app's mounts", []corev1.VolumeMount{
			{Name: "istio-data", MountPath: "/var/lib/istio/data", ReadOnly: true}, {Name: "istio-xds", MountPath: "/etc/istio/proxy", ReadOnly: true},
		}, app.VolumeMounts)
		same(t, "the probe's port", 7071, app.ReadinessProbe.GRPC.Port)
		same(t, "whether an init container is in the mesh", native, variable(container(t, pod, "setup"), "GRPC_XDS_BOOTSTRAP") != "")
		same(t, "the label", "", pod.Labels["security.istio.io/tlsMode"])
		agent := container(t, pod, bootstrap.ProxyContainer)
		if settings := proxySettings(t, pod); !settings.Proxyless || settings.Captured || !native && agent.Lifecycle.PostStart == nil {
			t.Errorf("the agent is told %+v, and has the hooks %v", settings, agent.Lifecycle)
		}
	}
}

func TestACopyOfAProxylessPodDoesNotClaimMutualTLS(t *testing.T) {
	copied := mustInject(t, injector(), podOf(t, proxylessPod)).Pod
	copied.Labels, copied.Annotations = nil, nil
	result, err := injector().Inject(copied, "web")
	if err != nil {
		t.Fatal(err)
	}
	same(t, "the label", "", result.Pod.Labels["security.istio.io/tlsMode"])
	same(t, "the spec without its agent", podOf(t, proxylessPod).Spec, mustRemove(t, result.Pod).Spec)
}

func TestAProxylessAppsOwnSettingsAreToldOf(t *testing.T) {
	pod := podOf(t, proxylessPod)
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "GRPC_XDS_BOOTSTRAP", Value: "/own.json"}}
	warns(t, mustInject(t, injector(), pod), "container app sets its own GRPC_XDS_BOOTSTRAP")

	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "own", MountPath: "/etc/istio/proxy/"}}
	if _, err := injector().Inject(pod, "web"); err == nil || !strings.Contains(err.Error(), "a volume of its own at /etc/istio/proxy") {
		t.Errorf("got %v", err)
	}
}

func TestIstiosGRPCAgentIsReplaced(t *testing.T) {
	pod := podOf(t, `
metadata:
  labels: {security.istio.io/tlsMode: istio}
  annotations:
    inject.istio.io/templates: grpc-agent
    sidecar.istio.io/status: '{"containers":["istio-proxy","app"],"volumes":["workload-certs","istio-xds","istio-data"]}'
spec:
  containers:
  - {name: istio-proxy, image: istio/proxyv2, volumeMounts: [{name: istio-xds, mountPath: /etc/istio/proxy}]}
  - name: app
    image: app
    env: [{name: GRPC_XDS_BOOTSTRAP, value: /etc/istio/proxy/grpc-bootstrap.json}]
    volumeMounts:
    - {name: istio-data, mountPath: /var/lib/istio/data}
    - {name: istio-xds, mountPath: /etc/istio/proxy}
    - {name: workload-certs, mountPath: /var/run/secrets/workload-spiffe-credentials}
  volumes: [{name: workload-certs, emptyDir: {}}, {name: istio-xds, emptyDir: {}}, {name: istio-data, emptyDir: {}}]`)
	same(t, "the spec without Istio's agent", podOf(t, plainPod).Spec, mustRemove(t, pod).Spec)
	injected := mustInject(t, injector(), pod).Pod
	same(t, "whether it is proxyless", true, proxySettings(t, injected).Proxyless)
	same(t, "its author's label", "istio", injected.Labels["security.istio.io/tlsMode"])
}
