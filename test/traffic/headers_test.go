package traffic

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/plan"
)

func TestHeaderOrderCaseAndRepeatsReachTheApp(t *testing.T) {
	api, heads := recorder(t)
	const sent = "GET /p?q=%2F HTTP/1.1\r\nx-Zebra: 1\r\nHOST: api\r\nX-Apple: 2\r\ncontent-LENGTH: 0\r\nx-Zebra: 3\r\nx_under: \r\nTE: trailers\r\n"
	wantStatus(t, roundTrip(start(t, api).Connect(web, "api:80"), sent+"\r\n"), 200)
	if got := <-heads; !strings.HasPrefix(got, sent) {
		t.Errorf("the app got:\n%s", got)
	}
}

func TestHopByHopHeadersAndH2CUpgradesStop(t *testing.T) {
	reply := roundTrip(start(t, "").Connect(web, "api:80"), request("GET", "/",
		"Connection: Upgrade, HTTP2-Settings, x-private, host, "+xfcc, "Upgrade: h2c", "HTTP2-Settings: AAMA", "Keep-Alive: 5", "X-Private: 1", "Proxy-Connection: close"))
	echo := reply.Echo()
	for _, name := range []string{"connection", "upgrade", "http2-settings", "keep-alive", "x-private", "proxy-connection"} {
		if value, found := echo.Headers[name]; found {
			t.Errorf("%s reached the app as %q", name, value)
		}
	}
	if echo.Authority != "api" || echo.Headers[xfcc] == nil {
		t.Errorf("naming a header in Connection removed what the proxies need: %s", reply.Body)
	}
}

func TestOnlyMutualTLSVouchesForACaller(t *testing.T) {
	mesh := start(t, "", plainGateway())
	forged := map[string]string{
		"X-Forwarded-Client-Cert": "URI=spiffe://cluster.local/ns/shop/sa/forged", "X-Envoy-Internal": "forged", "x-envoy-original-path": "/forged",
	}
	for from, account := range map[plan.WorkloadID]string{outsider: "", ingress: "istio-system/sa/istio-ingressgateway-service-account"} {
		if reply := mesh.Do(from, "GET", "http://api/", forged); reply.Status != 200 || strings.Contains(reply.Body, "forged") || !strings.Contains(reply.Body, account) {
			t.Errorf("from %s, the app got %s", from, reply.Body)
		}
	}
	got := mesh.Do(web, "GET", "http://api/", forged).Echo().Headers[xfcc]
	want := regexp.MustCompile(`^By=spiffe://cluster.local/ns/shop/sa/api;Hash=[0-9a-f]{64};Subject="";URI=spiffe://cluster.local/ns/shop/sa/web$`)
	if len(got) != 1 || !want.MatchString(got[0]) {
		t.Errorf("from a sidecar, the app got %q", got)
	}
}

func TestAGatewayTrustsNoClientEvenAtAPrivateAddress(t *testing.T) {
	mesh := start(t, "", plainGateway(), object("AuthorizationPolicy", "istio-system/office",
		"selector: {matchLabels: {istio: ingressgateway}}, action: DENY, rules: [{from: [{source: {notRemoteIpBlocks: [10.0.0.0/8]}}], to: [{operation: {paths: [/office]}}]}]"))
	claims := map[string]string{"X-Forwarded-For": "10.1.1.1", "X-Forwarded-Proto": "https", "X-Request-Id": "mine"}
	wantStatus(t, mesh.Do(ingress, "GET", "http://api/office", claims), 403)
	headers := mesh.Do(ingress, "GET", "http://api/", claims).Echo().Headers
	if diff := cmp.Diff([][]string{{"10.1.1.1,127.0.0.1"}, {"http"}}, [][]string{headers["x-forwarded-for"], headers["x-forwarded-proto"]}); diff != "" {
		t.Error(diff)
	}
	uuid := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	if id := strings.Join(headers["x-request-id"], ","); !uuid.MatchString(id) {
		t.Errorf("the request's id is %q", id)
	}
	if id := mesh.Do(web, "GET", "http://api/", claims).Echo().Headers["x-request-id"]; len(id) != 1 || id[0] != "mine" {
		t.Errorf("inside the mesh, the id became %q", id)
	}
}

