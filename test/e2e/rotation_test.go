//go:build e2e

package e2e

import (
	"bufio"
	"crypto/rand"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"

	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/rotation"
	"github.com/clewmesh/clew/internal/status"
)

// everyRequestShakesHands keeps pooled connections from hiding a certificate that is not trusted.
var everyRequestShakesHands = resource("DestinationRule", "server", "host: server, trafficPolicy: {connectionPool: {http: {maxRequestsPerConnection: 1}}}")

func caStatus(t *testing.T) rotation.Report {
	t.Helper()
	return decode[rotation.Report](t, clew(t, "ca", "status", "-o", "json"))
}

// awaitEvent waits for an Event about an object, and returns its note.
func awaitEvent(t *testing.T, namespace, name, reason string) (note string) {
	t.Helper()
	eventually(t, func() error {
		events := get[eventsv1.EventList](t, "-n", namespace, "events.events.k8s.io", "--field-selector=regarding.name="+name+",reason="+reason).Items
		if len(events) > 0 {
			note = events[0].Note
		}
		return unless(len(events) > 0, "%s has no Event %s", name, reason)
	})
	return note
}

// rotateUntil runs clew ca rotate, and kills it as soon as it has reached a stage.
func rotateUntil(t *testing.T, stage rotation.Stage, args ...string) {
	t.Helper()
	cmd := exec.Command(os.Getenv("CLEW"), append([]string{"ca", "rotate"}, args...)...)
	messages := must(cmd.StderrPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var said []string
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		if said = append(said, lines.Text()); strings.HasPrefix(lines.Text(), "Stage "+stage.String()) {
			return
		}
	}
	t.Fatalf("it never came to the stage %s: %q", stage, said)
}

// hurryKubelet has the new root mounted now, and not in a minute or two.
func (n *namespace) hurryKubelet() {
	n.t.Helper()
	eventually(n.t, func() error {
		roots := must(identity.ParsePEM([]byte(n.roots())))
		return unless(len(roots) == 2, "the namespace has %d roots", len(roots))
	})
	n.kubectl("annotate", "pods", "--all", "--overwrite", "synced="+rand.Text())
}

// wantOnlyRoot demands that all which rests on the root knows that one alone.
func (n *namespace) wantOnlyRoot(text string) {
	n.t.Helper()
	report, root := caStatus(n.t), identity.FingerprintOf(must(identity.ParsePEM([]byte(text)))[0])
	if len(report.CA.Roots) != 1 || report.CA.Roots[0].Fingerprint != root || report.CA.Stage != "" || len(report.Replicas) < 2 || len(report.Proxies) < 2 {
		n.t.Errorf("%+v, with %+v", report, report.CA)
	}
	for _, proxy := range report.Proxies {
		if proxy.State != status.HolderNotRunning && (proxy.Root != root || !slices.Equal(proxy.Trusted, []identity.Fingerprint{root})) {
			n.t.Errorf("the root is %s, but: %+v", root, proxy)
		}
	}
	injector := get[admissionv1.MutatingWebhookConfiguration](n.t, "mutatingwebhookconfiguration", "clew-injector")
	validator := get[admissionv1.ValidatingWebhookConfiguration](n.t, "validatingwebhookconfiguration", "clew-validator")
	for _, held := range []string{n.roots(), string(injector.Webhooks[0].ClientConfig.CABundle), string(validator.Webhooks[0].ClientConfig.CABundle)} {
		if held != text {
			n.t.Errorf("a copy of the roots holds:\n%s", held)
		}
	}
}

func storedRoots(t *testing.T, secret string) string {
	t.Helper()
	return string(get[corev1.Secret](t, "-n", system, "secret", secret).Data["root-cert.pem"])
}

