//go:build e2e

package e2e

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/doctor"
	"github.com/clewmesh/clew/test/e2e/remote"
)

const nodeProxyPods = "app=clew-ambient"

func nodeProxy(t *testing.T) pod {
	t.Helper()
	found := pods(t, system, nodeProxyPods)
	if len(found) != 1 {
		t.Fatalf("there are %d node proxies", len(found))
	}
	return pod{found[0], t}
}

// The second node has no kubelet, and no label that would bring it the DaemonSets' pods.
func ambientNodeIdentity(t *testing.T, n *namespace) {
	control := &namespace{t, system}
	bound := func(name, account string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: second, serviceAccountName: %s, containers: [{name: app, image: %s}]}}", name, account, appImage)
	}
	t.Cleanup(func() {
		n.kubectl("delete", "pod", "far", "--force", "--ignore-not-found")
		control.kubectl("delete", "pod", "far-proxy", "--force", "--ignore-not-found")
		kubectl(t, "delete", "node", "second", "--ignore-not-found")
	})
	n.apply("{apiVersion: v1, kind: Node, metadata: {name: second}}", workload{name: "far"}.account(), bound("far", "far"))
	control.apply(bound("far-proxy", "clew-ambient"))
	here, there := control.podToken(nodeProxy(t), "istio-ca"), control.podToken(control.podNamed("far-proxy"), "istio-ca")
	near, far := n.pod("client"), n.podNamed("far")

	for token, own := range map[string]pod{here: near, there: far} {
		eventually(t, func() error {
			issued, err := n.sign(token, own)
			if err != nil {
				return err
			}
			got := fmt.Sprint(must(x509.ParseCertificate(issued.Certificate[0])).URIs)
			return unless(got == "["+n.identity(own.Spec.ServiceAccountName)+"]", "the certificate of %s is for %s", own.Name, got)
		})
	}
	for name, c := range map[string]struct {
		token string
		pod   pod
	}{
		"a pod of the second node":     {here, far},
		"a pod of the first node":      {there, near},
		"a pod with a sidecar":         {here, n.pod("sidecar")},
		"a pod that has opted out":     {here, n.pod("outsider")},
		"with a token bound to no pod": {control.token("clew-ambient", "--audience=istio-ca"), near},
		"with a neighbour's token":     {n.podToken(n.pod("server"), "istio-ca"), near},
	} {
		if _, err := n.sign(c.token, c.pod); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// wantMeshed waits until the shared namespace's pods call each other with mutual TLS.
func (n *namespace) wantMeshed() {
	n.t.Helper()
	n.pod("client").reachAs(n.identity("client"), "http://server/")
	n.pod("sidecar").reachAs(n.identity("sidecar"), "http://server/")
}

func ambientUpgrade(t *testing.T, n *namespace) {
	n.program(strict)
	n.wantMeshed()
	client, server, old := n.pod("client"), n.pod("server"), nodeProxy(t)
	n.pod("sidecar").underLoad(func() {
		client.underLoad(func() {
			clew(t, "upgrade", "--set", "components.ztunnel.tag=e2e-next")
			kubectl(t, "-n", system, "wait", "--for=delete", "pod/"+old.Name, timeout)
		}, "http://sidecar/", tcpURL("server"))
	})
	wantParts(t, nodeProxy(t).Spec.Containers[0].Image, ":e2e-next")
	n.wantUndisturbed(client, server)
}

func ambientAgentRestart(t *testing.T, n *namespace) {
	client, server := n.pod("client"), n.pod("server")
	client.underLoad(func() {
		kubectl(t, "-n", system, "delete", "pod", "-l", agentPods, timeout)
		// This one starts while there may be no agent, and fails if its first call is not captured.
		n.deployAmbient(workload{name: "late", container: `args: [-first, "http://server/late"]`})
	})
	if late := n.pod("late").Status.ContainerStatuses[0]; late.RestartCount > 0 {
		t.Errorf("the new pod's first call failed: %+v", late)
	}
	n.pod("outsider").want("http://server/", 0)
	n.wantUndisturbed(client, server)
}

func ambientProxyKilled(t *testing.T, n *namespace) {
	place := func(selector string) {
		kubectl(t, "-n", system, "patch", "daemonset", "clew-ambient", "--type=merge", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"elsewhere": `+selector+`}}}}}`)
	}
	// No policy refuses any of these calls.
	n.kubectl("delete", "peerauthentication", "default")
	client, server, outsider := n.pod("client"), n.pod("server"), n.pod("outsider")
	calls := [][2]pod{{client, outsider}, {client, server}, {outsider, server}, {n.pod("sidecar"), server}}
	url := func(to pod, path string) string { return "http://" + to.Labels["app"] + path }
	for _, call := range calls {
		call[0].reach(url(call[1], "/"))
	}

	killed := nodeProxy(t)
	onNode(t, "", "ctr tasks kill -s KILL "+strings.TrimPrefix(killed.Status.ContainerStatuses[0].ContainerID, "containerd://"))
	place(`"yes"`) // so that it stays away
	kubectl(t, "-n", system, "wait", "--for=delete", "pod/"+killed.Name, timeout)
	for _, call := range calls {
		if reply := call[0].call(url(call[1], "/unguarded")); reply.Status == http.StatusOK {
			t.Errorf("%s got through to %s", call[0].Name, call[1].Name)
		}
	}
	client.want(tcpURL(outsider.Status.PodIP), 0)
	outsider.want(tcpURL(server.Status.PodIP), 0)
	toDoctor(t, "-n", n.name).finds(doctor.NodeProxy, doctor.NotReady, "nodeSelector leaves out", client.Name)

	place("null")
	n.wantMeshed()
	for _, receiver := range []pod{server, outsider} {
		if seen := ask[remote.Echo](receiver, remote.SeenPath, "/unguarded"); seen.Pod != "" {
			t.Errorf("%s received %+v", receiver.Name, seen)
		}
	}
	n.wantUndisturbed(client, server)
}

// wantReleased demands that the shared namespace's ambient pods are unmarked, and speak plain text.
func (n *namespace) wantReleased() {
	n.t.Helper()
	if marked := n.kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.annotations}"); strings.Contains(marked, "ambient") {
		n.t.Errorf("pods are still annotated: %s", marked)
	}
	for _, caller := range []string{"client", "outsider", "sidecar"} {
		if reply := n.pod(caller).want("http://server/", http.StatusOK); reply.Echo.Caller() != "" {
			n.t.Errorf("%s called as %s", caller, reply.Echo.Caller())
		}
	}
}

func ambientTurnedOffAndOn(t *testing.T, n *namespace) {
	client, server := n.pod("client"), n.pod("server")
	clew(t, "upgrade", "--set", "components.ztunnel.enabled=false")
	n.wantReleased()

	visit := toDoctor(t, "-n", n.name)
	visit.paste(visit.finds(doctor.Ambient, doctor.AmbientOff, client.Name))
	n.awaitCaptured(true, "client", "server")
	n.wantMeshed()
	n.wantUndisturbed(client, server)
}

func ambientUninstall(t *testing.T, n *namespace) {
	client, server := n.pod("client"), n.pod("server")
	n.program(strict)
	clew(t, "uninstall", "-y")
	n.wantReleased()
	n.deploy(workload{name: "afterwards"})
	n.wantUndisturbed(client, server)
	if left := onNode(t, "", "ls -A /etc/cni/net.d /opt/cni/bin; cat "+networkFile); strings.Contains(left, "clew") {
		t.Errorf("the node has kept:\n%s", left)
	}
}
