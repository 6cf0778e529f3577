package files

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/clewmesh/clew/internal/config"
)

// kubernetesReader returns the reader for a manifest of Kubernetes' that bears on the mesh, or nil.
func kubernetesReader(m *manifest) objectReader {
	switch m.group + "/" + string(m.meta.Kind) {
	case "/Namespace":
		return func(m *manifest) config.Object { return &config.Namespace{Meta: m.meta, Spec: &config.NamespaceSpec{}} }
	case "/Secret":
		return readSecret
	case "/Service":
		return readService
	case "discovery.k8s.io/EndpointSlice":
		return readEndpointSlice
	case "/Pod":
		return readPod
	case "autoscaling/HorizontalPodAutoscaler":
		return readAutoscaler
	}
	if path, ok := m.podTemplate(); ok {
		m.qualifyKind()
		return templateReader(path)
	}
	return nil
}

// qualifyKind tells a workload that is called a Service, as Knative's is, from Kubernetes' Service.
func (m *manifest) qualifyKind() {
	if m.meta.Kind == "Service" && m.group != "" {
		m.meta.Kind += config.Kind("." + m.group)
	}
}

// podTemplate returns where a workload has the template of its pods.
func (m *manifest) podTemplate() (config.Path, bool) {
	switch m.group + "/" + m.root.get("kind").str() {
	case "/ReplicationController", "apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "apps/ReplicaSet", "batch/Job", "serving.knative.dev/Service":
		return "spec.template", true
	case "batch/CronJob":
		return "spec.jobTemplate.spec.template", true
	case "argoproj.io/Rollout":
		// One that takes its template from a Deployment adds no workload to it.
		return "spec.template", m.root.get("spec").get("template") != nil
	}
	return "", false
}

func readSecret(m *manifest) config.Object {
	secret := corev1.Secret{Data: decode[map[string][]byte](m, "data"), StringData: decode[map[string]string](m, "stringData")}
	return &config.Secret{Meta: m.meta, Spec: config.NewSecretSpec(&secret)}
}

func readService(m *manifest) config.Object {
	spec := decode[corev1.ServiceSpec](m, config.Spec)
	return &config.Service{Meta: m.meta, Spec: config.NewServiceSpec(&spec)}
}

func readEndpointSlice(m *manifest) config.Object {
	slice := decode[discoveryv1.EndpointSlice](m, "")
	return &config.EndpointSlice{Meta: m.meta, Spec: config.NewEndpointSliceSpec(&slice)}
}

func readAutoscaler(m *manifest) config.Object {
	if m.version == "v1" {
		spec := decode[autoscalingv1.HorizontalPodAutoscalerSpec](m, config.Spec)
		return &config.Autoscaler{Meta: m.meta, Spec: config.NewAutoscalerSpecV1(&m.meta, &spec)}
	}
	spec := decode[autoscalingv2.HorizontalPodAutoscalerSpec](m, config.Spec)
	return &config.Autoscaler{Meta: m.meta, Spec: config.NewAutoscalerSpec(&m.meta, &spec)}
}

func readPod(m *manifest) config.Object {
	pod := corev1.PodTemplateSpec{Spec: decode[corev1.PodSpec](m, config.Spec)}
	pod.Labels, pod.Annotations = m.meta.Labels, m.meta.Annotations
	spec := config.NewPodSpec(&pod)
	spec.Template, spec.Sizing = config.NewPodTemplate(&pod, ""), config.NewSizing(&pod.Spec)
	spec.Address = m.root.get("status").get("podIP").str()
	return &config.Workload{Meta: m.meta, Spec: spec}
}

func templateReader(path config.Path) objectReader {
	return func(m *manifest) config.Object {
		template := decode[corev1.PodTemplateSpec](m, path)
		spec := config.NewPodSpec(&template)
		spec.Template, spec.Sizing = config.NewPodTemplate(&template, path), config.NewSizing(&template.Spec)
		if job := config.JobPath(m.meta.Kind); job != "" {
			spec.UnnamedExitCodes = config.UnnamedExitCodes(m.meta.Kind, decode[*batchv1.PodFailurePolicy](m, job.Field("podFailurePolicy")))
		}
		return &config.Workload{Meta: m.meta, Spec: spec}
	}
}
