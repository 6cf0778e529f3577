package cluster

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// checkedSources change no plan, so nothing watches them. They tell clew check which of Kubernetes'
// controllers a proxy would mislead.
func checkedSources(cluster *kube.Cluster) []source {
	return []source{
		optional(newSource("horizontalpodautoscalers", kube.All(cluster.AutoscalingV2().HorizontalPodAutoscalers("")), refOf(config.KindAutoscaler), cutAutoscaler)),
		optional(newSource("jobs", kube.All(cluster.BatchV1().Jobs("")), refOf(config.KindJob), cutJob)),
		optional(newSource("cronjobs", kube.All(cluster.BatchV1().CronJobs("")), refOf(config.KindCronJob), cutCronJob)),
	}
}

func cutPodWithSizing(pod *corev1.Pod) Update {
	update := cutPod(pod)
	if workload, ok := update.Object.(*config.Workload); ok {
		workload.Spec.Sizing = config.NewSizing(&pod.Spec)
	}
	return update
}

func cutAutoscaler(autoscaler *autoscalingv2.HorizontalPodAutoscaler) Update {
	object := &config.Autoscaler{Meta: metaOf(config.KindAutoscaler, &autoscaler.ObjectMeta)}
	object.Annotations, object.Spec = autoscaler.Annotations, config.NewAutoscalerSpec(&object.Meta, &autoscaler.Spec)
	return Update{Ref: object.Ref, Object: object}
}

// cutJob leaves out one that is over, and one for which its CronJob stands.
func cutJob(job *batchv1.Job) Update {
	update := jobUpdate(config.KindJob, &job.ObjectMeta, &job.Spec)
	owner := metav1.GetControllerOfNoCopy(job)
	over := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
	if over || owner != nil && owner.Kind == string(config.KindCronJob) {
		update.Object = nil
	}
	return update
}

func cutCronJob(job *batchv1.CronJob) Update {
	return jobUpdate(config.KindCronJob, &job.ObjectMeta, &job.Spec.JobTemplate.Spec)
}

func jobUpdate(kind config.Kind, meta *metav1.ObjectMeta, job *batchv1.JobSpec) Update {
	pods := config.NewPodSpec(&job.Template)
	pods.Sizing, pods.UnnamedExitCodes = config.NewSizing(&job.Template.Spec), config.UnnamedExitCodes(kind, job.PodFailurePolicy)
	object := &config.Job{Meta: metaOf(kind, meta), Spec: &config.JobSpec{Pods: pods}}
	object.Annotations = meta.Annotations
	return Update{Ref: object.Ref, Object: object}
}
