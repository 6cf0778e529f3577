package cluster

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// appHasEnded reports whether a pod would be over but for its sidecar, a plain container that will not
// be restarted if it exits.
func appHasEnded(pod *corev1.Pod) bool {
	hasSidecar, hasApp := false, false
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		if c.Name == bootstrap.ProxyContainer {
			hasSidecar = !restartsAfter(pod, c, 0)
			continue
		}
		hasApp = slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			ended := status.State.Terminated
			return status.Name == c.Name && ended != nil && !restartsAfter(pod, c, ended.ExitCode)
		})
		if !hasApp {
			return false
		}
	}
	return hasSidecar && hasApp
}

// restartsAfter reports whether the kubelet starts a container again that has ended with an exit code.
func restartsAfter(pod *corev1.Pod, c *corev1.Container, code int32) bool {
	for _, rule := range c.RestartPolicyRules {
		// Every action is a restart of some kind.
		if on := rule.ExitCodes; on != nil && slices.Contains(on.Values, code) == (on.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	policy := pod.Spec.RestartPolicy
	if c.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.RestartPolicy)
	}
	return policy != corev1.RestartPolicyNever && (policy != corev1.RestartPolicyOnFailure || code != 0)
}

// proxySettings returns what the sidecar itself is told, which unlike an annotation cannot change.
func proxySettings(pod *corev1.Pod) (settings bootstrap.Proxy) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, v := range c.Env {
			if c.Name == bootstrap.ProxyContainer && v.Name == bootstrap.ProxyVariable {
				_ = json.Unmarshal([]byte(v.Value), &settings) // a sidecar that cannot read them does not start
				return settings
			}
		}
	}
	return settings
}