func TestRepeatingAHeaderHidesNoValueFromAPolicy(t *testing.T) {
	for _, spec := range []string{
		"action: DENY, rules: [{when: [{key: 'request.headers[x-role]', values: [guest]}]}]",
		"action: DENY, rules: [{when: [{key: 'request.headers[X-Role]', notValues: [staff*]}]}]",
		"rules: [{when: [{key: 'request.headers[x-role]', notValues: [guest]}]}]",
	} {
		conn := start(t, "", policy(spec)).Connect(web, "api:80")
		wantStatus(t, roundTrip(conn, request("GET", "/", "X-Role: staff")), 200)
		wantStatus(t, roundTrip(conn, request("GET", "/", "X-Role: staff", "x-role: guest")), 403)
		wantStatus(t, roundTrip(conn, request("GET", "/", "X-Role: guest", "X-Role: staff")), 403)
	}
}

func TestOnePathServesPolicyRoutingAndTheApp(t *testing.T) {
	mesh := start(t, "", policy("action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
		route("http: [{match: [{uri: {exact: /tea}}], directResponse: {status: 418}}, {route: [{destination: {host: api}}]}]"))
	for _, from := range []plan.WorkloadID{web, outsider} {
		conn := mesh.Connect(from, "api:80")
		for _, target := range []string{"/admin", "/x/../admin", "/%61dmin", "/x/%2E%2e/admin", `/x\..\admin`, "/admin?x=/y", "/admin#x", "http://api/admin"} {
			wantStatus(t, roundTrip(conn, request("GET", target)), 403)
		}
		wantStatus(t, roundTrip(conn, request("GET", "/a%00")), 400)
		for target, want := range map[string]string{"/a/./b/../c?d=/../%00#e": "/a/c?d=/../%00", "/%%32%65%%32%65/admin": "/%252e%252e/admin", "/100%": "/100%"} {
			if got := roundTrip(conn, request("GET", target)).Echo().Path; got != want {
				t.Errorf("from %s, %s reached the app as %q, want %q", from, target, got, want)
			}
		}
	}
	wantStatus(t, mesh.Get(web, "http://api/x/../tea?y#z"), 418)
}

func TestHostsCompareWithoutCaseExceptInAnAuthorityMatch(t *testing.T) {
	mesh := start(t, "", route("http: [{match: [{authority: {exact: api.shop}}], directResponse: {status: 418}}, {route: [{destination: {host: api}}]}]"),
		policy("action: DENY, rules: [{to: [{operation: {hosts: [api.shop.svc]}}]}]"))
	for host, status := range map[string]int{"api.shop": 418, "API.Shop": 200, "API.SHOP.SVC": 403} {
		wantStatus(t, mesh.Do(web, "GET", "http://api/", map[string]string{"host": host}), status)
	}
}

func TestATargetInAbsoluteFormOverridesHost(t *testing.T) {
	echo := roundTrip(start(t, "").Connect(web, "api:80"), request("GET", "http://web/x")).Echo()
	if echo.Workload != "shop/web" || echo.Authority != "web" || echo.Path != "/x" {
		t.Errorf("%+v", echo)
	}
}

func TestRulesEditHeaders(t *testing.T) {
	mesh := start(t, "", route(`http: [{rewrite: {uri: "/new place/"}, headers: {request: {set: {x-set: rule, content-length: "9"}, add: {x-add: rule}, remove: [X-Gone]}, response: {set: {x-out: rule}}},
		route: [{destination: {host: api}, headers: {request: {set: {x-set: target, host: inner}}, response: {remove: [content-type]}}}]}]`))
	reply := mesh.Do(web, "GET", "http://api/old", map[string]string{"x-set": "app", "x-add": "app", "x-gone": "app"})
	echo := reply.Echo()
	got := [][]string{echo.Headers["x-set"], echo.Headers["x-add"], echo.Headers["x-gone"], echo.Headers["content-length"],
		echo.Headers["x-envoy-original-path"], {echo.Authority, echo.Path}, reply.Header["X-Out"], reply.Header["Content-Type"]}
	if diff := cmp.Diff([][]string{{"target"}, {"app", "rule"}, nil, nil, {"/old"}, {"inner", "/new%20place/old"}, {"rule"}, nil}, got); diff != "" {
		t.Error(diff)
	}
}

func TestUsersTextStaysTextInTheLog(t *testing.T) {
	mesh := start(t, "")
	door, _ := mesh.Door(web, 0)
	roundTrip(meshtest.Dial(t, door), request("GET", "http://api/\u009b31m\u202e?secret=1"))
	mesh.Log.Await(t, "shop/web  GET api/%C2%9B31m%E2%80%AE  default route  -> shop/api  200 ")
	if log := mesh.Log.String(); strings.Contains(log, "secret") {
		t.Errorf("the log has the query: %s", log)
	}
}
