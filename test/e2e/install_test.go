//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/status"
)

const controlPods = "app=clew-control"

const operatorFile = `apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  components:
    pilot:
      k8s: &settings
        podAnnotations: {team.example/owner: platform}
        env: [{name: GREETING, value: hello}]
        imagePullPolicy: Never
        priorityClassName: system-cluster-critical
    ingressGateways:
    - name: istio-ingressgateway
      enabled: true
      k8s: *settings
`

// installed describes all that an installation is made of, with the versions that a write would change.
func installed(t *testing.T) (objects []string) {
	t.Helper()
	table := kubectl(t, "-n", system, "get", "configmaps,services,serviceaccounts,roles,clusterroles,mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o",
		"custom-columns=:kind,:metadata.name,:metadata.resourceVersion") +
		kubectl(t, "-n", system, "get", "deployments,crds", "-o", "custom-columns=:kind,:metadata.name,:metadata.generation")
	for row := range strings.Lines(table) {
		objects = append(objects, strings.Join(strings.Fields(row), " "))
	}
	return objects
}

func wantUnchanged(t *testing.T, before []string, cause string) {
	t.Helper()
	without := func(these, those []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(object string) bool { return slices.Contains(those, object) })
	}
	if after := installed(t); !slices.Equal(after, before) {
		t.Fatalf("%s changed %q to %q", cause, without(before, after), without(after, before))
	}
}

func TestSidecarInstall(t *testing.T) {
	purge(t)
	file, before := writeFile(t, "mesh.yaml", operatorFile), installed(t)
	bad := writeFile(t, "bad.yaml", strings.Replace(operatorFile, "priorityClassName", "priorityClasName", 1))
	try("", "clew", installArgs("-f", bad)...).fails(t, "bad.yaml:10", "priorityClassName")
	wantParts(t, clew(t, installArgs("-f", file, "--dry-run")...), "kind: Deployment", "GREETING")
	wantUnchanged(t, before, "a bad file or a dry run")

	interrupted := exec.Command(os.Getenv("CLEW"), installArgs("-f", file)...)
	if err := interrupted.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, func() error { return try("", "kubectl", "get", "crd", "authorizationpolicies.security.istio.io").err })
	_ = interrupted.Process.Kill() // it may have been quicker
	_ = interrupted.Wait()
	install(t, "-f", file)

	for _, selector := range []string{controlPods, "istio=ingressgateway"} {
		found := pods(t, system, selector)
		if len(found) == 0 {
			t.Errorf("there is no pod with %s", selector)
		}
		for _, p := range found {
			c := p.Spec.Containers[0]
			got := fmt.Sprintln(p.Annotations["team.example/owner"], slices.Contains(c.Env, corev1.EnvVar{Name: "GREETING", Value: "hello"}),
				c.ImagePullPolicy, p.Spec.PriorityClassName, p.Status.ContainerStatuses[0].Ready)
			if want := "platform true Never system-cluster-critical true\n"; got != want {
				t.Errorf("%s has %q, want %q", p.Name, got, want)
			}
		}
	}
	for name := range strings.FieldsSeq(kubectl(t, "get", "namespaces", "--field-selector=status.phase=Active", "-o", "custom-columns=:metadata.name")) {
		wantParts(t, (&namespace{t, name}).roots(), "BEGIN CERTIFICATE")
	}
	eventually(t, func() error {
		leaders := 0
		for _, p := range pods(t, system, controlPods) {
			leaders += strings.Count(fetch("http://"+p.Status.PodIP+":15014/metrics").Text, "\nclew_control_leader 1\n")
		}
		return unless(leaders == 1, "there are %d leaders", leaders)
	})

	before = installed(t)
	install(t, "-f", file)
	wantUnchanged(t, before, "installing again")
}

func TestSidecarControlPlaneRestartsUnderLoad(t *testing.T) {
	install(t)
	n := newNamespace(t, "istio-injection: enabled")
	n.deploy(workload{name: "client"}, gracefulServer())
	n.program(strict)
	client := n.pod("client")
	// Even so, its own pods must not wait for it.
	kubectl(t, "label", "namespace", system, "istio-injection=enabled", "--overwrite")
	t.Cleanup(func() { kubectl(t, "label", "namespace", system, "istio-injection-") })

	client.underLoad(func() {
		restart(t, system, "clew-control", controlPods)

		kubectl(t, "-n", system, "scale", "deployment/clew-control", "--replicas=0")
		kubectl(t, "-n", system, "wait", "--for=delete", "pods", "-l", controlPods, timeout)
		n.try("run", "bare", "--image", appImage).fails(t, "failed calling webhook")
		n.apply(resource("VirtualService", "server", "hosts: [server], http: [{match: [{uri: {exact: /tea}}], directResponse: {status: 418}}, {route: [{destination: {host: server}}]}]"))
		client.want("http://server/tea", http.StatusOK)

		kubectl(t, "-n", system, "scale", "deployment/clew-control", "--replicas=2")
		awaitRollout(t, system, "deployment/clew-control")
		n.kubectl("wait", "--for=condition=Programmed", "virtualservice/server", timeout)
		client.want("http://server/tea", http.StatusTeapot)
		n.restart("server")
	})
}

