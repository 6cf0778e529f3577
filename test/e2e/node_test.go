//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/test/e2e/remote"
)

const (
	agentPods   = "app=clew-node"
	networkFile = "/etc/cni/net.d/10-testcluster.conflist"
	// confinedApp passes PodSecurity's restricted by itself, with nothing set on its pod.
	confinedApp = readiness + `, securityContext: {runAsUser: 1000, runAsNonRoot: true, allowPrivilegeEscalation: false,
		capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`
)

// onNode runs a shell command on the node itself.
func onNode(t *testing.T, input, command string) string {
	t.Helper()
	return try(input, "../cluster/cluster", "node", "sh", "-c", command).must(t)
}

func agentMetrics(t *testing.T) string {
	t.Helper()
	return fetch("http://" + pods(t, system, agentPods)[0].Status.PodIP + ":15014/metrics").Text
}

func (n *namespace) awaitEvent(reason string, parts ...string) {
	n.t.Helper()
	var said string
	eventually(n.t, func() error {
		said = n.kubectl("get", "events", "--field-selector=reason="+reason, "-o", "jsonpath={.items[*].involvedObject.name} {.items[*].message}")
		return unless(strings.TrimSpace(said) != "", "there is no Event %s", reason)
	})
	wantParts(n.t, said, parts...)
}

