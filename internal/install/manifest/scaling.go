package manifest

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Istio's defaults for an autoscaler.
const (
	defaultMaxReplicas = 5
	defaultCPUTarget   = 80
)

// scaling returns the workload's autoscaler and disruption budget, where it has them. Without an
// autoscaler, it sets the Deployment's replicas.
func (w *workload) scaling(deployment *appsv1.Deployment) (objects []Typed) {
	count, countPath := w.values.ReplicaCount, w.valuesPath.Field("replicaCount")
	if w.k8s.ReplicaCount != nil {
		count, countPath = w.k8s.ReplicaCount, w.setting("replicaCount")
	}
	fewest := *cmp.Or(count, new(int32(1)))
	switch autoscaled := w.values.AutoscaleEnabled == nil || *w.values.AutoscaleEnabled; {
	case autoscaled && fewest > 0:
		autoscaler := w.autoscaler(fewest)
		if fewest = *autoscaler.Spec.MinReplicas; count != nil && *count != fewest {
			w.ignore(countPath, "the autoscaler's minimum wins")
		}
		objects = append(objects, autoscaler)
	case w.k8s.HPASpec.IsSet():
		w.ignore(w.setting("hpaSpec"), "autoscaling is off, by "+string(w.valuesPath)+".autoscaleEnabled or by a replicaCount of 0")
		fallthrough
	default:
		deployment.Spec.Replicas = count
	}
	// A budget for a single replica would block every drain of its node, so only the user can ask for one.
	enabled := w.Values.Global.DisruptionBudget.Enabled
	if w.k8s.PodDisruptionBudget != nil || fewest > 1 && (enabled == nil || *enabled) {
		objects = append(objects, w.disruptionBudget())
	}
	return objects
}

// autoscaler keeps at least count replicas, unless it is given a minimum of its own.
func (w *workload) autoscaler(count int32) *autoscalingv2.HorizontalPodAutoscaler {
	spec := autoscalingv2.HorizontalPodAutoscalerSpec{
		MinReplicas: w.values.AutoscaleMin,
		MaxReplicas: *cmp.Or(w.values.AutoscaleMax, new(int32(0))),
		Metrics:     []autoscalingv2.MetricSpec{utilization(corev1.ResourceCPU, cmp.Or(w.values.CPU.Target, defaultCPUTarget))},
		Behavior:    w.behavior,
	}
	if target := w.values.Memory.Target; target != 0 {
		spec.Metrics = append(spec.Metrics, utilization(corev1.ResourceMemory, target))
	}
	w.check(w.setting("hpaSpec"), w.k8s.HPASpec.Apply(&spec))
	spec.MinReplicas = cmp.Or(spec.MinReplicas, &count)
	spec.MaxReplicas = cmp.Or(spec.MaxReplicas, max(*spec.MinReplicas, defaultMaxReplicas))
	if spec.MaxReplicas < *spec.MinReplicas {
		path := w.setting("hpaSpec").Field("maxReplicas")
		if !w.Choices.Sets(path) {
			path = w.valuesPath.Field("autoscaleMax")
		}
		w.failf(path, "%d is fewer than the minimum of %d replicas", spec.MaxReplicas, *spec.MinReplicas)
	}
	// Files written for Istio name istiod here.
	spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Name: w.meta.Name}
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: w.objectMeta(), Spec: spec}
}

func utilization(name corev1.ResourceName, percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name: name, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}

func (w *workload) disruptionBudget() *policyv1.PodDisruptionBudget {
	spec := *cmp.Or(w.k8s.PodDisruptionBudget, &policyv1.PodDisruptionBudgetSpec{})
	spec.Selector = &metav1.LabelSelector{MatchLabels: w.selector}
	if spec.MaxUnavailable != nil {
		spec.MinAvailable = nil
	} else {
		spec.MinAvailable = cmp.Or(spec.MinAvailable, new(intstr.FromInt32(1)))
	}
	return &policyv1.PodDisruptionBudget{ObjectMeta: w.objectMeta(), Spec: spec}
}
