package operator

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/clewmesh/clew/internal/install/tree"
)

// Spec is the spec of an IstioOperator. A field is here only if Clew acts on it: the other valid ones
// are listed as ignored, and reported to whoever sets them.
type Spec struct {
	Profile    string     `json:"profile"`
	Hub        string     `json:"hub"`
	Tag        string     `json:"tag"`
	Revision   string     `json:"revision"`
	Namespace  string     `json:"namespace"`
	MeshConfig *tree.Node `json:"meshConfig"`
	Components Components `json:"components"`
	Values     Values     `json:"values"`

	_ struct{} `ignored:"installPackagePath compatibilityVersion unvalidatedValues"`
}

// Components are the parts of an installation.
type Components struct {
	Base            Switch    `json:"base"`
	Pilot           Component `json:"pilot"`
	IngressGateways []Gateway `json:"ingressGateways"`
	EgressGateways  []Gateway `json:"egressGateways"`
	// CNI is the node agent.
	CNI Component `json:"cni"`
	// Ztunnel is the node proxy of ambient mode.
	Ztunnel Component `json:"ztunnel"`

	// IstiodRemote can only be off.
	IstiodRemote Switch `json:"istiodRemote"`
}

// Switch is a component of which only matters whether it is on.
type Switch struct {
	Enabled *bool `json:"enabled"`

	_ struct{} `ignored:"namespace hub tag k8s"`
}

// Component is the control plane, the node agent, the node proxy or a gateway.
type Component struct {
	Enabled   *bool      `json:"enabled"`
	Namespace string     `json:"namespace"`
	Hub       string     `json:"hub"`
	Tag       string     `json:"tag"`
	K8s       Kubernetes `json:"k8s"`
}

// Gateway is an item of ingressGateways or egressGateways.
type Gateway struct {
	Component
	Name  string            `json:"name"`
	Label map[string]string `json:"label"`
}

// Kubernetes is a component's k8s settings.
type Kubernetes struct {
	Affinity            tree.Patch[corev1.Affinity]                           `json:"affinity"`
	Env                 []corev1.EnvVar                                       `json:"env"`
	HPASpec             tree.Patch[autoscalingv2.HorizontalPodAutoscalerSpec] `json:"hpaSpec"`
	ImagePullPolicy     PullPolicy                                            `json:"imagePullPolicy"`
	NodeSelector        map[string]string                                     `json:"nodeSelector"`
	PodAnnotations      map[string]string                                     `json:"podAnnotations"`
	PodDisruptionBudget *policyv1.PodDisruptionBudgetSpec                     `json:"podDisruptionBudget"`
	PriorityClassName   string                                                `json:"priorityClassName"`
	ReadinessProbe      tree.Patch[corev1.Probe]                              `json:"readinessProbe"`
	ReplicaCount        *int32                                                `json:"replicaCount"`
	Resources           tree.Patch[corev1.ResourceRequirements]               `json:"resources"`
	SecurityContext     tree.Patch[corev1.PodSecurityContext]                 `json:"securityContext"`
	Service             tree.Patch[corev1.ServiceSpec]                        `json:"service"`
	ServiceAnnotations  map[string]string                                     `json:"serviceAnnotations"`
	Strategy            tree.Patch[appsv1.DeploymentStrategy]                 `json:"strategy"`
	Tolerations         []corev1.Toleration                                   `json:"tolerations"`
	Volumes             []corev1.Volume                                       `json:"volumes"`
	VolumeMounts        []corev1.VolumeMount                                  `json:"volumeMounts"`
	Overlays            []Overlay                                             `json:"overlays"`
}

// Overlay is a list of changes to one of a component's objects.
type Overlay struct {
	// APIVersion takes no part in finding the object, as in Istio.
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Patches    []struct {
		Path  string     `json:"path"`
		Value *tree.Node `json:"value"`
	} `json:"patches"`
}

// PullPolicy is a [corev1.PullPolicy].
type PullPolicy string

// Choices implements [tree.Choice].
func (PullPolicy) Choices() []string {
	return []string{string(corev1.PullAlways), string(corev1.PullIfNotPresent), string(corev1.PullNever)}
}
