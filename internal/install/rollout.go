package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// rolloutAnnotation numbers a Deployment's rollouts, on itself and on the ReplicaSet of each.
const rolloutAnnotation = "deployment.kubernetes.io/revision"

// startingTime is that in which a pod's warnings are only those of any pod that starts.
const startingTime = 10 * time.Second

// rolloutState is done when every replica is new and available, and otherwise looks for the cause.
func (in *Installer) rolloutState(ctx context.Context, ref manifest.Ref) (state, error) {
	deployment, err := get[appsv1.Deployment](ctx, in.client, ref)
	if err != nil || deployment == nil {
		return vanished, err
	}
	status, want := deployment.Status, *cmp.Or(deployment.Spec.Replicas, new(int32(1)))
	switch {
	case status.ObservedGeneration < deployment.Generation:
		return state{why: "Kubernetes has not seen the change yet"}, nil
	case status.UpdatedReplicas >= want && status.Replicas == status.UpdatedReplicas && status.AvailableReplicas >= want:
		return state{done: true}, nil
	case deployment.Spec.Paused:
		return state{why: "its rollout is paused; see kubectl rollout resume", hopeless: true}, nil
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return state{why: condition.Message, hopeless: true}, nil
		}
	}
	pods, err := in.newPods(ctx, deployment)
	if err != nil {
		return state{}, err
	}
	unready := slices.DeleteFunc(slices.Clone(pods), kube.IsReady)
	count := fmt.Sprintf("%d of %d new pods are ready", len(pods)-len(unready), want)
	for _, pod := range unready {
		trouble, err := in.podTrouble(ctx, pod)
		if err != nil || trouble.why != "" {
			return state{why: count + "; " + pod.Name + ": " + trouble.why, hopeless: trouble.hopeless}, err
		}
	}
	return state{why: count}, nil
}

// newPods returns the pods of the latest rollout. Those of an earlier one may be broken for good.
func (in *Installer) newPods(ctx context.Context, deployment *appsv1.Deployment) ([]*corev1.Pod, error) {
	selector := metav1.FormatLabelSelector(deployment.Spec.Selector)
	sets, err := list[header](ctx, in.client, replicaSetKind, deployment.Namespace, selector)
	latest := slices.IndexFunc(sets, func(set *header) bool {
		return metav1.IsControlledBy(set, deployment) && set.Annotations[rolloutAnnotation] == deployment.Annotations[rolloutAnnotation]
	})
	if err != nil || latest < 0 {
		return nil, err
	}
	pods, err := list[corev1.Pod](ctx, in.client, podKind, deployment.Namespace, selector)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, sets[latest])
	}), err
}

// podTrouble says why a pod is not ready, or nothing if it is just starting.
func (in *Installer) podTrouble(ctx context.Context, pod *corev1.Pod) (state, error) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return state{why: "not scheduled: " + condition.Message}, nil // a node may yet be added
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if trouble := containerTrouble(container); trouble.why != "" {
			return trouble, nil
		}
	}
	if time.Since(pod.CreationTimestamp.Time) < startingTime {
		return state{}, nil
	}
	// A volume that cannot be mounted and a probe that fails show only in Events.
	latest, err := in.lastWarning(ctx, pod)
	return state{why: latest.Message, hopeless: latest.ReportingController == kube.NodeController}, err
}

func containerTrouble(container corev1.ContainerStatus) state {
	waiting := cmp.Or(container.State.Waiting, &corev1.ContainerStateWaiting{})
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff":
		// The kubelet goes back and forth between the two, and would fill the screen.
		return state{why: fmt.Sprintf("ImagePullBackOff: the node cannot pull %s; check hub, tag and values.global.imagePullSecrets", container.Image), hopeless: true}
	case "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError":
		return state{why: waiting.Reason + ": " + waiting.Message, hopeless: true}
	}
	if end := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); end != nil && end.ExitCode != 0 && !container.Ready {
		lines := strings.Split(strings.TrimSpace(end.Message), "\n")
		return state{why: fmt.Sprintf("container %s exited with %d: %s", container.Name, end.ExitCode, cmp.Or(lines[len(lines)-1], end.Reason)), hopeless: true}
	}
	return state{}
}
