package traffic

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	deployed plan.WorkloadID = "shop/edge-istio"

	httpListener = "{name: http, port: 80, protocol: HTTP}"
	toAPI        = "backendRefs: [{name: api, port: 80}]"
)

func apiGateway(listeners string, more ...string) string {
	return object(string(config.KindAPIGateway), "edge", "gatewayClassName: istio, "+strings.Join(append(more, "listeners: ["+listeners+"]"), ", "))
}

func attachedRoute(kind, name, parent, more string) string {
	return object(kind, name, "parentRefs: [{name: edge"+parent+"}], "+more)
}

func shopSecret(name string, pair *edgeCert) string {
	return strings.Replace(edgeSecret(name, pair), "istio-system", "shop", 1)
}

func caBundle(name string, ca *edgeCert) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {ca.crt: %q}", name, ca.pem())
}

func deployedTLS(t *testing.T, mesh *meshtest.Mesh, settings *tls.Config) *tls.Conn {
	door, _ := mesh.Door(deployed, 443)
	return tls.Client(meshtest.Dial(t, door), settings)
}

func TestAPrefixIsReplacedBySegments(t *testing.T) {
	cases := [][4]string{ // the prefix, its replacement, a path, and what becomes of that
		{"/foo", "/xyz", "/foo/bar?q=1", "/xyz/bar?q=1"},
		{"/foo", "/xyz/", "/foo/bar", "/xyz/bar"},
		{"/foo/", "/xyz", "/foo", "/xyz"},
		{"/foo", "/xyz", "/foo/", "/xyz/"},
		{"/foo", "''", "/foo/bar", "/bar"},
		{"/foo", "/", "/foo?q=1", "/?q=1"},
		{"/foo", "/", "/foo/", "/"},
		{"/", "/xyz", "/bar", "/xyz/bar"},
	}
	documents := []string{apiGateway(httpListener)}
	for i, c := range cases {
		rule := "{matches: [{path: {value: " + c[0] + "}, method: %s}], filters: [{type: %s, %s: {path: {type: ReplacePrefixMatch, replacePrefixMatch: " + c[1] + "}}}]%s}"
		documents = append(documents, attachedRoute("HTTPRoute", fmt.Sprint("r", i), "", fmt.Sprintf("hostnames: [h%d], rules: [%s, %s]", i,
			fmt.Sprintf(rule, "GET", "URLRewrite", "urlRewrite", ", "+toAPI), fmt.Sprintf(rule, "PUT", "RequestRedirect", "requestRedirect", ""))))
	}
	mesh := start(t, "", documents...)
	for i, c := range cases {
		site := fmt.Sprint("http://h", i)
		if path, location := mesh.Get(deployed, site+c[2]).Echo().Path, mesh.Do(deployed, "PUT", site+c[2], nil).Header.Get("Location"); path != c[3] || location != site+c[3] {
			t.Errorf("%q: the app got %q, and the redirect was to %q", c, path, location)
		}
	}
	wantStatus(t, mesh.Get(deployed, "http://h0/foobar"), 404)
}

func TestARedirectHasTheListenersPortUnlessItNamesAScheme(t *testing.T) {
	cases := [][2]string{{"", "http://a:8080/"}, {"scheme: http", "http://a/"}, {"scheme: https", "https://a/"}, {"port: 80", "http://a/"}, {"scheme: https, port: 80", "https://a:80/"}}
	var rules []string
	for i, c := range cases {
		rules = append(rules, fmt.Sprintf("{matches: [{headers: [{name: case, value: '%d'}]}], filters: [{type: RequestRedirect, requestRedirect: {%s}}]}", i, c[0]))
	}
	mesh := start(t, "", apiGateway("{name: http, port: 8080, protocol: HTTP}"), attachedRoute("HTTPRoute", "r", "", "rules: ["+strings.Join(rules, ", ")+"]"))
	for i, c := range cases {
		if reply := mesh.Do(deployed, "GET", "http://a:8080/", map[string]string{"host": "a:31000", "case": fmt.Sprint(i)}); reply.Status != 302 || reply.Header.Get("Location") != c[1] {
			t.Errorf("%q: got %d to %q", c, reply.Status, reply.Header.Get("Location"))
		}
	}
}

