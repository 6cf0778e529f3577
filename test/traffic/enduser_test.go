package traffic

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

const (
	issuerName      = "https://login.example"
	loopbackIssuers = "defaultConfig: {proxyMetadata: {CLEW_JWKS_ALLOWED_RANGES: 127.0.0.0/8}}"
)

// tokenIssuer signs tokens.
type tokenIssuer struct {
	t    *testing.T
	name string
	key  jose.JSONWebKey
}

func newTokenIssuer(t *testing.T, name string) *tokenIssuer {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return &tokenIssuer{t, name, jose.JSONWebKey{Key: key, KeyID: "one"}}
}

// servedTokenIssuer returns one that is named by the URL at which its keys are discovered.
func servedTokenIssuer(t *testing.T) *tokenIssuer {
	t.Helper()
	issuer := newTokenIssuer(t, "")
	issuer.name = "http://" + httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"jwks_uri": "http://%s/keys"}`, r.Host)
		case "/keys":
			fmt.Fprint(w, issuer.keys())
		}
	})
	return issuer
}

func (i *tokenIssuer) keys() string {
	text, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}})
	return string(text)
}

// rule returns an entry of jwtRules with the keys written in.
func (i *tokenIssuer) rule(more string) string {
	return fmt.Sprintf("{issuer: '%s', jwks: '%s', %s}", i.name, i.keys(), more)
}

// sign takes members of a JSON object, to which it adds iss.
func (i *tokenIssuer) sign(claims string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key}, nil)
	if err != nil {
		i.t.Fatal(err)
	}
	signed, err := signer.Sign(fmt.Appendf(nil, `{"iss": %q, %s}`, i.name, claims))
	if err != nil {
		i.t.Fatal(err)
	}
	token, _ := signed.CompactSerialize()
	return token
}

func tokenRulesOfAPI(rules ...string) string {
	return object("RequestAuthentication", "users", "selector: {matchLabels: {app: api}}, jwtRules: ["+strings.Join(rules, ", ")+"]")
}

func tokenRulesOfGateway(rule string) string {
	return object("RequestAuthentication", "istio-system/users", "selector: {matchLabels: {istio: ingressgateway}}, jwtRules: ["+rule+"]")
}

func bearer(token string) map[string]string {
	return map[string]string{"authorization": "Bearer " + token}
}

func wantAppHeader(t *testing.T, reply meshtest.Reply, name string, values ...string) {
	t.Helper()
	if wantStatus(t, reply, 200); !slices.Equal(reply.Echo().Headers[name], values) {
		t.Errorf("the app got %s: %q, want %q", name, reply.Echo().Headers[name], values)
	}
}

func TestATokenIsRefusedInEnvoysWordsAndNoTokenPasses(t *testing.T) {
	issuer := newTokenIssuer(t, issuerName)
	m := start(t, "", tokenRulesOfAPI(issuer.rule("audiences: [shop.example]")))
	dated := func(claim string, from time.Duration) string {
		return issuer.sign(fmt.Sprintf(`"aud": "shop.example", %q: %d`, claim, time.Now().Add(from).Unix()))
	}
	good := dated("exp", time.Hour)
	renamed := newTokenIssuer(t, issuerName)
	renamed.key.KeyID = "two"
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."

	wantStatus(t, m.Get(web, "http://api/"), 200)
	wantStatus(t, m.Do(web, "GET", "http://api/", map[string]string{"authorization": "Basic YTpi"}), 200)
	wantAppHeader(t, m.Do(web, "GET", "http://api/", bearer(good)), "authorization")
	wantStatus(t, m.Do(web, "GET", "http://api/", bearer(issuer.sign(`"aud": ["other", "https://shop.example/"]`))), 200)
	for token, want := range map[string]string{
		"junk": "Jwt is not in the form of Header.Payload.Signature with two dots and 3 sections",
		newTokenIssuer(t, "other").sign(`"sub": "ann"`):             "Jwt issuer is not configured",
		newTokenIssuer(t, issuerName).sign(`"aud": "shop.example"`): "Jwt verification fails",
		renamed.sign(`"aud": "shop.example"`):                       "Jwks doesn't have key to match kid or alg from Jwt",
		issuer.sign(`"aud": "shop.example", "exp": "never"`):        "Jwt payload is an invalid JSON",
		dated("exp", -time.Hour):                                    "Jwt is expired",
		dated("nbf", time.Hour):                                     "Jwt not yet valid",
		unsigned:                                                    "Jwt header [alg] is not supported",
	} {
		reply := m.Do(web, "GET", "http://api/a?secret", bearer(token))
		if wantReply(t, reply, 401, want); reply.Header.Get("www-authenticate") != `Bearer realm="http://api/a", error="invalid_token"` {
			t.Errorf("%s: the challenge is %q", want, reply.Header.Get("www-authenticate"))
		}
	}
	wantReply(t, m.Do(web, "GET", "http://api/", bearer(issuer.sign(`"aud": "other"`))), 403, "Audiences in Jwt are not allowed")
	for _, second := range []string{"\r\nAuthorization: Bearer junk", ", Bearer junk"} {
		wantStatus(t, roundTrip(m.Connect(web, "api:80"), request("GET", "/", "Authorization: Bearer "+good+second)), 401)
	}
	m.Log.Await(t, "RequestAuthentication shop/users jwtRules[0]: Jwt is expired")
}

func TestTokensAreFoundWhereTheRulesSay(t *testing.T) {
	a, b, c := newTokenIssuer(t, "a"), newTokenIssuer(t, "b"), newTokenIssuer(t, "c")
	m := start(t, "", policy("rules: [{from: [{source: {requestPrincipals: ['*']}}]}]"), tokenRulesOfAPI(
		a.rule("fromHeaders: [{name: x-jwt, prefix: 'Token '}], fromParams: [jwt], fromCookies: [session]"), b.rule(""), c.rule("forwardOriginalToken: true")))
	ofA, ofB, ofC := a.sign(`"sub": "ann"`), b.sign(`"sub": "bob"`), c.sign(`"sub": "cy"`)

	wantStatus(t, m.Get(web, "http://api/"), 403)
	wantStatus(t, m.Do(web, "GET", "http://api/", bearer(ofA)), 401)
	wantAppHeader(t, m.Do(web, "GET", "http://api/", map[string]string{"X-JWT": "Token " + ofA}), "x-jwt")
	wantAppHeader(t, m.Do(web, "GET", "http://api/", map[string]string{"cookie": "a=b; session=" + ofA}), "cookie", "a=b; session="+ofA)
	wantAppHeader(t, m.Do(web, "GET", "http://api/", bearer(ofB)), "authorization")
	wantAppHeader(t, m.Do(web, "GET", "http://api/", bearer(ofC)), "authorization", "Bearer "+ofC)
	for query, want := range map[string]string{"a=1&jwt=" + ofA + "&b": "/p?a=1&b", "access_token=" + ofB: "/p"} {
		if reply := m.Get(web, "http://api/p?"+query); reply.Echo().Path != want {
			t.Errorf("got %d %q, want the path %s", reply.Status, reply.Body, want)
		}
	}
}

func TestARequiredTokenIsDemandedWhateverOthersThereAre(t *testing.T) {
	a, b := newTokenIssuer(t, "a"), newTokenIssuer(t, "b")
	m := start(t, "", tokenRulesOfAPI(a.rule(""), b.rule("presence: REQUIRED, fromParams: [b]")))
	wantReply(t, m.Do(web, "GET", "http://api/", bearer(a.sign(`"sub": "ann"`))), 401, "Jwt is missing")
	wantStatus(t, m.Get(web, "http://api/?b="+b.sign(`"sub": "bob"`)), 200)
}

func TestClaimsReachTheAppAsHeadersAndACallersOwnNeverDo(t *testing.T) {
	issuer := newTokenIssuer(t, issuerName)
	m := start(t, "", tokenRulesOfAPI(issuer.rule("outputPayloadToHeader: x-payload, outputClaimToHeaders: [{header: x-user, claim: sub}, "+
		"{header: x-level, claim: org.level}, {header: x-admin, claim: admin}, {header: x-groups, claim: groups}, {header: x-note, claim: note}]")))
	token := issuer.sign(`"sub": "ann", "org": {"level": 1234567}, "admin": true, "groups": ["a"], "note": "a\r\nx-admin: no"`)
	own := map[string]string{"X-User": "root", "x-note": "mine", "x-payload": "e30"}
	preflight := map[string]string{"x-user": "root", "origin": "http://a.example", "access-control-request-method": "PUT"}
	for name := range own {
		wantAppHeader(t, m.Do(web, "GET", "http://api/", own), strings.ToLower(name))
	}
	wantAppHeader(t, m.Do(web, "OPTIONS", "http://api/", preflight), "x-user")

	own["authorization"] = "Bearer " + token
	for range 2 { // the second time, the token is remembered
		reply := m.Do(web, "GET", "http://api/", own)
		wantAppHeader(t, reply, "x-user", "ann")
		wantAppHeader(t, reply, "x-level", "1234567")
		wantAppHeader(t, reply, "x-admin", "true")
		wantAppHeader(t, reply, "x-groups", base64.StdEncoding.EncodeToString([]byte(`["a"]`)))
		wantAppHeader(t, reply, "x-payload", strings.Split(token, ".")[1])
		wantAppHeader(t, reply, "x-note")
	}
}

func TestPoliciesJudgeByClaims(t *testing.T) {
	issuer := newTokenIssuer(t, issuerName)
	cases := []struct{ rule, admitted, refused string }{
		{"from: [{source: {requestPrincipals: ['" + issuerName + "/ann']}}]", `"sub": "ann"`, `"sub": "anne"`},
		{"from: [{source: {notRequestPrincipals: ['*/bob']}}]", `"sub": "ann"`, `"sub": "bob"`},
		{"when: [{key: request.auth.principal, values: ['" + issuerName + "/*']}]", `"sub": "ann"`, `"name": "ann"`},
		{"when: [{key: request.auth.audiences, values: [shop]}]", `"aud": ["a", "shop"]`, `"aud": "a"`},
		{"when: [{key: request.auth.presenter, values: [app]}]", `"azp": "app"`, `"aud": "app"`},
		{"when: [{key: 'request.auth.claims[realm][roles]', values: ['adm*']}]", `"realm": {"roles": ["dev", "admin"]}`, `"realm.roles": "admin"`},
		{"when: [{key: 'request.auth.claims[a.example/team]', notValues: [ops]}]", `"a.example/team": "dev"`, `"a.example/team": ["dev", "ops"]`},
		{"when: [{key: 'request.auth.claims[scope]', values: [write]}]", `"scope": "read write"`, `"scope": "read writer"`},
		{"when: [{key: 'request.auth.claims[app][rights]', values: [write]}]", `"app": {"rights": "read write"}`, `"app": "write"`},
		{"when: [{key: 'request.auth.claims[name]', values: [ann]}]", `"name": "ann"`, `"name": "ann lee"`},
	}
	var rules []string
	for i, c := range cases {
		rules = append(rules, fmt.Sprintf("{to: [{operation: {paths: [/%d]}}], %s}", i, c.rule))
	}
	m := start(t, "", tokenRulesOfAPI(issuer.rule("spaceDelimitedClaims: [app.rights]")), policy("rules: ["+strings.Join(rules, ", ")+"]"))
	wantStatus(t, m.Get(web, "http://api/0"), 403) // with no token
	for i, c := range cases {
		for claims, want := range map[string]int{c.admitted: 200, c.refused: 403} {
			if got := m.Do(web, "GET", fmt.Sprint("http://api/", i), bearer(issuer.sign(claims))).Status; got != want {
				t.Errorf("%s with %s: got %d, want %d", c.rule, claims, got, want)
			}
		}
	}
}

func TestACORSPreflightSkipsTokenValidationOnly(t *testing.T) {
	issuer := newTokenIssuer(t, issuerName)
	m := start(t, "", tokenRulesOfAPI(issuer.rule("")), policy("rules: [{from: [{source: {requestPrincipals: ['*']}}]}, {to: [{operation: {paths: [/open]}}]}]"))
	preflight := func(token string) map[string]string {
		return map[string]string{"authorization": "Bearer " + token, "origin": "http://a.example", "access-control-request-method": "PUT"}
	}
	wantStatus(t, m.Do(web, "OPTIONS", "http://api/open", preflight("junk")), 200)
	wantStatus(t, m.Do(web, "OPTIONS", "http://api/open", bearer("junk")), 401)
	wantStatus(t, m.Do(web, "GET", "http://api/open", preflight("junk")), 401)
	wantStatus(t, m.Do(web, "OPTIONS", "http://api/", preflight(issuer.sign(`"sub": "ann"`))), 403)
}

func TestAGatewayRoutesByClaim(t *testing.T) {
	issuer := newTokenIssuer(t, issuerName)
	rule := func(match, body string) string {
		return "{match: [{" + match + "}], directResponse: {status: 200, body: {string: " + body + "}}}"
	}
	m := start(t, "", tokenRulesOfGateway(issuer.rule("")),
		object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
		object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: ["+
			rule("headers: {'@request.auth.claims.org.Groups': {exact: beta}}", "beta")+", "+
			rule("headers: {'@request.auth.claims[a.example/tier]': {prefix: go}}", "gold")+", "+
			rule("withoutHeaders: {'@request.auth.claims.sub': {exact: ann}}", "others")+"]"))
	for claims, want := range map[string]string{`"org": {"Groups": ["a", "beta"]}`: "beta", `"a.example/tier": "gold"`: "gold", `"sub": "bob"`: "others"} {
		wantReply(t, m.Do(ingress, "GET", "http://shop.example/", bearer(issuer.sign(claims))), 200, want)
	}
	wantReply(t, m.Get(ingress, "http://shop.example/"), 200, "others")
	wantStatus(t, m.Do(ingress, "GET", "http://shop.example/", bearer(issuer.sign(`"sub": "ann"`))), 404)
}

func TestKeysAreFetchedOnlyFromWhereTheOperatorAllows(t *testing.T) {
	issuer := servedTokenIssuer(t)
	rules, token := tokenRulesOfAPI("{issuer: '"+issuer.name+"', jwksUri: '"+issuer.name+"/keys', timeout: 1m}"), bearer(issuer.sign(`"sub": "ann"`))
	m := start(t, "", rules)
	wantReply(t, m.Do(web, "GET", "http://api/", token), 401, "Jwks remote fetch is failed")
	wantStatus(t, m.Get(web, "http://api/"), 200)
	m.Log.Await(t, "[KeysUnavailable]")

	m.Update(configtest.Read(t, shop(rules, configtest.MeshConfig(loopbackIssuers))...))
	if !meshtest.Eventually(func() bool { return m.Do(web, "GET", "http://api/", token).Status == 200 }) {
		t.Error("the keys never came")
	}
}

func TestAuditAndDryRunsAreLoggedAndChangeNothing(t *testing.T) {
	dryRun := func(name, spec string) string {
		return strings.Replace(object("AuthorizationPolicy", name, spec), "metadata: {", "metadata: {annotations: {istio.io/dry-run: 'true'}, ", 1)
	}
	m := start(t, "", policy("action: AUDIT, rules: [{to: [{operation: {paths: [/watched]}}]}]"),
		dryRun("no-puts", "action: DENY, rules: [{to: [{operation: {methods: [PUT]}}]}]"), dryRun("gets", "rules: [{to: [{operation: {methods: [GET]}}]}]"))
	for call, want := range map[[2]string]string{
		{"GET", "/watched"}: "audited by AuthorizationPolicy shop/guard rules[0]; dry run: AuthorizationPolicy shop/gets rules[0] would admit it",
		{"PUT", "/"}:        "dry run: AuthorizationPolicy shop/no-puts rules[0] would refuse it",
		{"DELETE", "/"}:     "dry run: AuthorizationPolicy shop/gets would refuse it",
	} {
		wantStatus(t, m.Do(web, call[0], "http://api"+call[1], nil), 200)
		m.Log.Await(t, "shop/api got "+call[0]+" api"+call[1]+" from shop/web: "+want)
	}
}

func TestPrincipalsHoldUnderAliasesAndTheirDotsAreLiteral(t *testing.T) {
	rule := func(path, source string) string {
		return "{to: [{operation: {paths: [" + path + "]}}], from: [{source: {" + source + "}}]}"
	}
	m := start(t, "", configtest.MeshConfig("trustDomain: new.example, trustDomainAliases: [old.test]"), policy("rules: ["+strings.Join([]string{
		rule("/alias", "principals: [old.test/ns/shop/sa/web]"), rule("/local", "principals: [cluster.local/ns/shop/sa/web]"),
		rule("/suffix", "principals: ['*.test/ns/shop/sa/web']"), rule("/domain", "trustDomains: [old.test]"),
		rule("/stranger", "principals: [other.test/ns/shop/sa/web]"), rule("/dot", "principals: [new.example/ns/sh.p/sa/web]"), rule("/dot", "namespaces: ['s*.p']"),
	}, ", ")+"]"))
	for path, want := range map[string]int{"/alias": 200, "/local": 200, "/suffix": 200, "/domain": 200, "/stranger": 403, "/dot": 403} {
		if got := m.Get(web, "http://api"+path).Status; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
}

func TestRemoteIPBlocksSeeTheClientOfTheGatewayAndNotItsClaims(t *testing.T) {
	m := start(t, "", plainGateway(), policy("rules: [{to: [{operation: {paths: [/near]}}], from: [{source: {remoteIpBlocks: [127.0.0.1]}}]}, "+
		"{to: [{operation: {paths: [/far]}}], when: [{key: remote.ip, values: [203.0.113.0/24]}]}]"))
	claimed := map[string]string{"x-forwarded-for": "203.0.113.9"}
	wantStatus(t, m.Do(ingress, "GET", "http://shop.example/near", claimed), 200)
	wantStatus(t, m.Do(ingress, "GET", "http://shop.example/far", claimed), 403)
}

func TestAFindingAboutKeysDoesNotWaitForASave(t *testing.T) {
	var status atomic.Int32
	status.Store(http.StatusInternalServerError)
	issuer := httpServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) })
	m := start(t, "", configtest.MeshConfig(loopbackIssuers), tokenRulesOfAPI("{issuer: a, jwksUri: 'http://"+issuer+"/keys'}"))
	m.Log.Await(t, "answers with status 500 [KeysUnavailable]")
	status.Store(http.StatusNotFound)
	m.Log.Await(t, "answers with status 404 [KeysUnavailable]")
}
