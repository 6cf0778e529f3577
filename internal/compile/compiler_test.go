package compile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

// manyServices returns a mesh in which the first of the services gives the weight to its own pod.
func manyServices(services, weight int) (documents []string) {
	for i := range services {
		name := fmt.Sprintf("ns%d/svc%d", i/5, i)
		documents = append(documents, configtest.App(name),
			configtest.Object("DestinationRule", name, fmt.Sprintf("host: svc%d, subsets: [{name: v1}]", i)),
			configtest.Object("VirtualService", name, fmt.Sprintf(
				"hosts: [svc%d], http: [{route: [{destination: {host: svc%[1]d}, weight: %d}, {destination: {host: svc%[1]d, subset: v1}, weight: 1}]}]", i, weight)))
		weight = 1
	}
	return documents
}

func changedNames(change plan.Change) (names []string) {
	for _, entry := range change.Put {
		names = append(names, entry.Name.String())
	}
	for _, name := range change.Remove {
		names = append(names, "without "+name.String())
	}
	slices.Sort(names)
	return names
}

func TestAWeightChangeCostsTheSameInAMeshOfAnySize(t *testing.T) {
	var work []int
	for _, services := range []int{10, 200} {
		c := New()
		apply(t, c, manyServices(services, 1)...)
		out := apply(t, c, manyServices(services, 9)...)
		if diff := cmp.Diff([]string{"mesh host/svc0.ns0.svc.cluster.local"}, changedNames(out.Change)); diff != "" {
			t.Errorf("with %d services, the change is not just the one host:\n%s", services, diff)
		}
		work = append(work, out.Work)
	}
	if work[0] != work[1] || work[0] == 0 {
		t.Errorf("functions run for 10 and for 200 services: %v", work)
	}
}

func TestEditingACommentDoesNothing(t *testing.T) {
	c := New()
	apply(t, c, manyServices(5, 1)...)
	if out := apply(t, c, append([]string{"# every line moves down"}, manyServices(5, 1)...)...); out.Work != 0 || !out.Change.Empty() {
		t.Errorf("%d functions ran, and changed %v", out.Work, changedNames(out.Change))
	}
}

func TestANewPodChangesOnlyItsOwnLayerAndItsServicesEndpoints(t *testing.T) {
	c := New()
	apply(t, c, manyServices(10, 1)...)
	out := apply(t, c, append(manyServices(10, 1), configtest.Pod("ns0/more", "app: svc1"))...)
	if diff := cmp.Diff([]string{"mesh endpoints/svc1.ns0.svc.cluster.local", "workload/ns0/more workload"}, changedNames(out.Change)); diff != "" {
		t.Error(diff)
	}
}

func TestNamespacesThatSeeTheSameMeshShareIt(t *testing.T) {
	for layer := range apply(t, New(), manyServices(20, 1)...).Plan.Layers() {
		if layer != "mesh" && !strings.HasPrefix(string(layer), "workload/") {
			t.Errorf("the layer %s holds a copy of what all see", layer)
		}
	}
}

func TestAPolicyGoesOnlyToTheWorkloadsThatItSelects(t *testing.T) {
	set := apply(t, New(), configtest.App("web"), configtest.App("vault"),
		configtest.Object("AuthorizationPolicy", "guard", "selector: {matchLabels: {app: vault}}, rules: [{to: [{operation: {paths: [/secret-path]}}]}]")).Plan
	var holders []plan.Layer
	for layer := range set.Layers() {
		for shard := range set.Shards(layer) {
			for entry := range set.Entries(shard) {
				if bytes.Contains(entry.Encoded, []byte("/secret-path")) {
					holders = append(holders, layer)
				}
			}
		}
	}
	if diff := cmp.Diff([]plan.Layer{"workload/shop/vault"}, holders); diff != "" {
		t.Error(diff)
	}
}
