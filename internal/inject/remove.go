package inject

import (
	"cmp"
	"reflect"
	"slices"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
)

// traces is what an injector left in a pod, from which its work can be undone.
type traces struct {
	status    status
	record    record
	probes    map[string]bootstrap.Probe
	overrides []corev1.Container
}

// Remove returns a copy of the pod as it was before Clew or Istio injected it. workload is the name of
// the pod's owner. An error is a [Refusal].
func Remove(pod *corev1.Pod, workload string) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	if !runsClew(pod) && !runsIstio(pod) {
		return pod, nil
	}
	found, err := readTraces(pod, workload)
	if err != nil {
		return nil, err
	}
	found.undo(pod)
	return pod, nil
}

func readTraces(pod *corev1.Pod, workload string) (*traces, error) {
	// What the annotations may no longer say, the proxy's container does.
	found := &traces{status: status{Volumes: volumesOfTheProxy(pod)}}
	if err := readJSON(pod, annotation.SidecarStatus.Name, &found.status); err != nil {
		return nil, err
	}
	var refusal Refusal
	if found.overrides, refusal = readOverrides(pod); refusal != nil {
		return nil, refusal
	}
	if !runsClew(pod) {
		return found, found.readIstio(pod, workload)
	}
	settings, err := proxySettings(pod)
	if err != nil {
		return nil, err
	}
	found.probes = settings.Probes
	if _, recorded := pod.Annotations[recordAnnotation]; !recorded {
		found.guessRecord(pod, workload)
		if settings.Explicit {
			found.guessVariables(pod)
		}
	}
	return found, readJSON(pod, recordAnnotation, &found.record)
}

func proxySettings(pod *corev1.Pod) (settings bootstrap.Proxy, err error) {
	err = readVariable(pod, bootstrap.ProxyVariable, &settings)
	return settings, err
}

func volumesOfTheProxy(pod *corev1.Pod) (names []string) {
	for _, mount := range proxyOf(pod).VolumeMounts {
		names = append(names, mount.Name)
	}
	return names
}

func (t *traces) undo(pod *corev1.Pod) {
	removeContainers(pod, func(name string) bool { return bootstrap.IsMeshContainer(name) || isIstioHelper(name) })
	restoreProbes(pod, t.probes)
	t.removeVariables(pod)
	t.removeMounts(pod)
	t.restoreOverrides(pod)

	spec := &pod.Spec
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return slices.Contains(t.status.Volumes, v.Name)
	})
	spec.ImagePullSecrets = slices.DeleteFunc(spec.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
		return slices.Contains(t.status.ImagePullSecrets, secret.Name)
	})
	if context := spec.SecurityContext; t.record.LowPorts && context != nil {
		if context.Sysctls = slices.DeleteFunc(context.Sysctls, isLowPortsSysctl); len(context.Sysctls) == 0 {
			context.Sysctls = nil
		}
		if reflect.ValueOf(*context).IsZero() {
			spec.SecurityContext = nil
		}
	}

	for _, name := range t.record.Labels {
		delete(pod.Labels, name)
	}
	for _, name := range append(t.record.Annotations, annotation.SidecarStatus.Name, kube.RevisionAnnotation, recordAnnotation) {
		delete(pod.Annotations, name)
	}
	for name, value := range t.record.Replaced {
		put(&pod.Annotations, name, value)
	}
}

func (t *traces) restoreOverrides(pod *corev1.Pod) {
	slices.SortStableFunc(t.overrides, func(a, b corev1.Container) int {
		return cmp.Compare(t.record.Places[a.Name].Index, t.record.Places[b.Name].Index)
	})
	for _, own := range t.overrides {
		at, wasWritten := t.record.Places[own.Name]
		if !wasWritten {
			continue
		}
		list := &pod.Spec.Containers
		if at.Init {
			list = &pod.Spec.InitContainers
		}
		*list = slices.Insert(*list, min(max(at.Index, 0), len(*list)), own)
	}
}
