package traffic

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	toService = "{group: '', kind: Service, name: api}"
	toGateway = "{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}"
	toClass   = "{group: gateway.networking.k8s.io, kind: GatewayClass, name: istio-waypoint}"

	withSidecar plan.WorkloadID = "old/client"
)

// ambientShop is the shop in ambient mode, with a waypoint. labels are more of the namespace's.
func ambientShop(t *testing.T, labels string, documents ...string) files.Result {
	t.Helper()
	return configtest.Read(t, slices.Concat(documents, []string{
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {istio.io/dataplane-mode: ambient, " + labels + "}}",
		configtest.App("web"), configtest.App("api"), configtest.App("cart"), configtest.App(string(withSidecar)), strict(),
		"apiVersion: gateway.networking.k8s.io/v1\nkind: Gateway\nmetadata: {name: waypoint}\n" +
			"spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}",
	})...)
}

func startAmbient(t *testing.T, labels string, documents ...string) *meshtest.Mesh {
	t.Helper()
	return meshtest.Start(t, ambientShop(t, labels, documents...), local.Options{})
}

const useWaypoint = "istio.io/use-waypoint: waypoint"

func denyAdmin(name, target string) string {
	return object("AuthorizationPolicy", name, "targetRefs: ["+target+"], action: DENY, rules: [{to: [{operation: {ports: ['80'], paths: [/admin]}}]}]")
}

func TestAWaypointsPoliciesHoldForTheSameTrafficAsInIstio(t *testing.T) {
	for name, c := range map[string]struct {
		labels, policy           string
		api, cart, fromTheOthers int
	}{
		"a Service":               {useWaypoint, denyAdmin("guard", toService), 403, 200, 200},
		"the Gateway":             {useWaypoint, denyAdmin("guard", toGateway), 403, 403, 200},
		"the class":               {useWaypoint, denyAdmin("istio-system/guard", toClass), 403, 403, 200},
		"the class, out of place": {useWaypoint, denyAdmin("guard", toClass), 200, 200, 200},
		"no waypoint in use":      {"", denyAdmin("guard", toService), 200, 200, 200},
		"a waypoint that is not":  {"istio.io/use-waypoint: other", denyAdmin("guard", toGateway), 200, 200, 200},
	} {
		t.Run(name, func(t *testing.T) {
			m := startAmbient(t, c.labels, c.policy, plainGateway())
			wantStatus(t, m.Get(web, "http://api/"), 200)
			wantStatus(t, m.Get(web, "http://api/admin"), c.api)
			wantStatus(t, m.Get(web, "http://cart/admin"), c.cart)
			wantStatus(t, m.Get(withSidecar, "http://api.shop/admin"), c.fromTheOthers)
			wantStatus(t, m.Get(ingress, "http://any.test/admin"), c.fromTheOthers)
		})
	}
}

func TestAGatewayGoesByWayOfAWaypointOnlyIfItIsAskedTo(t *testing.T) {
	m := startAmbient(t, useWaypoint+", istio.io/ingress-use-waypoint: 'true'", denyAdmin("guard", toService), plainGateway())
	wantStatus(t, m.Get(ingress, "http://any.test/"), 200)
	wantStatus(t, m.Get(ingress, "http://any.test/admin"), 403)
}

func TestAPodCanInsistOnItsWaypoint(t *testing.T) {
	from := func(account string) string {
		return "rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/" + account + "]}}]}]"
	}
	m := startAmbient(t, useWaypoint, policy(from("waypoint")), object("AuthorizationPolicy", "callers", "targetRefs: ["+toService+"], "+from("web")))
	reply := m.Get(web, "http://api/")
	if wantStatus(t, reply, 200); !strings.Contains(reply.Body, "sa/web") {
		t.Errorf("the app is not told who has called: %s", reply.Body)
	}
	wantStatus(t, m.Get("shop/cart", "http://api/"), 403)
	wantStatus(t, m.Get(withSidecar, "http://api.shop/"), 403)

	for caller, want := range map[plan.WorkloadID]bool{web: true, "shop/cart": false, withSidecar: false} {
		if got := roundTrip(m.Connect(caller, "api.shop:90"), request("GET", "/")).Status != 0; got != want {
			t.Errorf("over TCP, %s gets through: %v", caller, got)
		}
	}
}

func TestAWaypointGuardsTheServiceThatWasCalledWhereverItsRoutesLead(t *testing.T) {
	m := startAmbient(t, useWaypoint, denyAdmin("guard", toService), route("http: ["+
		"{match: [{headers: {to: {exact: old}}}], route: [{destination: {host: client.old.svc.cluster.local, port: {number: 80}}}]}, "+
		"{match: [{headers: {to: {exact: nobody}}}], directResponse: {status: 200}}, {route: [{destination: {host: cart, port: {number: 80}}}]}]"))
	for _, to := range []string{"cart", "old", "nobody"} {
		wantStatus(t, m.Do(web, "GET", "http://api/", map[string]string{"to": to}), 200)
		wantStatus(t, m.Do(web, "GET", "http://api/admin", map[string]string{"to": to}), 403)
	}
	wantStatus(t, m.Get(web, "http://cart/admin"), 200)
}

