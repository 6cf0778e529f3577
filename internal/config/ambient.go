package config

import (
	"cmp"
	"maps"

	"istio.io/api/annotation"
	"istio.io/api/label"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// AmbientState says how far a pod has its node's proxy in place of a sidecar.
type AmbientState int

// The states.
const (
	NotAmbient AmbientState = iota
	// JoiningAmbient is for one that is labelled, and is not known to be captured. It may never be.
	JoiningAmbient
	InAmbient
	// LeavingAmbient is for one that is still captured, and no longer labelled.
	LeavingAmbient
)

// WithAmbient returns a workload that has no proxy of its own as it is in one of those states.
func WithAmbient(w *Workload, state AmbientState) *Workload {
	if state == NotAmbient {
		return w
	}
	return Edit(w, func(spec *WorkloadSpec) {
		spec.Proxy, spec.Ambient, spec.OptsOut, spec.Labels = SidecarProxy, state, false, CanonicalLabels(WorkloadName(w), w.Spec.Labels)
		spec.GRPCAgent = false
		maps.Copy(spec.Labels, w.Spec.Labels)
		// As on a pod with a sidecar, this is what tells its callers.
		if delete(spec.Labels, label.SecurityTlsMode.Name); state == InAmbient {
			spec.Labels[label.SecurityTlsMode.Name] = MutualTLSLabelValue
		}
	})
}

// HasSidecar reports whether the workload's proxy is a container of its own pod, beside the app.
func (w *WorkloadSpec) HasSidecar() bool { return w.Proxy == SidecarProxy && w.Ambient == NotAmbient }

// Istio's class for waypoints, and its controller.
const (
	WaypointClass                                  = "istio-waypoint"
	WaypointController gatewayv1.GatewayController = "istio.io/mesh-controller"
)

// WaypointAccount returns the service account that Istio would run a waypoint's pods as.
func WaypointAccount(waypoint *APIGateway) string {
	return cmp.Or(waypoint.Annotations[annotation.GatewayServiceAccount.Name], waypoint.Name)
}

// WaypointLabels returns those of a Service's labels that bear on its waypoint, or nil.
func WaypointLabels(labels map[string]string) (kept map[string]string) {
	for _, name := range []string{label.IoIstioUseWaypoint.Name, label.IoIstioUseWaypointNamespace.Name, label.IoIstioIngressUseWaypoint.Name} {
		if value, found := labels[name]; found {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[name] = value
		}
	}
	return kept
}
