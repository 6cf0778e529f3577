package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/kube"
)

func (c *cluster) remove(revision kube.Revision, purge bool) (*Removal, error) {
	removal, err := c.PlanRemoval(c.t.Context(), kube.Installation{Namespace: "istio-system", Revision: revision}, purge)
	if err != nil {
		return nil, err
	}
	return removal, c.Remove(c.t.Context(), removal)
}

func (c *cluster) uninstall(revision kube.Revision, purge bool) *Removal {
	c.t.Helper()
	removal, err := c.remove(revision, purge)
	c.must(err)
	return removal
}

// running returns a cluster with Clew, what a control plane makes, and a pod with a sidecar.
func running(t *testing.T, assignments ...string) *cluster {
	c := newCluster(t)
	c.must(c.install(assignments...))
	const mounts = "spec: {volumes: [{configMap: {name: istio-ca-root-cert}}]}"
	c.add(
		"{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: istio-ca-secret}}",
		"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: istio-system, name: clew-control}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: istio-ca-root-cert}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: istio-ca-root-cert}}",
		"{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: web, annotations: {clew/revision: default}}, "+mounts+"}",
		"{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: done, annotations: {clew/revision: default}}, status: {phase: Succeeded}, "+mounts+"}",
	)
	c.writes = nil
	return c
}

// left returns the keys of all but pods and CRDs, and the number of CRDs.
func (c *cluster) left() (keys []string, definitions int) {
	for _, key := range c.keys() {
		if strings.HasPrefix(key, "customresourcedefinitions/") {
			definitions++
		} else if !strings.HasPrefix(key, "pods/") {
			keys = append(keys, key)
		}
	}
	return keys, definitions
}

func TestUninstallingKeepsResourcesAndTheCAUntilAPurge(t *testing.T) {
	c := running(t)
	c.add("{apiVersion: v1, kind: Pod, metadata: {namespace: istio-system, name: own, labels: {clew/gateway: istio-ingressgateway}, annotations: {clew/revision: default}}}")
	removal := c.uninstall("", false)
	if c.writes[0] != "delete "+injector || !slices.Equal(removal.Sidecars, []string{"shop/web"}) {
		t.Errorf("the first write was %q, and the sidecars are %q", c.writes[0], removal.Sidecars)
	}
	c.wrote("delete "+control, "delete configmaps/default/istio-ca-root-cert", "delete leases/istio-system/clew-control", "delete clusterrolebindings//clew-control")
	want := []string{"configmaps/shop/istio-ca-root-cert", "namespaces//default", "namespaces//istio-system", "secrets/istio-system/istio-ca-secret"}
	if keys, definitions := c.left(); !slices.Equal(keys, want) || definitions == 0 {
		t.Errorf("left %q and %d CRDs", keys, definitions)
	}

	delete(c.objects, "pods/shop/web")
	delete(c.objects, "pods/istio-system/own")
	c.uninstall("", true)
	if keys, definitions := c.left(); !slices.Equal(keys, []string{"namespaces//default"}) || definitions != 0 {
		t.Errorf("a purge left %q and %d CRDs", keys, definitions)
	}
}

func TestAnUninstallInterruptedAtAnyWriteIsFinishedByRunningItAgain(t *testing.T) {
	whole := running(t, noCRDs)
	whole.uninstall("", true)
	for i := range whole.writes {
		c := running(t, noCRDs)
		c.intercept = failAfter(c, i)
		if _, err := c.remove("", true); err == nil {
			t.Fatalf("write %d did not fail", i)
		}
		c.intercept = nil
		c.uninstall("", true)
		if diff := cmp.Diff(whole.keys(), c.keys()); diff != "" {
			t.Errorf("after an interruption at %s:\n%s", whole.writes[i], diff)
		}
	}
}

func TestUninstallingMindsOtherRevisions(t *testing.T) {
	c := running(t, noCRDs)
	before := c.keys()
	c.must(c.install(noCRDs, "revision=canary", "profile=minimal"))
	c.writes = nil
	_, err := c.remove("canary", true)
	c.refuses(err, "which other revisions need; first uninstall: default")
	_, err = c.remove("canry", false)
	c.refuses(err, "revision canry is not installed; with --revision, name one of: canary, default")
	c.uninstall("canary", false)
	if diff := cmp.Diff(before, c.keys()); diff != "" {
		t.Error(diff)
	}
}

func TestAPurgeSparesWhatIsNotClewsAlone(t *testing.T) {
	c := running(t, noCRDs)
	c.add("{apiVersion: v1, kind: Pod, metadata: {namespace: istio-system, name: prometheus}}")
	if removal := c.uninstall("", true); c.objects["namespaces//istio-system"] == nil || !slices.Equal(removal.Spared, []string{"istio-system"}) {
		t.Errorf("a namespace with another's pod: spared %q", removal.Spared)
	}

	c = newCluster(t, "{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: cacerts}}")
	if removal := c.uninstall("", true); !removal.IsEmpty() || len(c.writes) > 0 {
		t.Errorf("a cluster that never had Clew: %q", c.writes)
	}
}

func TestOnlyAPurgeRemovesGatewayClassesAndOnlyClews(t *testing.T) {
	c := running(t)
	c.add(
		"{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: clew, labels: {app.kubernetes.io/managed-by: clew}}}",
		"{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: istio}}",
	)
	for _, purge := range []bool{false, true} {
		c.uninstall("", purge)
		if made, found := c.objects["gatewayclasses//clew"], c.objects["gatewayclasses//istio"]; (made == nil) != purge || found == nil {
			t.Errorf("with purge %t, these are left: %q", purge, c.keys())
		}
	}
}
