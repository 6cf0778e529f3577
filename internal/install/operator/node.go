package operator

import (
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
)

// CNIValues are the node agent's.
type CNIValues struct {
	Enabled    *bool      `json:"enabled"`
	Hub        string     `json:"hub"`
	Tag        string     `json:"tag"`
	Image      string     `json:"image"`
	PullPolicy PullPolicy `json:"pullPolicy"`
	BinFolder  string     `json:"cniBinDir"`
	ConfFolder string     `json:"cniConfDir"`
	// Chained can only be true.
	Chained *bool `json:"chained"`

	Ambient           CNIAmbient `json:"ambient"`
	ExcludeNamespaces []string   `json:"excludeNamespaces"`

	Env             map[string]tree.Scalar                  `json:"env"`
	Resources       tree.Patch[corev1.ResourceRequirements] `json:"resources"`
	Affinity        *corev1.Affinity                        `json:"affinity"`
	Tolerations     []corev1.Toleration                     `json:"tolerations"`
	PodAnnotations  map[string]tree.Scalar                  `json:"podAnnotations"`
	PodLabels       map[string]tree.Scalar                  `json:"podLabels"`
	DaemonSetLabels map[string]tree.Scalar                  `json:"daemonSetLabels"`
	MaxUnavailable  *intstr.IntOrString                     `json:"rollingMaxUnavailable"`

	_ struct{} `ignored:"cniConfFileName cniNetnsDir istioOwnedCNIConfig istioOwnedCNIConfigFileName"`
	_ struct{} `ignored:"logLevel logging privileged provider psp_cluster_role repair resourceQuotas resource_quotas revision"`
	_ struct{} `ignored:"seLinuxOptions seccompProfile terminationGracePeriodSeconds updateStrategy useAppArmorAnnotation variant"`
}

// CNIUsage is how Istio has a control plane count on an agent that is installed apart. Each of Clew's
// revisions has an agent of its own, so this turns that on.
type CNIUsage struct {
	Enabled *bool `json:"enabled"`

	_ struct{} `ignored:"chained provider"`
}

// Platform is a [kube.Platform], or one of Istio's that has no settings of its own here.
type Platform kube.Platform

// openShift has Multus call each plugin by itself, and lets none be chained.
const openShift Platform = "openshift"

// Choices implements [tree.Choice].
func (Platform) Choices() []string {
	return []string{"default", string(kube.GKE), string(kube.K3d), string(kube.K3s), string(kube.MicroK8s), "minikube", string(openShift)}
}

// NodeAgent is where the node agent goes.
type NodeAgent struct {
	// Platform is the one that was named or else detected, or "".
	Platform  kube.Platform
	Namespace string
	// BinFolder and ConfFolder are where the nodes keep CNI plugins, and their configurations.
	BinFolder, ConfFolder string
}

func (s *Settings) placeNodeAgent(detected kube.Platform) {
	component, values := s.Components.CNI, s.Values.CNI
	implied := s.Ambient != nil || isTrue(cmp.Or(s.Values.Pilot.CNI.Enabled, s.Values.IstioCNI.Enabled))
	if !*cmp.Or(component.Enabled, values.Enabled, &implied) {
		return
	}
	agent := NodeAgent{
		Platform:  cmp.Or(kube.Platform(s.Values.Global.Platform), detected),
		Namespace: s.Installation.Namespace, BinFolder: "/opt/cni/bin", ConfFolder: "/etc/cni/net.d",
	}
	const k3sConfFolder = "/var/lib/rancher/k3s/agent/etc/cni/net.d"
	switch agent.Platform {
	case kube.GKE:
		// Only there may a pod be system-node-critical without a quota.
		agent.Namespace, agent.BinFolder = metav1.NamespaceSystem, "/home/kubernetes/bin"
	case kube.K3s:
		agent.BinFolder, agent.ConfFolder = "/var/lib/rancher/k3s/data/cni", k3sConfFolder
	case kube.K3d:
		agent.BinFolder, agent.ConfFolder = "/bin", k3sConfFolder
	case kube.MicroK8s:
		agent.BinFolder, agent.ConfFolder = "/var/snap/microk8s/current/opt/cni/bin", "/var/snap/microk8s/current/args/cni-network"
	}
	agent.Namespace = cmp.Or(component.Namespace, agent.Namespace)
	agent.BinFolder, agent.ConfFolder = cmp.Or(values.BinFolder, agent.BinFolder), cmp.Or(values.ConfFolder, agent.ConfFolder)
	s.Node = &agent
}

func (j judge) nodeAgent() {
	const component, values config.Path = "components.cni", "values.cni"
	if j.Node == nil {
		for _, at := range []config.Path{component, values} {
			set := j.Source.Get(at)
			j.ignoreIf(set != nil && len(set.Entries) > 0 && set.Get("enabled") == nil && !isFalse(j.Components.CNI.Enabled), at, "the node agent is off; see components.cni.enabled")
		}
		return
	}
	j.label(component.Field("namespace"))
	j.images(component, values)
	j.daemonSet(component, j.Components.CNI.K8s, "the node agent")
	j.labels(values.Field("podLabels"))
	j.labels(values.Field("daemonSetLabels"))
	for _, at := range []config.Path{values.Field("cniBinDir"), values.Field("cniConfDir")} {
		if folder := j.text(at); folder != "" && !path.IsAbs(folder) {
			j.failf(at, "%q must be an absolute path on the nodes", folder)
		}
	}
	const onlyChained = "Clew's plugin can only be chained to the node's own; without components.cni.enabled, each pod sets up its capture"
	if isFalse(j.Values.CNI.Chained) {
		j.failf(values.Field("chained"), onlyChained)
	}
	if j.Values.Global.Platform == openShift {
		j.failf("values.global.platform", onlyChained)
	}
}

// daemonSet judges the k8s settings of a component that runs on every node.
func (j judge) daemonSet(component config.Path, k8s Kubernetes, what string) {
	j.kubernetes(component.Field("k8s"), k8s)
	for _, name := range []string{"hpaSpec", "podDisruptionBudget", "replicaCount", "service", "serviceAnnotations", "strategy"} {
		at := component.Field("k8s").Field(name)
		j.ignoreIf(j.Source.Get(at) != nil, at, what+" is a DaemonSet, with no Service")
	}
}
