package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/clewmesh/clew/internal/kube"
)

const (
	reconcilers = 4
	// quietTries take about ten seconds.
	quietTries = 8
)

// queue holds the names of what may need mending.
type queue = workqueue.TypedRateLimitingInterface[string]

func newQueue() queue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, time.Minute))
}

// mirror holds objects by a key. The zero value is empty. It is safe for concurrent use.
type mirror[O any] struct{ objects sync.Map }

// get returns the object with a key, or nil.
func (m *mirror[O]) get(key string) *O {
	stored, _ := m.objects.Load(key)
	object, _ := stored.(*O)
	return object
}

// informer fills the mirror, and queues the key of each object that changes.
func (m *mirror[O]) informer(source cache.ListerWatcher, changed queue, key func(types.NamespacedName) string) cache.Controller {
	return kube.Watch[O, *O]{
		Source: source,
		Cut:    func(object *O) *O { return object },
		Put: func(name types.NamespacedName, object *O) {
			m.objects.Store(key(name), object)
			changed.Add(key(name))
		},
		Delete: func(name types.NamespacedName) {
			m.objects.Delete(key(name))
			changed.Add(key(name))
		},
	}.Informer()
}

func byName(name types.NamespacedName) string { return name.Name }

func byNamespace(name types.NamespacedName) string { return name.Namespace }

// reconcile runs the informers and, once they have synced, calls mend for each key in the queue until
// it succeeds. It returns when ctx ends.
func (r *replica) reconcile(ctx context.Context, task string, keys queue, mend func(key string) error, informers ...cache.Controller) {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, keys.ShutDown)
	if !runInformers(ctx, &running, informers...) {
		return
	}
	for range reconcilers {
		running.Go(func() {
			for key, done := keys.Get(); !done && ctx.Err() == nil; key, done = keys.Get() {
				err := mend(key)
				if err == nil {
					keys.Forget(key)
				} else {
					keys.AddRateLimited(key)
				}
				// These only mean that the mirror, or the primary revision, is a moment behind.
				passing := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errOtherRoots) && keys.NumRequeues(key) <= quietTries
				if err != nil && ctx.Err() == nil && !passing {
					r.Log.Warn("cannot "+task, "name", key, "error", err)
				}
				keys.Done(key)
			}
		})
	}
}

// runInformers starts them, and reports whether they synced before ctx ended.
func runInformers(ctx context.Context, running *sync.WaitGroup, informers ...cache.Controller) bool {
	synced := make([]cache.InformerSynced, len(informers))
	for i, informer := range informers {
		running.Go(func() { informer.RunWithContext(ctx) })
		synced[i] = informer.HasSynced
	}
	return cache.WaitForCacheSync(ctx.Done(), synced...)
}
