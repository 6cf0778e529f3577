package main

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// newMoved is the example of a move, once that is done.
func newMoved(t *testing.T) *up {
	t.Helper()
	u := &up{t: t, dir: t.TempDir()}
	for _, name := range []string{"apps.yaml", "gateway-api.yaml"} {
		text, err := os.ReadFile(filepath.Join(root, "examples/move", name))
		if err != nil {
			t.Fatal(err)
		}
		u.edit(name, "", string(text))
	}
	return u
}

func TestUpRunsAGatewayOfGatewayAPIsAndFollowsItsRoutes(t *testing.T) {
	u := newMoved(t).start("--port", "0", "--traffic")
	u.out.Await(t, "Ctrl-C")
	_, rest, _ := strings.Cut(u.out.String(), "Try: curl -H 'host: shop.example' http://")
	text, _, _ := strings.Cut(rest, "/\n")
	address, err := netip.ParseAddrPort(text)
	if err != nil || !strings.Contains(u.out.String(), "shop/edge-istio") {
		t.Fatalf("%v:\n%s", err, &u.out)
	}
	if got := u.send(address, "/api/v1", "shop.example").Echo().Workload; got != "shop/api" {
		t.Errorf("it went to %s", got)
	}
	u.log.Await(t, "HTTPRoute shop/storefront rules[0]")

	u.edit("gateway-api.yaml", "name: api,", "name: gone,")
	u.log.Await(t, "gateway-api.yaml:19: warning: HTTPRoute shop/storefront: spec.rules[0].backendRefs[0]: Service shop/gone is missing [BackendNotFound]")
	u.await("the refusal", func() bool { return u.send(address, "/api", "shop.example").Status == 500 })
}

func TestUpMakesCertificatesForListenersAndIngresses(t *testing.T) {
	u := newMoved(t)
	u.edit("gateway-api.yaml", "  listeners:\n", "  listeners:\n  - {name: https, port: 443, protocol: HTTPS, hostname: '*.example', tls: {certificateRefs: [{name: cert}]}}\n")
	u.edit("ingress.yaml", "", `# not JSON
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: old, namespace: shop}, spec: {ingressClassName: istio, tls: [{hosts: [old.example], secretName: old}],
  rules: [{host: old.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`)
	made := u.startWithJSON().Certificates
	if made == nil || len(made.Servers) != 2 {
		t.Fatalf("got %+v:\n%s", made, &u.log)
	}
	authority, _ := os.ReadFile(made.CA)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	for i, server := range made.Servers {
		conn, err := tls.Dial("tcp", u.Gateways[i].Ports[server.Port].String(), &tls.Config{RootCAs: roots, ServerName: server.Host})
		if err != nil {
			t.Fatalf("%+v: %v", server, err)
		}
		conn.Close()
	}
	if strings.Contains(u.log.String(), "warning") {
		t.Errorf("what was made is still called missing:\n%s", &u.log)
	}
}
