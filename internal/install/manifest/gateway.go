package manifest

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
)

// gateway returns a gateway's objects. Its Deployment holds the complete pod, so that it starts while
// the webhook is down, and an upgrade rolls it.
func (b *builder) gateway(gateway operator.EnabledGateway, injector inject.Injector) []Object {
	injector.Settings.Image = b.proxyImage(gateway.Hub, gateway.Tag)
	injector.Settings.Resources = corev1.ResourceRequirements{Requests: resources("100m", "64Mi"), Limits: resources("2", "1Gi")}

	objects, pod := b.gatewayObjects(gateway, injector, nil)
	if pod != nil && pod.TerminationGracePeriodSeconds != nil {
		// An overlay has set it, and the proxy must be told how long it may drain.
		objects, pod = b.gatewayObjects(gateway, injector, pod.TerminationGracePeriodSeconds)
	}
	if pod != nil {
		inject.SpareHostNetwork(pod)
	}
	return b.claim(objects, gateway.Path)
}

// gatewayObjects also returns the pod among them, or nil if it could not be made.
func (b *builder) gatewayObjects(gateway operator.EnabledGateway, injector inject.Injector, grace *int64) ([]Object, *corev1.PodSpec) {
	// A selector cannot be changed, so it holds nothing that the user can.
	selector := map[string]string{GatewayLabel: gateway.Name}
	labels := merged(
		map[string]string{kube.AppLabel: gateway.Direction.DefaultName(), "istio": gateway.Direction.Role()},
		texts(gateway.Values.Labels), gateway.Label, selector,
	)
	w := &workload{
		builder: b, path: gateway.Path, valuesPath: gateway.Direction.ValuesPath(),
		k8s: gateway.K8s, values: gateway.Values.WorkloadValues,
		meta:     metav1.ObjectMeta{Namespace: gateway.Namespace, Name: gateway.Name, Labels: labels},
		selector: selector,
	}
	service := w.service(gatewayService(gateway))
	if own := gateway.K8s.Service.Value().Ports; len(own) > 0 {
		service.Spec.Ports = completePorts(own) // as in Istio, they replace the defaults
	}
	account := &corev1.ServiceAccount{ObjectMeta: w.objectMeta(), AutomountServiceAccountToken: new(false)}
	account.Name += "-service-account"
	account.Annotations = merged(texts(gateway.Values.ServiceAccount.Annotations))

	pod := w.gatewayPod(injector, corev1.PodSpec{
		ServiceAccountName:            account.Name,
		Containers:                    []corev1.Container{{Name: bootstrap.ProxyContainer, Image: "auto", Ports: targetPorts(service)}},
		SecurityContext:               restricted(),
		TerminationGracePeriodSeconds: grace,
	})
	if pod == nil {
		return nil, nil
	}
	deployment := w.deployment(corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	all := []Typed{account, deployment}
	if !gateway.Values.CustomService {
		all = append(all, service)
	}
	objects := staged(Gateways, append(all, w.scaling(deployment)...)...)
	b.overlay(objects, w.path, w.k8s.Overlays, nil)
	return objects, &objects[slices.Index(all, Typed(deployment))].Typed.(*appsv1.Deployment).Spec.Template.Spec
}

func (w *workload) gatewayPod(injector inject.Injector, spec corev1.PodSpec) *corev1.Pod {
	origins := map[string]config.Path{}
	for name := range w.values.PodAnnotations {
		origins[name] = w.valuesPath.Field("podAnnotations").Field(name)
	}
	for name := range w.k8s.PodAnnotations {
		origins[name] = w.setting("podAnnotations").Field(name)
	}
	pod := &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Labels:      merged(w.meta.Labels, map[string]string{kube.RevisionLabel: w.Installation.Revision.String()}),
		Annotations: merged(texts(w.values.PodAnnotations), w.k8s.PodAnnotations),
	}}
	if pod = w.inject(injector.Gateway, pod, w.meta.Name, origins, w.path); pod == nil {
		return nil
	}
	// The container's own user would win over the one that is chosen for the pod.
	chosen, proxy := w.k8s.SecurityContext.Value(), pod.Spec.Containers[0].SecurityContext
	proxy.RunAsUser, proxy.RunAsGroup = cmp.Or(chosen.RunAsUser, proxy.RunAsUser), cmp.Or(chosen.RunAsGroup, proxy.RunAsGroup)
	proxy.RunAsNonRoot = cmp.Or(chosen.RunAsNonRoot, proxy.RunAsNonRoot)
	return pod
}

func gatewayService(gateway operator.EnabledGateway) corev1.ServiceSpec {
	values := gateway.Values
	spec := corev1.ServiceSpec{
		Type:                     corev1.ServiceTypeClusterIP,
		Ports:                    []corev1.ServicePort{servicePort("http2", 80, 8080), servicePort("https", 443, 8443)},
		LoadBalancerIP:           values.LoadBalancerIP,
		LoadBalancerSourceRanges: values.LoadBalancerSourceRanges,
		ExternalTrafficPolicy:    values.ExternalTrafficPolicy,
	}
	if gateway.Direction == operator.Ingress {
		spec.Type = corev1.ServiceTypeLoadBalancer
		// First, since some clouds' load balancers check the health of the first port.
		spec.Ports = slices.Insert(spec.Ports, 0, servicePort("status-port", bootstrap.HealthPort, bootstrap.HealthPort))
	}
	if len(values.Ports) > 0 {
		spec.Ports = values.Ports
	}
	spec.Type = cmp.Or(corev1.ServiceType(values.Type), spec.Type)
	return spec
}

// targetPorts returns the container's ports that a Service leads to, each once.
func targetPorts(service *corev1.Service) (ports []corev1.ContainerPort) {
	for _, port := range service.Spec.Ports {
		target := corev1.ContainerPort{ContainerPort: port.TargetPort.IntVal, Protocol: port.Protocol}
		if port.TargetPort.Type == intstr.Int && target.ContainerPort != bootstrap.MetricsPort && !slices.Contains(ports, target) {
			ports = append(ports, target)
		}
	}
	return ports
}
