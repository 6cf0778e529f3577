package traffic

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

// bilingualServer speaks HTTP/1.1 and h2c.
func bilingualServer(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func tellVersion(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.ProtoMajor) }

// versionedClient speaks one major version of HTTP, as a workload's app or to a gateway's port 80.
func versionedClient(t *testing.T, mesh *meshtest.Mesh, from plan.WorkloadID, version int) *http.Client {
	t.Helper()
	return clientOver(t, version, func(ctx context.Context, target string) (net.Conn, error) {
		return dialAs(t, mesh, from, target, 80)(ctx)
	})
}

func clientOver(t *testing.T, version int, dial func(ctx context.Context, target string) (net.Conn, error)) *http.Client {
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true,
		DialContext: func(ctx context.Context, _, target string) (net.Conn, error) { return dial(ctx, target) },
	}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func replyOf(response *http.Response, err error) meshtest.Reply {
	if err != nil {
		return meshtest.Reply{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return meshtest.Reply{Status: response.StatusCode, Header: response.Header, Trailer: response.Trailer, Body: string(body), Err: err}
}

// farEntry is far.example, which is a server with no sidecar, on a port with the given protocol.
func farEntry(address, protocol, trafficPolicy string) string {
	return object("ServiceEntry", "far", "hosts: [far.example], resolution: STATIC, endpoints: [{address: 127.0.0.1}], "+
		"ports: [{name: port, protocol: "+protocol+", number: 80, targetPort: "+portOf(address)+"}]") +
		"\n---\n" + object("DestinationRule", "far", "host: far.example, trafficPolicy: {"+trafficPolicy+"}")
}

func TestWhichVersionGoesToAServer(t *testing.T) {
	server := bilingualServer(t, tellVersion)
	for _, c := range []struct{ protocol, pool, mesh, want string }{
		{"HTTP", "", "DO_NOT_UPGRADE", "11"},
		{"HTTP2", "", "DO_NOT_UPGRADE", "22"},
		{"GRPC", "h2UpgradePolicy: DO_NOT_UPGRADE", "DO_NOT_UPGRADE", "22"},
		{"HTTP", "h2UpgradePolicy: UPGRADE", "DO_NOT_UPGRADE", "22"},
		{"HTTP", "", "UPGRADE", "22"},
		{"HTTP", "h2UpgradePolicy: DO_NOT_UPGRADE", "UPGRADE", "11"},
		{"HTTP", "useClientProtocol: true", "UPGRADE", "12"},
		{"HTTP2", "useClientProtocol: true", "DO_NOT_UPGRADE", "12"},
	} {
		mesh := start(t, "", farEntry(server, c.protocol, "connectionPool: {http: {"+c.pool+"}}"), configtest.MeshConfig("h2UpgradePolicy: "+c.mesh))
		got := ""
		for version := 1; version <= 2; version++ {
			got += replyOf(versionedClient(t, mesh, web, version).Get("http://far.example/")).Body
		}
		if got != c.want {
			t.Errorf("%+v: HTTP/1.1 and HTTP/2 arrived as %q", c, got)
		}
	}
}

func TestWhichVersionReachesAnApp(t *testing.T) {
	server := bilingualServer(t, tellVersion)
	mesh := start(t, server, rpcService(), configtest.MeshConfig("h2UpgradePolicy: UPGRADE"),
		strings.Replace(plainGateway(), "port: {number: 80}}", "port: {number: 70}}", 1))
	for _, c := range []struct {
		from      plan.WorkloadID
		url, want string
	}{
		{web, "http://api/", "11"}, // upgraded only between the proxies
		{web, "http://rpc:9000/", "22"},
		{web, "http://api:70/", "12"},
		{web, "http://" + server + "/", "12"},
		{outsider, "http://api/", "11"},
		{outsider, "http://api:70/", "12"},
		{ingress, "http://any/", "11"},
	} {
		got := ""
		for version := 1; version <= 2; version++ {
			got += replyOf(versionedClient(t, mesh, c.from, version).Get(c.url)).Body
		}
		if got != c.want {
			t.Errorf("%+v: HTTP/1.1 and HTTP/2 arrived as %q", c, got)
		}
	}
}

func TestHTTP2BecomesOneHonestHTTP1Request(t *testing.T) {
	api, heads := recorder(t)
	r, _ := http.NewRequest("GET", "http://api/a?b", nil)
	r.Header = http.Header{"Cookie": {"a=1; b=2"}, "Te": {"trailers"}, "X-Twice": {"1", "2"}} // the client splits the cookie
	wantReply(t, replyOf(versionedClient(t, start(t, api), web, 2).Do(r)), 200, "ok")
	head := <-heads
	for _, line := range []string{"GET /a?b HTTP/1.1", "host: api", "cookie: a=1; b=2", "te: trailers", "x-twice: 1\r\nx-twice: 2"} {
		if strings.Count(head, line+"\r\n") != 1 {
			t.Errorf("%q is not once in:\n%s", line, head)
		}
	}
	if strings.Contains(head, "transfer-encoding") || strings.Contains(head, "content-length") {
		t.Errorf("the request gained a body:\n%s", head)
	}
}

func TestBodiesAndTrailersCrossVersions(t *testing.T) {
	server := bilingualServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Trailer", "Sum")
		if r.ProtoMajor == 1 {
			w.Header().Set("Keep-Alive", "timeout=5")
		}
		_, _ = w.Write(body)
		w.Header().Set("Sum", r.Trailer.Get("Sum")+r.Trailer.Get("X-Forwarded-For")+r.Header.Get("Sum"))
	})
	mesh, text := start(t, server, rpcService()), strings.Repeat("0123456789", 100_000)
	for _, url := range []string{"http://api/", "http://rpc:9000/"} {
		for version := 1; version <= 2; version++ {
			r, _ := http.NewRequest("POST", url, io.MultiReader(strings.NewReader(text)))
			r.Trailer = http.Header{"Sum": {"45"}, "X-Forwarded-For": {"forged"}}
			r.Header.Set("Expect", "100-continue")
			reply := replyOf(versionedClient(t, mesh, web, version).Do(r))
			if wantReply(t, reply, 200, text); reply.Trailer.Get("Sum") != "45" || reply.Header.Get("Keep-Alive") != "" {
				t.Errorf("HTTP/%d to %s: header %v, trailer %v", version, url, reply.Header, reply.Trailer)
			}
		}
	}
}

