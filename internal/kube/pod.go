package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// HasFinished reports whether none of a pod's containers will ever run again.
func HasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// UnfinishedPods selects the others. Those that are Pending may be running a native sidecar.
func UnfinishedPods() fields.Selector {
	return fields.AndSelectors(
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
}

// HasOwnProxy reports whether a pod runs a sidecar or is a gateway, Clew's or Istio's.
func HasOwnProxy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.Name == bootstrap.ProxyContainer
	})
}

// IsReady reports whether a pod's condition Ready is true.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// KubeletsPorts returns those to which the kubelet connects for a pod's probes and hooks, with their names.
func KubeletsPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range kubeletsTargets(&container) {
			if i := slices.IndexFunc(container.Ports, func(declared corev1.ContainerPort) bool { return NamesPort(port, declared) }); i >= 0 {
				ports = append(ports, container.Ports[i])
			} else if number := port.IntValue(); number > 0 {
				ports = append(ports, corev1.ContainerPort{ContainerPort: int32(number)})
			}
		}
	}
	return ports
}

// NamesPort reports whether a name or a number is that of a container's port.
func NamesPort(port intstr.IntOrString, declared corev1.ContainerPort) bool {
	return port == intstr.FromString(declared.Name) || port == intstr.FromInt32(declared.ContainerPort)
}

func kubeletsTargets(container *corev1.Container) (ports []intstr.IntOrString) {
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		switch {
		case probe == nil:
		case probe.HTTPGet != nil:
			ports = append(ports, probe.HTTPGet.Port)
		case probe.TCPSocket != nil:
			ports = append(ports, probe.TCPSocket.Port)
		case probe.GRPC != nil:
			ports = append(ports, intstr.FromInt32(probe.GRPC.Port))
		}
	}
	if hooks := container.Lifecycle; hooks != nil {
		for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
			if hook != nil && hook.HTTPGet != nil {
				ports = append(ports, hook.HTTPGet.Port)
			}
		}
	}
	return ports
}
