package provision

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/clewmesh/clew/internal/config"
)

// The control plane writes a Gateway's objects with its own rights. Whoever may make a Gateway and a
// ConfigMap must not thereby get to run a program, read a Secret, touch a node or take others' traffic.
// Each function named for powers clears from an object what can do none of that, so a field that
// Kubernetes adds later is guarded too.

// guard compares an object's powers before and after a Gateway has had its say.
func guard(before, after object) error {
	was, err := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	if err != nil {
		return err
	}
	is, err := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	if err != nil {
		return err
	}
	if field, differs := difference(config.Spec, was["spec"], is["spec"]); differs {
		return fmt.Errorf("%s may be set only by the defaults of the class, unless these are annotated %s: \"true\"", field, trustAnnotation)
	}
	return nil
}

// difference returns the first field in which two values of JSON differ.
func difference(at config.Path, before, after any) (config.Path, bool) {
	switch was := before.(type) {
	case map[string]any:
		is, _ := after.(map[string]any)
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(is)), slices.Sorted(maps.Keys(was))) {
			if field, differs := difference(at.Field(name), was[name], is[name]); differs {
				return field, true
			}
		}
		return "", false
	case []any:
		if is, _ := after.([]any); len(is) == 1 && len(was) == 1 {
			return difference(at.Index(0), was[0], is[0])
		}
	}
	return at, !reflect.DeepEqual(before, after)
}

// guardAnnotations holds a pod that a Gateway's annotations have shaped against one that they have not.
func (b blueprint) guardAnnotations(annotated corev1.PodSpec, grace *int64) error {
	plain, err := b.inject(nil, grace)
	if err != nil {
		return err
	}
	powers := func(spec corev1.PodSpec) *corev1.Pod {
		spec = podPowers(spec)
		proxy := &spec.Containers[0]
		proxy.Env = nil // the injector lets no annotation choose the control plane
		if proxy.Image == b.injector.Settings.DebugImage {
			proxy.Image = b.injector.Settings.Image
		}
		return &corev1.Pod{Spec: spec}
	}
	if err := guard(powers(plain.Pod.Spec), powers(annotated)); err != nil {
		return badParameters("its annotations change its pod, whose %w", err)
	}
	return nil
}

func deploymentPowers(d *appsv1.Deployment) *appsv1.Deployment {
	return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Selector: d.Spec.Selector, Template: corev1.PodTemplateSpec{Spec: podPowers(d.Spec.Template.Spec)}}}
}

func podPowers(original corev1.PodSpec) corev1.PodSpec {
	pod := *original.DeepCopy()
	pod.NodeSelector, pod.Affinity, pod.Tolerations, pod.TopologySpreadConstraints = nil, nil, nil, nil
	pod.PriorityClassName, pod.SchedulerName, pod.ReadinessGates, pod.ImagePullSecrets = "", "", nil, nil
	pod.TerminationGracePeriodSeconds, pod.Resources, pod.EnableServiceLinks, pod.DNSConfig = nil, nil, nil, nameservers(pod.DNSConfig)
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Resources, c.ResizePolicy, c.ImagePullPolicy = corev1.ResourceRequirements{Claims: c.Resources.Claims}, nil, ""
		c.Ports = slices.DeleteFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort == 0 })
		c.Env = slices.DeleteFunc(c.Env, harmlessVariable)
		c.StartupProbe, c.ReadinessProbe, c.LivenessProbe = probePowers(c.StartupProbe), probePowers(c.ReadinessProbe), probePowers(c.LivenessProbe)
		if hooks := c.Lifecycle; hooks != nil && hooks.PostStart == nil && hooks.PreStop != nil && *hooks.PreStop == (corev1.LifecycleHandler{Sleep: hooks.PreStop.Sleep}) {
			c.Lifecycle = nil
		}
	}
	return pod
}

// nameservers drops options such as ndots.
func nameservers(dns *corev1.PodDNSConfig) *corev1.PodDNSConfig {
	if dns == nil || len(dns.Nameservers) == 0 {
		return nil
	}
	return dns
}

// harmlessVariable reports whether a variable neither sets up the proxy nor reads another object.
func harmlessVariable(v corev1.EnvVar) bool {
	from := v.ValueFrom
	return !strings.HasPrefix(v.Name, "CLEW_") && (from == nil || *from == corev1.EnvVarSource{FieldRef: from.FieldRef, ResourceFieldRef: from.ResourceFieldRef})
}

// probePowers keeps a probe that runs a program, or that has the kubelet call some other host.
func probePowers(p *corev1.Probe) *corev1.Probe {
	if p != nil && (p.Exec != nil || p.HTTPGet != nil && p.HTTPGet.Host != "" || p.TCPSocket != nil && p.TCPSocket.Host != "") {
		return &corev1.Probe{ProbeHandler: p.ProbeHandler}
	}
	return nil
}

// servicePowers names what is guarded, not what is free: the rest is how a Service reaches its own pods.
func servicePowers(s *corev1.Service) *corev1.Service {
	return &corev1.Service{Spec: corev1.ServiceSpec{Selector: s.Spec.Selector, ExternalIPs: s.Spec.ExternalIPs, ExternalName: s.Spec.ExternalName}}
}

func autoscalerPowers(a *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: a.Spec.ScaleTargetRef}}
}

func budgetPowers(b *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: b.Spec.Selector}}
}