func TestARouteBehindAWaypointBringsItsIdentityToAnotherService(t *testing.T) {
	m := startAmbient(t, useWaypoint, route("http: [{route: [{destination: {host: cart, port: {number: 80}}}]}]"),
		object("AuthorizationPolicy", "only", onlyFromWaypoint))
	wantStatus(t, m.Get(web, "http://api/"), 200)
	wantStatus(t, m.Get(withSidecar, "http://api.shop/"), 403)
}

func TestNoHostHeaderGetsARequestRoundAWaypoint(t *testing.T) {
	m := startAmbient(t, useWaypoint, denyAdmin("guard", toService))
	for _, host := range []string{"unknown.test", "cart"} {
		wantStatus(t, roundTrip(m.Connect(web, "api:80"), "GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), 200)
		wantStatus(t, roundTrip(m.Connect(web, "api:80"), "GET /admin HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), 403)
	}
}

func TestAnotherNamespacesEntryHasNoSayInAServicesWaypoint(t *testing.T) {
	m := startAmbient(t, useWaypoint, denyAdmin("guard", toService), configtest.MeshConfig("defaultServiceExportTo: [.]"),
		object("ServiceEntry", "old/twin", "hosts: [api.shop.svc.cluster.local], exportTo: ['*'], ports: [{name: http, number: 80, protocol: HTTP}]"))
	wantStatus(t, m.Get(web, "http://api/"), 200)
	wantStatus(t, m.Get(web, "http://api/admin"), 403)
}

const onlyFromWaypoint = "rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/waypoint]}}]}]"

func TestAMirrorComesByTheWaypointToo(t *testing.T) {
	copies := make(chan string, 10)
	shadow := httpServer(t, func(_ http.ResponseWriter, r *http.Request) { copies <- r.URL.Path })
	m := meshtest.Start(t, ambientShop(t, useWaypoint, denyAdmin("guard", toService), object("AuthorizationPolicy", "only", onlyFromWaypoint),
		route("http: [{mirror: {host: cart, port: {number: 80}}, route: [{destination: {host: api, port: {number: 80}}}]}]")),
		local.Options{Attach: map[plan.WorkloadID]string{"shop/cart": shadow}})
	wantStatus(t, m.Get(web, "http://api/admin"), 403)
	m.Log.Await(t, "cart")
	if wantStatus(t, m.Get(web, "http://api/open"), 200); <-copies != "/open" {
		t.Error("the mirror has got what the waypoint refuses")
	}
}

func TestAPodMayInsistOnItsWaypointWhileItsFellowsHaveSidecars(t *testing.T) {
	m := startAmbient(t, useWaypoint, denyAdmin("guard", toService), configtest.Pod("api-old", "app: api, istio.io/dataplane-mode: none, sidecar.istio.io/inject: 'true'"),
		object("AuthorizationPolicy", "only", "selector: {matchLabels: {app: api}}, action: DENY, rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))
	answered := map[int]int{}
	for range 40 {
		answered[m.Get(web, "http://api/").Status]++
		wantStatus(t, m.Get(web, "http://api/admin"), 403)
	}
	if len(answered) != 2 || answered[200] == 0 || answered[403] == 0 {
		t.Errorf("got %v; the ambient pod should see the waypoint, and the other its caller", answered)
	}
}

func TestAWaypointsNewPolicyEndsAStreamThatItsCallerJudges(t *testing.T) {
	toOld := route("tcp: [{route: [{destination: {host: client.old.svc.cluster.local, port: {number: 90}}}]}]")
	m := meshtest.Start(t, ambientShop(t, useWaypoint, toOld), local.Options{Attach: map[plan.WorkloadID]string{withSidecar: greeter(t)}})
	conn := m.Connect(web, "api:90")
	if conn.Head() == "" {
		t.Fatal("the stream has not got through")
	}
	m.Update(ambientShop(t, useWaypoint, toOld, object("AuthorizationPolicy", "nobody", "targetRefs: ["+toService+"]")))
	conn.Rest()
}

func TestAnAmbientPodsProxyReadsNoFileThatARuleNames(t *testing.T) {
	m := startAmbient(t, "", object("DestinationRule", "api", "host: api, trafficPolicy: {tls: {mode: SIMPLE, caCertificates: /var/run/secrets/tokens/istio-token}}"))
	wantStatus(t, m.Get(web, "http://api/"), 503)
	m.Log.Await(t, "use credentialName")
}
