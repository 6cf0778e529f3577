package inspect

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

func TestClaimsMayBeNestedAndLists(t *testing.T) {
	for given, want := range map[string]string{
		"sub=1 a.b=x a.c=y=z":                 `{"a":{"b":"x","c":"y=z"},"sub":"1"}`,
		`g=a g=["b"] h={} h.i=j`:              `{"g":["a","b"],"h":{"i":"j"}}`,
		"[a.b][c]=x https://a.example/team=y": `{"a.b":{"c":"x"},"https://a.example/team":"y"}`,
		"sub":                                 "", "a..b=x": "", "a=x a.b=y": "", "a.b=y a=x": "", "g=[a": "",
	} {
		claims, err := parseClaims(strings.Fields(given))
		if got, _ := json.Marshal(claims.AsMap()); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("%s: got %s (%v), want %s", given, got, err, want)
		}
	}
}

func FuzzClaims(f *testing.F) {
	f.Add(`a.b=x [a][b]=["y"] c={"d":1} c.d.e=`)
	f.Fuzz(func(t *testing.T, text string) {
		if claims, err := parseClaims(strings.Split(text, " ")); err == nil && len(claims.Fields) == 0 {
			t.Error("claims were lost without an error")
		}
	})
}

func TestAnExplanationFollowsATokenAndNamesAnAuthorizer(t *testing.T) {
	const gateway plan.WorkloadID = "istio-system/istio-ingressgateway"
	object := configtest.Object
	rule := "jwtRules: [{issuer: 'https://login.example', outputClaimToHeaders: [{header: x-user, claim: sub}]}]"
	mesh := New(configtest.Read(t, configtest.App("web"), configtest.App("api"), configtest.App("judge"),
		configtest.MeshConfig("extensionProviders: [{name: opa, envoyExtAuthzGrpc: {service: judge.shop.svc.cluster.local, port: 90}}]"),
		object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
		object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{match: [{headers: {'@request.auth.claims.sub': {exact: ann}}}], route: [{destination: {host: api, port: {number: 80}}}]}]"),
		object("RequestAuthentication", "istio-system/users", rule),
		object("AuthorizationPolicy", "ask", "selector: {matchLabels: {app: api}}, action: CUSTOM, provider: {name: opa}, rules: [{}]"),
		object("AuthorizationPolicy", "admins", "selector: {matchLabels: {app: api}}, rules: [{when: [{key: 'request.auth.claims[realm][roles]', values: [admin]}]}]"),
	).Objects)
	for _, c := range []struct {
		from        plan.WorkloadID
		url, claims string
		allowed     bool
		step        string
	}{
		{"shop/web", "http://api/", "realm.roles=dev realm.roles=admin", true, "has an outside service decide: the provider opa"},
		{"shop/web", "http://api/", "realm.roles=dev", false, `claim realm.roles is "dev", which is not in values`},
		{"shop/web", "http://api/", "iss=other realm.roles=admin", false, "Jwt issuer is not configured"},
		{"shop/web", "http://api/", "", false, "no verified token"},
		{"shop/web", "tcp://api:90", "", false, "the provider opa"},
		{gateway, "http://shop.example/", "sub=bob", false, `claim sub is "bob", which is not "ann"`},
		{gateway, "http://shop.example/", "sub=ann", false, `the header x-user is set from the token to "ann"`},
		{gateway, "http://shop.example/", "sub=ann realm.roles=admin", false, "removes it (forwardOriginalToken is not set)"},
	} {
		answer, err := mesh.Explain(Question{From: c.from, URL: c.url, Claims: strings.Fields(c.claims)})
		if err != nil {
			t.Fatal(err)
		}
		allowed := len(answer.Destinations) > 0 && answer.Destinations[0].Workloads[0].Allowed
		if allowed != c.allowed || !slices.ContainsFunc(answer.Steps, func(s Step) bool { return strings.Contains(s.Text, c.step) }) {
			t.Errorf("%+v: got %v after %v", c, allowed, answer.Steps)
		}
	}
}
