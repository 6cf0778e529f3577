package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// systemNamespaces are Kubernetes' own, and that of kind's storage. The mesh needs their pods to start.
func systemNamespaces() []string {
	return []string{metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, "local-path-storage"}
}

// whySkip returns the reason why a pod takes no proxy, or "" if it takes one.
func (s *Settings) whySkip(pod *corev1.Pod) string {
	choice, _ := ownChoice(pod)
	gateway := slices.Contains(config.SplitList(pod.Annotations[annotation.InjectTemplates.Name]), config.GatewayTemplate)
	switch {
	case len(pod.Spec.Containers) == 0:
		return "it has no containers"
	case slices.Contains(systemNamespaces(), pod.Namespace):
		return "the namespace " + pod.Namespace + " belongs to Kubernetes"
	case pod.Spec.HostNetwork && !gateway:
		return "it uses the host's network, all of whose traffic a sidecar would capture"
	case choice == "false":
		return "it opts out with " + label.SidecarInject.Name
	case !gateway && runsOwnGateway(pod):
		return "it runs a gateway's proxy of its own; for Clew's, annotate it with " + annotation.InjectTemplates.Name + ": " + config.GatewayTemplate
	case choice == "true":
		return ""
	case selects(s.Never, pod):
		return "the installation's neverInjectSelector selects it"
	case s.OptInOnly && !selects(s.Always, pod):
		return "this installation injects only pods that ask for it with " + label.SidecarInject.Name
	}
	return ""
}

// ownChoice returns what the pod says about being injected, and where. The label wins.
func ownChoice(pod *corev1.Pod) (string, config.Path) {
	if choice, labelled := pod.Labels[label.SidecarInject.Name]; labelled {
		return choice, config.Path("metadata.labels").Field(label.SidecarInject.Name)
	}
	return pod.Annotations[annotation.SidecarInject.Name], annotationPath(annotation.SidecarInject.Name)
}

func runsOwnGateway(pod *corev1.Pod) bool {
	return config.NewPodSpec(&corev1.PodTemplateSpec{Spec: pod.Spec}).RunsRouter
}

// selects reports whether any selector matches the pod. As in Istio, an empty or invalid one matches none.
func selects(selectors []metav1.LabelSelector, pod *corev1.Pod) bool {
	return slices.ContainsFunc(selectors, func(written metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&written)
		return err == nil && !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
	})
}

// warnOfThePod names what is allowed, but will not work as its author expects.
func (j *injection) warnOfThePod() {
	if choice, at := ownChoice(j.pod); choice != "" && choice != "true" {
		j.warn(at, fmt.Sprintf(`%s is %q, and only "false" opts out`, label.SidecarInject.Name, choice))
	}
	if policy := j.pod.Spec.DNSPolicy; policy == corev1.DNSDefault || j.pod.Spec.HostNetwork && (policy == "" || policy == corev1.DNSClusterFirst) {
		j.warn("spec.dnsPolicy", "with this dnsPolicy the pod asks the node's DNS, where the proxy will not find the control plane")
	}
	if networks := "k8s.v1.cni.cncf.io/networks"; strings.Contains(j.pod.Annotations[networks], "istio-cni") {
		j.warnOfAnnotation(networks, "names Istio's CNI plugin, which Clew does not use")
	}
	if !j.options.captures() {
		return
	}
	for _, app := range apps(j.pod) {
		// Init containers often do this on purpose, to reach the network before the proxy runs.
		if !app.Init && bypassesCapture(j.pod, app.Container) {
			j.warn(app.path, fmt.Sprintf("container %s runs with the proxy's user or group %d, so its connections bypass the mesh", app.Name, bootstrap.ProxyUser))
			j.bypassers = append(j.bypassers, app.path)
		}
	}
}

// bypassesCapture reports whether a container of the pod runs with the proxy's user or group.
func bypassesCapture(pod *corev1.Pod, c *corev1.Container) bool {
	shared := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	own := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	return isProxyUser(cmp.Or(own.RunAsUser, shared.RunAsUser)) || isProxyUser(cmp.Or(own.RunAsGroup, shared.RunAsGroup))
}

func isProxyUser(id *int64) bool { return id != nil && *id == bootstrap.ProxyUser }
