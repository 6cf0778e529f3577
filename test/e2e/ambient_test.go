//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/test/e2e/remote"
)

const (
	modeLabel   = "istio.io/dataplane-mode"
	inAmbient   = modeLabel + ": ambient"
	notAmbient  = modeLabel + ": none"
	withSidecar = `sidecar.istio.io/inject: "true"`
)

// TestAmbient has one installation. The parts that leave it alone run side by side, and then those
// that disturb it, in order.
func TestAmbient(t *testing.T) {
	t.Cleanup(func() { clew(t, "uninstall", "-y") })
	clew(t, "uninstall", "-y") // only a first install says how to join
	said := install(t, "--set", "profile=ambient", "--set", "components.ingressGateways[0].enabled=true")
	wantParts(t, said, "label it "+modeLabel+"=ambient; its pods need no restart")
	t.Run("traffic", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"joining and leaving":   ambientJoiningAndLeaving,
			"routes and policies":   ambientRoutesAndPolicies,
			"a waypoint":            ambientWaypoint,
			"sidecars and gateways": ambientBesideOtherProxies,
			"new pods":              ambientNewPods,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})

	shared := newNamespace(t, inAmbient)
	shared.deployAmbient(workload{name: "client"}, workload{name: "server"}, workload{name: "outsider", labels: notAmbient}, workload{name: "sidecar", labels: withSidecar})
	for _, part := range []struct {
		name string
		test func(*testing.T, *namespace)
	}{
		{"another node's identity", ambientNodeIdentity},
		{"an upgrade under load", ambientUpgrade},
		{"the agent restarted", ambientAgentRestart},
		{"the proxy killed", ambientProxyKilled},
		{"turned off and on", ambientTurnedOffAndOn},
		{"uninstalled", ambientUninstall},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.test(t, &namespace{t, shared.name}) }) {
			break // the next would not find the installation as it needs it
		}
	}
}

// steerable has the kubelet probe a workload's control port. The test, which is root on the node,
// then reaches that port as the kubelet does, whatever becomes of the pod's other traffic.
func steerable(w workload) workload {
	w.container = entries(readiness, w.container, fmt.Sprintf("livenessProbe: {tcpSocket: {port: %d}, timeoutSeconds: 10}", remote.ControlPort))
	return w
}

// deployAmbient also waits for the capture of each workload that has no labels to say otherwise.
func (n *namespace) deployAmbient(workloads ...workload) {
	n.t.Helper()
	var all []workload
	for _, w := range workloads {
		all = append(all, steerable(w))
	}
	n.deploy(all...)
	for _, w := range workloads {
		if w.labels != notAmbient && w.labels != withSidecar {
			n.awaitCaptured(true, w.name)
		}
	}
}

// awaitCaptured waits until the pods of some workloads are marked as captured, or are not.
func (n *namespace) awaitCaptured(want bool, workloads ...string) {
	n.t.Helper()
	for _, name := range workloads {
		eventually(n.t, func() error {
			p := n.pod(name)
			ours, istios := p.Annotations[kube.CapturedAnnotation] == "default", p.Annotations["ambient.istio.io/redirection"] == "enabled"
			return unless(ours == want && istios == want, "%s has the annotations %v", p.Name, p.Annotations)
		})
	}
}

// reachAs waits until a request arrives with an identity or, for "", in plain text. Callers learn
// that a pod has joined or left a moment after it is marked.
func (p pod) reachAs(identity, url string) (reply remote.Reply) {
	p.t.Helper()
	eventually(p.t, func() error {
		reply = p.call(url)
		return unless(reply.Status == http.StatusOK && reply.Echo.Caller() == identity, "%s from %s, as %q: %s", url, p.Name, identity, reply)
	})
	return reply
}

// wantUndisturbed demands that pods are the same as they were, ready, and have restarted nothing.
func (n *namespace) wantUndisturbed(before ...pod) {
	n.t.Helper()
	for _, was := range before {
		now := n.podNamed(was.Name)
		if app := now.Status.ContainerStatuses[0]; now.UID != was.UID || app.ContainerID != was.Status.ContainerStatuses[0].ContainerID || !app.Ready {
			n.t.Errorf("%s has become %+v", was.Name, now.Status)
		}
	}
}
