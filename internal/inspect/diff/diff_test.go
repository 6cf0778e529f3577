package diff

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

const toAPI = "route: [{destination: {host: api}}]"

func routes(name, rules string) string {
	return configtest.Object("VirtualService", name, "hosts: [api], http: ["+rules+"]")
}

func policy(spec string) string {
	return configtest.Object("AuthorizationPolicy", "guard", "selector: {matchLabels: {app: api}}, "+spec)
}

func teapot(match string) string {
	return routes("api", "{match: [{"+match+"}], directResponse: {status: 218}}, {"+toAPI+"}")
}

func compare(t *testing.T, shared, before, after string) *Report {
	t.Helper()
	mesh := func(own string) *inspect.Mesh {
		api := configtest.Object("Service", "api", "selector: {app: api}, ports: [{name: http, port: 80}]")
		return inspect.New(configtest.Read(t, configtest.Pod("web", "app: web"), configtest.Pod("api", "app: api"), api, shared, own).Objects)
	}
	report, err := Compare(mesh(before), mesh(after))
	if err != nil {
		t.Fatal(err)
	}
	for _, change := range report.Changes {
		if q := change.question(); compared(t, mesh(before), q) == compared(t, mesh(after), q) {
			t.Errorf("%+v is no change", q)
		}
	}
	return report
}

// brief returns the likes of "newlyAllowed GET /admin from web: at shop/api, for guard".
func brief(c *Change) string {
	text := fmt.Sprint(c.Kind, " ", c.Method, " ", strings.TrimPrefix(c.URL, "http://api.shop.svc.cluster.local"))
	if extra := fmt.Sprint(c.Headers, c.Claims, c.ClientIP); extra != "map[] []" {
		text += " " + extra
	}
	var whats, causes []string
	for _, d := range c.Differences {
		whats = append(whats, d.What)
	}
	for _, cause := range c.Causes {
		causes = append(causes, cause.Name)
	}
	_, from := c.From.Split()
	return fmt.Sprintf("%s from %s: %s, for %s", text, from, strings.Join(whats, " and "), strings.Join(causes, " and "))
}

