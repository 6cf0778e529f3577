package inject_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func overridden(t *testing.T, fields string) *corev1.Pod {
	t.Helper()
	return podOf(t, "spec: {containers: [{name: app}, {name: istio-proxy, "+fields+"}, {name: logs}]}")
}

func TestTheAuthorsContainerWinsFieldByField(t *testing.T) {
	pod := overridden(t, `image: auto, imagePullPolicy: Always,
  resources: {requests: {cpu: 3}},
  env: [{name: WHO, value: $(POD_NAME)}, {name: GOMEMLIMIT, value: 100MiB}],
  ports: [{name: status, containerPort: 15021}],
  readinessProbe: {failureThreshold: 9}, startupProbe: {tcpSocket: {port: 15021}},
  lifecycle: {preStop: {sleep: {seconds: 5}}},
  securityContext: {runAsUser: 2000}`)
	pod.Annotations = map[string]string{sidecar + "proxyCPU": "1", sidecar + "proxyMemory": "64Mi"}
	result := mustInject(t, injector(), pod)
	warns(t, result)
	same(t, "order", "istio-init istio-proxy | app logs", order(result.Pod))

	proxy := container(t, result.Pod, "istio-proxy")
	same(t, "image", proxyImage+" Always", proxy.Image+" "+string(proxy.ImagePullPolicy))
	same(t, "resources", *decode[corev1.ResourceRequirements](t, "{requests: {cpu: 3, memory: 64Mi}, limits: {cpu: 3, memory: 512Mi}}"), proxy.Resources)
	same(t, "a variable of ours", corev1.EnvVar{Name: "GOMEMLIMIT", Value: "100MiB"}, proxy.Env[3])
	same(t, "a variable that refers to ours comes after it", "WHO", proxy.Env[len(proxy.Env)-1].Name)
	same(t, "ports", 2, len(proxy.Ports))
	same(t, "readiness", decode[corev1.Probe](t, "{httpGet: {path: /healthz/ready, port: 15021}, timeoutSeconds: 3, periodSeconds: 15, failureThreshold: 9}"), proxy.ReadinessProbe)
	same(t, "startup", *decode[corev1.ProbeHandler](t, "tcpSocket: {port: 15021}"), proxy.StartupProbe.ProbeHandler)
	same(t, "hooks", decode[corev1.Lifecycle](t, "preStop: {sleep: {seconds: 5}}"), proxy.Lifecycle)
	same(t, "user and group", []int64{2000, 1337}, []int64{*proxy.SecurityContext.RunAsUser, *proxy.SecurityContext.RunAsGroup})
}

func TestTheAPIServersPullPolicyForImageAutoIsNotTheAuthors(t *testing.T) {
	in := injector()
	in.Settings.ImagePullPolicy = corev1.PullNever
	pod := mustInject(t, in, overridden(t, "image: auto, imagePullPolicy: Always, terminationMessagePath: /dev/termination-log")).Pod
	same(t, "policy", corev1.PullNever, container(t, pod, "istio-proxy").ImagePullPolicy)
}

func TestWhatOnlyIstiosProxyCouldRunIsLeftOutAndNamed(t *testing.T) {
	result := mustInject(t, injector(), overridden(t, `image: "docker.io/istio/proxyv2:1.20.0", args: [proxy, sidecar, --concurrency, "2"],
  lifecycle: {postStart: {exec: {command: [pilot-agent, wait]}}}`))
	warns(t, result, "sets image", "sets args", "no pilot-agent")
	same(t, "proxy", container(t, mustInject(t, injector(), podOf(t, plainPod)).Pod, "istio-proxy"), container(t, result.Pod, "istio-proxy"))

	own := container(t, mustInject(t, injector(), overridden(t, "image: own/proxy, command: [sh, -c, start]")).Pod, "istio-proxy")
	same(t, "an image of the author's", []string{"own/proxy", "sh", "-c", "start"}, append([]string{own.Image}, own.Command...))
}

func TestCaptureCanAlwaysTellTheProxysOwnConnections(t *testing.T) {
	result := mustInject(t, injector(), overridden(t, "image: auto, securityContext: {runAsUser: 0, runAsGroup: 0}"))
	warns(t, result, "keeps the group 1337")
	context := container(t, result.Pod, "istio-proxy").SecurityContext
	if *context.RunAsGroup != 1337 || *context.RunAsNonRoot {
		t.Errorf("got %v", context)
	}
}

func TestTheCaptureStepCanBeOverriddenToo(t *testing.T) {
	pod := mustInject(t, injector(), podOf(t, `
spec:
  initContainers: [{name: fetch}, {name: istio-init, image: auto, securityContext: {privileged: true}}, {name: istio-proxy, image: auto, restartPolicy: Always}]
  containers: [{name: app}]`)).Pod
	same(t, "order", "istio-init istio-proxy fetch | app", order(pod))
	if context := container(t, pod, "istio-init").SecurityContext; !*context.Privileged || context.AllowPrivilegeEscalation != nil {
		t.Errorf("Kubernetes would refuse %v", context)
	}
}

func TestAPodKeepsOneContainerThatIsNotAnInitContainer(t *testing.T) {
	same(t, "order", "istio-init | istio-proxy", order(mustInject(t, injector(), podOf(t, "spec: {containers: [{name: istio-proxy, image: auto}]}")).Pod))
}

func TestTwoOverridesOfOneContainerAreRefused(t *testing.T) {
	pod := podOf(t, "spec: {initContainers: [{name: istio-proxy}], containers: [{name: app}, {name: istio-proxy}]}")
	if _, err := injector().Pod(pod, "web"); err == nil || !strings.Contains(err.Error(), "two containers named istio-proxy") {
		t.Errorf("got %v", err)
	}
}
