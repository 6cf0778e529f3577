package gatewayapi

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// kindHostname is Istio's kind for a backend that is known by its host alone, as a ServiceEntry's is.
const kindHostname config.Kind = "Hostname"

// kindOf returns the kind that a reference means. One that Clew does not know comes with its group, so
// that it is taken for no other.
func kindOf(group gatewayv1.Group, name gatewayv1.Kind) config.Kind {
	kind := config.Kind(name)
	switch {
	case group == config.GatewayAPIGroup && kind == config.KindGateway:
		return config.KindAPIGateway
	case group == config.GatewayAPIGroup && (kind == config.KindListenerSet || kind.IsRoute()),
		group == config.NetworkingGroup && (kind == config.KindServiceEntry || kind == kindHostname),
		(group == "" || group == "core") && (kind == config.KindService || kind == config.KindSecret || kind == config.KindConfigMap):
		return kind
	case group == "":
		return kind + ".core"
	}
	return kind + "." + config.Kind(group)
}

func refTo(kind config.Kind, own string, namespace *gatewayv1.Namespace, name gatewayv1.ObjectName) config.Ref {
	return config.Ref{Kind: kind, Namespace: string(ptr.Deref(namespace, gatewayv1.Namespace(own))), Name: string(name)}
}

func parentOf(own string, parent gatewayv1.ParentReference) config.Ref {
	return refTo(kindOf(ptr.Deref(parent.Group, config.GatewayAPIGroup), ptr.Deref(parent.Kind, "Gateway")), own, parent.Namespace, parent.Name)
}

func gatewayOfSet(set *config.ListenerSet) config.Ref {
	parent := set.Spec.ParentRef
	return parentOf(set.Namespace, gatewayv1.ParentReference{Group: parent.Group, Kind: parent.Kind, Namespace: parent.Namespace, Name: parent.Name})
}

func backendOf(own string, backend gatewayv1.BackendObjectReference) config.Ref {
	return refTo(kindOf(ptr.Deref(backend.Group, ""), ptr.Deref(backend.Kind, "Service")), own, backend.Namespace, backend.Name)
}

func secretOf(own string, secret gatewayv1.SecretObjectReference) config.Ref {
	return refTo(kindOf(ptr.Deref(secret.Group, ""), ptr.Deref(secret.Kind, "Secret")), own, secret.Namespace, secret.Name)
}

// isInMesh reports whether a parent stands for the calls that sidecars make to it.
func isInMesh(parent config.Ref) bool {
	return parent.Kind == config.KindService || parent.Kind == config.KindServiceEntry
}

// forbidden returns the problem with a reference across namespaces that no ReferenceGrant allows, or nil.
// It says nothing of whether the object exists.
func (x *Resolver) forbidden(r *memo.Reader, at place, to config.Ref) *Problem {
	from := at.owner
	allows := func(grant *config.ReferenceGrant) bool {
		return slices.ContainsFunc(grant.Spec.From, func(f gatewayv1.ReferenceGrantFrom) bool {
			return kindOf(f.Group, f.Kind) == from.Kind && string(f.Namespace) == from.Namespace
		}) && slices.ContainsFunc(grant.Spec.To, func(t gatewayv1.ReferenceGrantTo) bool {
			return kindOf(t.Group, t.Kind) == to.Kind && (t.Name == nil || string(*t.Name) == to.Name)
		})
	}
	if to.Namespace == from.Namespace || slices.ContainsFunc(x.grants.Get(r, to.Namespace), allows) {
		return nil
	}
	mend := fmt.Sprintf("add a ReferenceGrant in %s, from the kind %s of %s to the kind %s", to.Namespace, from.Kind.Written(), from.Namespace, to.Kind)
	return at.problem(config.RefNotPermitted, mend, "%s is in another namespace, and no ReferenceGrant there allows this", to)
}

// admits reports whether an object of one namespace takes children from another.
func (x *Resolver) admits(r *memo.Reader, own, other string, from gatewayv1.FromNamespaces, selector *metav1.LabelSelector) bool {
	switch from {
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSame:
		return own == other
	case gatewayv1.NamespacesFromSelector:
		has := labels.Set{}
		if namespace := x.around.Object(r, config.Ref{Kind: config.KindNamespace, Name: other}); namespace != nil {
			maps.Copy(has, namespace.Metadata().Labels)
		}
		has[corev1.LabelMetadataName] = other // as an API server does
		wanted, err := metav1.LabelSelectorAsSelector(selector)
		return err == nil && wanted.Matches(has)
	default:
		return false
	}
}
