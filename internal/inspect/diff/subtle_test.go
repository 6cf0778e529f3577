package diff

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func documents(each ...string) string { return strings.Join(each, "\n---\n") }

func TestSubtleEditsAreNotMissed(t *testing.T) {
	object := configtest.Object
	deny := func(rule string) string { return policy("action: DENY, rules: [{" + rule + "}]") }
	door := func(mode string) string {
		return documents(object("VirtualService", "front", "hosts: ['*'], gateways: [door], http: [{"+toAPI+"}]"),
			object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 443, name: https, protocol: HTTPS}, hosts: ['*.example'], tls: {credentialName: c, mode: "+mode+"}}]"))
	}
	// Each mesh has a %s, which is old on one side and new on the other. want is part of a change.
	for name, c := range map[string]struct{ mesh, old, new, want string }{
		"a method with a digit":        {teapot("method: {regex: '%s'}"), "PUT", "PUT|M2", " M2 /"},
		"the scheme":                   {teapot("scheme: {exact: https}, uri: {exact: %s}"), "/a", "/b", "/b map[x-forwarded-proto:https]"},
		"a header with a default":      {teapot("headers: {x-forwarded-proto: {exact: %s}}"), "https", "wss", "x-forwarded-proto:https"},
		"the path as a header":         {teapot("headers: {':path': {prefix: %s}}"), "/a", "/b", "GET /b"},
		"any upgrade":                  {teapot("headers: {upgrade: {regex: '.+'}}, uri: {exact: %s}"), "/a", "/b", "upgrade:websocket"},
		"an upgrade's connection":      {teapot("headers: {upgrade: {exact: websocket}, connection: {exact: %s}}"), "Upgrade", "x", "connection:Upgrade"},
		"a name with its last dot":     {teapot("authority: {exact: %s}"), "api.shop.svc.cluster.local.", "x", "host:api.shop.svc.cluster.local."},
		"a host that is not its own":   {documents(configtest.Pod("bare", "sidecar.istio.io/inject: 'false'"), deny("to: [{operation: {hosts: [%s]}}]")), "a.example", "b.example", "newlyAllowed GET / map[host:a.example]"},
		"a header that is added to":    {documents(routes("api", "{headers: {request: {add: {x: v}}}, "+toAPI+"}"), deny("when: [{key: 'request.headers[x]', values: ['%s*']}]")), "a", "b", "map[x:b]"},
		"how much a rewrite takes":     {routes("api", "{rewrite: {uriRegexRewrite: {match: '^/a[0-9]%s', rewrite: /b}}, "+toAPI+"}"), "+", "{1,3}", "/a1111 from api: path"},
		"which edit has the last word": {routes("api", "{headers: {request: {set: {x: %s}}}, destination: {host: api}}]}"), "a}}}, route: [{headers: {request: {set: {x: b", "b}}}, route: [{headers: {request: {set: {x: a", "header edits"},
		"any method for CORS":          {routes("api", "{corsPolicy: {allowOrigins: [{exact: a}], allowMethods: ['%s']}, "+toAPI+"}"), "GET", "*", "method:PUT"},
		"a client's certificate":       {door("%s"), "MUTUAL", "SIMPLE", "client certificate"},
		"a rewrite beside another edit": {
			routes("api", "{match: [{uri: {prefix: /z}}], timeout: %s}}], rewrite: {uri: /b}, "+toAPI+"}"),
			"1s, " + toAPI + "}, {match: [{uri: {prefix: /a", "2s, " + toAPI + "}, {match: [{uri: {regex: '/a.*'", ": path",
		},
		"a port that a headless Service leaves out": {
			documents(configtest.Pod("db", "app: db, istio.io/dataplane-mode: ambient"), object("Service", "db", "clusterIP: None, selector: {app: db}, ports: [{port: 5432}]"),
				object("AuthorizationPolicy", "admin", "selector: {matchLabels: {app: db}}, action: DENY, rules: [{to: [{operation: {ports: ['%s']}}]}]")),
			"8008", "8009", "db.shop.svc.cluster.local:8009",
		},
		"a policy's SNI": {
			documents(door("SIMPLE"), object("AuthorizationPolicy", "istio-system/sni", "action: DENY, rules: [{when: [{key: connection.sni, values: [%s]}]}]")),
			"a.example", "b.example", "newlyRefused GET https://b.example/",
		},
		"TLS to the outside": {
			documents(object("ServiceEntry", "out", "hosts: [out.example], resolution: DNS, ports: [{name: http, number: 80, protocol: HTTP}]"),
				object("DestinationRule", "out", "host: out.example, trafficPolicy: {tls: {mode: %s}}")),
			"SIMPLE", "DISABLE", "traffic policy of out.example",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, change := range compare(t, "", fmt.Sprintf(c.mesh, c.old), fmt.Sprintf(c.mesh, c.new)).Changes {
				got = append(got, brief(change))
			}
			if !strings.Contains(strings.Join(got, "\n"), c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAnEditThatNoAnswerCanShowIsAGap(t *testing.T) {
	rewrite := func(match string) string {
		return routes("api", "{rewrite: {uriRegexRewrite: {match: '"+match+"', rewrite: /b}}, "+toAPI+"}")
	}
	billing := func(paths string) string {
		return policy("rules: [{from: [{source: {namespaces: [billing]}}], to: [{operation: {paths: [" + paths + "]}}]}]")
	}
	rule := func(attempts, errors int) string {
		return configtest.Object("DestinationRule", "api", fmt.Sprintf("host: api, trafficPolicy: {connectionPool: {http: {maxRetries: %d}}, outlierDetection: {consecutiveErrors: %d}}", attempts, errors))
	}
	for _, c := range []struct{ old, new, want string }{
		{rewrite("^/a.*x"), rewrite("^/a.*?x"), "compared on only some paths"},
		{routes("api", "{timeout: soon, "+toAPI+"}"), routes("api", "{timeout: later, "+toAPI+"}"), "it is invalid"},
		{rule(1, 1), rule(2, 2), "under Istio"},
		{billing("/a"), billing("/a, /b"), `no workload here is "billing"`},
		{billing("/a, /b"), billing("/b, /a"), ""},
		{"", policy("rules: [{from: [{source: {namespaces: [shop]}}]}]"), "does not name may now be refused"},
		{policy("rules: [{from: [{source: {principals: ['*']}}]}]"), "", "does not name may now be let in"},
		{"", policy("rules: [{from: [{source: {principals: ['*/web']}}]}]"), ""},
		{rule(1, 1), "", "under Istio"},
		{rule(1, 1), rule(2, 1), ""},
	} {
		gaps := compare(t, "", c.old, c.new).Gaps
		if c.want == "" && len(gaps) > 0 || c.want != "" && !slices.ContainsFunc(gaps, func(g Gap) bool { return strings.Contains(g.Message, c.want) }) {
			t.Errorf("got %v, want %q", gaps, c.want)
		}
	}
}

func TestWhatIsAppliedTakesItsPlaceByAge(t *testing.T) {
	ref := func(name string) config.Ref {
		return config.Ref{Kind: config.KindVirtualService, Namespace: "shop", Name: name}
	}
	base := configtest.Read(t, strings.Replace(routes("old", "{"+toAPI+"}"), "name: old", "name: old, creationTimestamp: '2020-01-01T00:00:00Z'", 1)).Objects
	objects := configtest.Read(t, routes("old", "{timeout: 1s, "+toAPI+"}"), routes("new", "{"+toAPI+"}"), configtest.Pod("web", "app: web")).Objects
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for observed, count := range map[bool]int{false: 3, true: 2} {
		result := Applied(base, objects, observed, now)
		if len(result) != count || result[ref("old")].Message() != objects[ref("old")].Message() ||
			result[ref("old")].Metadata().Created.Year() != 2020 || !result[ref("new")].Metadata().Created.Equal(now) {
			t.Errorf("observed %t: got %v", observed, result)
		}
	}
	if len(base) != 1 || !objects[ref("old")].Metadata().Created.IsZero() || !objects[ref("new")].Metadata().Created.IsZero() {
		t.Error("an argument has been changed")
	}
}
