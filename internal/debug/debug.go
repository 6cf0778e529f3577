// Package debug is clew debug: it runs a command in an ephemeral container of a meshed pod, where its
// traffic fares as the app's does.
package debug

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/kube"
)

// Request says where a container is wanted.
type Request struct {
	Pod types.NamespacedName
	// Image may be empty, for the debug image of the pod's installation.
	Image string
	// Target names a container whose processes it is to see, or is empty.
	Target string
	// ControlNamespace is the control plane's. Only an ambient pod needs it, which has no sidecar that tells.
	ControlNamespace string
}

// Container is an ephemeral container for one [Container.Run].
type Container struct {
	Spec corev1.EphemeralContainer
	// InGateway says that the pod is a gateway's, where nothing is captured.
	InGateway bool

	cluster *kube.Cluster
	pod     *corev1.Pod
}

// Prepare makes a container, and finds whatever can be known to stand in its way. It changes nothing,
// which matters because a container that has been added to a pod can never be taken out.
func Prepare(ctx context.Context, cluster *kube.Cluster, request Request) (*Container, error) {
	pod, err := findPod(ctx, cluster, request.Pod)
	if err != nil {
		return nil, err
	}
	proxy, err := runningProxy(pod)
	if err != nil {
		return nil, err
	}
	if err := checkRights(ctx, cluster, pod); err != nil {
		return nil, err
	}
	var policy corev1.PullPolicy
	if proxy != nil {
		policy = proxy.ImagePullPolicy
	}
	switch {
	case request.Image != "":
	case proxy == nil:
		request.Image, policy, err = ambientImage(ctx, cluster, pod, request.ControlNamespace)
	default:
		request.Image, err = debugImage(ctx, cluster, proxy)
	}
	if err != nil {
		return nil, err
	}
	spec, err := containerFor(pod, policy, request)
	if err != nil {
		return nil, err
	}
	return &Container{Spec: spec, InGateway: isGateway(pod), cluster: cluster, pod: pod}, nil
}

// Start adds the container to its pod, and waits for up to timeout until it runs.
func (c *Container) Start(ctx context.Context, timeout time.Duration) error {
	// The UID makes it fail if another pod has taken the name. Other people's containers are merged with, by name.
	var addition struct {
		Metadata struct {
			UID types.UID `json:"uid"`
		} `json:"metadata"`
		Spec struct {
			Containers []corev1.EphemeralContainer `json:"ephemeralContainers"`
		} `json:"spec"`
	}
	addition.Metadata.UID, addition.Spec.Containers = c.pod.UID, []corev1.EphemeralContainer{c.Spec}
	patch, err := json.Marshal(addition)
	if err != nil {
		return err
	}
	pods := c.cluster.CoreV1().Pods(c.pod.Namespace)
	if _, err := pods.Patch(ctx, c.pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "ephemeralcontainers"); err != nil {
		return fmt.Errorf("adding a container to the pod %s: %w", nameOf(c.pod), err)
	}

	// Polling needs no right to watch.
	const interval = 250 * time.Millisecond
	for deadline := time.Now().Add(timeout); ; {
		pod, err := pods.Get(ctx, c.pod.Name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("waiting for the container %s: %w", c.Spec.Name, err)
		}
		if running, err := c.isRunning(pod); running || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the container %s has not started within %s; see kubectl -n %s events --for pod/%s", c.Spec.Name, timeout, pod.Namespace, pod.Name)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
}

// isRunning returns an error once there is no point in waiting.
func (c *Container) isRunning(pod *corev1.Pod) (bool, error) {
	if pod.UID != c.pod.UID || hasEnded(pod) {
		return false, fmt.Errorf("the pod %s ended before the container could start", nameOf(pod))
	}
	state := stateOf(c.Spec.Name, pod.Status.EphemeralContainerStatuses)
	switch {
	case state.Terminated != nil:
		return false, fmt.Errorf("the container %s %s; its image, %s, must have sh, timeout, head and cat", c.Spec.Name, describe(state), c.Spec.Image)
	case state.Waiting == nil:
		return state.Running != nil, nil
	}
	switch state.Waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable":
		return false, fmt.Errorf("the node cannot pull the image %s; push the one that make images builds, or name another with --image: %s", c.Spec.Image, state.Waiting.Message)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		return false, fmt.Errorf("the container %s %s", c.Spec.Name, describe(state))
	}
	return false, nil
}
