package suite

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

var object = configtest.Object

// shop has something of all that can be expected.
func shop(t *testing.T) *inspect.Mesh {
	t.Helper()
	to := func(subset string, weight int) string {
		return fmt.Sprintf("{destination: {host: api, subset: %s}, weight: %d}", subset, weight)
	}
	rule := func(prefix, rest string) string { return "{match: [{uri: {prefix: " + prefix + "}}], " + rest + "}," }
	return inspect.New(configtest.Read(t,
		configtest.App("web"), configtest.Pod("api-1", "app: api, v: one"), configtest.Pod("api-2", "app: api, v: two"),
		object("Service", "api", "selector: {app: api}, ports: [{name: http, port: 80}]"),
		object("DestinationRule", "api", "host: api, subsets: [{name: one, labels: {v: one}}, {name: two, labels: {v: two}}, {name: empty, labels: {v: none}}]"),
		object("VirtualService", "api", "hosts: [api], http: ["+
			rule("/split", "timeout: 1500ms, route: ["+to("one", 2)+","+to("two", 1)+"]")+
			rule("/twice", "route: ["+to("one", 1)+","+to("one", 1)+"]")+
			rule("/empty", "route: ["+to("empty", 1)+"]")+
			rule("/half", "route: ["+to("one", 1)+","+to("gone", 1)+"]")+
			rule("/treat", "retries: {attempts: 3, perTryTimeout: 1s, retryOn: 'reset,503'}, headers: {request: {set: {X-A: b}, remove: [c]}}, "+
				"fault: {delay: {fixedDelay: 2s, percentage: {value: 0.1}}, abort: {httpStatus: 500, percentage: {value: 10}}}, route: ["+to("one", 1)+"]")+
			rule("/each", "route: [{destination: {host: api}, weight: 1, headers: {response: {add: {a: b}}}}, "+to("one", 1)+"]")+
			rule("/abort", "fault: {abort: {httpStatus: 418, percentage: {value: 100}}}, route: ["+to("one", 1)+"]")+
			rule("/old", "redirect: {uri: /new}")+
			rule("/deny", "directResponse: {status: 403}")+
			rule("/v1/", "rewrite: {uri: /, authority: inner}, route: ["+to("one", 1)+"]")+
			"{delegate: {name: rest}}]"),
		object("VirtualService", "rest", "http: [{name: rest, route: [{destination: {host: api}}]}]"),
		object("AuthorizationPolicy", "two", "selector: {matchLabels: {v: two}}, action: DENY, rules: [{to: [{operation: {methods: [POST]}}]}]"),
		object("RequestAuthentication", "web", "selector: {matchLabels: {app: web}}, jwtRules: [{issuer: me}]"),
		object("AuthorizationPolicy", "web", "selector: {matchLabels: {app: web}}, rules: [{when: [{key: 'request.auth.claims[realm][role]', values: [admin]}]}]"),
		object("AuthorizationPolicy", "audit", "action: AUDIT, rules: [{}]"),
		configtest.MeshConfig("extensionProviders: [{name: judge, envoyExtAuthzHttp: {service: web.shop.svc.cluster.local, port: 80}}]"),
		object("AuthorizationPolicy", "ask", "selector: {matchLabels: {v: one}}, action: CUSTOM, provider: {name: judge}, rules: [{to: [{operation: {paths: [/ask]}}]}]"),
		object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [shop.example]}]"),
		object("VirtualService", "door", "hosts: [shop.example], gateways: [door], http: [{route: ["+to("one", 1)+"]}]"),
		object("AuthorizationPolicy", "istio-system/door", "selector: {matchLabels: {istio: ingressgateway}}, action: DENY, rules: [{from: [{source: {ipBlocks: [192.0.2.0/24]}}]}]"),
	).Objects)
}

func api(path string) string { return "from: web, url: 'http://api" + path + "'" }

