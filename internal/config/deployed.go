package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// DeploysItself reports whether a Gateway asks for pods of its own. As in Istio, one does not if its
// addresses are anything but a single IP address: they then name Services that are there already.
func DeploysItself(gateway *APIGateway) bool {
	addresses := gateway.Spec.Addresses
	return len(addresses) == 0 || len(addresses) == 1 && (addresses[0].Type == nil || *addresses[0].Type == gatewayv1.IPAddressType)
}

// DeployedName returns that of the Deployment and the Service of a Gateway that deploys itself.
func DeployedName(gateway *APIGateway) string {
	return cmp.Or(gateway.Annotations[annotation.GatewayNameOverride.Name], defaultDeployedName(gateway))
}

// DeployedAccount returns the service account of the pods of a Gateway that deploys itself.
func DeployedAccount(gateway *APIGateway) string {
	return cmp.Or(gateway.Annotations[annotation.GatewayServiceAccount.Name], defaultDeployedName(gateway))
}

func defaultDeployedName(gateway *APIGateway) string {
	return ServiceName(gateway.Name + "-" + string(gateway.Spec.GatewayClassName))
}

// DeployedSelector returns the label by which the pods of a Gateway are known, in its namespace.
func DeployedSelector(gateway *APIGateway) map[string]string {
	return map[string]string{label.IoK8sNetworkingGatewayGatewayName.Name: LabelValue(gateway.Name)}
}

// fullNameAnnotation has, on its pods, a Gateway's name that is too long for their label.
const fullNameAnnotation = "clew/gateway-name"

// DeployedAnnotations returns those that the pods of a Gateway need beside [DeployedSelector], if any.
func DeployedAnnotations(gateway *APIGateway) map[string]string {
	if LabelValue(gateway.Name) == gateway.Name {
		return nil
	}
	return map[string]string{fullNameAnnotation: gateway.Name}
}

// GatewayOf returns the Gateway that a workload is labelled as a pod of. It reports false if there is none.
func GatewayOf(w *Workload) (Ref, bool) {
	name, found := w.Spec.Labels[label.IoK8sNetworkingGatewayGatewayName.Name]
	if full := w.Spec.Annotations[fullNameAnnotation]; LabelValue(full) == name {
		name = full
	}
	return Ref{Kind: KindAPIGateway, Namespace: w.Namespace, Name: name}, found
}

// Infrastructure returns what a Gateway says of the objects that are made for it.
func Infrastructure(gateway *APIGateway) gatewayv1.GatewayInfrastructure {
	return ptr.Deref(gateway.Spec.Infrastructure, gatewayv1.GatewayInfrastructure{})
}

// PassedLabels returns those that a Gateway passes on to its objects and pods.
func PassedLabels(gateway *APIGateway) map[string]string {
	return passOn(Infrastructure(gateway).Labels, gateway.Labels)
}

// PassedAnnotations returns those that a Gateway passes on to its objects.
func PassedAnnotations(gateway *APIGateway) map[string]string {
	return passOn(Infrastructure(gateway).Annotations, gateway.Annotations)
}

// PassedPodAnnotations returns [PassedAnnotations] and, where those are silent, the Gateway's own for its proxy.
func PassedPodAnnotations(gateway *APIGateway) map[string]string {
	passed := map[string]string{}
	for key, value := range gateway.Annotations {
		if !staysOnTheGateway(key) && (strings.HasPrefix(key, "sidecar.istio.io/") || key == annotation.ProxyConfig.Name) {
			passed[key] = value
		}
	}
	maps.Copy(passed, PassedAnnotations(gateway))
	return passed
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
