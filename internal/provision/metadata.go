package provision

import (
	"maps"

	"istio.io/api/label"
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
		Labels:      merged(config.PassedLabels(o.Gateway), o.ownLabels()),
		Annotations: merged(config.PassedAnnotations(o.Gateway), map[string]string{kube.RevisionAnnotation: revision.String()}),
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

// merged returns the entries of all, where a later one wins.
func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, entries := range all {
		maps.Copy(result, entries)
	}
	return result
}