func TestAnExpectationHoldsOnlyOfWhatIsSo(t *testing.T) {
	const door = "from: istio-system/istio-ingressgateway, url: "
	mesh := shop(t)
	// actual is part of what the failure says, or empty for a test that passes.
	for _, c := range []struct{ request, expect, actual string }{
		{api("/split"), "outcome: forward, protocol: http, route: api, timeout: 1.5s, allowed: true, mtls: true, path: /split, authority: api", ""},
		{api("/split"), "outcome: reject", "forward"},
		{api("/split"), "protocol: tcp", "http"},
		{api("/split"), "route: none", "shop/api"},
		{api("/split"), "timeout: none", "1.5s"},
		{api("/split"), "mtls: false", "true"},
		{api("/split"), "status: 200", "whatever the app answers"},
		{api("/split"), "destinations: [{host: api.shop, subset: two, percent: 33.33}, {host: api.shop.svc.cluster.local, port: 80, percent: 66.67}]", ""},
		{api("/split"), "destinations: [{host: api}, {host: api, subset: one}]", ""},
		{api("/split"), "destinations: [{host: api, subset: one}, {host: api, subset: one}]", "66.67% api.shop:80 subset one, 33.33% api.shop:80 subset two"},
		{api("/split"), "destinations: [{host: api, percent: 67}, {host: api, percent: 33}]", "66.67%"},
		{api("/split"), "destinations: {host: api, subset: one}", "subset two"},
		{api("/twice"), "destinations: {host: api, percent: 100, workloads: api-1}", ""},
		{api("/twice"), "destinations: {host: api, port: 81}", ":80"},
		{api("/twice"), "destinations: {host: api, subset: ''}", "subset one"},
		{api("/twice"), "destinations: {host: api, workloads: api-2}", "[shop/api-1]"},
		{api("/twice"), "destinations: {host: api, workloads: []}", "[shop/api-1]"},
		{api("/half"), "destinations: [{host: api, subset: one}, {host: api, subset: gone}]", "(missing)"},
		{api("/half"), "destinations: [{host: api, subset: one}, {host: api, subset: gone, missing: true}]", ""},
		{api("/old"), "outcome: redirect, status: 301, location: 'http://api/new'", ""},
		{api("/old"), "location: /new", "http://api/new"},
		{api("/old"), "destinations: {host: api}", "the outcome is redirect"},
		{api("/v1/a?b"), "path: '/a?b', authority: inner", ""},
		{api("/v1/a"), "path: /v1/a", "/a"},
		{api("/v1/a"), "authority: api", "inner"},

		{api("/") + ", method: POST", "allowed: true", "true at shop/api-1, false at shop/api-2"},
		{api("/") + ", method: POST", "allowed: false", "true at shop/api-1, false at shop/api-2"},
		{api("/") + ", method: POST", "destinations: {host: api, workloads: [{name: api-2, allowed: false}, {name: api-1, allowed: true, mtls: true}]}", ""},
		{api("/"), "destinations: {host: api, workloads: [{name: api-2, allowed: false}, api-1]}", "shop/api-2 allowed=true"},
		{toWeb, "allowed: false, status: 403, route: none", ""},
		{toWeb + ", claims: {realm: {role: [user, admin]}}", "allowed: true", ""},
		{door + "'http://shop.example/', clientIp: 192.0.2.1", "allowed: false, status: 403", ""},
		{door + "'http://shop.example/', clientIp: 192.0.3.1", "allowed: true", ""},

		{api("/treat"), "retries: 3, fault: {delay: 2s, delayPercent: 0.1, abort: 500, abortPercent: 10}, headerEdits: {request: {set: {x-a: b}, remove: c}}", ""},
		{api("/treat"), "retries: {attempts: 3, perTryTimeout: 1s, retryOn: [503, reset]}", ""},
		{api("/treat"), "retries: {attempts: 3, retryOn: 'reset, 503'}", ""},
		{api("/treat"), "retries: {attempts: 3, retryOn: reset}", "on 503,reset"},
		{api("/treat"), "retries: {attempts: 3, perTryTimeout: none}", "perTryTimeout 1s"},
		{api("/treat"), "retries: none", "3 attempts"},
		{api("/treat"), "fault: {abort: 500, abortPercent: 10}", "0.1% delayed by 2s, 10% aborted with 500"},
		{api("/treat"), "fault: none", "delayed"},
		{api("/treat"), "headerEdits: {request: {set: {x-a: b}}}", "remove request header c"},
		{api("/treat"), "headerEdits: {response: {set: {x-a: b}, remove: c}}", "set request header"},
		{api("/split"), "retries: 2, fault: none, headerEdits: none", ""},
		{api("/each"), "headerEdits: {response: {add: {a: b}}}", "none for 50% api.shop:80 subset one"},
		{api("/abort"), "status: 418, fault: {abort: 418}", ""},
		{api("/old"), "retries: none", "the outcome is redirect"},
		{"from: web, url: 'http://aip/'", "fault: none", "the outcome is passthrough"},
		{"from: web, url: 'http://aip/'", "headerEdits: none", "the outcome is passthrough"},

		// Nothing holds for want of receivers.
		{api("/abort"), "allowed: true", "a fault aborts every request"},
		{api("/empty"), "allowed: true", "no workload receives what goes to api.shop:80 subset empty"},
		{api("/empty"), "allowed: false", "no workload receives"},
		{api("/empty"), "mtls: true", "no workload receives"},
		{api("/empty"), "destinations: {host: api, workloads: []}", ""},
		{api("/half"), "allowed: true", "subset gone"},
		{api("/deny"), "allowed: false", "the outcome is respond, with 403"},
		{"from: web, url: 'http://aip/'", "allowed: false", "the outcome is passthrough"},
		{"from: web, url: 'http://aip/'", "mtls: false", "the outcome is passthrough"},
		{"from: web, url: 'http://aip/'", "timeout: none", "the outcome is passthrough"},
		{door + "'http://shop.exmaple/'", "allowed: false", "the outcome is reject, with 404"},
	} {
		report, err := try(mesh, file(c.request, c.expect))
		if err != nil {
			t.Errorf("%s: %v", c.expect, err)
			continue
		}
		actual := ""
		for _, failure := range report.Results[0].Failures {
			if actual = failure.Mismatches[0].Actual; failure.Mismatches[0].At != "t:4" {
				t.Errorf("%s: it is said to be at %s", c.expect, failure.Mismatches[0].At)
			}
		}
		if !strings.Contains(actual, c.actual) || (report.Failed() == 0) != (c.actual == "") {
			t.Errorf("{%s} expects {%s}: got %q, want %q", c.request, c.expect, actual, c.actual)
		}
	}
}

