package provision

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
)

var always = []*kind{accountKind, deploymentKind, serviceKind}

func TestADeployerWithNothingToDoAsksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		if r.settle(); len(r.Actions()) > 0 {
			t.Errorf("with no Gateway: %v", r.Actions())
		}
		r.place(order(""))
		r.holds("edge-istio", always...)
		deployment := r.deployment()
		deployment.Status.ReadyReplicas++
		must(r.AppsV1().Deployments("shop").UpdateStatus(t.Context(), deployment, metav1.UpdateOptions{}))
		r.ClearActions()
		if r.place(order("")); len(r.Actions()) > 0 {
			t.Errorf("with the same order, and a new status: %v", r.Actions())
		}
	})
}

func TestDriftIsMendedAndWhatOthersAddStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		r.place(order(""))
		edited := r.deployment()
		edited.UID, edited.Spec.Replicas, edited.Spec.Template.Spec.Containers[0].Image = "stored", new(int32(4)), "other"
		must(r.AppsV1().Deployments("shop").Update(t.Context(), edited, metav1.UpdateOptions{FieldManager: "kubectl"}))
		if err := r.CoreV1().Services("shop").Delete(t.Context(), "edge-istio", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		r.settle()
		r.holds("edge-istio", always...)
		if spec := r.deployment().Spec; *spec.Replicas != 4 || spec.Template.Spec.Containers[0].Image == "other" {
			t.Errorf("%+v", spec)
		}
	})
}

func TestObjectsFollowTheInstallationTheParametersAndTheGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		r.place(order(withParameters))
		r.reported("does not exist")
		r.holds("edge-istio")

		r.configure(patches("horizontalPodAutoscaler", ""))
		r.configure(defaults("istio", "podDisruptionBudget", "spec: {minAvailable: 1}"))
		r.reported("")
		r.holds("edge-istio", kinds...)

		r.configure(patches("service", "nonsense"))
		r.reported("key service")
		r.holds("edge-istio", kinds...)

		r.configure(patches())
		r.configure(defaults("istio"))
		r.holds("edge-istio", always...)

		r.locked(func() { r.injector = injector("", "2") })
		if r.settle(); !strings.HasSuffix(r.deployment().Spec.Template.Spec.Containers[0].Image, ":2") {
			t.Error("an upgrade did not roll the pods")
		}

		r.place(order("metadata: {uid: second}"))
		if owners := r.deployment().OwnerReferences; len(owners) != 1 || owners[0].UID != "second" {
			t.Errorf("a Gateway that was made anew: %v", owners)
		}

		r.place(order("metadata: {uid: second, annotations: {sidecar.istio.io/proxyCpu: 1m}}, spec: {gatewayClassName: clew}"))
		r.holds("edge-istio")
		r.holds("edge-clew", always...)
		r.locked(func() {
			if len(r.events) == 0 || !strings.Contains(r.events[0], "proxyCpu is unknown") {
				t.Errorf("the Events are %q", r.events)
			}
		})

		unaccepted := order("metadata: {uid: second}")
		r.orders.Record(nil, map[config.Ref]*gatewayapi.Standing{unaccepted.Gateway.Ref: {}})
		r.settle()
		r.holds("edge-clew", always...)
	})
}

func TestAnothersObjectIsNeverTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		theirs := metav1.ObjectMeta{Namespace: "shop", Name: "edge-istio"}
		r := newRig(t, "", &corev1.Service{ObjectMeta: theirs}, &corev1.ServiceAccount{ObjectMeta: theirs})
		r.place(order(""))
		r.reported("Service edge-istio that is not this Gateway's")
		r.holds("edge-istio", accountKind, serviceKind)

		if err := r.CoreV1().Services("shop").Delete(t.Context(), "edge-istio", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		r.settle()
		r.reported("")
		r.holds("edge-istio", always...)
		if account := must(r.CoreV1().ServiceAccounts("shop").Get(t.Context(), "edge-istio", metav1.GetOptions{})); len(account.Labels)+len(account.OwnerReferences) > 0 {
			t.Errorf("the account was changed: %+v", account)
		}

		r.place(order("metadata: {name: rival, uid: other, annotations: {gateway.istio.io/name-override: edge-istio}}"))
		r.reported("Deployment edge-istio that is not this Gateway's")
	})
}

func TestRevisionsShareOutGateways(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		istios := &corev1.Service{ObjectMeta: order("").objectMeta("edge-istio", "")}
		istios.Annotations = nil
		r := newRig(t, "canary", istios)
		r.locked(func() { r.primary = false })
		r.place(order(""))
		r.reported("")
		r.holds("edge-istio", serviceKind)

		r.locked(func() { r.primary = true })
		r.settle()
		r.reported("is Istio's; to have Clew take it over, label the Gateway istio.io/rev=canary")

		r.locked(func() { r.primary = false })
		r.place(order("metadata: {labels: {istio.io/rev: canary}}"))
		r.reported("")
		r.holds("edge-istio", always...)
	})
}

func TestAWriteThatKeepsFailingIsReportedAndTriedLessAndLess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		var tries atomic.Int32
		r.PrependReactor("patch", "services", func(clienttesting.Action) (bool, runtime.Object, error) {
			tries.Add(1)
			return true, nil, errors.New("over quota")
		})
		r.place(order(""))
		if r.reported("writing the Service edge-istio: over quota"); tries.Load() > 15 {
			t.Errorf("%d tries in a minute", tries.Load())
		}
	})
}

func TestClassesAreCreatedOnceTheirCRDComesAndOthersLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resource := schema.GroupVersion(gatewayv1.GroupVersion).WithResource("gatewayclasses")
		theirs := &unstructured.Unstructured{}
		theirs.SetGroupVersionKind(resource.GroupVersion().WithKind("GatewayClass"))
		theirs.SetName("istio")
		client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{resource: "GatewayClassList"}, theirs)
		arrival := time.Now().Add(time.Minute)
		client.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			return time.Now().Before(arrival), nil, apierrors.NewNotFound(resource.GroupResource(), "")
		})
		go KeepClasses(t.Context(), client, slog.New(slog.DiscardHandler))
		time.Sleep(2 * time.Minute)
		for name, want := range map[string]string{"istio": "", "clew": string(config.ClewController)} {
			class := must(client.Resource(resource).Get(t.Context(), name, metav1.GetOptions{}))
			if got, _, _ := unstructured.NestedString(class.Object, "spec", "controllerName"); got != want {
				t.Errorf("%s has the controller %q", name, got)
			}
		}
	})
}
