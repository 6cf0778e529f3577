//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/doctor"
)

// visit is one way of calling clew doctor. Its commands are pasted into a shell in folder.
type visit struct {
	t      *testing.T
	args   []string
	folder string
}

func toDoctor(t *testing.T, args ...string) visit { return visit{t, args, t.TempDir()} }

// report also holds the exit status against the result.
func (v visit) report() doctor.Report {
	v.t.Helper()
	r := try("", "clew", append([]string{"doctor", "-o", "json"}, v.args...)...)
	if r.out == "" {
		v.t.Fatal(r.err)
	}
	report, code := decode[doctor.Report](v.t, r.out), 0
	if exit, ok := errors.AsType[*exec.ExitError](r.err); ok {
		code = exit.ExitCode()
	}
	if want := map[doctor.Result]int{doctor.Failed: 1, doctor.Unknown: 2}[report.Result]; code != want {
		v.t.Errorf("the exit status for %s is %d, not %d", report.Result, code, want)
	}
	return report
}

func checkOf(report doctor.Report, name doctor.Name) doctor.Check {
	if i := slices.IndexFunc(report.Checks, func(c doctor.Check) bool { return c.Name == name }); i >= 0 {
		return report.Checks[i]
	}
	return doctor.Check{}
}

// finds waits until a check has a finding with a reason, and with some parts in its message.
func (v visit) finds(name doctor.Name, reason doctor.Reason, parts ...string) (found doctor.Finding) {
	v.t.Helper()
	eventually(v.t, func() error {
		check := checkOf(v.report(), name)
		for _, found = range check.Findings {
			if found.Reason == reason && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(found.Message, part) }) {
				return nil
			}
		}
		return fmt.Errorf("no %s with %q in %s: %+v", reason, parts, name, check)
	})
	return found
}

// paste runs a finding's commands as they are printed.
func (v visit) paste(finding doctor.Finding) {
	v.t.Helper()
	if len(finding.Fix) == 0 {
		v.t.Fatalf("no command mends %+v", finding)
	}
	for _, line := range finding.Fix {
		v.t.Logf("%s\n  %s", finding.Message, line)
		shell := exec.Command("bash", "-o", "pipefail", "-c", string(line))
		shell.Dir, shell.Env = v.folder, append(os.Environ(), "PATH="+filepath.Dir(os.Getenv("CLEW"))+":"+os.Getenv("PATH"))
		if out, err := shell.CombinedOutput(); err != nil {
			v.t.Fatalf("%s: %v\n%s", line, err, out)
		}
	}
}

// passes waits until some checks do, or with none named, all.
func (v visit) passes(names ...doctor.Name) {
	v.t.Helper()
	eventually(v.t, func() error {
		report := v.report()
		failing := slices.ContainsFunc(names, func(name doctor.Name) bool { return checkOf(report, name).Result != doctor.OK })
		return unless(!failing && (len(names) > 0 || report.Result == doctor.OK), "not all of %q pass: %+v", names, report)
	})
}

// cures demands that a fault is found, and that the printed commands make the check pass.
func (v visit) cures(name doctor.Name, reason doctor.Reason, parts ...string) {
	v.t.Helper()
	v.paste(v.finds(name, reason, parts...))
	v.passes(name)
}

