package provision

import (
	"maps"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// managedValue is that of the label gateway.istio.io/managed, whichever the class.
const managedValue = "istio.io-gateway-controller"

// objectMeta returns the metadata of one of a Gateway's objects.
func (o Order) objectMeta(name string, revision kube.Revision) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:   o.Gateway.Namespace,
		Name:        name,
		Labels:      merged(o.passedLabels(), o.ownLabels()),
		Annotations: merged(o.passedAnnotations(), map[string]string{kube.RevisionAnnotation: revision.String()}),
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: gatewayv1.GroupVersion.String(), Kind: "Gateway", Name: o.Gateway.Name, UID: o.UID, Controller: new(true),
		}},
	}
}

// ownLabels are those that tie an object to its Gateway. No setting changes them.
func (o Order) ownLabels() map[string]string {
	return merged(config.DeployedSelector(o.Gateway), map[string]string{
		gatewayv1.GatewayClassNameLabelKey: config.LabelValue(string(o.Gateway.Spec.GatewayClassName)),
		label.GatewayManaged.Name:          managedValue,
	})
}

// nameLabel returns the value by which labels name the Gateway.
func (o Order) nameLabel() string {
	return config.DeployedSelector(o.Gateway)[label.IoK8sNetworkingGatewayGatewayName.Name]
}

func (o Order) infrastructure() gatewayv1.GatewayInfrastructure {
	if written := o.Gateway.Spec.Infrastructure; written != nil {
		return *written
	}
	return gatewayv1.GatewayInfrastructure{}
}

func (o Order) passedLabels() map[string]string {
	return passOn(o.infrastructure().Labels, o.Gateway.Labels)
}

func (o Order) passedAnnotations() map[string]string {
	return passOn(o.infrastructure().Annotations, o.Gateway.Annotations)
}

// passOn returns the infrastructure's entries or, as Istio does if it has none, the Gateway's own.
func passOn[K, V ~string](infrastructure map[K]V, own map[string]string) map[string]string {
	passed := map[string]string{}
	for key, value := range infrastructure {
		passed[string(key)] = string(value)
	}
	if infrastructure == nil {
		maps.Copy(passed, own)
	}
	maps.DeleteFunc(passed, func(key, _ string) bool { return staysOnTheGateway(key) })
	return passed
}

func staysOnTheGateway(key string) bool {
	return strings.HasPrefix(key, gatewayv1.GroupName+"/") || slices.Contains([]string{
		corev1.LastAppliedConfigAnnotation, annotation.GatewayNameOverride.Name, annotation.GatewayServiceAccount.Name,
		annotation.GatewayControllerVersion.Name, annotation.SidecarStatus.Name,
	}, key)
}

// merged returns the entries of all, where a later one wins.
func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, entries := range all {
		maps.Copy(result, entries)
	}
	return result
}