func TestPodsOutlastAChangeOfRoot(t *testing.T) {
	t.Cleanup(func() { purge(t) })
	install(t, "--set", "profile=minimal")
	n := newNamespace(t, "istio-injection: enabled")
	// It stands for a sidecar of Istio's, which will never follow.
	n.apply(`{apiVersion: v1, kind: Pod, metadata: {name: stranger, labels: {` + noSidecar + `}},
  spec: {terminationGracePeriodSeconds: 0, containers: [{name: istio-proxy, image: ` + appImage + `}]}}`)
	n.deploy(workload{name: "client"}, gracefulServer())
	n.program(strict, everyRequestShakesHands)
	client, first := n.pod("client"), storedRoots(t, "istio-ca-secret")
	// Earlier tests' pods may still be ending.
	skip := []string{"--skip", n.name + "/stranger"}
	for _, other := range get[corev1.NamespaceList](t, "namespaces").Items {
		if other.Name != n.name {
			skip = append(skip, "--skip", other.Name+"/*")
		}
	}

	t.Log("Clew's own root, with an interruption at each stage")
	client.underLoad(func() {
		rotateUntil(t, rotation.Trust)
		n.hurryKubelet()
		eventually(t, func() error {
			text := clew(t, "ca", "status")
			return unless(strings.Contains(text, "stage 1 of 3") && strings.Contains(text, n.name+"/stranger has a proxy that this control plane does not serve"), "%s", text)
		})
		eventually(t, func() error { // at first, it may wait for an earlier test's namespace
			stuck := try("", "clew", "ca", "rotate", "--timeout=1s")
			stuck.fails(t, "gave up waiting")
			return unless(strings.Contains(stuck.messages, "--skip"), "%s", stuck.messages)
		})
		rotateUntil(t, rotation.Reissue, skip...)
		try("", "clew", "ca", "rotate", "--abort").fails(t, "can only be finished")
		n.deploy(workload{name: "late"})
		n.wantMutualTLS(n.pod("late").reach("http://server/"), "late")
		rotateUntil(t, rotation.Drop, skip...)

		other := make(chan result)
		go func() { other <- try("", "clew", append([]string{"ca", "rotate"}, skip...)...) }()
		clew(t, append([]string{"ca", "rotate"}, skip...)...)
		(<-other).must(t)
	})
	second := storedRoots(t, "istio-ca-secret")
	if n.wantOnlyRoot(second); second == first {
		t.Error("the root is the same")
	}

	t.Log("a cacerts whose key does not match, and replicas that start beside it")
	root := newCertificate(nil, "root")
	intermediate := newCertificate(root, "intermediate")
	folder := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("ca-cert.pem", intermediate.certificatePEM())
	write("root-cert.pem", root.certificatePEM())
	write("ca-key.pem", root.keyPEM())
	const cause = "ca-key.pem is not the key of ca-cert.pem"
	try("", "clew", "ca", "rotate", "--from", folder).fails(t, folder, cause)
	client.underLoad(func() {
		kubectl(t, "-n", system, "create", "secret", "generic", "cacerts", "--from-file", folder)
		wantParts(t, awaitEvent(t, system, "cacerts", "CARefused"), cause)
		kubectl(t, "-n", system, "rollout", "restart", "deployment/clew-control")
		awaitRollout(t, system, "deployment/clew-control")
		wantParts(t, kubectl(t, "-n", system, "logs", pods(t, system, "app=clew-control")[0].Name), "the one in use stays", cause)
		eventually(t, func() error {
			refused := try("", "clew", "ca", "status")
			return unless(refused.err != nil && strings.Contains(refused.out, cause), "%s%s", refused.out, refused.messages)
		})
		if n.roots() != second {
			t.Errorf("the namespace trusts:\n%s", n.roots())
		}

		t.Log("the user's own CA")
		write("ca-key.pem", intermediate.keyPEM())
		rotateUntil(t, rotation.Trust, "--from", folder)
		n.hurryKubelet()
		clew(t, append([]string{"ca", "rotate", "--from", folder}, skip...)...)
	})
	t.Log(clew(t, "ca", "status"))
	if n.wantOnlyRoot(root.certificatePEM()); storedRoots(t, "cacerts") != root.certificatePEM() {
		t.Error("cacerts does not hold the new CA")
	}
	n.pod("late").want("http://server/", http.StatusOK)
	for _, p := range pods(t, n.name, "workload") {
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if c.RestartCount > 0 {
				t.Errorf("%s of %s has restarted", c.Name, p.Name)
			}
		}
	}
}
