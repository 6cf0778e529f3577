package manifest

import (
	"cmp"
	"strconv"
	"strings"

	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

// controlContainer has the name of istiod's, so that overlays and habits carry over.
const controlContainer = "discovery"

func (b *builder) controlImage() (image string, pinned bool) {
	component, values := b.Components.Pilot, b.Values.Pilot
	name, tag := b.imageName("values.pilot.image", values.Image, "pilot", version.ControlImage), cmp.Or(component.Tag, values.Tag)
	return b.image(cmp.Or(component.Hub, values.Hub), name, tag), cmp.Or(tag, b.ImageTag()) != "" || strings.Contains(name, "/")
}

func (b *builder) controlPlane(injector inject.Injector) []Object {
	installation, values := b.Installation, b.Values.Pilot
	selector := map[string]string{kube.AppLabel: kube.ControlApp, kube.RevisionLabel: installation.Revision.String()}
	w := &workload{
		builder: b, path: "components.pilot", valuesPath: "values.pilot",
		k8s: b.Components.Pilot.K8s, values: values.WorkloadValues, behavior: values.AutoscaleBehavior,
		meta:     metav1.ObjectMeta{Namespace: installation.Namespace, Name: installation.Control(), Labels: selector},
		selector: selector,
	}
	deployment := w.deployment(b.controlPod(selector))
	env := deployment.Spec.Template.Spec.Containers[0].Env
	optional := signerRules(w.signerSettings(env))
	deploys, err := kube.DeploysGateways(w.plainVariable(env, kube.DeployVariable))
	if w.check(w.variablePath(kube.DeployVariable), err); deploys {
		optional = append(optional, deployingRules()...)
	}
	if b.Ambient != nil {
		optional = append(optional, MarkingRule())
	}
	deployment.Labels = merged(texts(values.DeploymentLabels), selector)
	account := &corev1.ServiceAccount{ObjectMeta: w.objectMeta()}
	account.Annotations = merged(texts(values.AccountAnnotations))
	service := w.service(corev1.ServiceSpec{Ports: []corev1.ServicePort{
		servicePort("https-discovery", kube.DiscoveryPort, kube.DiscoveryPort),
		servicePort("https-webhook", kube.WebhookServicePort, kube.WebhookPort),
		servicePort("http-monitoring", kube.MonitoringPort, kube.MonitoringPort),
	}})

	objects := staged(Foundation, account, b.meshConfigMap())
	objects = append(objects, staged(Foundation, rights(installation, optional)...)...)
	objects = append(objects, staged(Foundation, viewing(installation)...)...)
	objects = append(objects, staged(Injection, b.settingsConfigMap(injector.Settings))...)
	objects = append(objects, staged(ControlPlane, append([]Typed{service, deployment}, w.scaling(deployment)...)...)...)
	objects = append(objects, staged(Webhook, b.webhook())...)
	if wanted := b.Values.Global.ConfigValidation; wanted == nil || *wanted {
		objects = append(objects, staged(Webhook, b.validator())...)
	}
	b.overlay(objects, w.path, w.k8s.Overlays, map[string]string{
		installation.Revision.Qualify("istiod"):                                            installation.Control(),
		installation.Revision.Qualify("istiod-clusterrole") + "-" + installation.Namespace: installation.Control(),
		installation.Revision.Qualify("istio-sidecar-injector"):                            installation.Injector(),
		installation.Revision.Qualify("istio-validator") + "-" + installation.Namespace:    installation.Validator(),
	})
	return b.claim(objects, w.path)
}

func (b *builder) controlPod(selector map[string]string) corev1.PodTemplateSpec {
	image, _ := b.controlImage()
	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(kube.MonitoringPort)}},
			PeriodSeconds: period, FailureThreshold: failures, TimeoutSeconds: 5,
		}
	}
	container := corev1.Container{
		Name:  controlContainer,
		Image: image,
		Args:  []string{"control", "--revision=" + b.Installation.Revision.String()},
		Env: []corev1.EnvVar{
			podField(bootstrap.PodNameVariable, "metadata.name"),
			podField(bootstrap.PodNamespaceVariable, "metadata.namespace"),
		},
		Ports: []corev1.ContainerPort{
			containerPort("https-discovery", kube.DiscoveryPort),
			containerPort("https-webhook", kube.WebhookPort),
			containerPort("http-monitoring", kube.MonitoringPort),
		},
		// No limits: memory follows the size of the cluster, and a control plane that is killed refuses pods.
		Resources:      corev1.ResourceRequirements{Requests: resources("100m", "256Mi")},
		ReadinessProbe: probe(kube.ReadyPath, 2, 3),
		LivenessProbe:  probe(kube.LivePath, 10, 12),
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	values := b.Values.Pilot
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels: merged(texts(values.PodLabels), selector, outsideTheMesh()),
			Annotations: merged(map[string]string{
				"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(kube.MonitoringPort),
			}, texts(values.PodAnnotations), b.Components.Pilot.K8s.PodAnnotations),
		},
		Spec: corev1.PodSpec{
			ServiceAccountName:        b.Installation.Control(),
			Containers:                []corev1.Container{container},
			Affinity:                  values.Affinity,
			TopologySpreadConstraints: values.TopologySpread,
			ImagePullSecrets:          pullSecrets(b.Values.Global.ImagePullSecrets),
			SecurityContext:           restricted(),
		},
	}
}

// outsideTheMesh returns the labels that keep a sidecar and ambient capture from one of Clew's own pods.
func outsideTheMesh() map[string]string {
	return map[string]string{label.SidecarInject.Name: "false", bootstrap.DataplaneLabel: bootstrap.NoDataplane}
}

func staged(stage Stage, all ...Typed) (objects []Object) {
	for _, object := range all {
		objects = append(objects, Object{Typed: withKind(object), Stage: stage})
	}
	return objects
}

// restricted names no user, since the image has one and some platforms assign their own.
func restricted() *corev1.PodSecurityContext {
	return &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func resources(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

func pullSecrets(names []string) (secrets []corev1.LocalObjectReference) {
	for _, name := range names {
		secrets = append(secrets, corev1.LocalObjectReference{Name: name})
	}
	return secrets
}

func podField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

func containerPort(name string, port int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}
}

func servicePort(name string, port, target int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Port: port, TargetPort: intstr.FromInt32(target)}
}

// redirectIstiodProbe mends a readiness probe that spells out istiod's address, as many files do that
// only mean to change its timing. Left so, the control plane would never be ready.
func (w *workload) redirectIstiodProbe(c *corev1.Container) {
	if get := c.ReadinessProbe.HTTPGet; c.Name == controlContainer && get != nil && get.Path == "/ready" {
		get.Path, get.Port = kube.ReadyPath, intstr.FromInt32(kube.MonitoringPort)
		w.ignore(w.setting("readinessProbe").Field("httpGet"), "that is istiod's address, and Clew's own is used")
	}
}
