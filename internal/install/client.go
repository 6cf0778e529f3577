package install

import (
	"cmp"
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// fieldManager differs from the control plane's, so that neither takes the other's fields.
const fieldManager = "clew-install"

// pageSize bounds what one answer holds of a large cluster's pods.
const pageSize = 500

var (
	autoscalerKind    = autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler")
	bindingKind       = rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding")
	clusterRoleKind   = rbacv1.SchemeGroupVersion.WithKind("ClusterRole")
	configMapKind     = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	daemonSetKind     = appsv1.SchemeGroupVersion.WithKind("DaemonSet")
	definitionKind    = apiextensions.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	deploymentKind    = appsv1.SchemeGroupVersion.WithKind("Deployment")
	eventKind         = corev1.SchemeGroupVersion.WithKind("Event")
	gatewayClassKind  = schema.GroupVersion(gatewayv1.GroupVersion).WithKind("GatewayClass")
	leaseKind         = coordinationv1.SchemeGroupVersion.WithKind("Lease")
	namespaceKind     = corev1.SchemeGroupVersion.WithKind("Namespace")
	nodeKind          = corev1.SchemeGroupVersion.WithKind("Node")
	podKind           = corev1.SchemeGroupVersion.WithKind("Pod")
	priorityClassKind = schedulingv1.SchemeGroupVersion.WithKind("PriorityClass")
	replicaSetKind    = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
	secretKind        = corev1.SchemeGroupVersion.WithKind("Secret")
	serviceKind       = corev1.SchemeGroupVersion.WithKind("Service")
	webhookKind       = admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration")
	validatorKind     = admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration")
)

// ownedKinds are all that a revision of any release may own, in the order of their removal: nothing
// goes before what needs it, and last goes the binding, which says where the revision was installed.
var ownedKinds = []schema.GroupVersionKind{
	webhookKind,
	validatorKind,
	autoscalerKind,
	policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"),
	daemonSetKind,
	deploymentKind,
	serviceKind,
	corev1.SchemeGroupVersion.WithKind("ResourceQuota"),
	rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
	rbacv1.SchemeGroupVersion.WithKind("Role"),
	corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
	configMapKind,
	clusterRoleKind,
	bindingKind,
}

// client reads and writes objects by their kind. Its errors name the object.
type client struct{ dynamic dynamic.Interface }

func (c client) resource(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(manifest.Resource(kind)).Namespace(namespace)
}

// get returns an object as a T, or nil if there is none.
func get[T any](ctx context.Context, c client, ref manifest.Ref) (*T, error) {
	found, err := c.resource(ref.Kind, ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return convert[T](found)
}

// each visits the objects of a kind in a namespace, or with "" in all, a page at a time.
func each[T any](ctx context.Context, c client, kind schema.GroupVersionKind, namespace string, options metav1.ListOptions, visit func(*T)) error {
	options.Limit = pageSize
	var unreadable error
	err := kube.Each(ctx, c.resource(kind, namespace).List, options, func(object *unstructured.Unstructured) {
		item, err := convert[T](object)
		if unreadable = cmp.Or(unreadable, err); unreadable == nil {
			visit(item)
		}
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", manifest.Resource(kind).Resource, err)
	}
	return unreadable
}

// list returns the objects of a kind that a label selector, which may be empty, selects.
func list[T any](ctx context.Context, c client, kind schema.GroupVersionKind, namespace, selector string) (all []*T, err error) {
	err = each(ctx, c, kind, namespace, metav1.ListOptions{LabelSelector: selector}, func(item *T) { all = append(all, item) })
	return all, err
}

// header is an object of any kind, of which only the metadata matters.
type header = metav1.PartialObjectMetadata

func convert[T any](object *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, fmt.Errorf("reading %s: %w", manifest.RefOf(object), err)
	}
	return typed, nil
}

// apply sets an object's fields, also those that someone has edited since. Its error is the server's own.
func (c client) apply(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) error {
	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: true, DryRun: dryRun}
	_, err := c.resource(object.GroupVersionKind(), object.GetNamespace()).Apply(ctx, object.GetName(), object, options)
	return err
}

// remove deletes an object, if it is there. One that runs pods can be seen until they are gone.
func (c client) remove(ctx context.Context, ref manifest.Ref) error {
	var options metav1.DeleteOptions
	if ref.Kind == deploymentKind || ref.Kind == daemonSetKind {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	if err := c.resource(ref.Kind, ref.Namespace).Delete(ctx, ref.Name, options); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing %s: %w", ref, err)
	}
	return nil
}
