package manifest

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
)

// workload is a component that runs pods. Each of its fields is Clew's default, unless
// the global values set it, or the workload's own values, or its k8s settings, of which the last wins.
type workload struct {
	*builder
	meta     metav1.ObjectMeta
	selector map[string]string

	k8s      operator.Kubernetes
	values   operator.WorkloadValues
	behavior *autoscalingv2.HorizontalPodAutoscalerBehavior
	// path leads to the component in the settings, and valuesPath to its values.
	path, valuesPath config.Path
}

func (w *workload) objectMeta() metav1.ObjectMeta { return *w.meta.DeepCopy() }

// setting returns the path of one of the k8s settings.
func (w *workload) setting(name string) config.Path { return w.path.Field("k8s").Field(name) }

// deployment runs a pod, whose first container is the component's own.
func (w *workload) deployment(pod corev1.PodTemplateSpec) *appsv1.Deployment {
	w.configurePod(&pod.Spec, w.Values.Global)
	w.configureContainer(&pod.Spec.Containers[0])
	// No replica goes before its successor is ready.
	strategy := appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
		MaxSurge:       cmp.Or(w.values.MaxSurge, new(intstr.FromString("100%"))),
		MaxUnavailable: cmp.Or(w.values.MaxUnavailable, new(intstr.FromInt32(0))),
	}}
	w.check(w.setting("strategy"), w.k8s.Strategy.Apply(&strategy))
	if rolling := strategy.RollingUpdate; strategy.Type == appsv1.RecreateDeploymentStrategyType {
		strategy.RollingUpdate = nil
	} else if rolling != nil && isZero(rolling.MaxSurge) && isZero(rolling.MaxUnavailable) {
		// Both cannot be 0. Files that forbid a surge count on Istio's default here.
		rolling.MaxUnavailable = new(intstr.FromString("25%"))
	}
	return &appsv1.Deployment{
		ObjectMeta: w.objectMeta(),
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: w.selector}, Template: pod, Strategy: strategy},
	}
}

// daemonSet runs a pod on every Linux node. The global settings only place the control plane: this must
// be wherever a pod of the mesh may be.
func (w *workload) daemonSet(pod corev1.PodTemplateSpec, strategy appsv1.DaemonSetUpdateStrategy) *appsv1.DaemonSet {
	w.configurePod(&pod.Spec, operator.Global{PriorityClass: nodePriority, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}})
	w.configureContainer(&pod.Spec.Containers[0])
	pod.Spec.NodeSelector = merged(map[string]string{corev1.LabelOSStable: "linux"}, pod.Spec.NodeSelector)
	return &appsv1.DaemonSet{
		ObjectMeta: w.objectMeta(),
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: w.selector}, Template: pod, UpdateStrategy: strategy},
	}
}

func isZero(amount *intstr.IntOrString) bool {
	return amount != nil && (amount.String() == "0" || amount.String() == "0%")
}

func (w *workload) configurePod(pod *corev1.PodSpec, global operator.Global) {
	pod.NodeSelector = merged(texts(global.NodeSelector), texts(w.values.NodeSelector), w.k8s.NodeSelector)
	pod.PriorityClassName = cmp.Or(w.k8s.PriorityClassName, global.PriorityClass)
	for _, tolerations := range [][]corev1.Toleration{global.Tolerations, w.values.Tolerations, w.k8s.Tolerations} {
		if tolerations != nil {
			pod.Tolerations = tolerations
		}
	}
	if w.k8s.Affinity.IsSet() {
		pod.Affinity = cmp.Or(pod.Affinity.DeepCopy(), &corev1.Affinity{})
		w.check(w.setting("affinity"), w.k8s.Affinity.Apply(pod.Affinity))
	}
	w.check(w.setting("securityContext"), w.k8s.SecurityContext.Apply(pod.SecurityContext))
	pod.Volumes = append(pod.Volumes, w.k8s.Volumes...)
}

func (w *workload) configureContainer(c *corev1.Container) {
	c.ImagePullPolicy = corev1.PullPolicy(cmp.Or(w.k8s.ImagePullPolicy, w.Values.Global.ImagePullPolicy))
	// This puts the cause of a crash where the installer, and kubectl describe, can show it.
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	for _, name := range slices.Sorted(maps.Keys(w.values.Env)) {
		setVariable(c, corev1.EnvVar{Name: name, Value: string(w.values.Env[name])})
	}
	for _, variable := range w.k8s.Env {
		setVariable(c, variable)
	}
	w.resize(&c.Resources, w.values.Resources, w.valuesPath.Field("resources"))
	w.resize(&c.Resources, w.k8s.Resources, w.setting("resources"))
	if w.k8s.ReadinessProbe.IsSet() {
		c.ReadinessProbe = cmp.Or(c.ReadinessProbe, &corev1.Probe{})
		if own := w.k8s.ReadinessProbe.Value(); own.Exec != nil || own.TCPSocket != nil || own.GRPC != nil {
			c.ReadinessProbe.HTTPGet = nil // a probe has one handler
		}
		w.check(w.setting("readinessProbe"), w.k8s.ReadinessProbe.Apply(c.ReadinessProbe))
		w.redirectIstiodProbe(c)
	}
	c.VolumeMounts = append(c.VolumeMounts, w.k8s.VolumeMounts...)
}

func setVariable(c *corev1.Container, variable corev1.EnvVar) {
	if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == variable.Name }); i >= 0 {
		c.Env[i] = variable
	} else {
		c.Env = append(c.Env, variable)
	}
}

// resize changes resources field by field. Where that would put a request above its limit, the one
// that the patch does not set gives way.
func (b *builder) resize(resources *corev1.ResourceRequirements, patch tree.Patch[corev1.ResourceRequirements], path config.Path) {
	b.check(path, patch.Apply(resources))
	own := patch.Value()
	for name, request := range resources.Requests {
		limit, limited := resources.Limits[name]
		_, ownRequest := own.Requests[name]
		_, ownLimit := own.Limits[name]
		switch {
		case !limited || request.Cmp(limit) <= 0:
		case ownRequest && ownLimit:
			b.failf(path.Field("requests").Field(string(name)), "%s is more than the limit of %s", &request, &limit)
		case ownRequest:
			resources.Limits[name] = request
		default:
			resources.Requests[name] = limit
		}
	}
}

func (w *workload) service(spec corev1.ServiceSpec) *corev1.Service {
	service := &corev1.Service{ObjectMeta: w.objectMeta(), Spec: spec}
	service.Annotations = merged(texts(w.values.ServiceAnnotations), w.k8s.ServiceAnnotations)
	service.Spec.Selector, service.Spec.IPFamilies = w.selector, w.values.IPFamilies
	if policy := w.values.IPFamilyPolicy; policy != "" {
		service.Spec.IPFamilyPolicy = &policy
	}
	w.check(w.setting("service"), w.k8s.Service.Apply(&service.Spec))
	service.Spec.Ports = completePorts(service.Spec.Ports)
	return service
}

// completePorts fills in what the API server would, since a Go value cannot leave out a targetPort.
func completePorts(ports []corev1.ServicePort) []corev1.ServicePort {
	ports = slices.Clone(ports)
	for i := range ports {
		port := &ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
	}
	return ports
}
