// Package inject adds Clew's proxy to pods, for the webhook and for clew inject alike.
package inject

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/kube"
)

// Settings are what an installation injects. The installer stores them in the cluster, where control
// planes of later releases read them, so fields are only ever added. A pod's annotations win over them.
type Settings struct {
	Installation kube.Installation `json:"installation"`

	// Image is that of clew-proxy, for the proxy and the capture step.
	Image            string                      `json:"image"`
	ImagePullPolicy  corev1.PullPolicy           `json:"imagePullPolicy,omitempty"`
	ImagePullSecrets []string                    `json:"imagePullSecrets,omitempty"`
	Resources        corev1.ResourceRequirements `json:"resources,omitzero"`

	// Annotations are added to each injected pod that does not set them itself.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Defaults stand for annotations that a pod does not set, such as
	// traffic.sidecar.istio.io/excludeOutboundPorts, and are not written into it.
	Defaults map[string]string `json:"defaults,omitempty"`

	// OptInOnly leaves alone the pods that do not ask for a sidecar themselves, whatever their namespace.
	OptInOnly bool `json:"optInOnly,omitzero"`
	// Never and Always decide for the pods that they select and that do not say for themselves.
	Never  []metav1.LabelSelector `json:"never,omitempty"`
	Always []metav1.LabelSelector `json:"always,omitempty"`
}