func TestNothingHoldsOfAShareThatPartlyReachesNoWorkload(t *testing.T) {
	mixed := inspect.Destination{Workloads: []inspect.Receiver{{Name: "shop/api", MTLS: true}}, Addresses: []string{"192.0.2.1:80"}}
	if got := mtlsOf(&inspect.Answer{Outcome: inspect.Forward, Destinations: []inspect.Destination{mixed}}); !strings.Contains(got, "192.0.2.1:80") {
		t.Errorf("got %q", got)
	}
}

func TestAllFailuresAreCountedAndSomeKept(t *testing.T) {
	report, err := try(shop(t), file(api("/")+", method: [GET, POST], headers: "+repeated("{}", 25), gets))
	if err != nil {
		t.Fatal(err)
	}
	if r := report.Results[0]; r.Requests != 50 || r.Failed != 25 || len(r.Failures) != maxFailures || report.Failed() != 1 {
		t.Errorf("of %d requests %d fail, and %d are kept", r.Requests, r.Failed, len(r.Failures))
	}
}

func TestCoverageNamesTheRulesThatDecidedNothing(t *testing.T) {
	mesh := shop(t)
	unreached := func(paths ...string) (names []string) {
		report, err := try(mesh, file("from: web, url: ['http://api"+strings.Join(paths, "', 'http://api")+"']", gets))
		if err != nil {
			t.Fatal(err)
		}
		for _, rule := range report.Coverage.Unreached {
			names = append(names, rule.Object.Name+" "+rule.Field.InSpec())
		}
		return names
	}
	// A rule that was only looked at is not reached. A delegating one and an audit do not count.
	want := []string{"api http[7]", "rest http[0]", "two rules[0]", "web rules[0]", "ask rules[0]", "door http[0]", "door rules[0]"}
	if diff := cmp.Diff(want, unreached("/split", "/twice", "/empty", "/half", "/treat", "/each", "/abort", "/deny", "/v1/")); diff != "" {
		t.Error(diff)
	}
	want = []string{"two rules[0]", "web rules[0]", "door http[0]", "door rules[0]"}
	if diff := cmp.Diff(want, unreached("/split", "/twice", "/empty", "/half", "/treat", "/each", "/abort", "/deny", "/v1/", "/old", "/ask")); diff != "" {
		t.Error(diff)
	}
}
