package config

import networkingv1 "k8s.io/api/networking/v1"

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
