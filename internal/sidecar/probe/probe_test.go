package probe_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/sidecar/probe"
)

const (
	kubelet = "kube-probe/1.37"
	patient = bootstrap.Duration(time.Minute)
	brief   = bootstrap.Duration(20 * time.Millisecond)
	// closedPort is one at which nothing listens.
	closedPort = 1
)

var podIP = netip.MustParseAddr("127.0.0.1")

func portOf(listener net.Listener) uint16 {
	return netip.MustParseAddrPort(listener.Addr().String()).Port()
}

func app(t *testing.T, handler http.HandlerFunc) uint16 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

// ask runs a probe over a real connection, with the kubelet's header unless one is given. It returns
// the status, or 0 if the connection was dropped.
func ask(t *testing.T, spec bootstrap.Probe, header http.Header) int {
	t.Helper()
	handler, err := probe.New(spec, podIP, func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
		if address.Addr() != podIP {
			t.Errorf("the probe went to %s", address)
			return nil, net.ErrClosed
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address.String())
	}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	sidecar := httptest.NewServer(handler)
	defer sidecar.Close()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, sidecar.URL+"/app-health/app/readyz?askers=query", nil)
	if request.Header = header; header == nil {
		request.Header = http.Header{"User-Agent": {kubelet}, "Accept": {"*/*"}}
	}
	response, err := sidecar.Client().Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	response.Header.Del("Date")
	response.Header.Del("Content-Length")
	if body, _ := io.ReadAll(response.Body); len(body)+len(response.Header) > 0 {
		t.Errorf("the asker learnt more than a status: %v %q", response.Header, body)
	}
	return response.StatusCode
}

func TestAnHTTPProbeArrivesAsTheKubeletWouldSendIt(t *testing.T) {
	seen := make(chan *http.Request, 1)
	port := app(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Clone(t.Context()) })
	own := fmt.Sprint("127.0.0.1:", port)
	usual := http.Header{"User-Agent": {kubelet}, "Accept": {"*/*"}, "Connection": {"close"}}
	for name, c := range map[string]struct {
		path         string
		headers      []bootstrap.Header
		askers       http.Header
		target, host string
		want         http.Header
	}{
		"no path":             {target: "/", host: own, want: usual},
		"no leading slash":    {path: "healthz", target: "/healthz", host: own, want: usual},
		"a path as written":   {path: "/a%2Fb/../c//?full=1&x=%20", target: "/a%2Fb/../c//?full=1&x=%20", host: own, want: usual},
		"a path that is none": {path: "/100%", target: "/100%25", host: own, want: usual},
		"a path with a host":  {path: "//elsewhere/x", target: "/x", host: own, want: usual},
		"the author's headers": {
			headers: []bootstrap.Header{{Name: "host", Value: "shop.example"}, {Name: "x-a", Value: "1"}, {Name: "X-A", Value: "2"}, {Name: "user-agent", Value: "mine"}, {Name: "Accept", Value: "text/html"}},
			target:  "/", host: "shop.example", want: http.Header{"X-A": {"1", "2"}, "User-Agent": {"mine"}, "Accept": {"text/html"}, "Connection": {"close"}},
		},
		"defaults taken away": {headers: []bootstrap.Header{{Name: "Accept"}, {Name: "User-Agent"}}, target: "/", host: own, want: http.Header{"Connection": {"close"}}},
		"nothing of the asker's": {
			askers: http.Header{"User-Agent": {kubelet + " and more"}, "Accept": {"text/html"}, "X-Original-Url": {"/admin"}},
			target: "/", host: own, want: http.Header{"User-Agent": {"kube-probe/"}, "Accept": {"*/*"}, "Connection": {"close"}},
		},
	} {
		if status := ask(t, bootstrap.Probe{Kind: bootstrap.HTTPProbe, Port: port, Path: c.path, Headers: c.headers, Timeout: patient}, c.askers); status != 200 {
			t.Fatalf("%s: got %d", name, status)
		}
		if r := <-seen; r.RequestURI != c.target || r.Host != c.host || !cmp.Equal(r.Header, c.want) {
			t.Errorf("%s: the app got %s %s %v", name, r.Host, r.RequestURI, r.Header)
		}
	}
}

