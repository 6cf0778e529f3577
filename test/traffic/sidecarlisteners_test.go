package traffic

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func apiListeners(spec string) string {
	return object("Sidecar", "api", "workloadSelector: {labels: {app: api}}, "+spec)
}

func TestAnIngressListenerDeclaresItsPortsProtocol(t *testing.T) {
	onlyGET := policy("rules: [{to: [{operation: {methods: [GET]}}]}]")
	wantStatus(t, edgeRequest(start(t, "", onlyGET).Connect(web, "api:90"), "api"), 0)
	mesh := start(t, "", onlyGET, apiListeners("ingress: [{port: {number: 90, name: http, protocol: HTTP}, defaultEndpoint: '127.0.0.1:9000'}]"))
	wantStatus(t, edgeRequest(mesh.Connect(web, "api:90"), "api"), 200)
}

func TestAnIngressListenerEndsACallersOwnTLS(t *testing.T) {
	ca := newEdgeCA(t)
	server := ca.issue(t, "api")
	documents := []string{
		object("PeerAuthentication", "api", "selector: {matchLabels: {app: api}}, portLevelMtls: {443: {mode: DISABLE}}"),
		apiListeners("ingress: [{port: {number: 443, name: https, protocol: HTTPS}, tls: {mode: MUTUAL, serverCertificate: " + edgeFile(t, server.pem()) +
			", privateKey: " + edgeFile(t, server.keyPEM()) + ", caCertificates: " + edgeFile(t, ca.pem()) + "}}]"),
	}
	mesh := start(t, "", documents...)
	wantStatus(t, edgeRequest(tls.Client(mesh.Connect(outsider, "api:443"), ca.client("api", ca.issue(t, "client"))), "api"), 200)
	wantStatus(t, edgeRequest(tls.Client(mesh.Connect(outsider, "api:443"), ca.client("api", nil)), "api"), 0)
	wantStatus(t, edgeRequest(mesh.Connect(outsider, "api:443"), "api"), 0)
	for url, want := range map[string]bool{"https://api/": true, "http://api:443/": false} {
		answer, err := inspect.New(configtest.Read(t, shop(documents...)...).Objects).Explain(inspect.Question{From: outsider, URL: url})
		if err != nil || answer.Destinations[0].Workloads[0].Allowed != want {
			t.Errorf("%s: %+v (%v)", url, answer, err)
		}
	}
}

func TestAnEgressListenerHasAnAddressOfItsOwn(t *testing.T) {
	mesh := start(t, "", object("Sidecar", "web", "workloadSelector: {labels: {app: web}}, egress: ["+
		"{port: {number: 90, name: tcp, protocol: TCP}, bind: 127.0.0.9, captureMode: NONE, hosts: [./api.shop.svc.cluster.local]}, {hosts: ['*/*']}]"))
	reply := edgeRequest(mesh.Connect(web, "127.0.0.9:90"), "any")
	if wantStatus(t, reply, 200); reply.Echo().Workload != "shop/api" {
		t.Errorf("%+v", reply)
	}
}

func TestCapturedDNSTellsTwoServicesOnOnePortApart(t *testing.T) {
	entry := func(name string) string {
		server := rawServer(t, func(conn *meshtest.Conn) { conn.Send(name) })
		return object("ServiceEntry", name, "hosts: ["+name+".example], resolution: STATIC, endpoints: [{address: 127.0.0.1}], "+
			"ports: [{name: tcp, protocol: TCP, number: 5432, targetPort: "+portOf(server)+"}]")
	}
	entries := []string{entry("first"), entry("second")}
	for setting, want := range map[string]string{"true": "first second", "false": "first first"} {
		documents := append(slices.Clone(entries), configtest.MeshConfig("defaultConfig: {proxyMetadata: {ISTIO_META_DNS_CAPTURE: '"+setting+"'}}"))
		answer, err := inspect.New(configtest.Read(t, shop(documents...)...).Objects).Explain(inspect.Question{From: web, URL: "tcp://second.example:5432"})
		if err != nil || answer.Destinations[0].Host != strings.Fields(want)[1]+".example" {
			t.Errorf("with capture %s, the explanation is %+v (%v)", setting, answer, err)
		}
		mesh := start(t, "", documents...)
		if got := mesh.Connect(web, "first.example:5432").Rest() + " " + mesh.Connect(web, "second.example:5432").Rest(); got != want {
			t.Errorf("with capture %s: got %s, want %s", setting, got, want)
		}
	}
}

func TestAnInboundPoolShapesTheConnectionsToTheApp(t *testing.T) {
	const once = "{http: {maxRequestsPerConnection: 1}}"
	for spec, want := range map[string]int{
		"inboundConnectionPool: " + once: 3,
		"ingress: [{port: {number: 8080, name: http, protocol: HTTP}, connectionPool: " + once + "}]":                            3,
		"inboundConnectionPool: " + once + ", ingress: [{port: {number: 8080, name: http, protocol: HTTP}, connectionPool: {}}]": 1,
	} {
		api := httpServer(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
		conn, connections := start(t, api, apiListeners(spec)).Connect(web, "api:80"), map[string]bool{}
		for range 3 {
			connections[roundTrip(conn, request("GET", "/")).Body] = true
		}
		if len(connections) != want {
			t.Errorf("%s: the app saw %v, want %d connections", spec, connections, want)
		}
	}
}
