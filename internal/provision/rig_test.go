package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/kubernetes/fake"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
)

const withParameters = "spec: {infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: own}}}"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// order is for the Gateway shop/edge of the class istio, but for what the YAML says.
func order(text string) Order {
	var written gatewayv1.Gateway
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &written); err != nil {
		panic(err)
	}
	written.Spec.GatewayClassName = cmp.Or(written.Spec.GatewayClassName, "istio")
	gateway := &config.APIGateway{Spec: &written.Spec, Meta: config.Meta{
		Ref:    config.Ref{Kind: config.KindAPIGateway, Namespace: "shop", Name: cmp.Or(written.Name, "edge")},
		Labels: written.Labels, Annotations: written.Annotations,
	}}
	return Order{UID: cmp.Or(written.UID, "first"), Provision: &gatewayapi.Provision{
		Gateway: gateway, Name: config.DeployedName(gateway), Account: config.DeployedAccount(gateway),
		Ports: []gatewayapi.Port{{Name: "web", Number: 80, Protocol: config.HTTP}},
	}}
}

func injector(revision kube.Revision, tag string) inject.Injector {
	return inject.Injector{Settings: inject.DefaultSettings(kube.Installation{Namespace: "istio-system", Revision: revision}, "registry.example", tag)}
}

// patches returns the ConfigMap shop/own, with keys and values in turn.
func patches(entries ...string) *corev1.ConfigMap {
	own := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "own"}, Data: map[string]string{}}
	for pair := range slices.Chunk(entries, 2) {
		own.Data[pair[0]] = pair[1]
	}
	return own
}

func defaults(class string, entries ...string) *corev1.ConfigMap {
	labelled := patches(entries...)
	labelled.ObjectMeta = metav1.ObjectMeta{Namespace: "istio-system", Name: "for-" + class, Labels: map[string]string{defaultsLabel: class}}
	return labelled
}

func podPatch(spec string) string { return "spec: {template: {spec: {" + spec + "}}}" }

func proxyPatch(fields string) string {
	return podPatch("containers: [{name: istio-proxy, " + fields + "}]")
}

// rig is a deployer with a cluster in memory, in a bubble of synctest.
type rig struct {
	*fake.Clientset
	t      *testing.T
	orders *Orders

	mu       sync.Mutex
	injector inject.Injector
	primary  bool
	fault    error
	events   []string
}

func newRig(t *testing.T, revision kube.Revision, existing ...runtime.Object) *rig {
	featuretesting.SetFeatureDuringTest(t, features.WatchListClient, false) // the fake cannot stream a list
	r := &rig{Clientset: fake.NewClientset(existing...), t: t, orders: NewOrders(), injector: injector(revision, "1"), primary: true}
	deployer := &Deployer{
		Cluster: r.Clientset, Installation: r.injector.Settings.Installation, Orders: r.orders, Log: slog.New(slog.DiscardHandler),
		Injector: func() (current inject.Injector) { r.locked(func() { current = r.injector }); return current },
		Primary:  func() (primary bool) { r.locked(func() { primary = r.primary }); return primary },
		Report:   func(_ config.Ref, err error) { r.locked(func() { r.fault = err }) },
		Announce: func(_ context.Context, event kube.Event) {
			r.locked(func() { r.events = append(r.events, event.Message) })
		},
	}
	var running sync.WaitGroup
	running.Go(func() { deployer.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// settle lets every delay of the deployer's pass.
func (r *rig) settle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

func (r *rig) place(o Order) {
	ref := o.Gateway.Ref
	r.orders.Record([]cluster.Update{{Ref: ref, Resource: &cluster.Resource{UID: o.UID}}}, map[config.Ref]*gatewayapi.Standing{ref: {Provision: o.Provision}})
	r.settle()
}

// configure stores a ConfigMap, and tells of it as a replica would.
func (r *rig) configure(c *corev1.ConfigMap) {
	client := r.CoreV1().ConfigMaps(c.Namespace)
	if _, err := client.Update(r.t.Context(), c, metav1.UpdateOptions{}); err != nil {
		must(client.Create(r.t.Context(), c, metav1.CreateOptions{}))
	}
	r.orders.Record([]cluster.Update{{Ref: config.Ref{Kind: config.KindConfigMap, Namespace: c.Namespace, Name: c.Name}}}, nil)
	r.settle()
}

func (r *rig) deployment() *appsv1.Deployment {
	return must(r.AppsV1().Deployments("shop").Get(r.t.Context(), "edge-istio", metav1.GetOptions{}))
}

// holds demands that, of the objects with a name, there are those of these kinds.
func (r *rig) holds(name string, want ...*kind) {
	r.t.Helper()
	for _, k := range kinds {
		if _, err := k.in(r.Clientset, "shop").get(r.t.Context(), name); (err == nil) != slices.Contains(want, k) {
			r.t.Errorf("%s %s: %v", k.Kind, name, cmp.Or(err, errors.New("it is there")))
		}
	}
}

// reported demands a fault with these words, or with none that there is no fault.
func (r *rig) reported(words string) {
	r.t.Helper()
	r.locked(func() {
		if (r.fault == nil) != (words == "") || !strings.Contains(fmt.Sprint(r.fault), words) {
			r.t.Errorf("the fault is %v, want %q", r.fault, words)
		}
	})
}