func TestTheKubeletGetsTheStatusThatItWouldHave(t *testing.T) {
	port := app(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "secret")
		switch left, _ := strconv.Atoi(r.URL.RawQuery); r.URL.Path {
		case "/status":
			http.Error(w, "secret", left)
		case "/hops":
			if left > 0 {
				http.Redirect(w, r, fmt.Sprint("/hops?", left-1), http.StatusFound)
			}
		case "/sick":
			http.Redirect(w, r, "/status?503", http.StatusFound)
		case "/away":
			http.Redirect(w, r, "http://127.0.0.2:1/", http.StatusFound)
		case "/broken":
			w.Header().Set("Content-Length", "9")
		case "/endless":
			_, _ = w.Write(make([]byte, 20<<10))
			fallthrough
		case "/stuck":
			<-r.Context().Done()
		}
	})
	for path, want := range map[string]int{
		"/status?201": 201, "/status?404": 404, "/status?503": 503,
		"/hops?9": 200, "/hops?10": 500, "/sick": 503, "/away": 302,
		"/broken": 500, "/endless": 200,
	} {
		if got := ask(t, bootstrap.Probe{Kind: bootstrap.HTTPProbe, Port: port, Path: path, Timeout: patient}, nil); got != want {
			t.Errorf("%s gave %d, want %d", path, got, want)
		}
	}
	if got := ask(t, bootstrap.Probe{Kind: bootstrap.HTTPProbe, Port: port, Path: "/stuck", Timeout: brief}, nil); got != 500 {
		t.Errorf("an app that hangs gave %d", got)
	}
}

func TestHTTPSIsNotVerifiedAndOnlyAHookFallsBack(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	defer secure.Close()
	plain := app(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("credentials were sent in the clear")
		}
	})
	credentials := []bootstrap.Header{{Name: "Authorization", Value: "secret"}}
	for _, c := range []struct {
		port    uint16
		timeout bootstrap.Duration
		want    int
	}{{portOf(secure.Listener), patient, 202}, {plain, patient, 500}, {plain, 0, 200}, {closedPort, 0, 0}} {
		if got := ask(t, bootstrap.Probe{Kind: bootstrap.HTTPSProbe, Port: c.port, Headers: credentials, Timeout: c.timeout}, nil); got != c.want {
			t.Errorf("%+v gave %d", c, got)
		}
	}
}

func TestATCPProbeNeedsAListener(t *testing.T) {
	for port, want := range map[uint16]int{app(t, nil): 200, closedPort: 500} {
		if got := ask(t, bootstrap.Probe{Kind: bootstrap.TCPProbe, Port: port, Timeout: patient}, nil); got != want {
			t.Errorf("port %d gave %d, want %d", port, got, want)
		}
	}
}

func TestAGRPCProbeAsksForItsService(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if agent := metadata.ValueFromIncomingContext(ctx, "user-agent"); !strings.HasPrefix(agent[0], kubelet+" grpc-go/") {
			t.Errorf("the app was asked by %s", agent)
		}
		return next(ctx, request)
	}))
	services := health.NewServer()
	services.SetServingStatus("orders", healthv1.HealthCheckResponse_SERVING)
	services.SetServingStatus("", healthv1.HealthCheckResponse_NOT_SERVING)
	healthv1.RegisterHealthServer(server, services)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	for service, want := range map[string]int{"orders": 200, "": 500, "unknown": 500} {
		if got := ask(t, bootstrap.Probe{Kind: bootstrap.GRPCProbe, Port: portOf(listener), Service: service, Timeout: patient}, nil); got != want {
			t.Errorf("%q gave %d, want %d", service, got, want)
		}
	}
	if got := ask(t, bootstrap.Probe{Kind: bootstrap.GRPCProbe, Port: closedPort, Timeout: brief}, nil); got != 500 {
		t.Errorf("no server gave %d", got)
	}
}

func TestAProbeThatCannotBeRunIsRefused(t *testing.T) {
	for want, spec := range map[string]bootstrap.Probe{
		`its kind is "udp"`: {Kind: "udp", Port: 80},
		"the proxy's own":   {Kind: bootstrap.HTTPProbe, Port: bootstrap.StatusPort},
	} {
		if _, err := probe.New(spec, podIP, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
