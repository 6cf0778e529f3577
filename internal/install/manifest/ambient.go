package manifest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

const (
	// threadsVariable is how Istio's users give ztunnel its threads.
	threadsVariable = "ZTUNNEL_WORKER_THREADS"
	// nodeProxyDrain is how long a node proxy that is told to end keeps idle connections.
	nodeProxyDrain = 5 * time.Second
)

// ambientArgs are the node agent's further arguments in ambient mode.
func (b *builder) ambientArgs() []string {
	if b.Ambient == nil {
		return nil
	}
	own := slices.Compact([]string{b.Installation.Namespace, b.Node.Namespace})
	return []string{"--ambient", "--exclude-namespaces=" + strings.Join(b.Ambient.Excluded, ","), "--own-namespaces=" + strings.Join(own, ",")}
}

// nodeProxy returns the node proxy's objects, if ambient mode is on.
func (b *builder) nodeProxy() []Object {
	if b.Ambient == nil {
		return nil
	}
	values, k8s := b.Values.Ztunnel, b.Components.Ztunnel.K8s
	k8s.ImagePullPolicy = cmp.Or(k8s.ImagePullPolicy, values.ImagePullPolicy)
	selector := map[string]string{kube.AppLabel: kube.NodeProxyApp, kube.RevisionLabel: b.Installation.Revision.String()}
	w := &workload{
		builder: b, path: "components.ztunnel", valuesPath: "values.ztunnel", k8s: k8s,
		values:   operator.WorkloadValues{Env: values.Env, Resources: values.Resources, NodeSelector: values.NodeSelector, Tolerations: values.Tolerations},
		meta:     metav1.ObjectMeta{Namespace: b.Installation.Namespace, Name: b.Installation.NodeProxy(), Labels: merged(texts(values.Labels), selector)},
		selector: selector,
	}
	w.meta.Annotations = merged(texts(values.Annotations))
	// The old proxy serves until the new one has its listening sockets.
	strategy := appsv1.DaemonSetUpdateStrategy{Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &appsv1.RollingUpdateDaemonSet{
		MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
	}}
	b.check(w.valuesPath.Field("updateStrategy"), values.UpdateStrategy.Apply(&strategy))
	if strategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		strategy.RollingUpdate = nil
	}

	objects := staged(NodeProxies, &corev1.ServiceAccount{ObjectMeta: w.objectMeta(), AutomountServiceAccountToken: new(false)})
	objects = append(objects, staged(NodeProxies, b.criticalQuota(w.objectMeta())...)...)
	objects = append(objects, staged(NodeProxies, w.daemonSet(w.nodeProxyPod(), strategy))...)
	b.overlay(objects, w.path, k8s.Overlays, map[string]string{"ztunnel": w.meta.Name})
	// Only now is it known what overlays have made of the grace period.
	pod := &objects[len(objects)-1].Typed.(*appsv1.DaemonSet).Spec.Template.Spec
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == bootstrap.ProxyContainer }); i >= 0 {
		setVariable(&pod.Containers[i], corev1.EnvVar{Name: bootstrap.ProxyVariable, Value: w.nodeProxySettings(pod, pod.Containers[i].Env)})
	}
	return b.claim(objects, w.path)
}

func (w *workload) nodeProxyPod() corev1.PodTemplateSpec {
	const socketVolume = "cni-socket-dir"
	component, values := w.Components.Ztunnel, w.Values.Ztunnel
	image := w.imageName(w.valuesPath.Field("image"), values.Image, "ztunnel", version.ProxyImage)
	container := corev1.Container{
		Name:  bootstrap.ProxyContainer,
		Image: w.image(cmp.Or(component.Hub, values.Hub), image, cmp.Or(component.Tag, values.Tag)),
		Args:  []string{"proxy", "node"},
		Env: []corev1.EnvVar{
			podField(bootstrap.PodNameVariable, "metadata.name"),
			podField(bootstrap.PodNamespaceVariable, "metadata.namespace"),
			podField(bootstrap.PodIPsVariable, "status.podIPs"),
			{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")}}},
			{Name: bootstrap.NodeSocketVariable, Value: w.Installation.NodeProxySocket()},
			{Name: bootstrap.ProxyVariable}, // is filled in after the overlays
		},
		// The name is the one by which Prometheus' set-ups for Istio find ztunnel.
		Ports: []corev1.ContainerPort{containerPort("ztunnel-stats", bootstrap.StatusPort)},
		// No limits: if it is killed, every ambient pod of its node is cut off.
		Resources: corev1.ResourceRequirements{Requests: resources("100m", "64Mi")},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: bootstrap.ReadyPath, Port: intstr.FromInt32(bootstrap.HealthPort)}},
			PeriodSeconds: 2, FailureThreshold: 3, TimeoutSeconds: 5,
		},
		VolumeMounts: slices.Concat(inject.CredentialMounts(), []corev1.VolumeMount{{Name: socketVolume, MountPath: kube.NodeSocketFolder, ReadOnly: true}}, values.VolumeMounts),
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), RunAsNonRoot: new(false), ReadOnlyRootFilesystem: new(true),
			// They let it open sockets in a pod's network namespace, and mark them.
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_ADMIN", "SYS_ADMIN"}},
			// A container's usual type may not connect to a socket on the node.
			SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"},
		},
	}
	socket := corev1.Volume{Name: socketVolume, VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: kube.NodeSocketFolder, Type: new(corev1.HostPathDirectoryOrCreate)},
	}}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels: merged(texts(values.PodLabels), w.selector, outsideTheMesh()),
			Annotations: merged(map[string]string{
				"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(bootstrap.StatusPort), "prometheus.io/path": bootstrap.MetricsPath,
			}, texts(values.PodAnnotations), component.K8s.PodAnnotations),
		},
		Spec: corev1.PodSpec{
			ServiceAccountName:            w.meta.Name,
			AutomountServiceAccountToken:  new(false),
			Containers:                    []corev1.Container{container},
			Volumes:                       slices.Concat(inject.CredentialVolumes(), []corev1.Volume{socket}, values.Volumes),
			Affinity:                      values.Affinity,
			ImagePullSecrets:              pullSecrets(slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.Values.Global.ImagePullSecrets, values.ImagePullSecrets))))),
			SecurityContext:               &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
			TerminationGracePeriodSeconds: values.GraceSeconds,
		},
	}
}

// nodeProxySettings returns the JSON of what a node proxy must know before it has a plan.
func (w *workload) nodeProxySettings(pod *corev1.PodSpec, env []corev1.EnvVar) string {
	grace := *cmp.Or(pod.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	settings := bootstrap.Proxy{
		ControlPlane: w.Installation.DiscoveryAddress(),
		Grace:        bootstrap.Duration(time.Duration(grace) * time.Second),
		Drain:        bootstrap.Duration(nodeProxyDrain),
	}
	var err error
	settings.LogLevel, err = inject.ParseLogLevel(string(w.Values.Ztunnel.LogLevel))
	w.check(w.valuesPath.Field("logLevel"), err)
	if i := findVariable(env, threadsVariable); i >= 0 {
		if threads, err := strconv.ParseUint(env[i].Value, 10, 16); err == nil {
			settings.Concurrency = int(threads)
		} else {
			w.ignore(w.variablePath(threadsVariable), "only a plain, whole number of threads is read")
		}
	}
	text, err := json.Marshal(settings)
	w.check(w.path, err)
	return string(text)
}
