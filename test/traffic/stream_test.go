package traffic

import (
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

// greeter speaks first, as MySQL does, then echoes until the client has finished, and says goodbye.
func greeter(t *testing.T) string {
	return rawServer(t, func(app *meshtest.Conn) {
		app.Send("hello\r\n\r\n")
		_, _ = io.Copy(app, app)
		app.Send("bye")
	})
}

func converse(conn *meshtest.Conn) string {
	greeting := conn.Head()
	conn.Send("\x16\x03 GET / HTTP/1.1\n")
	_ = conn.CloseWrite()
	return greeting + conn.Rest()
}

const conversation = "hello\r\n\r\n\x16\x03 GET / HTTP/1.1\nbye"

func TestADeclaredTCPPortIsNeverSniffed(t *testing.T) {
	// With this wait, any sniffing would outlast the test's patience.
	mesh := start(t, greeter(t), configtest.MeshConfig("protocolDetectionTimeout: 1h"),
		object("Service", "db", "selector: {app: api}, ports: [{name: db, port: 3306}]"))
	for _, from := range []plan.WorkloadID{web, outsider} {
		for _, target := range []string{"api:90", "db:3306"} {
			if got := converse(mesh.Connect(from, target)); got != conversation {
				t.Errorf("from %s to %s: %q", from, target, got)
			}
		}
	}
}

func TestTheWaitOnAnUndeclaredPortIsBounded(t *testing.T) {
	mesh := start(t, greeter(t), configtest.MeshConfig("protocolDetectionTimeout: 200ms"), strict())
	if got := converse(mesh.Connect(web, "api:70")); got != conversation {
		t.Errorf("got %q", got)
	}
}

func TestAnHTTPClientMayConnectLongBeforeItSends(t *testing.T) {
	mesh := start(t, "", configtest.MeshConfig("protocolDetectionTimeout: 1ms"), strict())
	early := mesh.Connect(web, "api:80")
	for range 50 {
		mesh.Get(web, "http://api/")
	}
	if reply := roundTrip(early, request("GET", "/")); reply.Echo().Headers[xfcc] == nil {
		t.Errorf("it was not routed as HTTP: %+v", reply)
	}
}

func TestStrictNeverFallsBackToPlainText(t *testing.T) {
	api, heads := recorder(t)
	mesh := start(t, api, strict(), configtest.MeshConfig("protocolDetectionTimeout: 1ms"))
	for _, port := range []string{"80", "90", "70", "443"} {
		for _, text := range []string{request("GET", "/"), "\x16\x03\x01 not quite TLS\r\n\r\n", ""} {
			conn := mesh.Connect(outsider, "api:"+port)
			conn.Send(text)
			if _ = conn.CloseWrite(); conn.Rest() != "" || len(heads) > 0 {
				t.Fatalf("%q got through on port %s", text, port)
			}
		}
	}
}

func TestStrictDoesNotTakeSilenceForAProtocolWhoseServerSpeaksFirst(t *testing.T) {
	short := configtest.MeshConfig("protocolDetectionTimeout: 1ms")
	mesh := start(t, greeter(t), short)
	if got := converse(mesh.Connect(outsider, "api:70")); got != conversation {
		t.Errorf("under PERMISSIVE: %q", got)
	}
	mesh.Update(configtest.Read(t, shop(short, strict())...))
	for _, target := range []string{"api:70", "api:90"} {
		conn := mesh.Connect(outsider, target)
		time.Sleep(200 * time.Millisecond) // for a sidecar that would fall back to do so
		if _ = conn.CloseWrite(); conn.Rest() != "" {
			t.Errorf("the app at %s has greeted a caller without TLS", target)
		}
	}
}

func TestPoliciesJudgeTCPByIdentity(t *testing.T) {
	mesh := start(t, greeter(t), configtest.Pod("cobweb", ""), configtest.Pod("web.admin", ""), configtest.Pod("webxadmin", ""),
		policy("rules: [{from: [{source: {principals: ['*/sa/web', cluster.local/ns/shop/sa/web.admin]}}]}]"))
	for from, want := range map[plan.WorkloadID]string{web: conversation, "shop/web.admin": conversation, "shop/cobweb": "", "shop/webxadmin": "", outsider: ""} {
		if got := converse(mesh.Connect(from, "api:90")); got != want {
			t.Errorf("from %s: %q, want %q", from, got, want)
		}
	}
}

func TestIPBlocksSeeTheRealPeer(t *testing.T) {
	mesh := start(t, "", configtest.Pod("office", "")+"\nstatus: {podIP: 10.1.1.1}", policy("rules: [{from: [{source: {ipBlocks: [10.1.1.0/24]}}]}]"))
	wantStatus(t, mesh.Get("shop/office", "http://api/"), 200)
	wantStatus(t, mesh.Do(web, "GET", "http://api/", map[string]string{"x-forwarded-for": "10.1.1.1"}), 403)
}

func TestAHeadlessServiceKeepsThePodThatWasChosen(t *testing.T) {
	member := func(name, ip string) string {
		return strings.Replace(configtest.Pod(name, "app: db"), "spec: {", "spec: {subdomain: db, hostname: "+name+", ", 1) + "\nstatus: {podIP: " + ip + "}"
	}
	mesh := start(t, "", member("db-0", "10.1.1.1"), member("db-1", "10.1.1.2"), configtest.Pod("lone", "")+"\nstatus: {podIP: 10.1.1.3}", strict(),
		object("Service", "db", "clusterIP: None, selector: {app: db}, ports: [{name: http, port: 80}, {name: tcp, port: 90}]"))
	// STRICT lets only mutual TLS in.
	for _, from := range []plan.WorkloadID{web, "shop/db-1"} {
		for _, target := range []string{"db-1.db", "db-1.db.shop.svc.cluster.local:90", "10.1.1.2:90"} {
			for range 5 {
				if reply := mesh.Get(from, "http://"+target+"/"); reply.Echo().Workload != "shop/db-1" {
					t.Fatalf("from %s to %s: %+v", from, target, reply)
				}
			}
		}
	}
	// Any other pod's address is passthrough, and so plain text.
	wantStatus(t, mesh.Get(web, "http://10.1.1.3:90/"), 503)
}

func TestAPodsOwnAddressIsPassthrough(t *testing.T) {
	mesh := start(t, "", configtest.Pod("member", "app: pool")+"\nstatus: {podIP: 10.1.1.3}",
		object("Service", "pool", "selector: {app: pool}, ports: [{name: http, port: 8080}]"))
	for host, mutual := range map[string]bool{"pool": true, "10.1.1.3": false} {
		if echo := mesh.Get(web, "http://"+host+":8080/").Echo(); echo.Workload != "shop/member" || (echo.Headers[xfcc] != nil) != mutual {
			t.Errorf("by way of %s: %+v", host, echo)
		}
	}
}

func TestWhatTheMeshDoesNotKnowIsSentOnUnlessRegistryOnly(t *testing.T) {
	outside := greeter(t)
	target := "outside.example:" + portOf(outside)
	options := local.Options{Outside: meshtest.LoopbackOnly{Names: map[string]netip.Addr{"outside.example": netip.MustParseAddr("127.0.0.1")}}}
	mesh := meshtest.Start(t, configtest.Read(t, shop()...), options)
	if got := converse(mesh.Connect(web, target)); got != conversation {
		t.Errorf("under ALLOW_ANY: %q", got)
	}
	closed := configtest.MeshConfig("outboundTrafficPolicy: {mode: REGISTRY_ONLY}")
	mesh.Update(configtest.Read(t, shop(closed)...))
	if got := converse(mesh.Connect(web, target)); got != "" {
		t.Errorf("under REGISTRY_ONLY: %q", got)
	}
	mesh.Update(configtest.Read(t, shop(closed, object("ServiceEntry", "outside",
		"hosts: [outside.example], resolution: DNS, ports: [{name: tcp, protocol: TCP, number: "+portOf(outside)+"}]"))...))
	if got := converse(mesh.Connect(web, target)); got != conversation {
		t.Errorf("with a ServiceEntry: %q", got)
	}
}
