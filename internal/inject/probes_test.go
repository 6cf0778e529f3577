package inject_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

const probedPod = `
spec:
  containers:
  - name: app
    ports: [{name: web, containerPort: 8443}]
    startupProbe: {tcpSocket: {port: web}, failureThreshold: 30}
    livenessProbe: {grpc: {port: 9090, service: orders}, timeoutSeconds: 7}
    readinessProbe: {httpGet: {scheme: HTTPS, port: web, path: "/ready?deep=1", httpHeaders: [{name: Host, value: shop.example}]}}
    lifecycle: {preStop: {httpGet: {port: 8080, path: /quit}}, postStart: {exec: {command: [warm]}}}`

func TestProbesGoThroughTheProxyWhichKnowsThemAsWritten(t *testing.T) {
	pod := mustInject(t, injector(), podOf(t, probedPod)).Pod
	same(t, "the app", *decode[corev1.Container](t, `
name: app
ports: [{name: web, containerPort: 8443}]
startupProbe: {httpGet: {port: 15020, path: /app-health/app/startupz}, failureThreshold: 30}
livenessProbe: {httpGet: {port: 15020, path: /app-health/app/livez}, timeoutSeconds: 7}
readinessProbe: {httpGet: {scheme: HTTP, port: 15020, path: /app-health/app/readyz, httpHeaders: [{name: Host, value: shop.example}]}}
lifecycle: {preStop: {httpGet: {port: 15020, path: /app-lifecycle/app/prestopz}}, postStart: {exec: {command: [warm]}}}`), container(t, pod, "app"))

	const second = bootstrap.Duration(time.Second)
	same(t, "what the proxy is told", map[string]bootstrap.Probe{
		"/app-health/app/startupz": {Kind: bootstrap.TCPProbe, Port: 8443, PortName: "web", Timeout: second},
		"/app-health/app/livez":    {Kind: bootstrap.GRPCProbe, Port: 9090, Service: "orders", Timeout: 7 * second},
		"/app-health/app/readyz": {
			Kind: bootstrap.HTTPSProbe, Port: 8443, PortName: "web", Path: "/ready?deep=1", Timeout: second,
			Headers: []bootstrap.Header{{Name: "Host", Value: "shop.example"}},
		},
		"/app-lifecycle/app/prestopz": {Kind: bootstrap.HTTPProbe, Port: 8080, Path: "/quit"},
	}, proxySettings(t, pod).Probes)
}

func TestProbesThatTheProxyCannotOrNeedNotSendStayAsTheyAre(t *testing.T) {
	for probe, warnings := range map[string][]string{
		"exec: {command: [check]}":                {},
		"httpGet: {host: db.example, port: 80}":   {},
		"tcpSocket: {host: db.example, port: 80}": {},
		"httpGet: {port: 15020, path: /own}":      {},
		"httpGet: {port: web}":                    {`no port named "web"`},
		"tcpSocket: {port: 70000}":                {"70000 is not a port"},
		"httpGet: {port: 80, protocol: HTTP2}":    {"HTTP2"},
		"grpc: {port: 80, mode: TLS}":             {"TLS"},
	} {
		pod := podOf(t, "spec: {containers: [{name: app, livenessProbe: {"+probe+"}}, {name: other, ports: [{name: web, containerPort: 80}]}]}")
		result := mustInject(t, injector(), pod)
		same(t, probe, pod.Spec.Containers, result.Pod.Spec.Containers)
		warns(t, result, warnings...)
	}
	pod := podOf(t, `metadata: {annotations: {sidecar.istio.io/rewriteAppHTTPProbers: "false"}}`+probedPod)
	same(t, "with rewriting off", pod.Spec.Containers, mustInject(t, injector(), pod).Pod.Spec.Containers)
}

func TestAContainerThatStartsBeforeTheProxyDoesNotWaitForIt(t *testing.T) {
	in := injector()
	in.NativeSidecars = false
	tunnel := container(t, mustInject(t, in, podOf(t, `
spec:
  initContainers: [{name: tunnel, restartPolicy: Always, startupProbe: {tcpSocket: {port: 5432}}, readinessProbe: {tcpSocket: {port: 5432}}}]
  containers: [{name: app}]`)).Pod, "tunnel")
	if tunnel.StartupProbe.TCPSocket == nil || tunnel.ReadinessProbe.HTTPGet == nil {
		t.Errorf("want only the readiness probe rewritten, got %v and %v", tunnel.StartupProbe, tunnel.ReadinessProbe)
	}
}

func TestTheKubeletFindsNothingToExpandInAProbe(t *testing.T) {
	const path = `/ready?pod=$(POD_NAME)&price=$$5&\$`
	pod := mustInject(t, injector(), podOf(t, "spec: {containers: [{name: app, readinessProbe: {httpGet: {port: 80, path: '"+path+"'}}}]}")).Pod
	if text := variable(container(t, pod, "istio-proxy"), bootstrap.ProxyVariable); strings.Contains(text, "$") {
		t.Errorf("the kubelet would expand %s", text)
	}
	same(t, "path", path, proxySettings(t, pod).Probes["/app-health/app/readyz"].Path)
}

func TestProbesTooLargeForAnEnvironmentAreRefused(t *testing.T) {
	pod := podOf(t, probedPod)
	pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Path = strings.Repeat("/", 128<<10)
	if _, err := injector().Pod(pod, "web"); err == nil || !strings.Contains(err.Error(), "limit of 127 KiB") {
		t.Errorf("got %v", err)
	}
}