func TestPodsDoctorBeforeAndAfterInstalling(t *testing.T) {
	purge(t)
	wantParts(t, clew(t, "doctor", "--set", "tag=e2e"), "Before installing", "Nothing stands in the way")

	newcomer := toDoctor(t, "--as", "o'neil "+rand.Text())
	newcomer.finds(doctor.Kubernetes, doctor.Forbidden, "nodes")
	t.Cleanup(func() {
		for binding := range strings.FieldsSeq(kubectl(t, "get", "clusterrolebindings", "-o", "name")) {
			if strings.Contains(binding, "/clew-installer-") {
				kubectl(t, "delete", binding)
			}
		}
	})
	newcomer.paste(newcomer.finds(doctor.Permissions, doctor.RightsMissing, "create namespaces"))
	newcomer.passes()
	try("", "kubectl", "get", "namespace", system).fails(t, "NotFound")

	install(t)
	v := toDoctor(t)
	v.passes()
	healthy := clew(t, "doctor")
	t.Log(healthy)
	wantParts(t, healthy, "this clew and the control plane are", "a trial pod got a sidecar", "an invalid trial resource was refused", "1 of 1 proxy synced", "All is well.")

	// One upgrade mends each of these, so they are planted together.
	kubectl(t, "patch", "clusterrole", "clew-control", "--type=json", "-p", `[{"op": "remove", "path": "/rules/1"}]`)
	kubectl(t, "patch", "validatingwebhookconfiguration", "clew-validator", "--type=json", "-p", `[{"op": "replace", "path": "/webhooks/0/clientConfig/service/name", "value": "absent"}]`)
	kubectl(t, "delete", "mutatingwebhookconfiguration", "clew-injector")
	kubectl(t, "-n", system, "delete", "service", "istio-ingressgateway")
	mend := v.finds(doctor.Permissions, doctor.RightsMissing, "clew-control may not list endpointslices")
	for _, other := range []doctor.Finding{
		v.finds(doctor.Validator, doctor.WebhookFailing, "stored without validation"),
		v.finds(doctor.Injector, doctor.WebhookFailing, "clew-injector is missing"),
		v.finds(doctor.Installation, doctor.ObjectMissing, "Service istio-system/istio-ingressgateway"),
	} {
		if !slices.Equal(other.Fix, mend.Fix) {
			t.Errorf("%s: got %q, want %q", other.Message, other.Fix, mend.Fix)
		}
	}
	v.paste(mend)
	v.passes()

	// Without this, clew upgrade finds no installation.
	kubectl(t, "delete", "clusterrolebinding", "clew-control")
	v.cures(doctor.Installation, doctor.ObjectMissing, "ClusterRoleBinding clew-control")

	kubectl(t, "-n", system, "scale", "deployment/clew-control", "--replicas=0")
	v.finds(doctor.ControlPlane, doctor.NotReady, "no replicas")
	v.paste(v.finds(doctor.Injector, doctor.WebhookFailing, "cannot call the injector"))
	v.passes()
}

func TestPodsDoctorFindsMissingSidecars(t *testing.T) {
	n := inSharedMesh(t)
	kubectl(t, "label", "namespace", n.name, "istio-injection-")
	lone := workload{name: "lone"}
	eventually(t, func() error { // the API server has a cache of namespaces
		trial := n.try("run", "trial", "--image="+appImage, "--dry-run=server", "-o", "yaml")
		return unless(trial.err == nil && !strings.Contains(trial.out, "istio-proxy"), "pods are still injected: %v", trial.err)
	})
	n.apply(lone.account(), strings.Replace(lone.template(""), "{metadata: {", "{apiVersion: v1, kind: Pod, metadata: {name: lone, ", 1))
	n.deploy(workload{name: "early"}, workload{name: "opted-out", annotations: noSidecar})
	v := toDoctor(t, "-n", n.name)
	v.passes(doctor.Sidecars)

	kubectl(t, "label", "namespace", n.name, "istio-injection=enabled")
	v.passes(doctor.Injector)
	v.cures(doctor.Sidecars, doctor.SidecarMissing, "2 pods in "+n.name, ": deployment/early, pod/lone")
	n.kubectl("wait", "--for=condition=Ready", "pod/lone", timeout)
	if left := n.kubectl("get", "pods", "-o", "name"); strings.Contains(left, "clew-doctor") {
		t.Errorf("a trial pod was stored: %s", left)
	}
}

func TestPodsDoctorFindsStaleProxies(t *testing.T) {
	n := inSharedMesh(t)
	manual := workload{name: "manual"}
	n.apply(manual.account(), try("---\n"+manual.deployment(), "clew", "inject", "-f", "-", "--tag", "e2e-next").must(t))
	n.deploy(workload{name: "old"}, workload{name: "stuck"})
	n.awaitRollout("deployment/manual")
	n.kubectl("set", "image", "pod/"+n.pod("old").Name, "istio-proxy=localhost/clew/clew-proxy:e2e-next")
	v := toDoctor(t, "-n", n.name)
	outdated := v.finds(doctor.Proxies, doctor.ProxyOutdated, "clew-proxy:e2e-next, not localhost/clew/clew-proxy:e2e", ": deployment/manual, deployment/old")

	sidecars := n.pod("stuck").Status.InitContainerStatuses
	id := sidecars[slices.IndexFunc(sidecars, func(c corev1.ContainerStatus) bool { return c.Name == "istio-proxy" })].ContainerID
	task := func(verb string) result {
		return try("", "../cluster/cluster", "node", "ctr", "tasks", verb, strings.TrimPrefix(id, "containerd://"))
	}
	task("pause").must(t)
	t.Cleanup(func() { task("resume") })
	n.apply(resource("AuthorizationPolicy", "stuck", "selector: {matchLabels: {app: stuck}}, rules: [{}]"))
	v.paste(outdated)
	v.paste(v.finds(doctor.Proxies, doctor.ProxyNotSynced, "deployment/stuck"))
	v.passes(doctor.Proxies)
}