func TestSidecarUpgrade(t *testing.T) {
	install(t, "--set", "profile=demo", "--set", "meshConfig.connectTimeout=7s")
	n := newNamespace(t, "istio-injection: enabled")
	n.deploy(workload{name: "client"}, gracefulServer())
	n.program(strict)
	roots := n.roots()

	n.pod("client").underLoad(func() {
		clew(t, "upgrade", "--set", "tag=e2e-next", "--set", "profile=default")
		n.restart("server")
	})
	for _, p := range slices.Concat(pods(t, system, controlPods), pods(t, system, "istio=ingressgateway")) {
		wantParts(t, p.Spec.Containers[0].Image, ":e2e-next")
	}
	wantParts(t, n.pod("server").Spec.InitContainers[1].Image, ":e2e-next")
	wantParts(t, kubectl(t, "-n", system, "get", "configmap", "istio", "-o", "jsonpath={.data.mesh}"), "connectTimeout: 7s")
	try("", "kubectl", "-n", system, "get", "deployment", "istio-egressgateway").fails(t, "NotFound")
	if n.roots() != roots {
		t.Error("the root changed")
	}
}

func TestSidecarRevisionsRunSideBySide(t *testing.T) {
	install(t)
	install(t, "--set", "revision=canary", "--set", "profile=minimal", "--set", "components.pilot.k8s.replicaCount=1")
	t.Cleanup(func() { clew(t, "uninstall", "--revision", "canary", "-y") })
	old, canary := newNamespace(t, "istio-injection: enabled"), newNamespace(t, "istio.io/rev: canary")
	old.deploy(workload{name: "client"})
	canary.deploy(workload{name: "server"})
	canary.program(strict)
	old.wantMutualTLS(old.pod("client").reach("http://server."+canary.name+"/"), "client")
	if proxy := canary.proxies()[canary.pod("server").Name]; proxy.Revision != "canary" || !strings.HasPrefix(proxy.Replica, "clew-control-canary-") {
		t.Errorf("%+v", proxy)
	}

	canary.tryApply(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: nobody, labels: {istio.io/rev: canary}}, spec: {action: DENY}}`).
		fails(t, `"rev.validate.clew.mesh" denied`)
	canary.program(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: nobody, labels: {istio.io/rev: canary}}, spec: {}}`)
	old.pod("client").want("http://server."+canary.name+"/", http.StatusForbidden)
	canary.kubectl("delete", "deployment", "server", "--cascade=foreground", timeout)
}

func TestSidecarUsesIstiosCRDs(t *testing.T) {
	purge(t)
	module := strings.TrimSpace(try("", "go", "list", "-m", "-f", "{{.Dir}}", "istio.io/api").must(t))
	definitions := filepath.Join(module, "kubernetes", "customresourcedefinitions.gen.yaml")
	kubectl(t, "apply", "--server-side", "-f", definitions)
	t.Cleanup(func() { kubectl(t, "delete", "-f", definitions, timeout) })
	describe := func() string {
		return kubectl(t, "get", "crds", "-o", "custom-columns=:metadata.name,:metadata.generation,:metadata.labels")
	}
	before := describe()

	install(t, "--set", "profile=minimal")
	n := newNamespace(t, "")
	n.program(strict)
	n.apply(resource("DestinationRule", "lost", "host: nowhere"))
	n.awaitCondition("destinationrule/lost", "ResolvedRefs", "False", "HostNotFound", "spec.host")
	purge(t)
	if after := describe(); after != before {
		t.Errorf("Istio's CRDs went from\n%s\nto\n%s", before, after)
	}
}

func TestSidecarUninstall(t *testing.T) {
	install(t)
	n := newNamespace(t, "istio-injection: enabled")
	n.deploy(workload{name: "client"}, workload{name: "server"})
	n.program(strict)
	roots := n.roots()

	removed := try("", "clew", "uninstall", "-y")
	wantParts(t, removed.must(t)+removed.messages, n.name)
	kubectl(t, "-n", system, "wait", "--for=delete", "pods", "--all", timeout)
	left := kubectl(t, "-n", system, "get", "deployments,services,roles,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "name")
	if strings.Contains(left, "clew") || strings.Contains(left, "istio") {
		t.Errorf("these are left:\n%s", left)
	}
	try("", "clew", "status").fails(t, "no control plane")
	n.kubectl("get", "peerauthentication", "default")
	n.pod("client").want("http://server/", http.StatusOK)
	n.deploy(workload{name: "later"})
	if later := n.pod("later"); len(later.Spec.InitContainers) > 0 {
		t.Error("a pod was injected after the uninstall")
	}

	// The CA was kept, so the sidecars that are still running come back.
	install(t)
	eventually(t, func() error {
		proxy := n.proxies()[n.pod("client").Name]
		return unless(proxy.State == status.Synced && n.roots() == roots, "%+v", proxy)
	})

	clew(t, "uninstall", "--purge", "-y")
	try("", "kubectl", "-n", system, "get", "secret", "istio-ca-secret").fails(t, "NotFound")
	eventually(t, func() error { return unless(kubectl(t, "get", "crds", "-o", "name") == "", "CRDs are left") })
}
