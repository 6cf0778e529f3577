package virtual

import (
	"istio.io/api/label"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// AsksForSidecar reports whether the labels of a workload or of its namespace do.
func AsksForSidecar(w *config.Workload, namespace map[string]string) bool {
	if choice, made := namespace[config.InjectionLabel]; made {
		return choice == "enabled"
	}
	return namespace[label.IoIstioRev.Name] != "" || w.Spec.Labels[label.IoIstioRev.Name] != "" || w.Spec.Labels[label.SidecarInject.Name] == "true"
}

// inMesh returns a workload of the files with the proxy that it is taken to have. Where nothing speaks
// of ambient mode, that is a sidecar, unless it opts out.
func inMesh(w *config.Workload, namespace map[string]string) *config.Workload {
	switch injected := w.Spec.Proxy != config.NoProxy && AsksForSidecar(w, namespace); {
	case injected || w.Spec.RunsRouter:
		return w
	case bootstrap.WantsAmbient(w.Spec.Labels, namespace) && !w.Spec.HostNetwork && w.Spec.Proxy != config.GatewayProxy:
		return config.WithAmbient(w, config.InAmbient)
	case namespace[config.InjectionLabel] == "disabled" || bootstrap.WantsAmbient(nil, namespace) && w.Spec.Proxy != config.GatewayProxy:
		return config.Edit(w, func(spec *config.WorkloadSpec) { spec.Proxy = config.NoProxy })
	}
	return w
}
