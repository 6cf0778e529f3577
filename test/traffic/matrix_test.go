package traffic

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/plan"
)

// routeFeature is a rule, a request that it takes, and what comes of that.
type routeFeature struct {
	// In rule, $to stands for the destination.
	name, rule string
	method     string
	header     http.Header
	// failures is how the app's first answers go wrong.
	failures []string
	// want is a part of what describe makes of the reply. In it, BYTES stands for the body's size, and VERSION for the client's.
	want string
	// deliveries is how many times the app gets the request, unless that is not certain.
	deliveries int
	atLeast    time.Duration
}

const uncertain = -1

var routeFeatures = []routeFeature{
	{name: "no-retry", rule: "route: [{$to}]", failures: []string{"503"}, want: "503 ", deliveries: 1},
	{name: "retry", rule: "retries: {attempts: 2, retryOn: 5xx, backoff: 1ms}, route: [{$to}]", failures: []string{"503", "reset"}, want: "200 BYTES bytes, attempt 3", deliveries: 3},
	{name: "exhausted", rule: "retries: {attempts: 1, retryOn: '503', backoff: 1ms}, route: [{$to}]", failures: []string{"503", "503"}, want: "503 ", deliveries: 2},
	{name: "per-try", rule: "retries: {attempts: 100, retryOn: reset, perTryTimeout: 300ms}, route: [{$to}]", failures: []string{"hang"}, want: "200 BYTES bytes", deliveries: uncertain},
	{name: "timeout", rule: "timeout: 50ms, route: [{$to}]", failures: []string{"hang"}, want: "504 upstream request timeout", deliveries: uncertain, atLeast: 50 * time.Millisecond},
	{name: "delay", rule: "fault: {delay: {fixedDelay: 50ms, percentage: {value: 100}}}, route: [{$to}]", want: "200 BYTES bytes", deliveries: 1, atLeast: 50 * time.Millisecond},
	{name: "abort", rule: "fault: {abort: {httpStatus: 418, percentage: {value: 100}}}, route: [{$to}]", want: "418 fault filter abort"},
	{name: "mirror", rule: "mirrors: [{$to}], route: [{$to}]", want: "200 BYTES bytes", deliveries: 2},
	{name: "rewrite", rule: "rewrite: {uri: /new, authority: inner}, route: [{$to}]", want: "at inner/new", deliveries: 1},
	{name: "redirect", rule: "redirect: {uri: /new, redirectCode: 308}", want: "308  [http://api/new]"},
	{name: "respond", rule: "directResponse: {status: 202, body: {string: hello}}, headers: {response: {set: {x-out: '%RESPONSE_CODE%'}}}", want: "202 hello [202]"},
	{
		name: "edits", header: http.Header{"X-In": {"app"}}, want: "with [app VERSION] [rule app VERSION]", deliveries: 1,
		rule: "headers: {request: {set: {x-in: '%REQ(x-in)% %PROTOCOL%'}}, response: {set: {x-out: rule}}}, " +
			"route: [{$to, headers: {response: {add: {x-out: '%REQ(x-in)%'}}}}]",
	},
	{name: "cors", rule: "corsPolicy: {allowOrigin: [o]}, route: [{$to}]", header: http.Header{"Origin": {"o"}}, want: "with [] [o]", deliveries: 1},
	{
		name: "preflight", rule: "corsPolicy: {allowOrigin: [o]}, route: [{$to}]", method: "OPTIONS",
		header: http.Header{"Origin": {"o"}, "Access-Control-Request-Method": {"PUT"}}, want: "200  [o]",
	},
}

func describe(reply meshtest.Reply) string {
	h := reply.Header
	return fmt.Sprint(reply.Status, " ", reply.Body, " ", append(append(h["X-Out"], h["Location"]...), h["Access-Control-Allow-Origin"]...), reply.Err)
}

// scriptedApp fails each request's first deliveries as its x-failures header says, and counts them by x-id.
type scriptedApp struct {
	mu         sync.Mutex
	deliveries map[string]int
	// cookie is that of the last request.
	cookie atomic.Value
}

func (a *scriptedApp) count(id string, more int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deliveries[id] += more
	return a.deliveries[id]
}

