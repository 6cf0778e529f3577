package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Collection is a client for the objects of one resource, whose lists are of type L.
type Collection[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Select returns the objects of a collection that a field selector takes.
func Select[L runtime.Object](collection Collection[L], selector fields.Selector) *cache.ListWatch {
	return narrow(collection, func(options *metav1.ListOptions) { options.FieldSelector = selector.String() })
}

// Labelled returns the objects of a collection that have a label, whatever its value.
func Labelled[L runtime.Object](collection Collection[L], label string) *cache.ListWatch {
	return narrow(collection, func(options *metav1.ListOptions) { options.LabelSelector = label })
}

func narrow[L runtime.Object](collection Collection[L], choose func(*metav1.ListOptions)) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			choose(&options)
			return collection.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			choose(&options)
			return collection.Watch(ctx, options)
		},
	}
}

// All returns every object of a collection.
func All[L runtime.Object](collection Collection[L]) *cache.ListWatch {
	return Select(collection, fields.Everything())
}

// Named returns the objects with one name, which is all that RBAC then has to allow.
func Named[L runtime.Object](collection Collection[L], name string) *cache.ListWatch {
	return Select(collection, fields.OneTermEqualSelector("metadata.name", name))
}

// Watch follows some objects of type O, of each of which it hands on a T.
type Watch[O, T any] struct {
	Source cache.ListerWatcher
	// Cut makes of an object what is needed of it.
	Cut func(*O) T
	// Put and Delete are called one at a time. Put may be called though nothing has changed.
	Put    func(types.NamespacedName, T)
	Delete func(types.NamespacedName)
}

// kept is what an informer stores in place of an object.
type kept[T any] struct {
	name    types.NamespacedName
	version string
	// value is nil once it has been put, so that only those who want it keep it in memory.
	value *T
}

// GetObjectMeta is how an informer finds its key.
func (k *kept[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: k.name.Namespace, Name: k.name.Name, ResourceVersion: k.version}
}

// Informer returns an informer to run. It has synced once Put has had all that there was at first.
func (w Watch[O, T]) Informer() cache.Controller {
	put := func(stored any) {
		if k, ok := stored.(*kept[T]); ok && k.value != nil {
			w.Put(k.name, *k.value)
			k.value = nil
		}
	}
	example, _ := any(new(O)).(runtime.Object)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: w.Source,
		ObjectType:    example,
		Transform: func(given any) (any, error) {
			object, ok := given.(*O)
			if !ok {
				return given, nil // it has been cut already
			}
			m, err := meta.Accessor(given)
			if err != nil {
				return nil, err
			}
			return &kept[T]{types.NamespacedName{Namespace: m.GetNamespace(), Name: m.GetName()}, m.GetResourceVersion(), new(w.Cut(object))}, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    put,
			UpdateFunc: func(_, stored any) { put(stored) },
			DeleteFunc: func(stored any) {
				if name, err := cache.DeletionHandlingObjectToName(stored); err == nil {
					w.Delete(name.AsNamespacedName())
				}
			},
		},
	})
	return informer
}
