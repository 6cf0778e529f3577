package inject

import (
	"fmt"
	"slices"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// override is an istio-proxy or an istio-init of the pod's author, whose fields win over ours.
type override struct {
	corev1.Container
	path config.Path
}

// savedOverrides is the value of proxy.istio.io/overrides, which keeps them for the next injection.
type savedOverrides struct {
	Containers     []corev1.Container `json:"containers,omitempty"`
	InitContainers []corev1.Container `json:"initContainers,omitempty"`
}

func readOverrides(pod *corev1.Pod) ([]corev1.Container, Refusal) {
	var saved savedOverrides
	if text, set := pod.Annotations[annotation.ProxyOverrides.Name]; set {
		if err := fromJSON(text, &saved); err != nil {
			return nil, badAnnotation(annotation.ProxyOverrides.Name, text, fmt.Errorf("it must be JSON with containers and initContainers: %w", err))
		}
	}
	return slices.Concat(saved.InitContainers, saved.Containers), nil
}

// takeOverrides takes the author's istio-proxy and istio-init out of the pod, and returns them by name.
func (j *injection) takeOverrides() map[string]override {
	overrides := map[string]override{}
	annotated, refusal := readOverrides(j.pod)
	j.refusal = append(j.refusal, refusal...)
	for _, c := range annotated {
		if !bootstrap.IsMeshContainer(c.Name) {
			j.warnOfAnnotation(annotation.ProxyOverrides.Name, fmt.Sprintf("has no effect on container %q", c.Name))
		}
		overrides[c.Name] = override{c, annotationPath(annotation.ProxyOverrides.Name)}
	}
	var saved savedOverrides
	for _, c := range containers(j.pod) {
		if !bootstrap.IsMeshContainer(c.Name) {
			continue
		}
		if _, twice := j.record.Places[c.Name]; twice {
			j.refuse(c.path, "there are two containers named "+c.Name)
		}
		put(&j.record.Places, c.Name, c.place)
		overrides[c.Name] = override{*c.Container, c.path}
		if c.Init {
			saved.InitContainers = append(saved.InitContainers, *c.Container)
		} else {
			saved.Containers = append(saved.Containers, *c.Container)
		}
	}
	if len(j.record.Places) > 0 {
		j.annotate(annotation.ProxyOverrides.Name, toJSON(saved))
	}
	removeContainers(j.pod, bootstrap.IsMeshContainer)
	return overrides
}

func removeContainers(pod *corev1.Pod, named func(string) bool) {
	unwanted := func(c corev1.Container) bool { return named(c.Name) }
	pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, unwanted)
	pod.Spec.Containers = slices.DeleteFunc(pod.Spec.Containers, unwanted)
}
