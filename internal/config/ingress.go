package config

import (
	"cmp"

	"istio.io/api/annotation"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
)

// Kubernetes' kinds for traffic that enters the cluster.
const (
	KindIngress      Kind = "Ingress"
	KindIngressClass Kind = "IngressClass"
)

// Kubernetes' kinds for traffic that enters the cluster.
//
//nolint:revive // a comment on each would only repeat its name
type (
	Ingress      = Resource[networkingv1.IngressSpec]
	IngressClass = Resource[networkingv1.IngressClassSpec]
)

// IngressKinds lists them, in order of name.
func IngressKinds() []CustomKind {
	return []CustomKind{{KindIngress, networkingv1.GroupName, "ingresses"}, {KindIngressClass, networkingv1.GroupName, "ingressclasses"}}
}

// IngressController is the controller of an IngressClass that Clew acts on.
const IngressController = "istio.io/ingress-controller"

// IngressClassRef returns the IngressClass that an Ingress names. Its name may be empty.
func IngressClassRef(ingress *Ingress) Ref {
	return Ref{Kind: KindIngressClass, Name: ptr.Deref(ingress.Spec.IngressClassName, "")}
}

// TakesIngress reports whether an Ingress is Clew's. mesh may be nil, and so may class, the one that it names.
func TakesIngress(mesh *meshv1.MeshConfig, ingress *Ingress, class *IngressClass) bool {
	mode, own := mesh.GetIngressControllerMode(), cmp.Or(mesh.GetIngressClass(), "istio")
	name, annotated := ingress.Annotations[annotation.IoKubernetesIngressClass.Name]
	switch {
	case annotated:
		return name == own && mode != meshv1.MeshConfig_OFF
	case class != nil:
		return class.Spec.Controller == IngressController
	}
	return mode == meshv1.MeshConfig_DEFAULT || IngressClassRef(ingress).Name == own && mode != meshv1.MeshConfig_OFF
}

// IngressService returns the Service whose addresses are those of every Ingress. mesh may be nil.
func IngressService(mesh *meshv1.MeshConfig) Ref {
	return Ref{Kind: KindService, Namespace: SystemNamespace, Name: cmp.Or(mesh.GetIngressService(), "istio-ingressgateway")}
}

// IngressSelector returns the label of the gateways that serve every Ingress. mesh may be nil.
func IngressSelector(mesh *meshv1.MeshConfig) map[string]string {
	service := IngressService(mesh).Name
	if service == IngressService(nil).Name {
		service = "ingressgateway"
	}
	return map[string]string{"istio": cmp.Or(mesh.GetIngressSelector(), service)}
}
