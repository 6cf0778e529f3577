package provision

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
)

const (
	workers     = 4
	mendTimeout = time.Minute
	// driftDelay gathers the changes to a Gateway's objects, and keeps a quarrel with another controller slow.
	driftDelay = time.Second
	// reviewInterval is how often the installation's settings, and which revision is the primary, are looked at.
	reviewInterval = 2 * time.Second
	// quietTries is how often an error that may pass is met before a Gateway is told of it.
	quietTries = 5
)

// Deployer keeps the objects of Gateways true to their orders. Only the leader runs one.
//
// It removes nothing when an order goes. Kubernetes does so if the Gateway has gone; and one that is
// merely no longer accepted must not lose its load balancer.
type Deployer struct {
	Cluster      kubernetes.Interface
	Installation kube.Installation
	Orders       *Orders
	// Injector returns the installation's settings, as they are now.
	Injector func() inject.Injector
	// Primary reports whether this revision deploys the Gateways that name none.
	Primary func() bool
	// Report is told why a Gateway cannot be deployed, and nil when it has been.
	Report   func(gateway config.Ref, err error)
	Announce func(context.Context, kube.Event)
	Log      *slog.Logger
}

// term is one run of a deployer.
type term struct {
	*Deployer
	queue     workqueue.TypedRateLimitingInterface[config.Ref]
	inventory inventory
}

// Run deploys until ctx ends. It asks nothing of the cluster before there is an order.
func (d *Deployer) Run(ctx context.Context) {
	d.Orders.touchAll()
	select {
	case <-d.Orders.news:
	case <-ctx.Done():
		return
	}
	t := &term{Deployer: d, queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[config.Ref](100*time.Millisecond, 30*time.Second))}
	var running sync.WaitGroup
	defer running.Wait()
	defer t.queue.ShutDown()
	// No write rests on what these have seen, so the work need not wait for them.
	for _, informer := range t.informers() {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	settings, primary := d.Injector(), d.Primary()
	for range workers {
		running.Go(func() { t.work(ctx) })
	}
	for review := time.Tick(reviewInterval); ; {
		for ref := range d.Orders.take() {
			t.queue.Add(ref)
		}
		select {
		case <-ctx.Done():
			return
		case <-d.Orders.news:
		case <-review:
			if now, first := d.Injector(), d.Primary(); first != primary || now.Mesh != settings.Mesh || !reflect.DeepEqual(now.Settings, settings.Settings) {
				settings, primary = now, first
				d.Orders.touchAll()
			}
		}
	}
}

func (t *term) informers() []cache.Controller {
	informers := []cache.Controller{kube.Watch[corev1.ConfigMap, struct{}]{
		Source: kube.Labelled(t.Cluster.CoreV1().ConfigMaps(t.Installation.Namespace), defaultsLabel),
		Cut:    func(*corev1.ConfigMap) struct{} { return struct{}{} },
		Put:    func(types.NamespacedName, struct{}) { t.Orders.touchAll() },
		Delete: func(types.NamespacedName) { t.Orders.touchAll() },
	}.Informer()}
	for _, k := range kinds {
		informers = append(informers, k.in(t.Cluster, "").watch(func(name types.NamespacedName, seen *sighting) {
			if !t.inventory.note(k, name, seen) {
				return
			}
			for _, ref := range t.Orders.where(func(order Order) bool {
				return order.Gateway.Namespace == name.Namespace && (order.Name == name.Name || order.Account == name.Name || seen != nil && seen.gateway == order.nameLabel())
			}) {
				t.queue.AddAfter(ref, driftDelay)
			}
		}))
	}
	return informers
}

func (t *term) work(ctx context.Context) {
	for ref, done := t.queue.Get(); !done && ctx.Err() == nil; ref, done = t.queue.Get() {
		var err error
		if order, found := t.Orders.get(ref); found && (order.revision() != "" || t.Primary()) {
			bounded, cancel := context.WithTimeout(ctx, mendTimeout)
			err = t.mend(bounded, order)
			cancel()
		}
		if ctx.Err() == nil {
			t.conclude(ref, err)
		}
		t.queue.Done(ref)
	}
}

// conclude has every failure tried again, since not all that could end one is watched.
func (t *term) conclude(ref config.Ref, err error) {
	if err == nil || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		t.queue.Forget(ref)
		t.Report(ref, nil)
		return
	}
	_, badParameters := errors.AsType[ParametersError](err)
	_, taken := errors.AsType[takenError](err)
	tries := t.queue.NumRequeues(ref)
	if badParameters || taken || tries >= quietTries {
		t.Report(ref, err)
	}
	if tries == quietTries {
		t.Log.Warn("cannot deploy a Gateway", "gateway", ref.Namespace+"/"+ref.Name, "error", err)
	}
	t.queue.AddRateLimited(ref)
}
