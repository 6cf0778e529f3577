package operator

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/tree"
)

// ambientProfile is the one value of values.profile that Clew acts on.
const ambientProfile = "ambient"

// ZtunnelValues are the node proxy's.
type ZtunnelValues struct {
	Hub              string      `json:"hub"`
	Tag              string      `json:"tag"`
	Image            string      `json:"image"`
	ImagePullPolicy  PullPolicy  `json:"imagePullPolicy"`
	ImagePullSecrets []string    `json:"imagePullSecrets"`
	LogLevel         tree.Scalar `json:"logLevel"`
	GraceSeconds     *int64      `json:"terminationGracePeriodSeconds"`

	Env            map[string]tree.Scalar                     `json:"env"`
	Resources      tree.Patch[corev1.ResourceRequirements]    `json:"resources"`
	NodeSelector   map[string]tree.Scalar                     `json:"nodeSelector"`
	Affinity       *corev1.Affinity                           `json:"affinity"`
	Tolerations    []corev1.Toleration                        `json:"tolerations"`
	Labels         map[string]tree.Scalar                     `json:"labels"`
	Annotations    map[string]tree.Scalar                     `json:"annotations"`
	PodLabels      map[string]tree.Scalar                     `json:"podLabels"`
	PodAnnotations map[string]tree.Scalar                     `json:"podAnnotations"`
	Volumes        []corev1.Volume                            `json:"volumes"`
	VolumeMounts   []corev1.VolumeMount                       `json:"volumeMounts"`
	UpdateStrategy tree.Patch[appsv1.DaemonSetUpdateStrategy] `json:"updateStrategy"`

	_ struct{} `ignored:"caAddress compatibilityVersion dnsConfig dnsPolicy enabled global istioNamespace logAsJson meshConfig"`
	_ struct{} `ignored:"multiCluster network peerCaCrl platform profile resourceName resourceQuotas resourceScope revision"`
	_ struct{} `ignored:"seLinuxOptions variant xdsAddress"`
}

// CNIAmbient is the node agent's side of ambient mode.
type CNIAmbient struct {
	Enabled *bool `json:"enabled"`

	_ struct{} `ignored:"configDir dnsCapture enableAmbientDetectionRetry enablementSelectors ipv6"`
	_ struct{} `ignored:"reconcileIptablesOnStartup shareHostNetworkNamespace"`
}

// Ambient is how ambient mode is set up.
type Ambient struct {
	// Excluded are the namespaces whose pods are never captured, whatever their labels.
	Excluded []string
}

// settleAmbient turns on the node proxy and the agent's part together, since neither is of use alone.
func (s *Settings) settleAmbient() {
	byProfile := s.Values.Profile == ambientProfile
	if !*cmp.Or(s.Components.Ztunnel.Enabled, s.Values.CNI.Ambient.Enabled, &byProfile) {
		return
	}
	s.Ambient = &Ambient{Excluded: []string{metav1.NamespaceSystem}}
	if chosen := s.Values.CNI.ExcludeNamespaces; chosen != nil {
		s.Ambient.Excluded = slices.DeleteFunc(slices.Clone(chosen), func(name string) bool { return name == "" })
	}
}

func (j judge) ambient() {
	const component, values, excluded config.Path = "components.ztunnel", "values.ztunnel", "values.cni.excludeNamespaces"
	j.ignoreIf(j.Values.Profile != "" && j.Values.Profile != ambientProfile, "values.profile", "")
	if own, agents := j.Components.Ztunnel.Enabled, j.Values.CNI.Ambient.Enabled; own != nil && agents != nil {
		j.ignoreIf(*own != *agents, "values.cni.ambient.enabled", string(component)+".enabled wins")
	}
	if j.Ambient == nil {
		for _, at := range []config.Path{component, values} {
			set := j.Source.Get(at)
			j.ignoreIf(set != nil && len(set.Entries) > 0 && j.Components.Ztunnel.Enabled == nil, at, "ambient mode is off; see components.ztunnel.enabled")
		}
		j.ignoreIf(j.Node != nil && len(j.Values.CNI.ExcludeNamespaces) > 0, excluded, "it counts only in ambient mode")
		return
	}
	if j.Node == nil {
		off := config.Path("components.cni.enabled")
		if j.Components.CNI.Enabled == nil {
			off = "values.cni.enabled"
		}
		j.failf(off, "ambient mode needs the node agent; to turn both off, also set %s.enabled=false", component)
	}
	namespace := j.Components.Ztunnel.Namespace
	j.ignoreIf(namespace != "" && namespace != j.Installation.Namespace, component.Field("namespace"), "the node proxy runs in the control plane's namespace")
	j.images(component, values)
	j.daemonSet(component, j.Components.Ztunnel.K8s, "the node proxy")
	for _, name := range []string{"labels", "podLabels", "nodeSelector"} {
		j.labels(values.Field(name))
	}
	for i := range j.Values.CNI.ExcludeNamespaces {
		j.label(excluded.Index(i))
	}
	if grace := j.Values.Ztunnel.GraceSeconds; grace != nil && (*grace < 1 || *grace > longestGrace) {
		j.failf(values.Field("terminationGracePeriodSeconds"), "must be between 1 and %d", longestGrace)
	}
}

// longestGrace is a day, in seconds. A rollout waits that long on each node that has a connection open.
const longestGrace = 24 * 60 * 60