func TestAChangeIsShownByTheRequestsThatItAffects(t *testing.T) {
	tokens := configtest.Object("RequestAuthentication", "login", "jwtRules: [{issuer: corp, jwksUri: 'https://login.example/keys', outputClaimToHeaders: [{header: x-team, claim: team}]}]")
	door := configtest.Object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [shop.example]}]") +
		"\n---\n" + configtest.Object("VirtualService", "front", "hosts: [shop.example], gateways: [door], http: [{"+toAPI+"}]")
	fence := func(block string) string {
		return configtest.Object("AuthorizationPolicy", "istio-system/fence", "selector: {matchLabels: {istio: ingressgateway}}, rules: [{from: [{source: {ipBlocks: ["+block+"]}}]}]")
	}
	for name, c := range map[string]struct {
		shared, old, new string
		want             []string
	}{
		"two expressions": {"", teapot("uri: {regex: '/v[0-9]+/.*'}"), teapot("uri: {regex: '/v[0-9]/.*'}"),
			[]string{"rerouted GET /v11/ from api: result and destinations, for api"}},
		"a header and a parameter": {"", teapot("headers: {x-user: {prefix: bo}}"), teapot("headers: {x-user: {prefix: bo}}, queryParams: {q: {exact: '1'}}"),
			[]string{"rerouted GET / map[x-user:bo] [] from api: result and destinations, for api"}},
		"the caller": {"", teapot("sourceLabels: {app: web}"), teapot("sourceLabels: {app: none}"),
			[]string{"rerouted GET / from web: result and destinations, for api"}},
		"the short name": {"", teapot("authority: {exact: api}"), teapot("authority: {exact: other}"),
			[]string{"rerouted GET http://api/ from api: result and destinations, for api"}},
		"treatment": {"", routes("api", "{"+toAPI+"}"), routes("api", "{timeout: 1s, retries: {attempts: 5}, headers: {request: {remove: [x]}}, "+toAPI+"}"),
			[]string{"altered GET / from api: timeout and retries and header edits, for api"}},
		"rewrites that agree on the shortest path": {"", routes("api", "{match: [{uri: {prefix: /a}}], rewrite: {uri: /b}, "+toAPI+"}"), routes("api", "{match: [{uri: {regex: '/a.*'}}], rewrite: {uri: /b}, "+toAPI+"}"),
			[]string{"altered GET http://api/amore/a.b?more=1 from api: path, for api"}},
		"each path of a policy, and the gravest first": {"", policy("rules: [{to: [{operation: {paths: [/a, /z]}}]}]"), policy("rules: [{to: [{operation: {paths: [/z, /b, /c]}}]}]"),
			[]string{"newlyAllowed GET /b from api: at shop/api, for guard", "newlyAllowed GET /c from api: at shop/api, for guard", "newlyRefused GET /a from api: at shop/api, for guard"}},
		"an abort": {"", routes("api", "{"+toAPI+"}"), routes("api", "{fault: {abort: {httpStatus: 500, percentage: {value: 100}}}, "+toAPI+"}"),
			[]string{"newlyRefused GET / from api: fault, for api"}},
		"a port that moves": {"", "", configtest.Object("Service", "api", "selector: {app: api}, ports: [{name: http, port: 81}]"),
			[]string{"newlyAllowed GET :81/ from api: result and destinations, for api", "newlyRefused GET / from api: result, for api"}},
		"a policy behind a rewrite": {routes("api", "{match: [{uri: {prefix: /public/}}], rewrite: {uri: /}, "+toAPI+"}"), "", policy("action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
			[]string{"newlyRefused GET /public/admin from api: at shop/api, for guard"}},
		"an end user": {tokens, policy("rules: [{from: [{source: {requestPrincipals: [corp/ann]}}]}]"), policy("rules: [{from: [{source: {requestPrincipals: [corp/ann, corp/bob]}}]}]"),
			[]string{"newlyAllowed GET / map[] [iss=corp sub=bob] from api: at shop/api, for guard"}},
		"a claim that is copied": {tokens, policy("rules: [{when: [{key: 'request.headers[x-team]', values: [a, b]}]}]"), policy("rules: [{when: [{key: 'request.headers[x-team]', values: [a]}]}]"),
			[]string{"newlyRefused GET / map[] [iss=corp team=b] from api: at shop/api, for guard"}},
		"a gateway's clients": {door, fence("192.0.2.0/25"), fence("192.0.2.0/24"),
			[]string{
				"newlyAllowed GET http://shop.example/ map[] []192.0.2.128 from istio-ingressgateway: result and destinations, for fence",
				"altered GET http://unknown.invalid/ map[] []192.0.2.128 from istio-ingressgateway: result, for fence",
			}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, change := range compare(t, c.shared, c.old, c.new).Changes {
				got = append(got, brief(change))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(c.want, "\n"))
			}
		})
	}
}

