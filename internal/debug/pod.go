package debug

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/suggest"
)

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func findPod(ctx context.Context, cluster *kube.Cluster, name types.NamespacedName) (*corev1.Pod, error) {
	pods := cluster.CoreV1().Pods(name.Namespace)
	pod, err := pods.Get(ctx, name.Name, metav1.GetOptions{})
	if err == nil {
		return pod, nil
	} else if !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the pod %s: %w", name, err)
	}
	var hint string
	if others, err := pods.List(ctx, metav1.ListOptions{Limit: 500}); err == nil {
		hint = podHint(name.Name, others.Items)
	}
	return nil, fmt.Errorf("the namespace %s has no pod %q%s", name.Namespace, name.Name, hint)
}

// podHint suggests a pod of the workload that has the name, or else one with a name like it.
func podHint(typed string, pods []corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		if config.OwnerName(&pod.ObjectMeta) == typed && !hasEnded(&pod) {
			return fmt.Sprintf("; did you mean %q?", pod.Name)
		}
		names = append(names, pod.Name)
	}
	return suggest.Hint(typed, names)
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || kube.HasFinished(pod)
}

func isGateway(pod *corev1.Pod) bool {
	return config.NewPodSpec(&corev1.PodTemplateSpec{Spec: pod.Spec}).RunsRouter
}

func named(name string, containers ...[]corev1.Container) *corev1.Container {
	for _, c := range slices.Concat(containers...) {
		if c.Name == name {
			return &c
		}
	}
	return nil
}

// runningProxy returns the container of Clew's proxy, or nil for an ambient pod. The app need not run: it
// may be what is wrong.
func runningProxy(pod *corev1.Pod) (*corev1.Container, error) {
	proxy := named(bootstrap.ProxyContainer, pod.Spec.InitContainers, pod.Spec.Containers)
	state := stateOf(bootstrap.ProxyContainer, pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	ambient := proxy == nil && pod.Annotations[kube.CapturedAnnotation] != ""
	switch {
	case !ambient && (proxy == nil || proxySettings(proxy) == ""):
		return nil, fmt.Errorf("the pod %s has no sidecar of Clew's, and is not ambient; label its namespace istio-injection=enabled and restart it, or use kubectl debug", nameOf(pod))
	case pod.DeletionTimestamp != nil:
		return nil, fmt.Errorf("the pod %s is not running: it is being deleted", nameOf(pod))
	case hasEnded(pod) || !ambient && state == corev1.ContainerState{}:
		return nil, fmt.Errorf("the pod %s is not running: its phase is %s", nameOf(pod), pod.Status.Phase)
	case !ambient && state.Running == nil:
		return nil, fmt.Errorf("the pod %s is not running: its sidecar %s", nameOf(pod), describe(state))
	}
	return proxy, nil
}

// proxySettings returns the JSON that the injector gave a proxy, or "".
func proxySettings(proxy *corev1.Container) string {
	if i := slices.IndexFunc(proxy.Env, func(v corev1.EnvVar) bool { return v.Name == bootstrap.ProxyVariable }); i >= 0 {
		return proxy.Env[i].Value
	}
	return ""
}

func stateOf(container string, statuses ...[]corev1.ContainerStatus) corev1.ContainerState {
	for _, status := range slices.Concat(statuses...) {
		if status.Name == container {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

// describe says what a container does in place of running.
func describe(state corev1.ContainerState) string {
	if ended := state.Terminated; ended != nil {
		return strings.TrimSuffix(fmt.Sprintf("ended with status %d: %s", ended.ExitCode, strings.TrimSpace(ended.Message)), ": ")
	}
	return strings.TrimSuffix(fmt.Sprintf("is waiting, with the reason %s: %s", state.Waiting.Reason, state.Waiting.Message), ": ")
}

// checkRights names all that the user lacks. Where the cluster will not say, each step tells for itself.
func checkRights(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod) error {
	var lacking []string
	for _, right := range []struct{ verb, subresource string }{{"patch", "ephemeralcontainers"}, {"create", "attach"}, {"create", "exec"}} {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: right.verb, Resource: "pods", Subresource: right.subresource, Namespace: pod.Namespace, Name: pod.Name,
		}
		if answer, err := cluster.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{}); err == nil && !answer.Status.Allowed {
			lacking = append(lacking, right.verb+" pods/"+right.subresource)
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("debugging the pod %s is forbidden: you need a role in its namespace that lets you %s", nameOf(pod), strings.Join(lacking, ", "))
	}
	return nil
}
