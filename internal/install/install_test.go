package install

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/clewmesh/clew/internal/install/manifest"
)

const (
	control  = "deployments/istio-system/clew-control"
	gateway  = "deployments/istio-system/istio-ingressgateway"
	injector = "mutatingwebhookconfigurations//clew-injector"
	settings = "configmaps/istio-system/clew"
	// noCRDs spares the tests that are not about them most of their time.
	noCRDs = "components.base.enabled=false"
)

func TestTheWebhookAndGatewaysFollowAReadyControlPlane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.stuck = []string{control}
		if err := c.install(noCRDs); err == nil || !strings.Contains(err.Error(), "gave up on Deployment istio-system/clew-control after 5m0s: 0 of 1 new pods") {
			t.Fatal(err)
		}
		if c.objects[injector] != nil || c.objects[gateway] != nil {
			t.Errorf("went on past the control plane: %q", c.writes)
		}
		c.stuck = nil
		c.must(c.install())
		c.wrote("apply customresourcedefinitions//gateways.networking.istio.io", "apply "+settings, "apply "+control, "apply "+injector, "apply "+gateway)
	})
}

func TestAnInstallInterruptedAtAnyWriteIsFinishedByRunningItAgain(t *testing.T) {
	whole := newCluster(t)
	whole.must(whole.install(noCRDs))
	for i := range whole.writes {
		c := newCluster(t)
		c.intercept = failAfter(c, i)
		if c.install(noCRDs) == nil {
			t.Fatalf("write %d did not fail", i)
		}
		c.intercept = nil
		c.must(c.install(noCRDs))
		if diff := cmp.Diff(whole.keys(), c.keys()); diff != "" {
			t.Errorf("after an interruption at %s:\n%s", whole.writes[i], diff)
		}
	}
}

func failAfter(c *cluster, writes int) func(string, bool) *apierrors.StatusError {
	return func(_ string, dryRun bool) *apierrors.StatusError {
		if dryRun || len(c.writes) < writes {
			return nil
		}
		return apierrors.NewInternalError(errors.New("gone"))
	}
}

func TestWhatTheClusterWouldRefuseChangesNothing(t *testing.T) {
	c := newCluster(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}}")
	c.refuses(c.install("components.pilot.k8s.priorityClassName=hihg"), `needs the PriorityClass "hihg", which the cluster lacks; did you mean "high"?`)

	// The namespace is yet to be made, so the Service is tried in another.
	c.intercept = func(key string, _ bool) *apierrors.StatusError {
		if key != "services/default/istio-ingressgateway" {
			return nil
		}
		return apierrors.NewInvalid(serviceKind.GroupKind(), "x", field.ErrorList{field.Invalid(field.NewPath("spec", "clusterIP"), "x", "no address")})
	}
	const assignment = "components.ingressGateways[0].k8s.service.clusterIP=x"
	c.refuses(c.install(noCRDs, "components.ingressGateways[0].enabled=true", assignment),
		"--set "+assignment+`: the cluster refuses Service istio-system/istio-ingressgateway: spec.clusterIP: Invalid value: "x": no address`)
}

func TestPruningTakesOnlyTheRevisionsOwn(t *testing.T) {
	c := newCluster(t, `{apiVersion: v1, kind: Service, metadata: {namespace: default, name: derived, labels: {clew/installation: default},
		ownerReferences: [{name: x}]}}`)
	c.must(c.install(noCRDs, "revision=canary", "components.ingressGateways[0].name=other"))
	c.must(c.install(noCRDs))
	c.must(c.install(noCRDs, "profile=minimal"))
	removed := slices.DeleteFunc(c.writes, func(write string) bool { return !strings.HasPrefix(write, "delete") })
	want := []string{
		"delete horizontalpodautoscalers/istio-system/istio-ingressgateway", "delete poddisruptionbudgets/istio-system/istio-ingressgateway", "delete " + gateway,
		"delete services/istio-system/istio-ingressgateway", "delete serviceaccounts/istio-system/istio-ingressgateway-service-account",
	}
	if diff := cmp.Diff(want, removed); diff != "" {
		t.Error(diff)
	}
}

func TestEveryKindThatIsInstalledCanBeRemoved(t *testing.T) {
	m, err := request("components.pilot.k8s.replicaCount=2", withAgent, "values.global.platform=gke", "components.cni.namespace=cni").Manifest()
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range m.Objects {
		if ref := manifest.RefOf(object); object.Stage != manifest.Shared && !slices.Contains(ownedKinds, ref.Kind) {
			t.Errorf("%s would never be pruned", ref)
		}
	}
}

func TestAnUpgradeKeepsTheSettingsAndMovesTheTagUnlessPinned(t *testing.T) {
	c := newCluster(t)
	_, err := c.Amend(t.Context(), request())
	c.refuses(err, "this cluster has no Clew")
	c.must(c.install(noCRDs, "revision=blue", "hub=registry.example/a"))
	for i, step := range []struct {
		assignments []string
		image       string
		pinned      bool
	}{
		{nil, "registry.example/a/clew:v2", false},
		{[]string{"tag=1.20"}, "registry.example/a/clew:1.20", true},
		{nil, "registry.example/a/clew:1.20", true},
		{[]string{"tag=null"}, "registry.example/a/clew:v5", false},
	} {
		r := request(step.assignments...)
		r.Release.Version = fmt.Sprint("v", i+2)
		m, err := c.Amend(t.Context(), r)
		c.must(err)
		if m.Image != step.image || m.Pinned != step.pinned {
			t.Errorf("step %d: got %s (pinned: %v)", i, m.Image, m.Pinned)
		}
		c.must(c.apply(m, false))
	}
	if _, err := c.Amend(t.Context(), request("revision=green")); err == nil || !strings.Contains(err.Error(), "name one of: blue") {
		t.Errorf("a revision that is not there: %v", err)
	}
}

