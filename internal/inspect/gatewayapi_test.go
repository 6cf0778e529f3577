package inspect

import (
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/virtual"
)

const (
	onHTTP    = "{name: http, port: 80, protocol: HTTP}"
	underAPI  = `parentRefs: [{group: "", kind: Service, name: api, namespace: shop}], `
	allForAPI = "rules: [{backendRefs: [{name: api, namespace: shop, port: 80}]}]"
)

func edge(listeners string) string {
	return object(string(config.KindAPIGateway), "edge", "gatewayClassName: istio, listeners: ["+listeners+"]")
}

func withShop(t *testing.T, documents ...string) config.Set {
	t.Helper()
	read := configtest.Read(t, append(documents, configtest.App("web"), configtest.App("api"), configtest.App("data/db"))...)
	return read.Objects
}

func TestStepsTellWhyARouteOfGatewayAPIsHasNoSay(t *testing.T) {
	route := func(name, spec string) string { return object("HTTPRoute", name, spec) }
	for name, c := range map[string]struct {
		documents                []string
		question, answer, reason string
	}{
		"another namespace": {
			[]string{edge(onHTTP), route("data/db", "parentRefs: [{name: edge, namespace: shop}], "+allForAPI)},
			"shop/edge http://a.example/", "reject 404", "HTTPRoute data/db is not attached: the listener http of Gateway shop/edge takes no routes from the namespace data",
		},
		"a slip in its parent's name": {
			[]string{edge(onHTTP), route("api", "parentRefs: [{name: egde}], hostnames: ['*.example'], "+allForAPI)},
			"shop/edge http://a.example/", "reject 404", "HTTPRoute shop/api is not attached: Gateway shop/egde is missing",
		},
		"another parent": {
			[]string{edge(onHTTP), route("api", underAPI+"hostnames: [a.example], "+allForAPI)},
			"shop/edge http://a.example/", "reject 404", "none of its parents is a Gateway of this workload",
		},
		"a closer listener": {
			[]string{edge(onHTTP + ", {name: a, port: 80, protocol: HTTP, hostname: a.example}"), route("api", "parentRefs: [{name: edge, sectionName: http}], "+allForAPI)},
			"shop/edge http://a.example/", "reject 404", "this host belongs to the listener a",
		},
		"a listener that is left out": {
			[]string{edge(onHTTP + ", {name: health, port: 15021, protocol: HTTP}")},
			"shop/edge http://a.example:15021/", "reject 0", "the listener health of Gateway shop/edge is left out: port 15021 is the proxy's own",
		},
		"a rule that is dropped": {
			[]string{edge(onHTTP), route("api", "parentRefs: [{name: edge}], rules: [{matches: [{path: {type: RegularExpression, value: '('}}]}]")},
			"shop/edge http://a.example/", "reject 404", "the rule is dropped",
		},
		"a Service without its group": {
			[]string{route("api", "parentRefs: [{kind: Service, name: api}], "+allForAPI)},
			"shop/web http://api/", "api.shop:80", "is not attached: a parent's group is Gateway API's",
		},
		"another namespace's consumer": {
			[]string{route("data/api", underAPI+"rules: [{backendRefs: [{name: db, port: 80}]}]")},
			"shop/web http://api/", "api.shop:80", "HTTPRoute data/api is not in the service's namespace, so it is only for the callers in data",
		},
		"the caller's own consumer": {
			[]string{route("api", underAPI+allForAPI), route("data/api", underAPI+"rules: [{backendRefs: [{name: db, port: 80}]}]")},
			"data/db http://api.shop/", "db.data:80", "takes the place of any route in shop",
		},
		"a BackendTLSPolicy": {
			[]string{
				edge(onHTTP), route("api", "parentRefs: [{name: edge}], rules: [{backendRefs: [{name: api, port: 443}]}]"),
				object("BackendTLSPolicy", "api", `targetRefs: [{group: "", kind: Service, name: api}], validation: {hostname: api.example, wellKnownCACertificates: System}`),
			},
			"shop/edge http://a.example/", "api.shop:443 plain", "BackendTLSPolicy shop/api has the proxy start TLS",
		},
	} {
		objects := withShop(t, c.documents...)
		for _, mesh := range []*Mesh{New(objects), Observed(virtual.New(objects).Objects)} {
			if answer, steps := ask(t, mesh, c.question); answer != c.answer || !strings.Contains(steps, c.reason) {
				t.Errorf("%s: got %q, want %q, since %s:\n%s", name, answer, c.answer, c.reason, steps)
			}
		}
	}
}

func TestARefusedBackendHasItsNameAndItsStatus(t *testing.T) {
	mesh := New(withShop(t, edge(onHTTP), object("HTTPRoute", "api", `parentRefs: [{name: edge}], rules: [{backendRefs: [{name: db, namespace: data, port: 80},
		{name: api, port: 80, weight: 3, filters: [{type: URLRewrite, urlRewrite: {hostname: inside}}]}]}]`)))
	answer, err := mesh.Explain(Question{From: "shop/edge-istio", URL: "http://a.example/x"})
	if err != nil || len(answer.Destinations) != 2 {
		t.Fatal(answer, err)
	}
	if d := answer.Destinations[0]; d.Host != "db.data.svc.cluster.local" || d.Port != 80 || !d.Missing || d.Status != 500 || !strings.Contains(d.Reason, "no ReferenceGrant") {
		t.Errorf("the refused one is %+v", d)
	}
	if answer.Authority != "inside" || answer.Path != "/x" || answer.Destinations[1].Authority != "" {
		t.Errorf("the request leaves as %s%s", answer.Authority, answer.Path)
	}
}