func (a *scriptedApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	a.cookie.Store(r.Header.Get("Cookie"))
	switch failures, n := r.Header["X-Failures"], a.count(r.Header.Get("x-id"), 1); {
	case n > len(failures):
		fmt.Fprintf(w, "%d bytes, attempt %s at %s%s with %s", len(body), r.Header.Get("x-envoy-attempt-count"), r.Host, r.URL, r.Header["X-In"])
	case failures[n-1] == "reset":
		panic(http.ErrAbortHandler)
	case failures[n-1] == "hang":
		<-r.Context().Done()
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// eachWay runs a test at a sidecar and at a gateway, for each version of HTTP on each side of it. The mesh has
// what documents returns for the destination of that version.
func eachWay(t *testing.T, documents func(to string) string, test func(t *testing.T, client *http.Client, app *scriptedApp, version string)) {
	for onward, to := range map[int]string{1: "{host: api, port: {number: 80}}", 2: "{host: rpc, port: {number: 9000}}"} {
		for _, from := range []plan.WorkloadID{web, ingress} {
			for version, name := range map[int]string{1: "HTTP/1.1", 2: "HTTP/2"} {
				t.Run(fmt.Sprintf("%s, %d to %d", from, version, onward), func(t *testing.T) {
					t.Parallel()
					app := &scriptedApp{deliveries: map[string]int{}}
					mesh := start(t, bilingualServer(t, app.ServeHTTP), rpcService(), documents("destination: "+to),
						object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"))
					client := versionedClient(t, mesh, from, version)
					client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
					test(t, client, app, name)
				})
			}
		}
	}
}

// everywhere returns a route for api, at sidecars and at the gateway.
func everywhere(rules ...string) string {
	return object("VirtualService", "api", "hosts: [api], gateways: [mesh, door], http: ["+strings.Join(rules, ", ")+"]")
}

func TestEachRouteFeatureHoldsInBothVersionsAtSidecarsAndGateways(t *testing.T) {
	eachWay(t, func(to string) string {
		var rules []string
		for _, f := range routeFeatures {
			rules = append(rules, "{match: [{uri: {exact: /"+f.name+"}}], "+strings.ReplaceAll(f.rule, "$to", to)+"}")
		}
		return everywhere(rules...)
	}, func(t *testing.T, client *http.Client, app *scriptedApp, version string) {
		for _, f := range routeFeatures {
			// The first has no body, the second mostly comes with its head, and the third is streamed.
			for _, size := range []int{0, 10, 40_000} {
				id := fmt.Sprint(f.name, size)
				r, _ := http.NewRequest(cmp.Or(f.method, "POST"), "http://api.shop.svc.cluster.local/"+f.name, strings.NewReader(strings.Repeat("x", size)))
				r.Header = http.Header{"X-Id": {id}, "X-Failures": f.failures}
				maps.Copy(r.Header, f.header)
				began := time.Now()
				got := describe(replyOf(client.Do(r)))
				want := strings.NewReplacer("BYTES", fmt.Sprint(size), "VERSION", version, "//api", "//"+r.Host).Replace(f.want)
				if !strings.Contains(got, want) || time.Since(began) < f.atLeast {
					t.Errorf("%s: got %q after %v, want %q", id, got, time.Since(began), want)
				}
				if f.deliveries != uncertain && (!meshtest.Eventually(func() bool { return app.count(id, 0) >= f.deliveries }) || app.count(id, 0) > f.deliveries) {
					t.Errorf("%s was delivered %d times, want %d", id, app.count(id, 0), f.deliveries)
				}
			}
		}
	})
}

func TestARateLimitHoldsInBothVersionsForRequestsAtOnce(t *testing.T) {
	eachWay(t, func(to string) string {
		return limited(everywhere("{route: [{"+to+"}]}"), "1/h, burst=3")
	}, func(t *testing.T, client *http.Client, app *scriptedApp, _ string) {
		statuses, got := make(chan int), map[int]int{}
		for range 8 {
			go func() { statuses <- replyOf(client.Get("http://api.shop.svc.cluster.local/")).Status }()
		}
		for range 8 {
			got[<-statuses]++
		}
		if got[200] != 3 || got[429] != 5 || app.count("", 0) != 3 {
			t.Errorf("the statuses were %v, and the app got %d requests", got, app.count("", 0))
		}
	})
}

func TestNoVersionOfHTTPGetsARequestPastAPolicy(t *testing.T) {
	eachWay(t, func(to string) string {
		return everywhere("{match: [{uri: {exact: /tea}}], directResponse: {status: 418}}", "{route: [{"+to+"}]}") + "\n---\n" +
			policy("action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}, {when: [{key: 'request.headers[x-role]', values: [guest]}]}, "+
				"{when: [{key: 'request.headers["+xfcc+"]', values: ['forged*']}]}]")
	}, func(t *testing.T, client *http.Client, _ *scriptedApp, _ string) {
		for _, c := range []struct {
			target          string
			header, trailer http.Header
			want            string
		}{
			{target: "/x/%2E%2e/%61dmin?y", want: "403 "},
			{target: "/x/../tea?y#z", want: "418 "},
			{target: "/a%00", want: "400 "},
			{target: "/a/./b/../c?d=/../#e", want: "/a/c?d=/../ with"},
			{target: "/", header: http.Header{"X-Role": {"staff", "guest"}}, want: "403 "},
			{target: "/", header: http.Header{"X-In": {"2", "1", "2"}, "X-Forwarded-Client-Cert": {"forged"}}, want: "with [2 1 2]"},
			{target: "/", trailer: http.Header{"X-In": {"1"}, "X-Role": {"guest"}}, want: "with []"},
		} {
			r, _ := http.NewRequest("POST", "http://API.shop.svc.cluster.local", io.MultiReader(strings.NewReader("x")))
			maps.Copy(r.Header, c.header)
			r.URL.Opaque, r.Trailer = c.target, c.trailer
			if got := describe(replyOf(client.Do(r))); !strings.Contains(got, c.want) {
				t.Errorf("%+v: got %q", c, got)
			}
		}
	})
}

func TestAWebSocketOutlastsItsRoutesTimeouts(t *testing.T) {
	mesh := start(t, rawServer(t, func(app *meshtest.Conn) {
		app.Head()
		app.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(app, app)
	}), object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
		everywhere("{timeout: 300ms, retries: {attempts: 1, perTryTimeout: 200ms}, headers: {response: {set: {x-out: rule}}}, route: [{destination: {host: api, port: {number: 80}}}]}"))
	for _, from := range []plan.WorkloadID{web, ingress} {
		var conn *meshtest.Conn
		var head string
		// On a loaded machine, the handshake itself may run out of time.
		meshtest.Eventually(func() bool {
			socket, _ := dialAs(t, mesh, from, "api:80", 80)(context.Background())
			conn, _ = socket.(*meshtest.Conn)
			t.Cleanup(func() { socket.Close() })
			conn.Send("GET / HTTP/1.1\r\nHost: api.shop.svc.cluster.local\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
			head = conn.Head()
			return !strings.HasPrefix(head, "HTTP/1.1 504")
		})
		time.Sleep(350 * time.Millisecond)
		conn.Send("late\r\n\r\n")
		if echo := conn.Head(); !strings.Contains(head, "x-out: rule") || echo != "late\r\n\r\n" {
			t.Errorf("from %s: got %q, and then %q", from, head, echo)
		}
	}
}

func TestOperatorsTellOfAGatewaysClient(t *testing.T) {
	ca := newEdgeCA(t)
	mesh := start(t, "", edgeSecret("keys", ca.issue(t, "shop.example"), "ca.crt", ca.pem()), strings.Replace(
		edgeGateway(edgeServer("shop.example", "mode: OPTIONAL_MUTUAL, credentialName: keys")), "http: [{",
		"http: [{headers: {request: {set: {x-who: '%DOWNSTREAM_PEER_DNS_SAN%', x-how: '%DOWNSTREAM_REMOTE_ADDRESS% %REQUESTED_SERVER_NAME% %DOWNSTREAM_TLS_VERSION%'}}}, ", 1))
	for want, own := range map[string]*edgeCert{"": nil, "me.example": ca.issue(t, "me.example")} {
		session := edgeDial(t, mesh, ca.client("shop.example", own))
		reply := edgeRequest(session, "shop.example", "X-Who: forged", "X-Forwarded-For: 192.0.2.1")
		if edgeHeader(reply, "x-who") != want || edgeHeader(reply, "x-how") != session.LocalAddr().String()+" shop.example TLSv1.3" {
			t.Errorf("for %q, the app got %s", want, reply.Body)
		}
	}
}
