// Package meshgen makes random meshes and requests for property tests. The same seed gives the same
// sequence. Names are few, so that resources often compete for them.
package meshgen

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// Gateway is the workload that generated Gateways select.
const Gateway = "istio-system/istio-ingressgateway"

var (
	namespaces = []string{"a", "b"}
	apps       = []string{"x", "y", "z"}
	versions   = []string{"v1", "v2"}
	paths      = []string{"/", "/a", "/a/b", "/A", "/ab", "/b?q=1", "/b/../a", "//a", "/a%2fb", "/%61"}
)

// Mesh is a mesh that can be changed at random, one object at a time.
type Mesh struct {
	rand *rand.Rand
	// makers write each object that there may be, and objects holds those that there are.
	makers  map[string]func() string
	objects map[string]string
}

// New returns a mesh in which about half of the possible routes and policies exist.
func New(seed uint64) *Mesh {
	m := &Mesh{rand: rand.New(rand.NewPCG(seed, 0)), makers: map[string]func() string{}, objects: map[string]string{}}
	m.slot("v1", "ConfigMap", "istio-system", "istio", m.meshConfig)
	m.slot("networking.istio.io/v1", "Gateway", "istio-system", "door", m.gateway)
	for _, namespace := range namespaces {
		for _, app := range apps {
			m.slot("v1", "Service", namespace, app, func() string { return m.service(app) })
			for _, version := range versions {
				m.slot("apps/v1", "Deployment", namespace, app+"-"+version, func() string { return m.deployment(app, version) })
			}
		}
		m.slot("networking.istio.io/v1", "ServiceEntry", namespace, "outside", m.serviceEntry)
	}
	for _, namespace := range append(slices.Clone(namespaces), "istio-system") {
		m.slot("networking.istio.io/v1", "Sidecar", namespace, "scope", m.sidecar)
		for _, name := range []string{"one", "two", "three"} {
			m.slot("networking.istio.io/v1", "VirtualService", namespace, name, m.virtualService)
			m.slot("networking.istio.io/v1", "DestinationRule", namespace, name, m.destinationRule)
		}
		m.slot("networking.istio.io/v1", "VirtualService", namespace, "leaf", func() string { return "spec: {http: [" + m.httpRule(false) + "]}" })
		for _, name := range []string{"one", "two"} {
			m.slot("security.istio.io/v1", "PeerAuthentication", namespace, name, m.peerAuthentication)
			m.slot("security.istio.io/v1", "AuthorizationPolicy", namespace, name, m.authorizationPolicy)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.makers)) {
		m.redraw(key)
	}
	return m
}

// OfAnyKind returns a mesh of [New], [NewWithGatewayAPI] or [NewWithAmbient], as seeds take turns.
func OfAnyKind(seed uint64) *Mesh {
	kinds := []func(uint64) *Mesh{New, NewWithGatewayAPI, NewWithAmbient}
	return kinds[seed%uint64(len(kinds))](seed)
}

func (m *Mesh) slot(apiVersion, kind, namespace, name string, body func() string) {
	m.makers[kind+"/"+namespace+"/"+name] = func() string {
		extra := m.maybe(3, fmt.Sprintf(", creationTimestamp: '202%d-01-01T00:00:00Z'", m.rand.IntN(3)))
		if kind == "Service" {
			extra += m.maybe(6, ", annotations: {networking.istio.io/exportTo: '"+m.pick(".", "a", "b,istio-system")+"'}")
		}
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: %s%s}\n%s\n", apiVersion, kind, name, namespace, extra, body())
	}
}

func (m *Mesh) redraw(key string) {
	kind, _, _ := strings.Cut(key, "/")
	percent := map[string]int{"Namespace": 90, "Service": 95, "Deployment": 95, "Gateway": 85, "DestinationRule": 70, "Sidecar": 20, "AuthorizationPolicy": 25, "PeerAuthentication": 30}[kind]
	if percent == 0 {
		percent = 55
	}
	if delete(m.objects, key); m.rand.IntN(100) < percent {
		m.objects[key] = m.makers[key]()
	}
}

// Change adds, rewrites or removes one object.
func (m *Mesh) Change() { m.redraw(m.pick(slices.Sorted(maps.Keys(m.makers))...)) }

// YAML returns the mesh as it is now.
func (m *Mesh) YAML() string {
	var documents []string
	for _, key := range slices.Sorted(maps.Keys(m.objects)) {
		documents = append(documents, m.objects[key])
	}
	return strings.Join(documents, "---\n")
}

// Request is plain HTTP from a workload or through the gateway.
type Request struct {
	From, Method, URL string
	Headers           map[string]string
}

// Request returns a request from one of callers.
func (m *Mesh) Request(callers []string) Request {
	r := Request{From: m.pick(callers...), Method: m.pick("GET", "GET", "POST"), Headers: map[string]string{}}
	host := m.pick(apps...) + m.pick("", ".a", ".b.svc", ".a.svc.cluster.local", ".b.svc.cluster.local") + m.pick("", "", "", ":70", ":90")
	if r.From == Gateway || r.From == APIGateway {
		host = m.host()
	}
	if strings.HasPrefix(host, "*") || m.rand.IntN(10) == 0 {
		host = m.pick("api.example.test", "www.example.test")
	}
	if r.URL = "http://" + host + m.pick(paths...); m.rand.IntN(3) == 0 {
		r.Headers["x-user"] = m.pick("ann", "anna", "bob")
	}
	return r
}

func (m *Mesh) pick(choices ...string) string { return choices[m.rand.IntN(len(choices))] }

// maybe returns text one time in n.
func (m *Mesh) maybe(n int, text string) string {
	if m.rand.IntN(n) == 0 {
		return text
	}
	return ""
}

// some returns from one to most items, for a list in flow style.
func (m *Mesh) some(most int, item func() string) string {
	items := make([]string, 1+m.rand.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ", ")
}
