package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/tree"
)

// The labels by which the installer knows its own.
const (
	// OwnerLabel names the revision that an object is pruned and uninstalled with. Namespaces and CRDs
	// have none, since they outlive it.
	OwnerLabel = "clew/installation"
	// GatewayLabel tells a gateway's pods from those of others that share Istio's labels.
	GatewayLabel = "clew/gateway"
)

// ChoicesKey holds the user's stored choices in the installation's SettingsConfigMap.
const ChoicesKey = "install"

// Stage is a part of an installation. Each needs those before it.
type Stage uint8

// The stages, in order.
const (
	// Shared is namespaces and CRDs, which belong to no revision.
	Shared Stage = iota
	// Foundation is the control plane's rights and the mesh settings.
	Foundation
	// Nodes is the node agent, which is there before any pod counts on it.
	Nodes
	// Injection is what the control plane injects, and the user's choices.
	Injection
	ControlPlane
	// NodeProxies cannot be ready without the node agent and the control plane.
	NodeProxies
	Webhook
	Gateways
)

// Typed is a value of one of Kubernetes' types.
type Typed interface {
	metav1.Object
	runtime.Object
}

// Object is one of an installation's.
type Object struct {
	Typed
	Stage Stage
	// settings are what the user wrote for its component, and may be nil.
	settings *tree.Node
}

// Origin returns the place of the setting that most likely gave one of the object's fields its value,
// or nowhere if the user wrote none. field may be empty.
func (o Object) Origin(field config.Path) config.Position {
	if o.settings == nil {
		return config.Position{}
	}
	// Settings have the names of the fields that they set, but not their nesting.
	nearest := o.settings
	for name := range field.Steps() {
		nearest = cmp.Or(nearest.Search(name), nearest)
	}
	return nearest.At
}

// Ref identifies an object in a cluster.
type Ref struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
}

// RefOf returns the identity of an object whose kind is set.
func RefOf(object Typed) Ref {
	return Ref{object.GetObjectKind().GroupVersionKind(), object.GetNamespace(), object.GetName()}
}

// Resource returns the resource that serves a kind. All that the installer touches have regular plurals.
func Resource(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind.Kind + " " + r.Name
	}
	return r.Kind.Kind + " " + r.Namespace + "/" + r.Name
}

// withKind fills in the kind of one of Kubernetes' built-in types.
func withKind[T Typed](object T) T {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		panic(err) // only for a type that is not built in
	}
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	return object
}

// Unstructured returns the object as it is applied: without the status, which is not ours to set.
func (o Object) Unstructured() (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o.Typed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RefOf(o), err)
	}
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}, nil
}

// WriteYAML prints the objects in an order in which kubectl can apply them, or on an error nothing.
func (m *Manifest) WriteYAML(w io.Writer) error {
	var documents [][]byte
	for _, object := range m.Objects {
		fields, err := object.Unstructured()
		if err != nil {
			return err
		}
		text, err := yaml.Marshal(fields)
		if err != nil {
			return err
		}
		documents = append(documents, text)
	}
	_, err := w.Write(bytes.Join(documents, []byte("---\n")))
	return err
}
