//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/test/e2e/remote"
)

// sidecarKinds gives the annotations for each way of running a sidecar.
func sidecarKinds() map[string]string {
	return map[string]string{"native": "", "plain": `sidecar.istio.io/nativeSidecar: "false"`}
}

func TestSidecarProbesReachTheAppUnderStrict(t *testing.T) {
	n := inSharedMesh(t)
	n.program(strict, resource("AuthorizationPolicy", "nobody", ""))
	probe := func(handler string) string {
		return fmt.Sprintf("readinessProbe: {%s, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 1}", handler)
	}
	httpProbe := probe(`httpGet: {path: "/ready?deep=1", port: http, httpHeaders: [{name: X-Check, value: "$(HOME) all"}]}`)
	ports := map[string]int{"http": remote.HTTPPort, "tcp": remote.TCPPort, "grpc": remote.GRPCPort}
	n.deploy(workload{name: "http", container: httpProbe}, workload{name: "bare", container: httpProbe, labels: noSidecar},
		workload{name: "tcp", container: probe(fmt.Sprintf("tcpSocket: {port: %d}", remote.TCPPort))},
		workload{name: "grpc", container: probe(fmt.Sprintf("grpc: {port: %d, service: %s}", remote.GRPCPort, remote.HealthService))})

	seen := func(p pod) string {
		echo := ask[remote.Echo](p, remote.SeenPath, "/ready")
		return strings.ReplaceAll(fmt.Sprint(echo.Host, echo.Target, echo.Header), p.Status.PodIP, "POD")
	}
	if got, want := seen(n.pod("http")), seen(n.pod("bare")); got != want || !strings.Contains(want, "kube-probe") {
		t.Errorf("through the sidecar the app saw\n%s\nand from the kubelet\n%s", got, want)
	}
	// The sidecar goes on listening, and must not answer for an app that does not.
	for name, port := range ports {
		ask[bool](n.pod(name), remote.BreakPath, port)
	}
	for name := range ports {
		n.kubectl("wait", "--for=condition=Ready=false", "pod/"+n.pod(name).Name, timeout)
	}
}

func TestSidecarMergesTheAppsMetricsWithItsOwn(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "client"}, workload{name: "server", annotations: fmt.Sprintf(
		`prometheus.io/scrape: "true", prometheus.io/port: "%d", prometheus.io/path: %s`, remote.HTTPPort, remote.MetricsPath)})
	n.program(strict)
	n.pod("client").reach("http://server/")

	// As Prometheus would: from outside the mesh, at the place that the pod's annotations name.
	server := n.pod("server")
	url := fmt.Sprintf("http://%s:%s%s", server.Status.PodIP, server.Annotations["prometheus.io/port"], server.Annotations["prometheus.io/path"])
	wantParts(t, url, ":15020/")
	var scraped remote.Reply
	eventually(t, func() error {
		scraped = fetch(url)
		return unless(strings.Contains(scraped.Text, "istio_requests_total{"), "no request is counted: %s", scraped)
	})
	wantParts(t, scraped.Text, "app_widgets 7", `source_workload="client"`, `destination_workload="server"`, `connection_security_policy="mutual_tls"`)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	if _, err := parser.TextToMetricFamilies(strings.NewReader(scraped.Text)); err != nil {
		t.Errorf("%v in:\n%s", err, scraped.Text)
	}
}

func TestSidecarServesFromBeforeTheAppStartsUntilAfterItEnds(t *testing.T) {
	t.Parallel()
	for name, annotations := range sidecarKinds() {
		t.Run(name, func(t *testing.T) {
			n := inSharedMesh(t)
			n.deploy(workload{name: "server"})
			n.program(strict)
			// It lingers for longer than a sidecar's drain time. The finalizer keeps its last status readable.
			app := workload{name: "app", annotations: annotations, container: `args: [-first, "http://server/hello", -last, "http://server/goodbye", -linger, 7s]`}
			n.deploy(app)
			server, p := n.pod("server"), n.pod("app")
			eventually(t, func() error {
				return unless(ask[remote.Echo](server, remote.SeenPath, "/hello").Pod != "", "the app has not called")
			})
			if native := slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == "istio-proxy" }); native != (name == "native") {
				t.Errorf("the sidecar is among the init containers: %v", native)
			}
			n.kubectl("patch", "pod", p.Name, "-p", `{"metadata": {"finalizers": ["clew.test/keep"]}}`)
			t.Cleanup(func() { n.try("patch", "pod", p.Name, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`) })
			n.kubectl("delete", "deployment", "app")

			var status corev1.PodStatus
			eventually(t, func() error {
				status = get[corev1.Pod](t, "-n", n.name, "pod", p.Name).Status
				return unless(status.Phase != corev1.PodRunning, "the pod is still running")
			})
			for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
				if c.RestartCount > 0 || c.State.Terminated == nil || c.State.Terminated.ExitCode != 0 {
					t.Errorf("%s restarted %d times, and ended as %v", c.Name, c.RestartCount, &c.State)
				}
			}
			n.wantMutualTLS(remote.Reply{Echo: ask[remote.Echo](server, remote.SeenPath, "/goodbye")}, "app")
		})
	}
}

func TestSidecarCapturesWhatTheAnnotationsSay(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "server"}, workload{name: "client", annotations: fmt.Sprintf(`traffic.sidecar.istio.io/excludeOutboundPorts: "%d"`, remote.TCPPort)})
	client, tcp := n.pod("client"), fmt.Sprint("tcp://server:", remote.TCPPort)
	client.reach(tcp)
	n.program(strict)
	client.want(tcp, 0)
	n.wantMutualTLS(client.want("http://server/", http.StatusOK), "client")
}

func TestSidecarIsInjectedOnceAndBadAnnotationsAreRefused(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "web"})
	original := n.pod("web")
	n.kubectl("debug", original.Name, "--copy-to=copy", "--keep-readiness", "--container=app", "--set-image=app="+appImage, "--profile=general")
	n.kubectl("wait", "--for=condition=Ready", "pod/copy", timeout)
	names := func(spec corev1.PodSpec) (all []string) {
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			all = append(all, fmt.Sprint(c.Name, c.ReadinessProbe))
		}
		return all
	}
	copied := pod{get[corev1.Pod](t, "-n", n.name, "pod", "copy"), t}
	if got, want := names(copied.Spec), names(original.Spec); !slices.Equal(got, want) {
		t.Errorf("the copy has %v, and the original %v", got, want)
	}
	n.wantMutualTLS(copied.reach("http://web/"), "web")

	n.tryApply(`{apiVersion: v1, kind: Pod, metadata: {name: bad, annotations: {sidecar.istio.io/proxyCPU: plenty}},
		spec: {containers: [{name: app, image: `+appImage+`}]}}`).fails(t, "sidecar.istio.io/proxyCPU", "plenty")
}

func TestSidecarFromClewInjectRunsWithoutTheWebhook(t *testing.T) {
	meshed := inSharedMesh(t)
	meshed.deploy(workload{name: "server"})
	meshed.program(strict)
	n, client := newNamespace(t, ""), workload{name: "client"}
	n.apply(client.account(), try("---\n"+client.deployment(), "clew", "inject", "--from-cluster", "-f", "-").must(t))
	n.awaitRollout("deployment/client")
	n.wantMutualTLS(n.pod("client").reach("http://server."+meshed.name+"/"), "client")
}
