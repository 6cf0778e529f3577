package provision

import (
	"context"
	"slices"

	"istio.io/api/label"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/clewmesh/clew/internal/kube"
)

// kind is one of those that a Gateway is deployed as.
type kind struct {
	metav1.TypeMeta
	// key is that of its patch in a ConfigMap.
	key string
	// in returns its objects in a namespace, or with "" in all.
	in func(cluster kubernetes.Interface, namespace string) collection
}

var (
	accountKind = &kind{metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, "serviceAccount",
		func(c kubernetes.Interface, namespace string) collection {
			return collect[corev1.ServiceAccount](c.CoreV1().ServiceAccounts(namespace))
		}}
	deploymentKind = &kind{metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, "deployment",
		func(c kubernetes.Interface, namespace string) collection {
			return collect[appsv1.Deployment](c.AppsV1().Deployments(namespace))
		}}
	serviceKind = &kind{metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, "service",
		func(c kubernetes.Interface, namespace string) collection {
			return collect[corev1.Service](c.CoreV1().Services(namespace))
		}}
	autoscalerKind = &kind{metav1.TypeMeta{APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler"}, "horizontalPodAutoscaler",
		func(c kubernetes.Interface, namespace string) collection {
			return collect[autoscalingv2.HorizontalPodAutoscaler](c.AutoscalingV2().HorizontalPodAutoscalers(namespace))
		}}
	budgetKind = &kind{metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, "podDisruptionBudget",
		func(c kubernetes.Interface, namespace string) collection {
			return collect[policyv1.PodDisruptionBudget](c.PolicyV1().PodDisruptionBudgets(namespace))
		}}

	kinds = []*kind{accountKind, deploymentKind, serviceKind, autoscalerKind, budgetKind}
)

// kindOf is for an object that this package has made.
func kindOf(o object) *kind {
	name := o.GetObjectKind().GroupVersionKind().Kind
	return kinds[slices.IndexFunc(kinds, func(k *kind) bool { return k.Kind == name })]
}

// collection is a client for one kind, whichever that is.
type collection struct {
	get    func(ctx context.Context, name string) (object, error)
	apply  func(ctx context.Context, name string, fields []byte, options metav1.PatchOptions) error
	delete func(ctx context.Context, name string, options metav1.DeleteOptions) error
	// watch follows the objects that are labelled as some Gateway's. It hands on nil for one that is gone.
	watch func(heard func(types.NamespacedName, *sighting)) cache.Controller
}

type typedClient[P, L runtime.Object] interface {
	kube.Collection[L]
	Get(context.Context, string, metav1.GetOptions) (P, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (P, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func collect[O any, P interface {
	*O
	object
}, L runtime.Object](client typedClient[P, L]) collection {
	return collection{
		get: func(ctx context.Context, name string) (object, error) {
			return client.Get(ctx, name, metav1.GetOptions{})
		},
		apply: func(ctx context.Context, name string, fields []byte, options metav1.PatchOptions) error {
			_, err := client.Patch(ctx, name, types.ApplyPatchType, fields, options)
			return err
		},
		delete: client.Delete,
		watch: func(heard func(types.NamespacedName, *sighting)) cache.Controller {
			return kube.Watch[O, *sighting]{
				Source: kube.Labelled(client, label.GatewayManaged.Name),
				Cut:    func(stored *O) *sighting { return sight(P(stored)) },
				Put:    heard,
				Delete: func(name types.NamespacedName) { heard(name, nil) },
			}.Informer()
		},
	}
}