func TestPodsGetNoNewImageFromAnUpgradeThatFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.must(c.install(noCRDs))
		c.stuck = []string{control}
		if c.install(noCRDs, "tag=missing") == nil || slices.Contains(c.writes, "apply "+settings) || slices.Contains(c.writes, "apply "+gateway) {
			t.Errorf("went on past the control plane: %q", c.writes)
		}
	})
}

func TestReplicasAreLeftToAnAutoscaler(t *testing.T) {
	const off, two = "values.pilot.autoscaleEnabled=false", "values.pilot.replicaCount=2"
	c := newCluster(t)
	scale := func(replicas int64) {
		c.must(unstructured.SetNestedField(c.objects[control].Object, replicas, "spec", "replicas"))
		c.objects[control].SetResourceVersion("scaled")
	}
	expect := func(want int64, why string) {
		t.Helper()
		if got := replicasOf(c.objects[control]); got != want {
			t.Errorf("%s: %d replicas, want %d", why, got, want)
		}
	}
	c.must(c.install(noCRDs, two))
	expect(2, "a new Deployment starts at the minimum")

	c.intercept = func(key string, dryRun bool) *apierrors.StatusError {
		if key == control && !dryRun {
			scale(4)
		}
		return nil
	}
	c.must(c.install(noCRDs, two))
	expect(4, "the autoscaler acted between the installer's read and its write")

	c.intercept = nil
	c.must(c.install(noCRDs, two, off))
	expect(2, "autoscaling was turned off")
	c.wrote("delete horizontalpodautoscalers/istio-system/clew-control", "apply "+control)

	c.add(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: istio-system, name: own},
		spec: {scaleTargetRef: {kind: Deployment, name: clew-control}}}`)
	scale(9)
	c.must(c.install(noCRDs, two, off))
	expect(9, "the user has an autoscaler of their own")
}

func TestWaitingSaysWhyAndEndsSoonerWhenItIsHopeless(t *testing.T) {
	const (
		owned = `metadata: {namespace: istio-system, name: %s, uid: %[1]s, labels: {app: clew-control, istio.io/rev: default},
			annotations: {%s}, ownerReferences: [{uid: %q, controller: true}]}`
		set = "{apiVersion: apps/v1, kind: ReplicaSet, " + owned + "}"
		pod = "{apiVersion: v1, kind: Pod, " + owned + ", status: {%s}}"
	)
	for _, c := range []struct {
		status, why string
		after       time.Duration
	}{
		{"containerStatuses: [{image: a/b, state: {waiting: {reason: ErrImagePull}}}]", "ImagePullBackOff: the node cannot pull a/b", patience},
		{`containerStatuses: [{name: x, lastState: {terminated: {exitCode: 2, message: "a\nbad cacerts\n"}}}]`, "container x exited with 2: bad cacerts", patience},
		{"conditions: [{type: PodScheduled, status: 'False', message: no nodes}]", "not scheduled: no nodes", 5 * time.Minute},
		{"", "no volume", 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newCluster(t,
				fmt.Sprintf(set, "earlier", rolloutAnnotation+": '1'", ""), fmt.Sprintf(set, "latest", "", ""),
				fmt.Sprintf(pod, "broken", "", "earlier", "containerStatuses: [{state: {waiting: {reason: InvalidImageName}}}]"),
				fmt.Sprintf(pod, "fresh", "", "latest", c.status),
				"{apiVersion: v1, kind: Event, metadata: {namespace: istio-system, name: e}, message: no volume}")
			cluster.stuck = []string{control}
			start := time.Now()
			err := cluster.install(noCRDs)
			if err == nil || !strings.Contains(err.Error(), "fresh: "+c.why) || time.Since(start) != c.after {
				t.Errorf("after %s: %v; want %q after %s", time.Since(start), err, c.why, c.after)
			}
			if len(cluster.output) != 1 || !strings.Contains(cluster.output[0], c.why) {
				t.Errorf("want one line of progress, got %q", cluster.output)
			}
		})
	}
}

func TestAPodThatIsReadyForAMomentEndsNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.stuck = []string{control}
		start := time.Now()
		c.beforeRead = func(key string, live *object) {
			if looks := time.Since(start) / interval; key == control {
				live.Object["status"] = map[string]any{"replicas": int64(1), "updatedReplicas": int64(1)}
				if looks == 2 || looks >= 5 {
					c.must(unstructured.SetNestedField(live.Object, int64(1), "status", "availableReplicas"))
				}
			}
		}
		c.must(c.install(noCRDs))
		if took := time.Since(start); took != 6*interval {
			t.Errorf("it took %s, want %s", took, 6*interval)
		}
	})
}
