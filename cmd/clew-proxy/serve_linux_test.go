package main

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/sidecar"
)

const ipv4, ipv6 = "10.1.0.", "fd01::"

func inEachFamily(t *testing.T, test func(t *testing.T, c *cluster, inboundSource string)) {
	t.Run("IPv4", func(t *testing.T) { test(t, newCluster(t, shop(ipv4)...).startControlPlane(), "127.0.0.6") })
	t.Run("IPv6", func(t *testing.T) {
		documents := shop(ipv6)
		documents[1] = strings.Replace(documents[1], "selector:", "clusterIP: 'fd02::10', selector:", 1)
		test(t, newCluster(t, documents...).startControlPlane(), "[::6]")
	})
}

func TestCapturedPodsTalkWithMutualTLS(t *testing.T) {
	inEachFamily(t, func(t *testing.T, c *cluster, inboundSource string) {
		web, _ := c.startSidecar("shop/web", bootstrap.Proxy{})
		api, _ := c.startSidecar("shop/api", bootstrap.Proxy{})
		api.serve(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "from", r.RemoteAddr, "at", r.Context().Value(http.LocalAddrContextKey), r.Header.Get("x-forwarded-client-cert"))
		})
		app := netip.AddrPortFrom(api.Addresses[0], 8080)
		wantText(t, get(t, web.connect(c.api()), "/", 200), "from "+inboundSource, fmt.Sprint("at ", app), "URI=spiffe://cluster.local/ns/shop/sa/web")
		wantText(t, get(t, api.connect(c.api()), "/", 200), "from "+inboundSource, "URI=spiffe://cluster.local/ns/shop/sa/api")
		if direct := get(t, api.connect(app), "/", 200); strings.Contains(direct, "spiffe") {
			t.Errorf("the app's call to its own address was captured: %s", direct)
		}
		for _, port := range []uint16{8080, bootstrap.InboundPort, bootstrap.OutboundPort} {
			get(t, api.fromNode(port), "/", 0)
		}
	})
}

func TestProbesAndMetricsPassUnderStrictAndNothingElseDoes(t *testing.T) {
	inEachFamily(t, func(t *testing.T, c *cluster, _ string) {
		api, _ := c.startSidecar("shop/api", bootstrap.Proxy{
			Probes: map[string]bootstrap.Probe{
				"/app-health/app/readyz": {Kind: bootstrap.HTTPProbe, Port: 8080, Path: "/ready", Timeout: forever},
				"/app-health/app/livez":  {Kind: bootstrap.TCPProbe, Port: 8080, Timeout: forever},
			},
			AppMetrics: &bootstrap.Scrape{Port: 8080, Path: "/metrics"},
		})
		status := api.fromNode(bootstrap.StatusPort)
		// The sidecar takes any connection to the app's port, but the probe must not be fooled.
		get(t, api.fromNode(8080), "/", 0)
		get(t, status, "/app-health/app/livez", 500)
		get(t, status, "/app-health/app/readyz", 500)

		api.serve(func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI != "/ready" && r.RequestURI != "/metrics" {
				t.Errorf("the app was asked for %s", r.RequestURI)
			}
			fmt.Fprint(w, "orders_total 7")
		})
		get(t, status, "/app-health/app/livez", 200)
		if body := get(t, status, "/app-health/app/readyz?more", 200); body != "" {
			t.Errorf("a probe gave away %q", body)
		}
		for _, path := range []string{"/", "/ready", "/app-health/app/readyz/admin", "/app-health/app/startupz"} {
			get(t, status, path, 404)
		}
		get(t, api.fromNode(bootstrap.HealthPort), "/app-health/app/readyz", 404)

		wantText(t, get(t, status, bootstrap.MetricsPath+"?more", 200), "orders_total 7\n", "istio_tcp_connections_closed_total{")
		own := get(t, api.fromNode(bootstrap.MetricsPort), bootstrap.MetricsPath, 200)
		if wantText(t, own, "istio_tcp_connections_closed_total{"); strings.Contains(own, "orders_total") {
			t.Errorf("the proxy's own metrics have the app's:\n%s", own)
		}
	})
}

