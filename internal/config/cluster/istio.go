package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/kube"
)

// absenceInterval is how often a kind with no CRD is looked for again.
const absenceInterval = 10 * time.Second

// Resource is an object of Istio's, of Gateway API's or an Ingress, as one who writes its status needs it.
type Resource struct {
	config.Ref
	Type            schema.GroupVersionResource
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Revision is the one that it is labelled for, or "" if it is for all.
	Revision kube.Revision
	// Conditions are everybody's, each as it is stored.
	Conditions []json.RawMessage
	// Status is the whole of it, for all but Istio's kinds.
	Status json.RawMessage
}

// servedKind lists and watches a kind in the newest version that its CRD serves. With
// no CRD, there are no objects.
type servedKind struct {
	client dynamic.Interface
	kind   config.CustomKind
	// confirmAbsence asks for the CRD before it believes a 404, which would otherwise drop every policy.
	confirmAbsence bool
	// served is that of the last list, or nil.
	served atomic.Pointer[schema.GroupVersionResource]
}

func (s *servedKind) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// An informer's first list takes any version, however old. A replica that started on one could drop policies.
	options.ResourceVersion, options.ResourceVersionMatch = "", ""
	for _, version := range []string{"v1", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1"} {
		resource := schema.GroupVersionResource{Group: s.kind.Group, Version: version, Resource: s.kind.Resource}
		if list, err := s.client.Resource(resource).List(ctx, options); !apierrors.IsNotFound(err) {
			s.served.Store(&resource)
			return list, err
		}
	}
	if s.confirmAbsence {
		name := s.kind.Resource + "." + s.kind.Group
		definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
		found, err := s.client.Resource(definitions).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
		if err != nil {
			return nil, err
		}
		if len(found.Items) > 0 {
			return nil, fmt.Errorf("the CRD %s exists, but is not served yet", name)
		}
	}
	s.served.Store(nil)
	return new(unstructured.UnstructuredList), nil
}

func (s *servedKind) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if resource := s.served.Load(); resource != nil {
		return s.client.Resource(*resource).Watch(ctx, options)
	}
	select {
	case <-ctx.Done():
	case <-time.After(absenceInterval):
	}
	return nil, apierrors.NewResourceExpired("time to look for the CRD again") // an informer takes this quietly, and lists
}

// IsWatchListSemanticsUnSupported has an informer start with a list, which finds the version.
func (*servedKind) IsWatchListSemanticsUnSupported() bool { return true }

func (s *servedKind) List(options metav1.ListOptions) (runtime.Object, error) {
	return s.ListWithContext(context.Background(), options)
}

func (s *servedKind) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return s.WatchWithContext(context.Background(), options)
}

func (s *servedKind) cutFor(revision kube.Revision) func(*unstructured.Unstructured) Update {
	return func(stored *unstructured.Unstructured) Update {
		resource := &Resource{
			Ref:  config.Ref{Kind: s.kind.Kind, Namespace: stored.GetNamespace(), Name: stored.GetName()},
			Type: stored.GroupVersionKind().GroupVersion().WithResource(s.kind.Resource),
			UID:  stored.GetUID(), ResourceVersion: stored.GetResourceVersion(), Generation: stored.GetGeneration(),
			Revision: kube.Revision(stored.GetLabels()[kube.RevisionLabel]),
		}
		if resource.Revision != "" && resource.Revision.String() != revision.String() {
			return Update{Ref: resource.Ref}
		}
		conditions, _, _ := unstructured.NestedSlice(stored.Object, "status", "conditions")
		for _, condition := range conditions {
			if text, err := json.Marshal(condition); err == nil {
				resource.Conditions = append(resource.Conditions, text)
			}
		}
		if !strings.HasSuffix(s.kind.Group, ".istio.io") {
			resource.Status, _ = json.Marshal(stored.Object["status"]) // it has come as JSON
		}
		object, err := decode(stored)
		if err != nil {
			// Left out, a policy would not even fail closed.
			flaw := config.Flaw{Field: config.Spec, Message: "cannot be read: " + err.Error()}
			if object, err = decode(withSpec(stored, nil)); err != nil {
				return Update{Ref: resource.Ref, Err: fmt.Errorf("%s: %w", resource.Ref, err)}
			}
			object.Metadata().Flaws = []config.Flaw{flaw}
		}
		return Update{Ref: resource.Ref, Object: object, Resource: resource}
	}
}

// decode reads an object by the same rules as one from a file.
func decode(stored *unstructured.Unstructured) (config.Object, error) {
	text, err := withSpec(stored, stored.Object["spec"]).MarshalJSON()
	if err != nil {
		return nil, err
	}
	return files.Decode(text)
}

// withSpec returns an object with the given spec, and only the metadata that bears on the mesh.
func withSpec(stored *unstructured.Unstructured, spec any) *unstructured.Unstructured {
	annotations := stored.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	bare := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	bare.SetGroupVersionKind(stored.GroupVersionKind())
	bare.SetNamespace(stored.GetNamespace())
	bare.SetName(stored.GetName())
	bare.SetCreationTimestamp(stored.GetCreationTimestamp())
	bare.SetLabels(stored.GetLabels())
	bare.SetAnnotations(annotations)
	return bare
}