func TestEachChangeIsPutDownToItsOwnRule(t *testing.T) {
	rules := func(timeout string) string {
		return routes("api", "{match: [{uri: {prefix: /a}}], timeout: "+timeout+", "+toAPI+"}, {timeout: "+timeout+", "+toAPI+"}")
	}
	var got []string
	for _, change := range compare(t, "", rules("1s"), rules("2s")).Changes {
		got = append(got, path.Base(change.URL+".")+" "+change.Causes[0].Field.InSpec())
	}
	if want := []string{"a. http[0].timeout", ". http[1].timeout"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMergingSlashesClosesAWayRoundAPolicy(t *testing.T) {
	report := compare(t, policy("action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"), "", configtest.MeshConfig("pathNormalization: {normalization: MERGE_SLASHES}"))
	if first := report.Changes[0]; first.Kind != NewlyRefused || !strings.HasSuffix(first.URL, "//admin") {
		t.Errorf("got %s", brief(first))
	}
}

func TestWhatChangesNoBehaviourIsNoChange(t *testing.T) {
	a, b := "{match: [{uri: {prefix: /a}}], timeout: 1s, "+toAPI+"}", "{match: [{uri: {prefix: /b}}], "+toAPI+"}"
	one, other := "{destination: {host: api}, weight: 3}", "{destination: {host: web}, weight: 1}"
	for name, pair := range map[string][2]string{
		"a new name":             {routes("api", a), routes("renamed", a)},
		"rules in another order": {routes("api", a+", "+b), routes("api", b+", "+a)},
		"destinations likewise":  {routes("api", "{route: ["+one+", "+other+"]}"), routes("api", "{route: ["+other+", "+one+"]}")},
		"an expression recast":   {teapot("uri: {regex: '/(a|b)*'}"), teapot("uri: {regex: '/(a*b*)*'}")},
		"the default balancer":   {"", configtest.Object("DestinationRule", "api", "host: api, trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST}}")},
		"an edit moved inwards":  {routes("api", "{headers: {request: {remove: [x]}}, "+toAPI+"}"), routes("api", "{route: [{headers: {request: {remove: [x]}}, destination: {host: api}}]}")},
		"a prefix as one":        {teapot("uri: {prefix: /a.b}"), teapot(`uri: {regex: '/a\.b.*'}`)},
		"a policy split up":      {policy("rules: [{to: [{operation: {methods: [GET, PUT]}}]}]"), policy("rules: [{to: [{operation: {methods: [PUT]}}]}, {to: [{operation: {methods: [GET]}}]}]")},
	} {
		if report := compare(t, "", pair[0], pair[1]); report.Differs() || len(report.Gaps) > 0 || len(report.Silent) == 0 {
			t.Errorf("%s gives %+v", name, report)
		}
	}
}

func TestASearchThatIsNotExhaustiveSaysSo(t *testing.T) {
	from := func(names string) string { return policy("rules: [{from: [{source: {namespaces: [" + names + "]}}]}]") }
	for want, pair := range map[string][2]string{
		`no workload here is "billing"`: {from("shop"), from("shop, billing")},
		"plain text is now let in":      {configtest.Object("PeerAuthentication", "all", "mtls: {mode: STRICT}"), ""},
		"too intricate":                 {teapot("uri: {regex: '/[ab]*a[ab]{40}'}"), teapot("uri: {regex: '/[ab]*a[ab]{39}[ab]'}")},
		"its rewrite": {
			policy("rules: [{to: [{operation: {paths: [/x]}}]}]"),
			policy("rules: [{to: [{operation: {paths: [/x]}}]}]") + "\n---\n" + routes("api", "{rewrite: {uriRegexRewrite: {match: 'a+', rewrite: x}}, "+toAPI+"}"),
		},
	} {
		if gaps := compare(t, "", pair[0], pair[1]).Gaps; len(gaps) != 1 || !strings.Contains(gaps[0].Message, want) {
			t.Errorf("got %v, want %q", gaps, want)
		}
	}
}

func TestAGatewayThatOnlyOneSideHasIsReportedApart(t *testing.T) {
	door := configtest.Object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]")
	report := compare(t, configtest.Object("VirtualService", "front", "hosts: [shop.example], gateways: [door], http: [{"+toAPI+"}]"), "", door)
	if len(report.Changes) != 0 || len(report.Unpaired) != 1 || report.Unpaired[0].Old != nil ||
		brief(report.Unpaired[0]) != "newlyAllowed GET http://shop.example/ from istio-ingressgateway: result and destinations, for door" {
		t.Errorf("got %+v", report)
	}
}

// A field that is added to an answer must be made a fact, or a change to it would go unseen.
func TestEveryFieldOfAnAnswerIsCompared(t *testing.T) {
	sample := func() *inspect.Answer {
		return &inspect.Answer{Destinations: []inspect.Destination{{Workloads: []inspect.Receiver{{Name: "a/b", Allowed: true}}}}}
	}
	for _, part := range []func(*inspect.Answer) reflect.Value{
		func(a *inspect.Answer) reflect.Value { return reflect.ValueOf(a).Elem() },
		func(a *inspect.Answer) reflect.Value { return reflect.ValueOf(&a.Treatment).Elem() },
		func(a *inspect.Answer) reflect.Value { return reflect.ValueOf(&a.Destinations[0]).Elem() },
		func(a *inspect.Answer) reflect.Value { return reflect.ValueOf(&a.Destinations[0].Workloads[0]).Elem() },
	} {
		for field := range part(sample()).Type().Fields() {
			if slices.Contains([]string{"Route", "Steps", "Rules", "Treatment", "Reason"}, field.Name) {
				continue
			}
			changed := sample()
			if disturb(part(changed).FieldByIndex(field.Index)); len(Differences(sample(), changed)) == 0 {
				t.Errorf("a change to %s goes unseen", field.Name)
			}
		}
	}
}

func disturb(v reflect.Value) {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(string(inspect.TCP))
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		disturb(v.Index(v.Len() - 1))
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"a": "b"}))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		disturb(v.Elem())
	case v.Kind() == reflect.Struct:
		disturb(v.Field(0))
		disturb(v.Field(1))
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}
