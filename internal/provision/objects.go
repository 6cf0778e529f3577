package provision

import (
	"cmp"
	"slices"

	"istio.io/api/annotation"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
)

const statusPortName = "status-port"

// object is a value of one of Kubernetes' types.
type object interface {
	metav1.Object
	runtime.Object
}

// blueprint is all that a Gateway's objects are made from.
type blueprint struct {
	Order
	parameters
	injector inject.Injector
}

// objects returns the Gateway's, each after those that it needs, and what it asks for to no effect.
// An error is a [ParametersError].
func (b blueprint) objects() (all []object, warnings []config.Flaw, err error) {
	account, err := customize(b.parameters, accountKind, b.account(), nil)
	if err != nil {
		return nil, nil, err
	}
	deployment, warnings, err := b.deployment()
	if err != nil {
		return nil, nil, err
	}
	service, err := b.service()
	if err != nil {
		return nil, nil, err
	}
	all = []object{account, deployment, service}
	if b.patches(autoscalerKind) {
		autoscaler, err := customize(b.parameters, autoscalerKind, b.autoscaler(), autoscalerPowers)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, autoscaler)
	}
	if b.patches(budgetKind) {
		budget, err := customize(b.parameters, budgetKind, b.budget(), budgetPowers)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, budget)
	}
	return all, warnings, nil
}

func (b blueprint) meta(name string) metav1.ObjectMeta {
	return b.objectMeta(name, b.injector.Settings.Installation.Revision)
}

func (b blueprint) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: config.DeployedSelector(b.Gateway)}
}

func (b blueprint) account() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{TypeMeta: accountKind.TypeMeta, ObjectMeta: b.meta(b.Account)}
}

// deployment leaves replicas unset, so that an autoscaler or kubectl scale has the say.
func (b blueprint) deployment() (*appsv1.Deployment, []config.Flaw, error) {
	build := func(grace *int64) (*appsv1.Deployment, []config.Flaw, error) {
		template, warnings, err := b.template(grace)
		if err != nil {
			return nil, nil, err
		}
		deployment, err := customize(b.parameters, deploymentKind, &appsv1.Deployment{
			TypeMeta: deploymentKind.TypeMeta, ObjectMeta: b.meta(b.Name),
			Spec: appsv1.DeploymentSpec{Selector: b.selector(), Template: template},
		}, deploymentPowers)
		return deployment, warnings, err
	}
	deployment, warnings, err := build(nil)
	if err == nil && deployment.Spec.Template.Spec.TerminationGracePeriodSeconds != nil {
		// A patch has set it, and the proxy must be told how long it may drain.
		deployment, warnings, err = build(deployment.Spec.Template.Spec.TerminationGracePeriodSeconds)
	}
	if err != nil {
		return nil, nil, err
	}
	pod := &deployment.Spec.Template
	pod.Labels, pod.Annotations = merged(pod.Labels, b.ownLabels()), merged(pod.Annotations, config.DeployedAnnotations(b.Gateway))
	inject.SpareHostNetwork(&pod.Spec)
	return deployment, warnings, nil
}

func (b blueprint) service() (*corev1.Service, error) {
	spec := corev1.ServiceSpec{
		Type:           cmp.Or(corev1.ServiceType(b.Gateway.Annotations[annotation.NetworkingServiceType.Name]), corev1.ServiceTypeLoadBalancer),
		Selector:       config.DeployedSelector(b.Gateway),
		IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
		Ports:          servicePorts(b.Ports),
	}
	if !slices.Contains([]corev1.ServiceType{corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort, corev1.ServiceTypeClusterIP}, spec.Type) {
		return nil, badParameters("annotation %s is %.63q, and must be LoadBalancer, NodePort or ClusterIP", annotation.NetworkingServiceType.Name, spec.Type)
	}
	service, err := customize(b.parameters, serviceKind, &corev1.Service{TypeMeta: serviceKind.TypeMeta, ObjectMeta: b.meta(b.Name), Spec: spec}, servicePowers)
	if err != nil {
		return nil, err
	}
	// A patch may have changed the type, and added ports.
	if addresses := b.Gateway.Spec.Addresses; len(addresses) > 0 && service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Spec.LoadBalancerIP = cmp.Or(addresses[0].Value, service.Spec.LoadBalancerIP)
	}
	for i, port := range service.Spec.Ports {
		service.Spec.Ports[i].Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		service.Spec.Ports[i].TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
	}
	return service, nil
}

func servicePorts(listened []gatewayapi.Port) (ports []corev1.ServicePort) {
	// It is first, since some clouds' load balancers check the health of the first port.
	if !slices.ContainsFunc(listened, func(port gatewayapi.Port) bool {
		return port.Number == bootstrap.HealthPort || port.Name == statusPortName
	}) {
		listened = append([]gatewayapi.Port{{Name: statusPortName, Number: bootstrap.HealthPort, Protocol: config.TCP}}, listened...)
	}
	for _, port := range listened {
		ports = append(ports, corev1.ServicePort{Name: port.Name, Port: port.Number, AppProtocol: new(string(cmp.Or(port.Protocol, config.TCP)))})
	}
	return ports
}

func (b blueprint) autoscaler() *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{
		TypeMeta: autoscalerKind.TypeMeta, ObjectMeta: b.meta(b.Name),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: deploymentKind.APIVersion, Kind: deploymentKind.Kind, Name: b.Name},
			MaxReplicas:    1,
		},
	}
}

func (b blueprint) budget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta: budgetKind.TypeMeta, ObjectMeta: b.meta(b.Name),
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: b.selector()},
	}
}
