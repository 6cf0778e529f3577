package meshgen

import (
	"fmt"
	"maps"
	"slices"
)

// APIGateway is the workload that is deployed for the Gateway of [NewWithGatewayAPI].
const APIGateway = "a/edge-istio"

// NewWithGatewayAPI returns a mesh as [New] does, in which Gateway API's routes and Ingresses compete with Istio's.
func NewWithGatewayAPI(seed uint64) *Mesh {
	const v1 = "gateway.networking.k8s.io/v1"
	m := New(seed)
	before := maps.Clone(m.makers)
	m.slot(v1, "Gateway", "a", "edge", m.apiGateway)
	m.slot(v1, "ListenerSet", "b", "more", m.listenerSet)
	for _, namespace := range namespaces {
		for _, name := range []string{"one", "two", "three", "four"} {
			m.slot(v1, "HTTPRoute", namespace, name, m.httpRoute)
		}
		m.slot(v1, "GRPCRoute", namespace, "one", m.grpcRoute)
		m.slot(v1, "TCPRoute", namespace, "one", m.tcpRoute)
		m.slot(v1, "ReferenceGrant", namespace, "all", m.referenceGrant)
		m.slot("networking.k8s.io/v1", "Ingress", namespace, "one", m.ingress)
	}
	for _, key := range slices.Sorted(maps.Keys(m.makers)) {
		if before[key] == nil {
			m.redraw(key)
		}
	}
	return m
}

func (m *Mesh) hostname() string {
	return m.pick("api.example.test", "'*.example.test'", "'*.local'", "'*.a.svc.cluster.local'", m.serviceHost())
}

func (m *Mesh) listener(name, hostname string) string {
	return fmt.Sprintf("{name: %s, port: 80, protocol: HTTP, %sallowedRoutes: {namespaces: {from: %s}}}", name, hostname, m.pick("All", "All", "All", "Same"))
}

func (m *Mesh) apiGateway() string {
	return fmt.Sprintf("spec: {gatewayClassName: istio, %slisteners: [%s%s]}", m.maybe(2, "allowedListeners: {namespaces: {from: All}}, "),
		m.listener("any", ""), m.maybe(2, ", "+m.listener("named", "hostname: "+m.hostname()+", ")))
}

func (m *Mesh) listenerSet() string {
	return "spec: {parentRef: {name: edge, namespace: a}, listeners: [" + m.listener("named", "hostname: "+m.hostname()+", ") + "]}"
}

func (m *Mesh) serviceParent() string {
	return fmt.Sprintf("{group: '', kind: Service, name: '%s'%s%s}", m.pick(apps...), m.maybe(3, ", namespace: "+m.pick(namespaces...)), m.maybe(4, ", port: "+m.pick("80", "70", "90")))
}

func (m *Mesh) parents() string {
	gateway := m.pick("{name: edge, namespace: a}", "{name: edge, namespace: a}", "{name: edge, namespace: a, sectionName: named}", "{kind: ListenerSet, name: more, namespace: b}")
	return "parentRefs: [" + m.pick(gateway, m.serviceParent(), gateway+", "+m.serviceParent()) + "], " + m.maybe(3, "hostnames: ["+m.hostname()+"], ")
}

func (m *Mesh) backends(port string) string {
	return "backendRefs: [" + m.some(2, func() string {
		return fmt.Sprintf("{name: '%s', %sport: %s, weight: %d}", m.pick("x", "y", "z", "x", "y", "z", "gone"), m.maybe(5, "namespace: "+m.pick(namespaces...)+", "), port, m.rand.IntN(9))
	}) + "]"
}

func (m *Mesh) routeMatch() string {
	return "{" + m.maybe(2, "path: {"+m.pick("value: /a", "value: /a/", "value: /a/b", "type: Exact, value: /a", "type: RegularExpression, value: '/a.*b'", "value: /b")+"}, ") +
		m.maybe(4, "headers: [{name: X-User, "+m.pick("value: ann", "type: RegularExpression, value: 'b.*'")+"}], ") +
		m.maybe(8, "queryParams: [{name: q, value: '1'}], ") + m.maybe(8, "method: POST, ") + "}"
}

func (m *Mesh) routeRule() string {
	byPrefix := "matches: [{path: {value: " + m.pick("/", "/a", "/a/") + "}}], "
	newPrefix := "path: {type: ReplacePrefixMatch, replacePrefixMatch: " + m.pick("/", "/r", "/r/") + "}"
	switch m.rand.IntN(10) {
	case 0:
		return "{" + byPrefix + "filters: [{type: RequestRedirect, requestRedirect: {" + m.pick(newPrefix, "hostname: other", "scheme: https", "port: 8443") + "}}]}"
	case 1, 2:
		rewrite := m.pick(newPrefix, newPrefix, "hostname: other", "path: {type: ReplaceFullPath, replaceFullPath: /whole}")
		return "{" + byPrefix + "filters: [{type: URLRewrite, urlRewrite: {" + rewrite + "}}], " + m.backends("80") + "}"
	case 3:
		return "{" + m.backends("80") + "}"
	}
	return "{matches: [" + m.some(2, m.routeMatch) + "], " + m.backends("80") + "}"
}

func (m *Mesh) httpRoute() string {
	return "spec: {" + m.parents() + "rules: [" + m.some(3, m.routeRule) + "]}"
}

func (m *Mesh) grpcRoute() string {
	return fmt.Sprintf("spec: {%srules: [{matches: [{method: {%s}}], %s}]}", m.parents(), m.pick("service: a", "service: a, method: b", "method: b"), m.backends("80"))
}

func (m *Mesh) tcpRoute() string {
	return "spec: {parentRefs: [" + m.serviceParent() + "], rules: [{" + m.backends(m.pick("80", "90")) + "}]}"
}

func (m *Mesh) referenceGrant() string {
	return fmt.Sprintf("spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: %s}], to: [{group: '', kind: Service%s}]}",
		m.pick(namespaces...), m.maybe(2, ", name: x"))
}

func (m *Mesh) ingress() string {
	path := func() string {
		return fmt.Sprintf("{path: %s, pathType: %s, backend: {service: {name: '%s', port: {%s}}}}",
			m.pick("/", "/a", "/a/b"), m.pick("Prefix", "Exact", "ImplementationSpecific"), m.pick(apps...), m.pick("number: 80", "name: http"))
	}
	return fmt.Sprintf("spec: {ingressClassName: %s, rules: [{host: %s, http: {paths: [%s]}}]}", m.pick("istio", "istio", "other"), m.hostname(), m.some(2, path))
}