// Its parts share one installation of the agent, and run in order.
func TestPodsUnderTheNodeAgent(t *testing.T) {
	readNetwork := func() string { return onNode(t, "", "cat "+networkFile) }
	writeNetwork := func(text string) { onNode(t, text, "cat >"+networkFile) }
	nodeFiles := func() string { return onNode(t, "", "ls -A /etc/cni/net.d /opt/cni/bin; cat "+networkFile) }
	network, filesBefore := readNetwork(), nodeFiles()
	if strings.Contains(filesBefore, "clew-node") {
		t.Fatalf("an earlier test has left the plugin on the node:\n%s", filesBefore)
	}
	t.Cleanup(func() { writeNetwork(network) })
	install(t, "--set", "components.cni.enabled=true")
	chained := readNetwork()
	wantParts(t, chained, `"type":"clew-node"`)

	restricted := newNamespace(t, "istio-injection: enabled, pod-security.kubernetes.io/enforce: restricted")
	restricted.deploy(workload{name: "server", container: confinedApp})
	restricted.program(strict)
	// An app that is not captured cannot make this call, and fails.
	caller := func(name string) workload {
		return workload{name: name, container: confinedApp + `, args: [-first, "http://server/` + name + `"]`}
	}
	wantCapturedFromTheStart := func(n *namespace, name string) {
		n.t.Helper()
		p := n.pod(name)
		n.wantMutualTLS(p.reach("http://server/"), name)
		for _, c := range append(p.Status.InitContainerStatuses, p.Status.ContainerStatuses...) {
			if c.RestartCount > 0 {
				n.t.Errorf("%s of %s has restarted", c.Name, name)
			}
		}
	}
	part := func(name string, test func(*testing.T, *namespace)) {
		t.Run(name, func(t *testing.T) { test(t, &namespace{t, restricted.name}) })
	}

	part("capture in a restricted namespace", func(t *testing.T, n *namespace) {
		plain := caller("plain")
		plain.annotations = sidecarKinds()["plain"] + `, proxy.istio.io/config: "proxyMetadata: {ISTIO_META_DNS_CAPTURE: 'true'}"`
		n.program(resource("ServiceEntry", "alias", "hosts: [alias.example], ports: [{name: http, number: 80, protocol: HTTP}], resolution: STATIC, location: MESH_INTERNAL, workloadSelector: {labels: {app: none}}"))
		n.deploy(caller("native"), plain)
		wantCapturedFromTheStart(n, "native")
		wantCapturedFromTheStart(n, "plain")
		n.pod("plain").want("http://alias.example/", http.StatusServiceUnavailable) // it resolves, to no endpoint
		if reply := fetch(n.pod("server").url(remote.HTTPPort, "/")); reply.Status != 0 {
			t.Errorf("plain text got past the sidecar: %s", reply)
		}
		wantParts(t, agentMetrics(t), `clew_node_captures_total{by="plugin",result="ok"}`)
	})

	part("a class with an overhead", func(t *testing.T, n *namespace) {
		n.apply(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: crun-by-node}, handler: crun, overhead: {podFixed: {cpu: 10m, memory: 7Mi}}}`)
		defer n.kubectl("delete", "runtimeclass", "crun-by-node")
		w := caller("sandboxed")
		n.apply(w.account(), strings.Replace(w.deployment(), "serviceAccountName:", "runtimeClassName: crun-by-node, serviceAccountName:", 1))
		n.awaitRollout("deployment/sandboxed")
		wantCapturedFromTheStart(n, "sandboxed")
		if spec := n.pod("sandboxed").Spec; fmt.Sprint(spec.InitContainers[0].Name, " ", spec.Overhead.Cpu(), spec.Overhead.Memory()) != "istio-validation 10m 7Mi" {
			t.Errorf("the pod starts with %s, and has the overhead %v", spec.InitContainers[0].Name, spec.Overhead)
		}
	})

	part("the file overwritten", func(t *testing.T, _ *namespace) {
		writeNetwork(network)
		eventually(t, func() error { return unless(readNetwork() == chained, "the file is not mended") })

		broken := strings.Replace(network, `"plugins": [`, `"plugins": [,`, 1)
		writeNetwork(broken)
		(&namespace{t, system}).awaitEvent("NotChained", "10-testcluster.conflist is left as it is: line 4")
		kubectl(t, "-n", system, "wait", "--for=condition=Ready=false", "pod", "-l", agentPods, timeout)
		if now := readNetwork(); now != broken {
			t.Errorf("the broken file has become:\n%s", now)
		}
		writeNetwork(network)
		kubectl(t, "-n", system, "wait", "--for=condition=Ready", "pod", "-l", agentPods, timeout)
		eventually(t, func() error { return unless(readNetwork() == chained, "the file is not mended") })
	})

	part("a pod that starts before the agent", func(t *testing.T, n *namespace) {
		place := func(selector string) {
			kubectl(t, "-n", system, "patch", "daemonset", "clew-node", "--type=merge", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"elsewhere": `+selector+`}}}}}`)
		}
		place(`"yes"`)
		kubectl(t, "-n", system, "wait", "--for=delete", "pod", "-l", agentPods, timeout)
		early := caller("early")
		n.apply(early.account(), early.deployment())
		// The plugin is still chained, with nobody to answer it.
		n.deploy(workload{name: "outsider", labels: noSidecar, container: confinedApp})
		eventually(t, func() error {
			said := n.try("logs", "deployment/early", "-c", "istio-validation")
			return unless(strings.Contains(said.out, "held back"), "%s%s", said.out, said.messages)
		})
		held := n.pod("early")
		if held.Status.Phase != corev1.PodPending || held.Status.InitContainerStatuses[1].State.Waiting == nil {
			t.Errorf("the pod has gone on: %v", held.Status)
		}

		place("null")
		n.awaitRollout("deployment/early")
		wantCapturedFromTheStart(n, "early")
		n.awaitEvent("Repaired", held.Name)
		if repaired := n.pod("early"); repaired.UID != held.UID {
			t.Errorf("%s was replaced by %s", held.Name, repaired.Name)
		}
	})

	part("its rights", func(t *testing.T, n *namespace) {
		as := "--as=system:serviceaccount:" + system + ":clew-node"
		n.kubectl("get", "pods", as)
		victim := "pod/" + n.pod("server").Name
		n.try("delete", victim, as).fails(t, "Forbidden")
		for _, right := range []string{"patch pods", "update pods", "create pods", "patch pods --subresource=status", "create pods --subresource=eviction", "get secrets"} {
			if answer := n.try(append([]string{"auth", "can-i", as}, strings.Fields(right)...)...).out; answer != "no\n" {
				t.Errorf("%s: %q", right, answer)
			}
		}
	})

	part("turned off", func(t *testing.T, n *namespace) {
		wantParts(t, try("", "clew", installArgs()...).messages, "DaemonSet istio-system/clew-node: removed", "restart them")
		if after := nodeFiles(); after != filesBefore {
			t.Errorf("the node has gone from\n%s\nto\n%s", filesBefore, after)
		}
		n.wantMutualTLS(n.pod("native").reach("http://server/"), "native")
		n.deploy(workload{name: "afterwards", labels: noSidecar, container: confinedApp})
	})
}