func TestAnUpgradeStaysOnHTTP1(t *testing.T) {
	server := rawServer(t, func(conn *meshtest.Conn) {
		if strings.Contains(conn.Head(), "upgrade: websocket") {
			conn.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nhello")
		}
	})
	conn := start(t, server, configtest.MeshConfig("h2UpgradePolicy: UPGRADE")).Connect(web, "api:80")
	conn.Send(request("GET", "/", "Connection: upgrade", "Upgrade: websocket"))
	if head, rest := conn.Head(), conn.Rest(); !strings.HasPrefix(head, "HTTP/1.1 101") || rest != "hello" {
		t.Errorf("got %q and %q", head, rest)
	}
}

func TestAServerThatDoesNotSpeakHTTP2IsAProtocolError(t *testing.T) {
	server, _ := recorder(t)
	wantStatus(t, start(t, "", farEntry(server, "HTTP2", "")).Get(web, "http://far.example/"), 502)
}

func TestHTTP2IsOfferedByALPN(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(tellVersion))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	mesh := start(t, "", farEntry(server.Listener.Addr().String(), "HTTP2", "tls: {mode: SIMPLE, insecureSkipVerify: true}"))
	wantReply(t, mesh.Get(web, "http://far.example/"), 200, "2")

	offers := make(chan []string, 100)
	istio := rawServer(t, func(conn *meshtest.Conn) {
		_ = tls.Server(conn, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			offers <- hello.SupportedProtos
			return nil, io.EOF
		}}).Handshake()
	})
	start(t, "", farEntry(istio, "GRPC", "tls: {mode: ISTIO_MUTUAL}")).Get(web, "http://far.example/")
	if offered := <-offers; !slices.Equal(offered, []string{"clew/1", "istio-h2", "istio", "h2"}) {
		t.Errorf("a sidecar of Istio's is offered %q", offered)
	}
}

func TestASlowReaderHoldsUpItsOwnStreamOnly(t *testing.T) {
	const endless, bound = 1 << 30, 64 << 20 // the client's own window is 4 MiB
	var written atomic.Int64
	mesh := start(t, bilingualServer(t, func(w http.ResponseWriter, r *http.Request) {
		for piece := make([]byte, 64<<10); r.URL.Path == "/endless" && written.Load() < endless; written.Add(int64(len(piece))) {
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	}), rpcService())
	client := versionedClient(t, mesh, web, 2)
	unread, err := client.Get("http://rpc:9000/endless")
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Body.Close()
	for before := int64(-1); before != written.Load(); time.Sleep(100 * time.Millisecond) {
		before = written.Load()
		wantStatus(t, replyOf(client.Get("http://rpc:9000/")), 200)
	}
	if written.Load() > bound {
		t.Errorf("the app could write %d MiB", written.Load()>>20)
	}
	if _, err := io.CopyN(io.Discard, unread.Body, written.Load()+1<<20); err != nil {
		t.Errorf("the stream did not go on: %v", err)
	}
}

func TestAHangUpCrossesVersions(t *testing.T) {
	began := make(chan context.Context)
	mesh := start(t, bilingualServer(t, func(_ http.ResponseWriter, r *http.Request) {
		began <- r.Context()
		<-r.Context().Done()
	}), rpcService())
	for version, url := range map[int]string{1: "http://rpc:9000/", 2: "http://api/"} {
		ctx, cancel := context.WithCancel(t.Context())
		r, _ := http.NewRequestWithContext(ctx, "GET", url, nil)
		client := versionedClient(t, mesh, web, version)
		go func() { replyOf(client.Do(r)) }()
		atApp := <-began
		cancel()
		awaitRPCEnd(atApp, t)
	}
}
