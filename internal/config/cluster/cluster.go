// Package cluster reads a mesh's configuration from a Kubernetes API server, once or as it changes.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// Update is what a cluster now holds under one name. With only a Ref, it holds nothing.
type Update struct {
	Ref config.Ref
	// Object is nil for one that has no bearing on this revision's mesh.
	Object config.Object
	// Resource is set for the kinds that have a status of Clew's, and Pod for pods, whenever Object is.
	Resource *Resource
	Pod      *Pod
	// Err is for an object that cannot be read at all. What was known of it before still stands.
	Err error
	// Heard is for whoever queues updates to set.
	Heard time.Time
}

// source is one resource of the API server.
type source struct {
	what     string
	read     func(context.Context, func(Update)) error
	informer func(func(Update)) cache.Controller
	// optional is for what [Load] does without if it may not be read.
	optional bool
}

func newSource[O any](what string, objects cache.ListerWatcher, ref func(types.NamespacedName) config.Ref, cut func(*O) Update) source {
	return source{
		what: what,
		read: func(ctx context.Context, handle func(Update)) error {
			return kube.Each(ctx, cache.ToListerWithContext(objects).ListWithContext, metav1.ListOptions{}, func(object *O) { handle(cut(object)) })
		},
		informer: func(handle func(Update)) cache.Controller {
			return kube.Watch[O, Update]{
				Source: objects, Cut: cut,
				Put:    func(_ types.NamespacedName, update Update) { handle(update) },
				Delete: func(name types.NamespacedName) { handle(Update{Ref: ref(name)}) },
			}.Informer()
		},
	}
}

func refOf(kind config.Kind) func(types.NamespacedName) config.Ref {
	return func(name types.NamespacedName) config.Ref {
		return config.Ref{Kind: kind, Namespace: name.Namespace, Name: name.Name}
	}
}

// sources lists all but Secrets. Only a reader that is watching asks whether a CRD is really absent.
func sources(cluster *kube.Cluster, installation kube.Installation, watching bool) []source {
	core := cluster.CoreV1()
	cutPod := cutPod
	if !watching {
		cutPod = cutPodWithSizing
	}
	all := []source{
		optional(newSource("nodes", kube.All(core.Nodes()), refOf(config.KindNode), cutNode)),
		optional(newSource("namespaces", kube.All(core.Namespaces()), refOf(config.KindNamespace), cutNamespace)),
		optional(newSource("configmaps", kube.All(core.ConfigMaps("")), refOf(config.KindConfigMap), cutCABundle)),
		newSource("the mesh's settings", kube.Named(core.ConfigMaps(installation.Namespace), installation.MeshConfigMap()),
			func(types.NamespacedName) config.Ref { return config.MeshRef() }, cutMesh),
		// The address of a pod that has finished is soon another's.
		newSource("pods", kube.Select(core.Pods(""), kube.UnfinishedPods()), refOf(config.KindPod), cutPod),
		newSource("services", kube.All(core.Services("")), refOf(config.KindService), cutService),
		newSource("endpointslices", kube.All(cluster.DiscoveryV1().EndpointSlices("")), refOf(config.KindEndpointSlice), cutEndpointSlice),
	}
	custom := func(kind config.CustomKind) source {
		served := &servedKind{client: cluster.Dynamic, kind: kind, confirmAbsence: watching}
		return newSource(kind.Resource, served, refOf(kind.Kind), served.cutFor(installation.Revision))
	}
	for _, kind := range config.IstioKinds() {
		all = append(all, custom(kind))
	}
	for _, kind := range slices.Concat(config.GatewayAPIKinds(), config.IngressKinds()) {
		all = append(all, optional(custom(kind)))
	}
	return all
}

func optional(s source) source {
	s.optional = true
	return s
}

// Informers returns what must run for handle to be told of every object, and of each change. It is
// called by several goroutines at once.
func Informers(cluster *kube.Cluster, installation kube.Installation, handle func(Update)) (informers []cache.Controller) {
	// These are the largest and the most numerous, and never a gateway's.
	others := fields.AndSelectors(
		fields.OneTermNotEqualSelector("type", "helm.sh/release.v1"),
		fields.OneTermNotEqualSelector("type", string(corev1.SecretTypeServiceAccountToken)))
	secrets := newSource("secrets", kube.Select(cluster.CoreV1().Secrets(""), others), refOf(config.KindSecret), cutSecret)
	members := newMembership(handle)
	for _, s := range append(sources(cluster, installation, true), secrets) {
		informers = append(informers, s.informer(members.put))
	}
	return informers
}

// Load reads the configuration as an installation sees it now, without its Secrets.
func Load(ctx context.Context, cluster *kube.Cluster, installation kube.Installation) (config.Set, error) {
	objects := config.Set{}
	var unreadable error
	members := newMembership(func(update Update) {
		if unreadable = errors.Join(unreadable, update.Err); update.Object != nil {
			objects.Add(asObserved(update.Object))
		}
	})
	for _, s := range append(sources(cluster, installation, false), checkedSources(cluster)...) {
		err := s.read(ctx, members.put)
		if withheld := apierrors.IsForbidden(err) || apierrors.IsNotFound(err); err != nil && (!withheld || !s.optional) {
			return nil, fmt.Errorf("reading %s from the cluster: %w", s.what, err)
		}
	}
	return objects, unreadable
}