// expiring returns a copy of a root that has a day left of a year.
func expiring(c *certificate) *certificate {
	template := *c.Certificate
	template.NotBefore, template.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().Add(24*time.Hour)
	return &certificate{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, &template, &template, c.key.Public(), c.key)))), c.key}
}

func TestPodsDoctorFindsAGatewaysExpiringCertificate(t *testing.T) {
	n := inSharedMesh(t)
	fresh := newCertificate(nil, n.name+".example")
	old := expiring(fresh)
	kubectl(t, "-n", system, "create", "secret", "tls", n.name, "--cert", writeFile(t, "crt", old.certificatePEM()), "--key", writeFile(t, "key", old.keyPEM()))
	t.Cleanup(func() { try("", "kubectl", "-n", system, "delete", "secret", n.name) })
	n.apply(resource("Gateway", "public", fmt.Sprintf(
		"selector: {istio: ingressgateway}, servers: [{port: {number: 443, name: https, protocol: HTTPS}, hosts: [%s.example], tls: {mode: SIMPLE, credentialName: %[1]s}}]", n.name)))
	v := toDoctor(t)
	for name, text := range map[string]string{"tls.crt": fresh.certificatePEM(), "tls.key": fresh.keyPEM()} {
		if err := os.WriteFile(filepath.Join(v.folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	v.cures(doctor.Certificates, doctor.CertificateExpiring, system+"/"+n.name, "expires in 23h")
}

// Neither runs here. Their objects do exist, so that the commands are run against an API server.
func TestPodsDoctorMendsTheObjectsOfCalicoAndCilium(t *testing.T) {
	n := inSharedMesh(t)
	idle := func(name, env string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s, labels: {k8s-app: %[1]s}}, spec: {selector: {matchLabels: {k8s-app: %[1]s}},
  template: {metadata: {labels: {k8s-app: %[1]s}}, spec: {nodeSelector: {absent: "true"}, containers: [{name: %[1]s, image: %s, env: [%s]}]}}}}`, name, appImage, env)
	}
	const definition = "crd/felixconfigurations.crd.projectcalico.org"
	n.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: felixconfigurations.crd.projectcalico.org},
  spec: {group: crd.projectcalico.org, scope: Cluster, names: {kind: FelixConfiguration, plural: felixconfigurations},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	t.Cleanup(func() {
		n.try("delete", "daemonsets", "--all")
		n.try("delete", definition)
	})
	n.kubectl("wait", "--for=condition=Established", definition, timeout)
	n.apply("{apiVersion: crd.projectcalico.org/v1, kind: FelixConfiguration, metadata: {name: default}, spec: {bpfEnabled: true}}",
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: cilium-config}, data: {kube-proxy-replacement: "true", bpf-lb-sock: "false"}}`,
		idle("calico-node", ""), idle("cilium", ""))
	v := toDoctor(t, "-n", n.name)
	v.cures(doctor.Cilium, doctor.SocketBalancing)
	v.cures(doctor.Calico, doctor.SocketBalancing)
	n.apply(idle("calico-node", "{name: FELIX_BPFConnectTimeLoadBalancing, value: Enabled}"))
	v.cures(doctor.Calico, doctor.SocketBalancing)
}

func TestPodsDoctorTurnsOnAndMendsTheNodeAgent(t *testing.T) {
	install(t)
	n := newNamespace(t, "istio-injection: enabled, pod-security.kubernetes.io/enforce: baseline")
	v := toDoctor(t, "-n", n.name)
	t.Cleanup(func() {
		install(t) // first, since only an agent that runs takes its plugin off the node
		kubectl(t, "label", "nodes", "--all", "example.com/mesh-")
	})
	v.passes(doctor.Injector)
	v.cures(doctor.PodSecurity, doctor.PodsRefused, n.name, "istio-init", "NET_ADMIN")
	v.passes(doctor.NodeAgent, doctor.Permissions)

	kubectl(t, "-n", system, "patch", "daemonset/clew-node", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"example.com/mesh": "true"}}}}}`)
	kubectl(t, "-n", system, "wait", "--for=delete", "pods", "-l", "app=clew-node", timeout)
	held := workload{name: "held"}
	n.apply(held.account(), held.deployment())
	v.cures(doctor.NodeAgent, doctor.PodsHeld, "nodeSelector leaves out", n.name+"/held-")
	n.awaitRollout("deployment/held")
}
