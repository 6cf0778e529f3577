package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// overlay lays the author's container, which may be empty, over ours.
func (j *injection) overlay(ours corev1.Container, theirs override) corev1.Container {
	own := j.applicable(theirs)
	ports := mergeBy(portNumber, ours.Ports, own.Ports)
	variables := mergeBy(variableName, ours.Env, own.Env)
	mounts := mergeBy(mountPath, ours.VolumeMounts, own.VolumeMounts)
	resources := j.resources(own.Resources)
	own.Name, own.Ports, own.Env, own.VolumeMounts, own.Resources = ours.Name, nil, nil, nil, corev1.ResourceRequirements{}
	yieldHandlers(&ours, &own)

	// Decoding into a value that is already filled merges all other fields, at any depth.
	if err := json.Unmarshal([]byte(toJSON(own)), &ours); err != nil {
		j.refuse(theirs.path, "container "+ours.Name+" cannot be merged with Clew's: "+err.Error())
	}
	ours.Ports, ours.Env, ours.VolumeMounts, ours.Resources = ports, variables, mounts, resources

	context := ours.SecurityContext
	if *context.RunAsUser == 0 && (own.SecurityContext == nil || own.SecurityContext.RunAsNonRoot == nil) {
		context.RunAsNonRoot = new(false)
	}
	if *context.Privileged && own.SecurityContext.AllowPrivilegeEscalation == nil {
		context.AllowPrivilegeEscalation = nil // Kubernetes takes the one to imply the other
	}
	if ours.Name != bootstrap.CaptureContainer && j.options.captures() && !isProxyUser(context.RunAsUser) && !isProxyUser(context.RunAsGroup) {
		context.RunAsGroup = new(int64(bootstrap.ProxyUser))
		j.warn(theirs.path.Field("securityContext"), fmt.Sprintf("container %s keeps the group %d, by which capture knows the proxy's own connections", ours.Name, bootstrap.ProxyUser))
	}
	return ours
}

// applicable returns a copy of the author's container without what Clew's proxy could not run with.
func (j *injection) applicable(theirs override) corev1.Container {
	own := *theirs.DeepCopy()
	drop := func(field, why string) {
		j.warn(theirs.path.Field(field), fmt.Sprintf("container %s sets %s, which has no effect: %s", own.Name, field, why))
	}
	own.RestartPolicy = nil // that is for sidecar.istio.io/nativeSidecar to say
	own.Env = j.withoutOurVariables(own.Env, theirs.path.Field("env"))
	switch {
	case own.Image == config.AutoImage || own.Image == "":
		// Before any webhook is asked, the API server fills in Always for an image with no tag, along
		// with its other defaults. Only where it has not been at work is that the author's choice.
		if own.ImagePullPolicy == corev1.PullAlways && own.TerminationMessagePath != "" {
			own.ImagePullPolicy = ""
		}
	case isIstioImage(own.Image):
		drop("image", "it is Istio's proxy")
	default:
		return own // an image of the author's may hold any program
	}
	own.Image = ""
	if len(own.Command) > 0 {
		drop("command", "Clew's image holds only its proxy")
	}
	if len(own.Args) > 0 {
		drop("args", "Clew's proxy takes no flags of Istio's")
	}
	own.Command, own.Args = nil, nil
	runnable := func(action *corev1.ExecAction, field string) bool {
		if action == nil || len(action.Command) == 0 || action.Command[0] == bootstrap.Program {
			return true
		}
		drop(field, "Clew's image has no "+action.Command[0])
		return false
	}
	for _, slot := range probeSlots(&own) {
		if probe := *slot.probe; probe != nil && !runnable(probe.Exec, slot.field) {
			*slot.probe = nil
		}
	}
	for _, slot := range hookSlots(&own) {
		if hook := *slot.hook; hook != nil && !runnable(hook.Exec, slot.field) {
			*slot.hook = nil
		}
	}
	if own.Lifecycle != nil && *own.Lifecycle == (corev1.Lifecycle{}) {
		own.Lifecycle = nil
	}
	return own
}

// yieldHandlers clears those of our probes and hooks that the author's replace, since each may have only one.
func yieldHandlers(ours, own *corev1.Container) {
	for i, slot := range probeSlots(ours) {
		if theirs := *probeSlots(own)[i].probe; *slot.probe != nil && theirs != nil && theirs.ProbeHandler != (corev1.ProbeHandler{}) {
			(*slot.probe).ProbeHandler = corev1.ProbeHandler{}
		}
	}
	for i, slot := range hookSlots(ours) {
		if own.Lifecycle != nil && *hookSlots(own)[i].hook != nil {
			*slot.hook = nil
		}
	}
}

// withoutOurVariables leaves out the variables by which the injector and the proxy talk.
func (j *injection) withoutOurVariables(variables []corev1.EnvVar, at config.Path) []corev1.EnvVar {
	return slices.DeleteFunc(slices.Clone(variables), func(v corev1.EnvVar) bool {
		ours := v.Name == bootstrap.ProxyVariable || v.Name == bootstrap.CaptureVariable
		if ours {
			j.warn(at, "the variable "+v.Name+" is the injector's to set")
		}
		return ours
	})
}

// mergeBy returns ours with theirs in the place of those of the same key, and the rest of theirs after.
func mergeBy[T any, K comparable](key func(T) K, ours, theirs []T) []T {
	merged, places := slices.Clone(ours), map[K]int{}
	for i, item := range ours {
		places[key(item)] = i
	}
	for _, item := range theirs {
		if i, replaces := places[key(item)]; replaces {
			merged[i] = item
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

func variableName(v corev1.EnvVar) string     { return v.Name }
func mountPath(m corev1.VolumeMount) string   { return strings.TrimSuffix(m.MountPath, "/") }
func portNumber(p corev1.ContainerPort) int32 { return p.ContainerPort }
