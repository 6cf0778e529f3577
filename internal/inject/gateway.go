package inject

import (
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/config"
)

// Gateway is [Injector.Inject] for the pod of a gateway that Clew itself deploys, and that the webhook
// is then to leave alone. Which of users' pods get a sidecar has no bearing on it.
func (in Injector) Gateway(pod *corev1.Pod, workload string) (Result, error) {
	in.Settings.Annotations = nil
	pod = pod.DeepCopy()
	delete(pod.Labels, label.SidecarInject.Name)
	put(&pod.Annotations, annotation.InjectTemplates.Name, config.GatewayTemplate)
	result, err := newInjection(in, pod, workload).run()
	if err != nil {
		return Result{}, err
	}
	put(&result.Pod.Labels, label.SidecarInject.Name, "false")
	put(&result.Pod.Labels, label.IoIstioDataplaneMode.Name, "none")
	// Nobody undoes this injection.
	delete(result.Pod.Annotations, recordAnnotation)
	delete(result.Pod.Annotations, annotation.ProxyOverrides.Name)
	return result, nil
}

// SpareHostNetwork is for a gateway's pod that was put on its node's network after injection. That
// network is not a pod's to tune.
func SpareHostNetwork(pod *corev1.PodSpec) {
	if pod.HostNetwork && pod.SecurityContext != nil {
		pod.SecurityContext.Sysctls = slices.DeleteFunc(pod.SecurityContext.Sysctls, func(s corev1.Sysctl) bool { return strings.HasPrefix(s.Name, "net.") })
	}
}
