package meshgen

import (
	"fmt"
	"maps"
	"slices"
)

// NewWithAmbient returns a mesh as [New] does, in which a namespace may be ambient and have a waypoint.
func NewWithAmbient(seed uint64) *Mesh {
	m := New(seed)
	before := maps.Clone(m.makers)
	for _, namespace := range namespaces {
		m.makers["Namespace//"+namespace] = func() string {
			return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {%s%s%s}}\n", namespace,
				m.pick("istio.io/dataplane-mode: ambient, ", "istio.io/dataplane-mode: ambient, ", ""),
				m.pick("istio.io/use-waypoint: waypoint, ", "istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: a, ", ""),
				m.maybe(2, "istio.io/ingress-use-waypoint: 'true'"))
		}
		m.slot("gateway.networking.k8s.io/v1", "Gateway", namespace, "waypoint", func() string {
			return "spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: " + m.pick("All", "Same") + "}}}]}"
		})
		for _, name := range []string{"first", "second", "third", "fourth"} {
			m.slot("security.istio.io/v1", "AuthorizationPolicy", namespace, name, m.waypointPolicy)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.makers)) {
		if before[key] == nil {
			m.redraw(key)
		}
	}
	return m
}

func (m *Mesh) waypointPolicy() string {
	return fmt.Sprintf("spec: {targetRefs: [%s], action: %s, rules: [{%s}]}",
		m.pick("{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}", "{group: '', kind: Service, name: '"+m.pick(apps...)+"'}"), m.pick("ALLOW", "DENY"),
		m.pick("to: [{operation: {paths: ['/a*']}}]", "to: [{operation: {ports: ['80']}}]", "from: [{source: {namespaces: [a]}}]"))
}
