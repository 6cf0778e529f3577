// Package config holds a mesh's configuration as typed objects that know where they were written.
// Objects are immutable once they have been handed on.
package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"
)

// Kind is an object's Kubernetes kind.
type Kind string

// The kinds that code names. Workloads have further kinds, such as Deployment.
const (
	KindAuthorizationPolicy   Kind = "AuthorizationPolicy"
	KindConfigMap             Kind = "ConfigMap"
	KindDestinationRule       Kind = "DestinationRule"
	KindEndpointSlice         Kind = "EndpointSlice"
	KindGateway               Kind = "Gateway"
	KindMeshConfig            Kind = "MeshConfig"
	KindNamespace             Kind = "Namespace"
	KindPeerAuthentication    Kind = "PeerAuthentication"
	KindPod                   Kind = "Pod"
	KindRequestAuthentication Kind = "RequestAuthentication"
	KindTelemetry             Kind = "Telemetry"
	KindSecret                Kind = "Secret"
	KindService               Kind = "Service"
	KindServiceEntry          Kind = "ServiceEntry"
	KindSidecar               Kind = "Sidecar"
	KindStatefulSet           Kind = "StatefulSet"
	KindVirtualService        Kind = "VirtualService"
	KindWorkloadEntry         Kind = "WorkloadEntry"
)

// Guards reports whether objects of this kind keep traffic out, and so must fail closed.
func (k Kind) Guards() bool {
	return k == KindAuthorizationPolicy || k == KindPeerAuthentication || k == KindRequestAuthentication
}

// Written returns the kind as a manifest has it.
func (k Kind) Written() Kind {
	if k == KindAPIGateway {
		return KindGateway
	}
	return k
}

// IsClusterWide reports whether objects of this kind belong to no namespace.
func (k Kind) IsClusterWide() bool {
	return k == KindNamespace || k == KindNode || k == KindGatewayClass || k == KindIngressClass
}

// Ref identifies an object.
type Ref struct {
	Kind      Kind
	Namespace string
	Name      string
}

// MeshRef identifies the mesh-wide settings, wherever they were read from.
func MeshRef() Ref { return Ref{Kind: KindMeshConfig} }

// String returns the likes of "VirtualService shop/reviews".
func (r Ref) String() string {
	kind := string(r.Kind.Written())
	switch {
	case r.Name == "":
		return kind
	case r.Namespace == "":
		return kind + " " + r.Name
	}
	return kind + " " + r.Namespace + "/" + r.Name
}

// Meta is what all objects have.
type Meta struct {
	Ref
	Created     time.Time
	Labels      map[string]string
	Annotations map[string]string
	// Source is nil for an object that was not read from text.
	Source Source
	// Flaws lists the fields that could not be read. An object with any is invalid.
	Flaws []Flaw
	// Unknown lists the fields that were passed over, where Istio does so too.
	Unknown []Flaw
}

// Metadata returns m.
func (m *Meta) Metadata() *Meta { return m }

// Object is any [Resource].
type Object interface {
	Metadata() *Meta
	// Equal reports whether both say the same, wherever they were written.
	Equal(Object) bool
	// Message returns the spec of one of Istio's kinds, and nil for the others.
	Message() proto.Message
	// SpecJSON returns the spec as a manifest has it. It is only for Gateway API's kinds and Ingress.
	SpecJSON() ([]byte, error)
	// From returns the same object, written somewhere else.
	From(Source) Object
}

// Resource is an object with a spec of type S.
type Resource[S any] struct {
	Meta
	Spec *S
}

// Istio's kinds. Its API versions v1, v1beta1 and v1alpha3 share these specs.
//
//nolint:revive // a comment on each would only repeat its name
type (
	AuthorizationPolicy   = Resource[security.AuthorizationPolicy]
	DestinationRule       = Resource[networking.DestinationRule]
	Gateway               = Resource[networking.Gateway]
	Mesh                  = Resource[meshv1.MeshConfig]
	PeerAuthentication    = Resource[security.PeerAuthentication]
	RequestAuthentication = Resource[security.RequestAuthentication]
	Telemetry             = Resource[telemetry.Telemetry]
	ServiceEntry          = Resource[networking.ServiceEntry]
	Sidecar               = Resource[networking.Sidecar]
	VirtualService        = Resource[networking.VirtualService]
	WorkloadEntry         = Resource[networking.WorkloadEntry]
)

// Message implements [Object].
func (r *Resource[S]) Message() proto.Message {
	message, _ := any(r.Spec).(proto.Message)
	return message
}

// SpecJSON implements [Object].
func (r *Resource[S]) SpecJSON() ([]byte, error) { return json.Marshal(r.Spec) }

// From implements [Object].
func (r *Resource[S]) From(source Source) Object {
	moved := *r
	moved.Source = source
	return &moved
}

// Equal implements [Object].
func (r *Resource[S]) Equal(other Object) bool {
	o, ok := other.(*Resource[S])
	if !ok || r.Ref != o.Ref || !r.Created.Equal(o.Created) || !slices.Equal(r.Flaws, o.Flaws) || !slices.Equal(r.Unknown, o.Unknown) ||
		!maps.Equal(r.Labels, o.Labels) || !maps.Equal(r.Annotations, o.Annotations) {
		return false
	}
	if r.Spec == o.Spec {
		return true
	}
	if message := r.Message(); message != nil {
		return proto.Equal(message, o.Message())
	}
	return reflect.DeepEqual(r.Spec, o.Spec)
}

// Edit returns a shallow copy of r whose spec has been through change.
func Edit[S WorkloadSpec | ServiceSpec](r *Resource[S], change func(*S)) *Resource[S] {
	spec := *r.Spec
	change(&spec)
	return &Resource[S]{Meta: r.Meta, Spec: &spec}
}

// OldestFirst is Istio's order of precedence: by age, then name, then namespace.
func OldestFirst[O Object](a, b O) int {
	x, y := a.Metadata(), b.Metadata()
	if order := cmp.Or(x.Created.Compare(y.Created), strings.Compare(x.Name, y.Name)); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Kind, y.Kind))
}

// Set is a whole configuration.
type Set map[Ref]Object

// Add puts an object in the set, in place of any with the same identity.
func (s Set) Add(object Object) { s[object.Metadata().Ref] = object }

// All returns the objects of one type, oldest first.
func All[O Object](s Set) []O {
	var found []O
	for _, object := range s {
		if o, ok := object.(O); ok {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, OldestFirst)
	return found
}

// Position returns where a field of an object was written, or the zero Position.
func (s Set) Position(ref Ref, field Path) Position {
	if object := s[ref]; object != nil && object.Metadata().Source != nil {
		return object.Metadata().Source.Position(field)
	}
	return Position{}
}

// Excerpt returns the line on which a field of an object was written, or the zero Excerpt.
func (s Set) Excerpt(ref Ref, field Path) Excerpt {
	if object := s[ref]; object != nil {
		if source, ok := object.Metadata().Source.(Quotable); ok {
			return source.Excerpt(field)
		}
	}
	return Excerpt{}
}
