package inject

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// captureWay is how a pod's connections come to its proxy.
type captureWay uint8

const (
	// inPod has istio-init write the rules, for which it needs NET_ADMIN.
	inPod captureWay = iota
	// byNodeAgent leaves that to clew-node, and has istio-validation hold the pod back until it is done.
	byNodeAgent
	// asExplicitProxy redirects nothing: the app's environment names its sidecar as an HTTP proxy, and
	// other proxies call that sidecar's own port.
	asExplicitProxy
	// uncaptured is for a gateway, a proxyless pod, and an app whose author has it use the listeners of a Sidecar.
	uncaptured
)

func isCaptureStep(c corev1.Container) bool {
	return c.Name == bootstrap.CaptureContainer || c.Name == bootstrap.ValidationContainer
}

// captureSteps returns the init container that the pod's way of capture needs, if it needs one.
func (j *injection) captureSteps(own map[string]override) (steps []corev1.Container) {
	step, why := corev1.Container{}, "this pod's traffic is not captured"
	switch j.options.way {
	case inPod:
		step, why = j.captureStep(bootstrap.CaptureContainer, "capture"), "this pod sets up its own capture"
		step.SecurityContext = confined(0, "NET_ADMIN", "NET_RAW")
	case byNodeAgent:
		step, why = j.captureStep(bootstrap.ValidationContainer, "await-capture"), "the node agent sets up this pod's capture"
		step.SecurityContext = j.unprivileged()
	case asExplicitProxy, uncaptured:
	}
	for _, name := range []string{bootstrap.CaptureContainer, bootstrap.ValidationContainer} {
		if theirs, written := own[name]; name == step.Name {
			steps = append(steps, j.overlay(step, theirs))
		} else if written {
			j.warn(theirs.path, "container "+name+" is left out, since "+why)
		}
	}
	return steps
}

func (j *injection) captureStep(name, command string) corev1.Container {
	return corev1.Container{
		Name:            name,
		Image:           j.options.image,
		ImagePullPolicy: j.Settings.ImagePullPolicy,
		Args:            []string{command},
		Env:             []corev1.EnvVar{j.jsonVariable(bootstrap.CaptureVariable, toJSON(j.options.capture))},
	}
}

// warnOfCutOffInitContainers is for a pod that is captured from its start, but whose proxy starts only
// after its init containers.
func (j *injection) warnOfCutOffInitContainers() {
	for _, app := range apps(j.pod) {
		if app.Init && !bypassesCapture(j.pod, app.Container) {
			j.warn(app.path, fmt.Sprintf("init container %s cannot connect to anything: its traffic is captured before the sidecar runs; use a native sidecar, or run it as user %d", app.Name, bootstrap.ProxyUser))
		}
	}
}
