package inject

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// maxVariableSize is a little under what Linux lets one variable of a program's environment be.
const maxVariableSize = 127 << 10

// placed is a container of a pod, and where it is.
type placed struct {
	*corev1.Container
	place
	path config.Path
}

func containers(pod *corev1.Pod) (all []placed) {
	for i := range pod.Spec.InitContainers {
		all = append(all, placed{&pod.Spec.InitContainers[i], place{Init: true, Index: i}, config.Path("spec.initContainers").Index(i)})
	}
	for i := range pod.Spec.Containers {
		all = append(all, placed{&pod.Spec.Containers[i], place{Index: i}, config.Path("spec.containers").Index(i)})
	}
	return all
}

// apps returns the containers that are not the mesh's.
func apps(pod *corev1.Pod) []placed {
	return slices.DeleteFunc(containers(pod), func(c placed) bool { return bootstrap.IsMeshContainer(c.Name) })
}

// proxyOf returns the pod's istio-proxy, or nil.
func proxyOf(pod *corev1.Pod) *corev1.Container {
	for _, c := range containers(pod) {
		if c.Name == bootstrap.ProxyContainer {
			return c.Container
		}
	}
	return nil
}

// variable returns the value of a variable of c, which may be nil.
func variable(c *corev1.Container, name string) (string, bool) {
	if c != nil {
		for _, v := range slices.Backward(c.Env) {
			if v.Name == name {
				return v.Value, true
			}
		}
	}
	return "", false
}

func (j *injection) addContainers(settings bootstrap.Proxy, own map[string]override) {
	spec := &j.pod.Spec
	proxy := j.overlay(j.proxyContainer(settings), own[bootstrap.ProxyContainer])
	steps := j.captureSteps(own)
	switch {
	case j.options.native:
		// Both come first, so that the pod's own init containers are in the mesh.
		spec.InitContainers = slices.Concat(steps, []corev1.Container{proxy}, spec.InitContainers)
	case j.options.way == byNodeAgent:
		j.warnOfCutOffInitContainers()
		spec.InitContainers = slices.Concat(steps, spec.InitContainers)
	default:
		// Capture comes last, since until the proxy runs it would cut off the pod's own init containers.
		spec.InitContainers = append(spec.InitContainers, steps...)
	}
	switch {
	case j.options.native:
	case j.options.holdApp || j.options.gateway:
		spec.Containers = slices.Insert(spec.Containers, 0, proxy)
	default:
		spec.Containers = append(spec.Containers, proxy)
	}
	j.status.noteContainers(j.pod)
}

func (j *injection) proxyContainer(settings bootstrap.Proxy) corev1.Container {
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if own := j.pod.Spec.TerminationGracePeriodSeconds; own != nil {
		const year = 365 * 24 * 60 * 60 // and so no overflow
		grace = min(max(*own, 0), year)
	}
	settings.ControlPlane = j.Settings.Installation.DiscoveryAddress()
	settings.LogLevel, settings.Concurrency, settings.Native = j.options.logLevel, j.options.concurrency, j.options.native
	settings.DNS, settings.Explicit, settings.Proxyless = j.options.capture.DNS, j.options.way == asExplicitProxy, j.options.proxyless
	settings.Job = !j.options.gateway && slices.Contains([]corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure}, j.pod.Spec.RestartPolicy)
	settings.Captured = j.options.captures() && !j.options.native
	settings.Grace, settings.Drain = bootstrap.Duration(time.Duration(grace)*time.Second), bootstrap.Duration(j.options.drain)

	proxy := corev1.Container{
		Name:            bootstrap.ProxyContainer,
		Image:           j.options.image,
		ImagePullPolicy: j.Settings.ImagePullPolicy,
		Args:            []string{"proxy", "sidecar"},
		// The name is the one by which Prometheus' set-ups for Istio find a proxy.
		Ports: []corev1.ContainerPort{{Name: "http-envoy-prom", ContainerPort: bootstrap.MetricsPort, Protocol: corev1.ProtocolTCP}},
		Env: mergeBy(variableName, []corev1.EnvVar{
			podField(bootstrap.PodNameVariable, "metadata.name"),
			podField(bootstrap.PodNamespaceVariable, "metadata.namespace"),
			podField(bootstrap.PodIPsVariable, "status.podIPs"),
			{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")}}},
			j.jsonVariable(bootstrap.ProxyVariable, toJSON(settings)),
		}, j.withoutOurVariables(j.options.environment, annotationPath(annotation.ProxyConfig.Name))),
		VolumeMounts:    mergeBy(mountPath, append(CredentialMounts(), j.options.grpcMounts()...), j.options.mounts),
		ReadinessProbe:  j.options.readiness,
		SecurityContext: j.unprivileged(),
	}
	if proxy.ReadinessProbe != nil || j.options.native {
		// It is asked every second, so the pod starts as soon as the proxy can serve.
		proxy.StartupProbe = healthProbe()
		proxy.StartupProbe.PeriodSeconds, proxy.StartupProbe.FailureThreshold = 1, 600
	}
	switch {
	case j.options.gateway:
		proxy.Args = []string{"proxy", "router"}
	case j.options.native:
		proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		proxy.Lifecycle = &corev1.Lifecycle{PreStop: hook("drain")}
	case j.options.holdApp:
		// The kubelet starts containers in order, and the next only when this hook has returned.
		proxy.Lifecycle = &corev1.Lifecycle{PostStart: hook("wait")}
	default:
		// Like the other two, this hook keeps SIGTERM from a proxy that cannot yet handle it.
		proxy.Lifecycle = &corev1.Lifecycle{PreStop: hook("drain")}
	}
	return proxy
}

// unprivileged returns the context of a container that runs as the proxy's user. Where the pod has no
// istio-init, it passes PodSecurity's restricted, which asks for a seccomp profile on the pod or on each container.
func (j *injection) unprivileged() *corev1.SecurityContext {
	context := confined(bootstrap.ProxyUser)
	if pod := j.pod.Spec.SecurityContext; j.options.way != inPod && (pod == nil || pod.SeccompProfile == nil) {
		context.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	return context
}

// confined returns the context of a container that runs as id, with no rights but these.
func confined(id int64, capabilities ...corev1.Capability) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:                new(id),
		RunAsGroup:               new(id),
		RunAsNonRoot:             new(id != 0),
		Privileged:               new(false),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Add: capabilities, Drop: []corev1.Capability{"ALL"}},
	}
}

func healthProbe() *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: bootstrap.ReadyPath, Port: intstr.FromInt32(bootstrap.HealthPort)}},
		TimeoutSeconds: 3,
	}
}

func hook(command string) *corev1.LifecycleHandler {
	return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{bootstrap.Program, command}}}
}

func podField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

func (j *injection) jsonVariable(name, text string) corev1.EnvVar {
	// The kubelet would expand $(NAME) and $$. JSON has another way to write the sign.
	text = strings.ReplaceAll(text, "$", `\u0024`)
	if len(text) > maxVariableSize {
		j.refuse(config.Spec, fmt.Sprintf("the pod's probes and annotations make %s larger than the limit of %d KiB", name, maxVariableSize>>10))
	}
	return corev1.EnvVar{Name: name, Value: text}
}
