// Package traffic tests the proxies as users meet them: real bytes, through a pair of sidecars or a
// gateway, to real servers.
package traffic

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	web      plan.WorkloadID = "shop/web"
	outsider plan.WorkloadID = "shop/outsider"
	ingress  plan.WorkloadID = "istio-system/istio-ingressgateway"

	okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	xfcc    = "x-forwarded-client-cert"
)

var object = configtest.Object

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shop returns web, api, an outsider with no sidecar, and the given documents.
func shop(documents ...string) []string {
	return append([]string{configtest.App("web"), configtest.App("api"), configtest.Pod("outsider", "sidecar.istio.io/inject: 'false'")}, documents...)
}

// start runs the shop. api is the server at the given address, or a stand-in for "".
func start(t *testing.T, api string, documents ...string) *meshtest.Mesh {
	t.Helper()
	options := local.Options{}
	if api != "" {
		options.Attach = map[plan.WorkloadID]string{"shop/api": api}
	}
	return meshtest.Start(t, configtest.Read(t, shop(documents...)...), options)
}

// plainGateway sends every host to api.
func plainGateway() string {
	return object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]") +
		"\n---\n" + object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{route: [{destination: {host: api, port: {number: 80}}}]}]")
}

func policy(spec string) string {
	return object("AuthorizationPolicy", "guard", "selector: {matchLabels: {app: api}}, "+spec)
}

func strict() string { return object("PeerAuthentication", "default", "mtls: {mode: STRICT}") }

func route(rules string) string { return object("VirtualService", "api", "hosts: [api], "+rules) }

// rawServer calls serve for each connection, and returns its address.
func rawServer(t *testing.T, serve func(*meshtest.Conn)) string {
	t.Helper()
	listener, err := loopback.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	// Cleanups run last first, so the mesh has closed its connections by then.
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				defer conn.Close()
				serve(meshtest.Wrap(t, conn))
			})
		}
	})
	return listener.Addr().String()
}

// recorder answers ok to each head, which it passes on to the channel.
func recorder(t *testing.T) (address string, heads <-chan string) {
	t.Helper()
	seen := make(chan string, 100)
	return rawServer(t, func(conn *meshtest.Conn) {
		for head := conn.Head(); head != ""; head = conn.Head() {
			seen <- head
			conn.Send(okReply)
		}
	}), seen
}

func httpServer(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// request returns the head of a request to api. Each of fields is a line.
func request(method, target string, fields ...string) string {
	return strings.Join(append([]string{method + " " + target + " HTTP/1.1", "Host: api"}, fields...), "\r\n") + "\r\n\r\n"
}

func roundTrip(conn *meshtest.Conn, text string) meshtest.Reply {
	conn.Send(text)
	method, _, _ := strings.Cut(text, " ")
	return conn.Reply(method)
}

func wantStatus(t *testing.T, reply meshtest.Reply, status int) {
	t.Helper()
	if reply.Status != status {
		t.Errorf("got %d %.200q (%v), want %d", reply.Status, reply.Body, reply.Err, status)
	}
}

func wantReply(t *testing.T, reply meshtest.Reply, status int, body string) {
	t.Helper()
	if reply.Status != status || reply.Body != body || reply.Err != nil {
		t.Errorf("got %d %.200q (%v), want %d %.200q", reply.Status, reply.Body, reply.Err, status, body)
	}
}
