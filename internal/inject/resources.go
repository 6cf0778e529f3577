package inject

import (
	"fmt"
	"maps"
	"slices"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// resourceAnnotations are the two that size the proxy's share of one resource.
type resourceAnnotations struct {
	resource       corev1.ResourceName
	request, limit annotation.Instance
}

func (a *annotations) resources() corev1.ResourceRequirements {
	asked := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, pair := range []resourceAnnotations{
		{corev1.ResourceCPU, annotation.SidecarProxyCPU, annotation.SidecarProxyCPULimit},
		{corev1.ResourceMemory, annotation.SidecarProxyMemory, annotation.SidecarProxyMemoryLimit},
	} {
		request, limit := read(a, pair.request, parseQuantity, nil), read(a, pair.limit, parseQuantity, nil)
		if request != nil {
			asked.Requests[pair.resource] = *request
		}
		if limit != nil {
			asked.Limits[pair.resource] = *limit
		}
		if request != nil && limit != nil && exceeds(*request, *limit) {
			a.refuseAnnotation(pair.request.Name, a.values[pair.request.Name], fmt.Errorf("that is more than %s, which is %q", pair.limit.Name, a.values[pair.limit.Name]))
		}
	}
	return asked
}

// resources returns those of an injected container: the installation's, then the annotations', then
// the container's own, field by field.
func (j *injection) resources(own corev1.ResourceRequirements) corev1.ResourceRequirements {
	merged := *j.Settings.Resources.DeepCopy()
	if budget := j.pod.Spec.Resources; budget != nil {
		// The pod's containers share this budget, and one that asked for more would make the pod invalid.
		for _, name := range slices.Concat(slices.Collect(maps.Keys(budget.Requests)), slices.Collect(maps.Keys(budget.Limits))) {
			delete(merged.Requests, name)
			delete(merged.Limits, name)
		}
	}
	return overlayResources(overlayResources(merged, j.options.resources), own)
}

// overlayResources lays over on base, which it changes. Where that would put a request above its limit,
// base gives way.
func overlayResources(base, over corev1.ResourceRequirements) corev1.ResourceRequirements {
	for name, request := range over.Requests {
		if limit, set := base.Limits[name]; set && exceeds(request, limit) {
			base.Limits[name] = request.DeepCopy()
		}
	}
	for name, limit := range over.Limits {
		if request, set := base.Requests[name]; set && exceeds(request, limit) {
			base.Requests[name] = limit.DeepCopy()
		}
	}
	for name, request := range over.Requests {
		put(&base.Requests, name, request.DeepCopy())
	}
	for name, limit := range over.Limits {
		put(&base.Limits, name, limit.DeepCopy())
	}
	base.Claims = append(base.Claims, over.Claims...)
	return base
}

// exceeds compares without exact arithmetic, which on 1e999999999 would never end.
func exceeds(request, limit resource.Quantity) bool {
	return request.AsApproximateFloat64() > limit.AsApproximateFloat64()*(1+1e-12)
}

// put sets an entry of a map that may be nil.
func put[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}
