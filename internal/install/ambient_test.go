package install

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/clewmesh/clew/internal/kube"
)

const (
	ambient       = "profile=ambient"
	nodeProxies   = "daemonsets/istio-system/clew-ambient"
	capturedPod   = `{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: web, annotations: {clew/ambient: default, ambient.istio.io/redirection: enabled, own: kept}}}`
	controlRights = "clusterroles//clew-control"
	captured      = "pods/default/web"
)

func (c *cluster) wantUnmarked() {
	c.t.Helper()
	if left := c.objects[captured].GetAnnotations(); len(left) != 1 || left["own"] != "kept" {
		c.t.Errorf("the pod has the annotations %v", left)
	}
}

func TestTheNodeProxyComesAfterAllThatItNeeds(t *testing.T) {
	c := newCluster(t, critical)
	c.must(c.install(noCRDs, ambient))
	c.wrote("apply "+daemons, "apply deployments/istio-system/clew-control", "apply "+nodeProxies)
}

func TestAmbientModeIsOnInOnePlaceOnly(t *testing.T) {
	istios := func(name, label string) string {
		return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: default, name: " + name + "}, spec: {template: {metadata: {labels: {" + label + "}}}}}"
	}
	agentSettings := func(on string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: istio-cni-config}, data: {AMBIENT_ENABLED: "` + on + `"}}`
	}
	c := newCluster(t, critical, istios("ztunnel", "app: ztunnel"))
	c.refuses(c.install(noCRDs, ambient), "Istio's ztunnel runs as default/ztunnel")

	c = newCluster(t, critical, istios("istio-cni-node", "k8s-app: istio-cni-node"), agentSettings("true"))
	c.refuses(c.install(noCRDs, ambient), "default/istio-cni-node runs in ambient mode")
	c.add(agentSettings("false"))
	c.must(c.install(noCRDs, ambient))
	c.must(c.install(noCRDs, ambient, "tag=next"))
	c.refuses(c.install(noCRDs, ambient, "revision=canary"), "clew upgrade --revision default --set components.ztunnel.enabled=false")
}

func TestTheNodeProxyNeedsAPrivilegedNamespaceWhereverTheAgentIs(t *testing.T) {
	c := newCluster(t, critical, "{apiVersion: v1, kind: Namespace, metadata: {name: istio-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	c.refuses(c.install(noCRDs, ambient, "components.cni.namespace=default"), "refuses the node proxy")
	c.add("{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}")
	c.must(c.install(noCRDs, ambient, "components.cni.namespace=default"))
	c.must(c.install(noCRDs, ambient, "components.cni.namespace=default"))
}

func TestTurningAmbientModeOffReleasesPodsBeforeTheirProxyGoes(t *testing.T) {
	for agentsFate, assignments := range map[string][]string{"apply ": {noCRDs, withAgent}, "delete ": {noCRDs}} {
		c := newCluster(t, critical, capturedPod)
		c.must(c.install(noCRDs, ambient))
		c.must(c.install(assignments...))
		c.wrote("apply "+controlRights, "patch "+captured, agentsFate+daemons, "delete "+nodeProxies)
		c.wantUnmarked()
		if said := strings.Join(c.output, "\n"); strings.Contains(said, "restart them") != (agentsFate == "delete ") {
			t.Errorf("after %sof the agent, it says:\n%s", agentsFate, said)
		}
	}
}

func TestUninstallKeepsTheNodeProxyUntilTheAgentHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, critical, capturedPod)
		c.must(c.install(noCRDs, ambient))
		uninstall := func() error {
			removal, err := c.PlanRemoval(t.Context(), kube.Installation{}, false)
			c.must(err)
			c.writes = nil
			return c.Remove(t.Context(), removal)
		}
		c.stuck = []string{daemons}
		if err := uninstall(); err == nil || c.objects[nodeProxies] == nil {
			t.Fatalf("the agent is stuck, and the uninstall has come to %v after %q", err, c.writes)
		}
		c.wrote("apply "+controlRights, "patch "+captured, "delete "+daemons)
		if rights := fmt.Sprint(c.objects[controlRights]); strings.Contains(rights, "resources:[pods] verbs:[patch]") || !strings.Contains(rights, "tokenreviews") {
			t.Errorf("the control plane has the rights %s", rights)
		}
		c.stuck = nil
		c.must(uninstall())
		c.wrote("delete "+daemons, "delete "+nodeProxies, "delete deployments/istio-system/clew-control")
		c.wantUnmarked()
	})
}