func TestWhatCannotBeHadGets500AndTheRestIsServed(t *testing.T) {
	at := func(path, rest string) string { return "{matches: [{path: {value: " + path + "}}], " + rest + "}" }
	mesh := start(t, "", configtest.App("other/db"), apiGateway(httpListener), attachedRoute("HTTPRoute", "r", "", "rules: ["+strings.Join([]string{
		at("/", toAPI), at("/none", "backendRefs: []"), at("/gone", "backendRefs: [{name: gone, port: 80}]"),
		at("/foreign", "backendRefs: [{name: db, namespace: other, port: 80}]"),
		at("/half", "backendRefs: [{name: gone, port: 80}, {name: api, port: 80}]"),
		at("/login", "filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: a}}], "+toAPI),
	}, ", ")+"]"))
	for path, want := range map[string]int{"/": 200, "/none": 500, "/gone": 500, "/foreign": 500, "/login": 500} {
		if got := mesh.Get(deployed, "http://a"+path).Status; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	seen := map[int]bool{}
	for range 64 {
		seen[mesh.Get(deployed, "http://a/half").Status] = true
	}
	if len(seen) != 2 || !seen[200] || !seen[500] {
		t.Errorf("a rule with one backend missing gave %v", seen)
	}
}

func TestAConsumersRouteIsForItsOwnNamespaceAlone(t *testing.T) {
	stamping := func(name, port string) string {
		return object("HTTPRoute", name, "parentRefs: [{group: '', kind: Service, name: api, namespace: shop"+port+"}], rules: [{"+
			"filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: by, value: "+name+"}]}}], backendRefs: [{name: api, namespace: shop, port: 80}]}]")
	}
	mesh := start(t, "", configtest.App("a/client"), configtest.App("b/client"), stamping("shop/owner", ""), stamping("a/own", ", port: 80"),
		object("Sidecar", "b/narrow", "egress: [{hosts: [shop/api.shop.svc.cluster.local]}]"))
	for _, c := range [][3]string{{"a/client", "80", "a/own"}, {"a/client", "70", "shop/owner"}, {"b/client", "80", "shop/owner"}, {"shop/web", "80", "shop/owner"}} {
		if got := edgeHeader(mesh.Get(plan.WorkloadID(c[0]), "http://api.shop:"+c[1]+"/"), "by"); got != c[2] {
			t.Errorf("%q: routed by %q", c, got)
		}
	}
}

func TestWhereBothAPIsRouteAServiceTheResultIsIstios(t *testing.T) {
	mesh := start(t, "", configtest.App("a/client"),
		object("VirtualService", "api, creationTimestamp: '2020-01-01T00:00:00Z'", "hosts: [api], http: [{directResponse: {status: 418}}]"),
		object("HTTPRoute", "api, creationTimestamp: '2021-01-01T00:00:00Z'", "parentRefs: [{group: '', kind: Service, name: api}], rules: [{"+toAPI+"}]"))
	wantStatus(t, mesh.Get(web, "http://api/"), 200)
	wantStatus(t, mesh.Get("a/client", "http://api.shop/"), 418)
}

func TestAPolicyAttachesToAGatewayByName(t *testing.T) {
	target := func(name string) string {
		return "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: " + name + "}], "
	}
	documents := []string{apiGateway(httpListener), attachedRoute("HTTPRoute", "r", "", "rules: [{"+toAPI+"}]"),
		object("AuthorizationPolicy", "admin", target("edge")+"action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
		object("AuthorizationPolicy", "all", target("another")+"action: DENY, rules: [{}]"),
		object("AuthorizationPolicy", "other/all", target("edge")+"action: DENY, rules: [{}]")}
	mesh := start(t, "", documents...)
	wantStatus(t, mesh.Get(deployed, "http://a/"), 200)
	wantStatus(t, mesh.Get(deployed, "http://a/admin"), 403)
	wantStatus(t, mesh.Get(web, "http://api/admin"), 200)

	// An invalid one shuts its Gateway, and nothing else.
	mesh.Update(configtest.Read(t, shop(append(documents, object("AuthorizationPolicy", "bad", target("edge")+"rules: [{from: [{source: {ipBlocks: [x]}}]}]"))...)...))
	wantStatus(t, mesh.Get(deployed, "http://a/"), 403)
	wantStatus(t, mesh.Get(web, "http://api/"), 200)
}

func TestListenersOnOnePortKeepToTheirNames(t *testing.T) {
	ca, clients := newEdgeCA(t), newEdgeCA(t)
	https := func(name, hostname, secret string) string {
		return fmt.Sprintf("{name: %s, port: 443, protocol: HTTPS, hostname: '%s', tls: {certificateRefs: [{name: %s}]}}", name, hostname, secret)
	}
	listeners := https("any", "*.example.com", "cert") + ", " + https("own", "own.example.com", "cert") + ", " + https("broken", "broken.example.com", "gone")
	documents := []string{shopSecret("cert", ca.issue(t, "*.example.com")), caBundle("clients", clients), attachedRoute("HTTPRoute", "r", ", sectionName: any", "rules: [{"+toAPI+"}]")}
	mesh := start(t, "", append(documents, apiGateway(listeners))...)
	get := func(sni, host string, own *edgeCert) meshtest.Reply {
		return edgeRequest(deployedTLS(t, mesh, ca.client(sni, own)), host)
	}
	wantStatus(t, get("a.example.com", "b.example.com", nil), 200)
	wantStatus(t, get("own.example.com", "own.example.com", nil), 404)
	wantStatus(t, get("a.example.com", "own.example.com", nil), 421)
	wantStatus(t, get("broken.example.com", "broken.example.com", nil), 0)

	verifying := "tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: ConfigMap, name: clients}]}}}}"
	mesh.Update(configtest.Read(t, shop(append(documents, apiGateway(listeners, verifying))...)...))
	wantStatus(t, get("a.example.com", "a.example.com", clients.issue(t, "alice")), 200)
	wantStatus(t, get("a.example.com", "a.example.com", ca.issue(t, "alice")), 0)
	wantStatus(t, get("a.example.com", "a.example.com", nil), 0)
}

// tlsApp answers with the name of its client's certificate, if any.
func tlsApp(t *testing.T, own *edgeCert) string {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, client := range r.TLS.PeerCertificates {
			fmt.Fprint(w, client.DNSNames)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: own.key}}, ClientAuth: tls.RequestClientCert, ClientCAs: x509.NewCertPool()}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestATLSRoutePassesOnOrEndsTLSBySNI(t *testing.T) {
	apps, edge := newEdgeCA(t), newEdgeCA(t)
	mesh := start(t, tlsApp(t, apps.issue(t, "*.pass.example")), shopSecret("cert", edge.issue(t, "end.example")),
		apiGateway("{name: pass, port: 443, protocol: TLS, hostname: '*.pass.example', tls: {mode: Passthrough}}, "+
			"{name: end, port: 443, protocol: TLS, hostname: end.example, tls: {mode: Terminate, certificateRefs: [{name: cert}]}}"),
		attachedRoute("TLSRoute", "pass", "", "hostnames: [a.pass.example], rules: [{backendRefs: [{name: api, port: 443}]}]"),
		attachedRoute("TLSRoute", "end", "", "hostnames: [end.example], rules: [{backendRefs: [{name: web, port: 90}]}]"))
	wantStatus(t, edgeRequest(deployedTLS(t, mesh, apps.client("a.pass.example", nil)), "a"), 200)
	wantStatus(t, edgeRequest(deployedTLS(t, mesh, apps.client("b.pass.example", nil)), "a"), 0)
	if got := edgeRequest(deployedTLS(t, mesh, edge.client("end.example", nil)), "a").Echo().Workload; got != string(web) {
		t.Errorf("the connection went to %q", got)
	}
}

func TestABackendTLSPolicyHasTheGatewayVerifyItsBackend(t *testing.T) {
	ca, other := newEdgeCA(t), newEdgeCA(t)
	base := []string{
		caBundle("right", ca), caBundle("wrong", other), shopSecret("own", other.issue(t, "edge.example")),
		apiGateway(httpListener, "tls: {backend: {clientCertificateRef: {name: own}}}"), attachedRoute("HTTPRoute", "r", "", "rules: [{backendRefs: [{name: api, port: 443}]}]"),
	}
	mesh := start(t, tlsApp(t, ca.issue(t, "api.example")), base...)
	for _, c := range []struct {
		bundle, names string
		want          int
	}{
		{"right", "hostname: api.example", 200},
		{"right", "hostname: another.example", 503},
		{"right", "hostname: another.example, subjectAltNames: [{type: Hostname, hostname: api.example}]", 200},
		{"right", "hostname: api.example, subjectAltNames: [{type: Hostname, hostname: another.example}]", 503},
		{"wrong", "hostname: api.example", 503},
		{"gone", "hostname: api.example", 503},
	} {
		mesh.Update(configtest.Read(t, shop(append(base, object("BackendTLSPolicy", "api",
			"targetRefs: [{group: '', kind: Service, name: api, sectionName: tls}], validation: {caCertificateRefs: [{group: '', kind: ConfigMap, name: "+c.bundle+"}], "+c.names+"}"))...)...))
		if reply := mesh.Get(deployed, "http://a/"); reply.Status != c.want || c.want == 200 && reply.Body != "[edge.example]" {
			t.Errorf("%v: got %d %s", c, reply.Status, reply.Body)
		}
	}
}

func TestAGRPCRouteWorksOnAPortThatDeclaresNothing(t *testing.T) {
	_, address := startRPCApp(t)
	mesh := start(t, address, apiGateway(httpListener), attachedRoute("GRPCRoute", "r", "", "rules: ["+
		"{matches: [{method: {service: grpc.testing.TestService}}], backendRefs: [{name: gone, port: 70}]}, "+
		"{matches: [{method: {service: grpc.testing.TestService, method: UnaryCall}}], backendRefs: [{name: api, port: 70}]}]"))
	client := rpcClient(t, "a", dialAs(t, mesh, deployed, "", 80), insecure.NewCredentials())
	if err := echoRPC(t.Context(), client, 10); err != nil {
		t.Error(err)
	}
	_, err := client.EmptyCall(t.Context(), &testpb.Empty{})
	wantRPCStatus(t, err, codes.Unavailable, "")
}

func TestAnIngressIsServedByTheIngressGateway(t *testing.T) {
	ca := newEdgeCA(t)
	ingressFor := func(name, class, more, path, service string) string {
		return object("Ingress", name, fmt.Sprintf("ingressClassName: %s, %s rules: [{host: a.example, http: {paths: [{%s, backend: {service: {name: %s, port: {name: http}}}}]}}]", class, more, path, service))
	}
	mesh := start(t, "", edgeSecret("cert", ca.issue(t, "a.example")),
		ingressFor("a", "istio", "tls: [{hosts: [a.example], secretName: cert}],", "path: /, pathType: Prefix", "web"),
		ingressFor("b", "istio", "", "path: /api, pathType: Prefix", "api"),
		ingressFor("c", "istio", "", "path: /old/*, pathType: ImplementationSpecific", "api"),
		ingressFor("d", "nginx", "", "path: /theirs, pathType: Prefix", "api"))
	for path, want := range map[string]string{"/": "shop/web", "/api/v1": "shop/api", "/apiary": "shop/web", "/old/x": "shop/api", "/theirs": "shop/web"} {
		if got := mesh.Get(ingress, "http://a.example"+path).Echo().Workload; got != want {
			t.Errorf("%s went to %q", path, got)
		}
	}
	wantStatus(t, mesh.Get(ingress, "http://b.example/"), 404)
	wantStatus(t, edgeGet(t, mesh, ca.client("a.example", nil)), 200)
}
