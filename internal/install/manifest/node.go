package manifest

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

const (
	// nodeContainer has the name of Istio's, so that overlays carry over.
	nodeContainer = "install-cni"
	nodePriority  = "system-node-critical"
	// mostCriticalPods is an agent and two node proxies on each of the 5,000 nodes that Kubernetes supports.
	mostCriticalPods = "15000"
)

// nodeAgent returns the node agent's objects, if it is on.
func (b *builder) nodeAgent() []Object {
	if b.Node == nil {
		return nil
	}
	values, k8s := b.Values.CNI, b.Components.CNI.K8s
	k8s.ImagePullPolicy = cmp.Or(k8s.ImagePullPolicy, values.PullPolicy)
	selector := map[string]string{kube.AppLabel: kube.NodeApp, kube.RevisionLabel: b.Installation.Revision.String()}
	w := &workload{
		builder: b, path: "components.cni", valuesPath: "values.cni", k8s: k8s,
		values:   operator.WorkloadValues{Env: values.Env, Resources: values.Resources, Tolerations: values.Tolerations},
		meta:     metav1.ObjectMeta{Namespace: b.Node.Namespace, Name: b.Installation.Node(), Labels: selector},
		selector: selector,
	}
	// Running pods do not notice a missing agent, and new ones only wait.
	set := w.daemonSet(b.nodePod(selector), appsv1.DaemonSetUpdateStrategy{Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &appsv1.RollingUpdateDaemonSet{
		MaxUnavailable: cmp.Or(values.MaxUnavailable, new(intstr.FromString("10%"))),
	}})
	set.Labels = merged(texts(values.DaemonSetLabels), selector)

	objects := staged(Nodes, &corev1.ServiceAccount{ObjectMeta: w.objectMeta()})
	objects = append(objects, staged(Nodes, b.nodeRights(w.objectMeta())...)...)
	objects = append(objects, staged(Nodes, b.criticalQuota(w.objectMeta())...)...)
	objects = append(objects, staged(Nodes, set)...)
	b.overlay(objects, w.path, k8s.Overlays, map[string]string{"istio-cni-node": set.Name, "istio-cni": set.Name})
	return b.claim(objects, w.path)
}

func (b *builder) nodePod(selector map[string]string) corev1.PodTemplateSpec {
	component, values := b.Components.CNI, b.Values.CNI
	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(kube.MonitoringPort)}},
			PeriodSeconds: period, FailureThreshold: failures, TimeoutSeconds: 5,
		}
	}
	container := corev1.Container{
		Name:  nodeContainer,
		Image: b.image(cmp.Or(component.Hub, values.Hub), b.imageName("values.cni.image", values.Image, "install-cni", version.NodeImage), cmp.Or(component.Tag, values.Tag)),
		Args:  append([]string{"agent", "--revision=" + b.Installation.Revision.String()}, b.ambientArgs()...),
		Env: []corev1.EnvVar{
			podField(kube.NodeNameVariable, "spec.nodeName"),
			podField(bootstrap.PodNameVariable, "metadata.name"),
			podField(bootstrap.PodNamespaceVariable, "metadata.namespace"),
			podField(kube.PodUIDVariable, "metadata.uid"),
		},
		Ports:          []corev1.ContainerPort{containerPort("http-monitoring", kube.MonitoringPort)},
		Resources:      corev1.ResourceRequirements{Requests: resources("10m", "32Mi")},
		ReadinessProbe: probe(kube.ReadyPath, 2, 3),
		LivenessProbe:  probe(kube.LivePath, 10, 12),
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), RunAsNonRoot: new(false), ReadOnlyRootFilesystem: new(true),
			// docs/node.md says what each is for. The runtimes' AppArmor profile forbids a look at other processes.
			Capabilities:    &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE", "DAC_OVERRIDE"}},
			AppArmorProfile: &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined},
			SELinuxOptions:  &corev1.SELinuxOptions{Type: "spc_t"},
		},
	}
	var volumes []corev1.Volume
	for _, folder := range []struct {
		name, onNode, inContainer string
		kind                      corev1.HostPathType
	}{
		// A runtime does not look in a folder that Clew would have to make, so a wrong one is an error at once.
		{BinVolume, b.Node.BinFolder, kube.NodeBinFolder, corev1.HostPathDirectory},
		{ConfVolume, b.Node.ConfFolder, kube.NodeConfFolder, corev1.HostPathDirectory},
		{"cni-host-procfs", "/proc", kube.NodeProcFolder, corev1.HostPathDirectory},
		{"cni-socket-dir", kube.NodeSocketFolder, kube.NodeSocketFolder, corev1.HostPathDirectoryOrCreate},
	} {
		volumes = append(volumes, corev1.Volume{Name: folder.name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder.onNode, Type: &folder.kind}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: folder.name, MountPath: folder.inContainer, ReadOnly: folder.inContainer == kube.NodeProcFolder})
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels: merged(texts(values.PodLabels), selector, outsideTheMesh()),
			Annotations: merged(map[string]string{
				"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(kube.MonitoringPort),
			}, texts(values.PodAnnotations), component.K8s.PodAnnotations),
		},
		Spec: corev1.PodSpec{
			ServiceAccountName: b.Installation.Node(),
			Containers:         []corev1.Container{container},
			Volumes:            volumes,
			Affinity:           values.Affinity,
			ImagePullSecrets:   pullSecrets(b.Values.Global.ImagePullSecrets),
			SecurityContext:    &corev1.PodSecurityContext{},
		},
	}
}

// nodeRights let the agent change nothing but add Events: whoever takes over a node has its token.
func (b *builder) nodeRights(own metav1.ObjectMeta) []Typed {
	everywhere := metav1.ObjectMeta{Name: own.Name}
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: own.Name, Namespace: own.Namespace}}
	rules := []rbacv1.PolicyRule{
		allow("list", "watch").on("", "pods"),
		allow("create").on("events.k8s.io", "events"),
		allow("get").named(own.Name).on("apps", "daemonsets"),
	}
	if b.Ambient != nil {
		rules = append(rules, allow("list", "watch").on("", "namespaces"), allow("list", "watch").on("node.k8s.io", "runtimeclasses"))
	}
	return []Typed{
		&rbacv1.ClusterRole{ObjectMeta: everywhere, Rules: rules},
		&rbacv1.ClusterRoleBinding{ObjectMeta: everywhere, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: own.Name}},
	}
}

// criticalQuota returns what GKE demands of a namespace with system-node-critical pods, or nothing.
func (b *builder) criticalQuota(own metav1.ObjectMeta) []Typed {
	if b.Node.Platform != kube.GKE || own.Namespace == metav1.NamespaceSystem {
		return nil
	}
	return []Typed{&corev1.ResourceQuota{ObjectMeta: own, Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse(mostCriticalPods)},
		ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
			ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{nodePriority},
		}}},
	}}}
}

// The node agent's volumes for CNI's programs and configurations.
const (
	BinVolume  = "cni-bin-dir"
	ConfVolume = "cni-net-dir"
)
