package inject_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const beforeIstio = `
metadata:
  labels: {app: shop, service.istio.io/canonical-revision: autumn}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9102"}
spec:
  initContainers: [{name: migrate}]
  containers:
  - name: app
    readinessProbe: {httpGet: {scheme: HTTPS, port: 8443, path: /ready}}
    livenessProbe: {tcpSocket: {port: 8443}, periodSeconds: 4}
    startupProbe: {grpc: {port: 9090}}
  - name: istio-proxy
    image: auto
    resources: {requests: {cpu: 300m}}
    volumeMounts: [{name: workload-socket, mountPath: /run/agent}]
  volumes: [{name: workload-socket, csi: {driver: agent.example}}]`

const afterIstio = `
metadata:
  labels: {app: shop, service.istio.io/canonical-name: shop, service.istio.io/canonical-revision: autumn, security.istio.io/tlsMode: istio}
  annotations:
    istio.io/rev: stable
    kubectl.kubernetes.io/default-container: app
    kubectl.kubernetes.io/default-logs-container: app
    prometheus.io/path: /stats/prometheus
    prometheus.io/port: "15020"
    prometheus.io/scrape: "true"
    proxy.istio.io/overrides: '{"initContainers":[{"name":"istio-proxy","resources":{"requests":{"cpu":"300m"}},"volumeMounts":[{"name":"workload-socket","mountPath":"/run/agent"}]}]}'
    sidecar.istio.io/status: '{"initContainers":["istio-validation","istio-proxy"],"containers":null,"volumes":["workload-socket","istio-envoy","istio-token"],"imagePullSecrets":["istio"],"revision":"stable"}'
spec:
  imagePullSecrets: [{name: istio}]
  initContainers:
  - {name: istio-validation, image: istio/proxyv2, args: [istio-iptables]}
  - name: istio-proxy
    image: istio/proxyv2
    restartPolicy: Always
    args: [proxy, sidecar]
    env:
    - {name: ISTIO_META_POD_PORTS, value: "[]"}
    - {name: ISTIO_PROMETHEUS_ANNOTATIONS, value: '{"scrape":"true","path":"","port":"9102"}'}
    - name: ISTIO_KUBE_APP_PROBERS
      value: |
        {"/app-health/app/readyz": {"httpGet": {"path": "/ready", "port": 8443, "scheme": "HTTPS"}},
         "/app-health/app/livez": {"tcpSocket": {"port": 8443}, "timeoutSeconds": 1},
         "/app-health/app/startupz": {"grpc": {"port": 9090, "service": null}}}
    volumeMounts: [{name: istio-envoy, mountPath: /etc/istio/proxy}, {name: istio-token, mountPath: /var/run/secrets/tokens}]
  - name: migrate
  containers:
  - name: app
    readinessProbe: {httpGet: {scheme: HTTP, port: 15020, path: /app-health/app/readyz}}
    livenessProbe: {httpGet: {port: 15020, path: /app-health/app/livez}, periodSeconds: 4}
    startupProbe: {httpGet: {port: 15020, path: /app-health/app/startupz}}
  volumes: [{name: workload-socket, csi: {driver: agent.example}}, {name: istio-envoy, emptyDir: {}}, {name: istio-token, emptyDir: {}}]`

func TestRemovingIstiosSidecarRestoresWhatItRewrote(t *testing.T) {
	same(t, "pod", podOf(t, beforeIstio), mustRemove(t, podOf(t, afterIstio)))
}

func TestClewsSidecarTakesThePlaceOfIstios(t *testing.T) {
	same(t, "pod", mustInject(t, injector(), podOf(t, beforeIstio)).Pod, mustInject(t, injector(), podOf(t, afterIstio)).Pod)
}

func TestIstiosSidecarIsKnownWithoutItsAnnotations(t *testing.T) {
	copied := podOf(t, afterIstio)
	copied.Labels, copied.Annotations = nil, nil
	pod := mustInject(t, injector(), copied).Pod
	same(t, "order", "istio-init istio-proxy migrate | app", order(pod))
	same(t, "image", proxyImage, container(t, pod, "istio-proxy").Image)
	same(t, "the probe's port", 8443, proxySettings(t, pod).Probes["/app-health/app/readyz"].Port)
	same(t, "the app's metrics", 9102, proxySettings(t, pod).AppMetrics.Port)
}

func TestAGatewayThatIstioInjectedBecomesClews(t *testing.T) {
	pod := podOf(t, `
metadata:
  annotations:
    inject.istio.io/templates: gateway
    proxy.istio.io/overrides: '{"containers":[{"name":"istio-proxy","resources":{}}]}'
    sidecar.istio.io/status: '{"containers":["istio-proxy"],"volumes":["istio-envoy"]}'
spec:
  securityContext: {sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]}
  containers: [{name: istio-proxy, image: istio/proxyv2, args: [proxy, router, --domain, x]}]
  volumes: [{name: istio-envoy, emptyDir: {}}]`)
	same(t, "removed", podOf(t, gatewayPod), mustRemove(t, pod))
	same(t, "replaced", mustInject(t, injector(), podOf(t, gatewayPod)).Pod, mustInject(t, injector(), pod).Pod)
}

func TestASidecarWhoseTracesAreSpoiltIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*corev1.Pod){
		"sidecar.istio.io/status": func(pod *corev1.Pod) { pod.Annotations["sidecar.istio.io/status"] = "{" },
		"ISTIO_KUBE_APP_PROBERS":  func(pod *corev1.Pod) { pod.Spec.InitContainers[1].Env[2].Value = "[" },
	} {
		pod := podOf(t, afterIstio)
		spoil(pod)
		if _, err := injector().Pod(pod, "web"); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("want an error that names %s, got %v", name, err)
		}
	}
}