func TestAProxyIsReadyOnlyOnceItCanServeAndSaysWhyNot(t *testing.T) {
	c := newCluster(t, shop(ipv4)...)
	writeFile(t, bootstrap.TokenFile, "expired")
	api := c.newPod("shop/api")
	wantText(t, api.hook("wait", "--timeout", "0s").exits(1), "no proxy answers in this pod")
	squatter := api.Listen(fmt.Sprint(":", bootstrap.InboundPort))
	waiting, proxy := api.hook("wait"), api.startProxy(sidecar.Sidecar, bootstrap.Proxy{})

	isNotReady := func(why string) {
		t.Helper()
		var said string
		if !meshtest.Eventually(func() bool {
			said = api.hook("wait", "--timeout", "0s").exits(1)
			return strings.Contains(said, why)
		}) {
			t.Fatalf("wait said %s, want %s", said, why)
		}
		get(t, api.fromNode(bootstrap.HealthPort), bootstrap.ReadyPath, 503)
		get(t, api.fromNode(bootstrap.StatusPort), bootstrap.ReadyPath, 503)
		select {
		case <-waiting.ended:
			t.Fatalf("wait has not waited: %s", waiting.output)
		default:
		}
	}
	isNotReady(":15012: connect: ")
	c.startControlPlane()
	isNotReady("a valid token is required")
	writeFile(t, bootstrap.TokenFile, meshtest.PlaneToken)
	isNotReady("listening on port 15006")
	proxy.output.Await(t, "address already in use")
	squatter.Close()

	waiting.exits(0)
	get(t, api.fromNode(bootstrap.HealthPort), bootstrap.ReadyPath, 200)
	get(t, api.fromNode(bootstrap.StatusPort), bootstrap.ReadyPath, 200)
}

const ingress = "istio-system/istio-ingressgateway"

// gateway sends what comes to the given ports of the ingress gateway to api.
func gateway(ports ...int) []string {
	var servers []string
	for _, port := range ports {
		servers = append(servers, fmt.Sprintf("{port: {number: %d, name: http-%[1]d, protocol: HTTP}, hosts: ['*']}", port))
	}
	return shop(ipv4,
		configtest.Object("Gateway", "door", "selector: {istio: ingressgateway}, servers: ["+strings.Join(servers, ", ")+"]"),
		configtest.Object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{route: [{destination: {host: api, port: {number: 80}}}]}]"))
}

func TestAGatewayFollowsItsPortsAndDoesWithoutOneThatIsTaken(t *testing.T) {
	c := newCluster(t, gateway(8001, 8002)...).startControlPlane()
	api, _ := c.startSidecar("shop/api", bootstrap.Proxy{})
	api.serve(sayOK)
	door := c.newPod(ingress)
	door.Listen(":8002")
	proxy := door.startProxy(sidecar.Gateway, bootstrap.Proxy{})
	door.hook("wait").exits(0)
	get(t, door.fromNode(8001), "/", 200)
	proxy.output.Await(t, "listening on port 8002")

	c.Apply(configtest.Read(t, gateway(8003)...))
	get(t, door.fromNode(8003), "/", 200)
	door.Listen(":8001") // which fails unless it has been given up
}

func TestMistakesAreNamed(t *testing.T) {
	netnstest.RequireUsers(t)
	p := &pod{netnstest.NewPod(t, netip.MustParseAddr(ipv4+"2")), "shop/web", t}
	wantText(t, p.hook("proxy", "waypoint").exits(2), "Usage:")
	wantText(t, p.hook("proxy", "sidecar").exits(1), "CLEW_PROXY is not set")
	wantText(t, p.hook("drain").exits(1), "no proxy answers in this pod")
	wantText(t, p.start(0, []string{`CLEW_CAPTURE={"inboundPorts":[70000]}`}, "capture").exits(1), "CLEW_CAPTURE", "70000")
	wantText(t, p.start(bootstrap.ProxyUser, []string{"CLEW_CAPTURE={}"}, "capture").exits(1), "needs the capability NET_ADMIN")
	p.Listen(fmt.Sprint(":", bootstrap.HealthPort))
	wantText(t, p.startProxy(sidecar.Sidecar, bootstrap.Proxy{}).exits(1), ":15021", "address already in use")
}
