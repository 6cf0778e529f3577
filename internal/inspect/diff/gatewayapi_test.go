package diff

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

const (
	inMesh   = `{group: "", kind: Service, name: api}`
	backend  = "backendRefs: [{name: api, port: 80}]"
	onHTTP   = "{name: http, port: 80, protocol: HTTP}"
	withTime = "timeouts: {request: 2s}, " + backend
)

func httpRoute(parent, rules string) string {
	return configtest.Object("HTTPRoute", "new", "parentRefs: ["+parent+"], rules: ["+rules+"]")
}

func edge(listeners string) string {
	return configtest.Object(string(config.KindAPIGateway), "edge", "gatewayClassName: istio, listeners: ["+listeners+"]")
}

func together(documents ...string) string { return strings.Join(documents, "\n---\n") }

func TestChangesOfGatewayAPIsAreShownWithTheirCauses(t *testing.T) {
	slowBelow := httpRoute(inMesh, "{"+backend+"}, {matches: [{path: {value: /a}}], "+withTime+"}")
	door := together(
		configtest.Object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
		configtest.Object("VirtualService", "front", "hosts: ['*'], gateways: [door], http: [{"+toAPI+"}]"))
	sameDoor := configtest.Object(string(config.KindAPIGateway), "istio-system/door", `gatewayClassName: istio, addresses: [{type: Hostname, value: istio-ingressgateway}],
		listeners: [{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}]`)
	acrossNamespaces := together(edge(onHTTP), configtest.App("data/db"), httpRoute("{name: edge}", "{backendRefs: [{name: db, namespace: data, port: 80}]}"))
	grant := configtest.Object("ReferenceGrant", "data/grant", `from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}], to: [{group: "", kind: Service}]`)
	for name, c := range map[string]struct {
		shared, old, new string
		want             []string
	}{
		"a faithful move in the mesh": {"", routes("old", "{match: [{uri: {exact: /a}}, {uri: {prefix: /a/}}], timeout: 2s, "+toAPI+"}, {"+toAPI+"}"), slowBelow, nil},
		"a move on the same pods":     {"", door, together(sameDoor, httpRoute("{name: door, namespace: istio-system}", "{"+backend+"}")), nil},
		"a prefix that was not by segments": {
			"", routes("old", "{match: [{uri: {prefix: /a}}], timeout: 2s, "+toAPI+"}, {"+toAPI+"}"), slowBelow,
			[]string{"altered GET /aa from api: timeout, for new and old"},
		},
		"order against precedence": {
			"", routes("old", "{match: [{headers: {x: {exact: b}}}], "+toAPI+"}, {match: [{uri: {exact: /a}}], timeout: 2s, "+toAPI+"}"),
			httpRoute(inMesh, "{matches: [{headers: [{name: x, value: b}]}], "+backend+"}, {matches: [{path: {type: Exact, value: /a}}], "+withTime+"}"),
			[]string{"altered GET /a map[x:b] [] from api: timeout, for new and old"},
		},
		"a closer listener": {
			httpRoute("{name: edge, sectionName: http}", "{"+backend+"}"), edge(onHTTP), edge(onHTTP + ", {name: a, port: 80, protocol: HTTP, hostname: '*.example'}"),
			[]string{"newlyRefused GET http://any-name.example/ from edge-istio: result, for edge"},
		},
		"a grant, among other edits": {
			acrossNamespaces, grant, edge(onHTTP + ", {name: tcp, port: 90, protocol: TCP}"),
			[]string{"newlyRefused GET http://unknown.invalid/ from edge-istio: result, for grant"},
		},
	} {
		var got []string
		for _, change := range compare(t, c.shared, c.old, c.new).Changes {
			got = append(got, brief(change))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestACauseIsTheFieldOfTheRuleThatDecides(t *testing.T) {
	rules := func(first, second string) string {
		return httpRoute(inMesh, "{matches: [{path: {value: /a}}], timeouts: {request: "+first+"}, "+backend+"}, {timeouts: {request: "+second+"}, "+backend+"}")
	}
	var got []config.Path
	for _, change := range compare(t, "", rules("1s", "2s"), rules("3s", "4s")).Changes {
		got = append(got, change.Causes[0].Field)
	}
	if want := []config.Path{"spec.rules[0].timeouts.request", "spec.rules[1].timeouts.request"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARouteIsAppliedToACluster(t *testing.T) {
	if applied := Applied(config.Set{}, configtest.Read(t, httpRoute(inMesh, "{}"), configtest.App("api")).Objects, true, time.Now()); len(config.All[*config.HTTPRoute](applied)) != 1 || len(applied) != 1 {
		t.Errorf("got %v, want the route alone", applied)
	}
}
