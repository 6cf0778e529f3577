package traffic

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/meshtest"
)

// site is a name, a certificate for it, and the pool that trusts that.
type site struct {
	name        string
	certificate tls.Certificate
	roots       *x509.CertPool
}

func newSite(t *testing.T, name string) site {
	t.Helper()
	ca, err := identity.NewCA()
	if err != nil {
		t.Fatal(err)
	}
	s := site{name: name, roots: x509.NewCertPool()}
	s.roots.AddCert(ca.Root())
	if s.certificate, err = ca.ServerCertificate(name); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s site) secret(namespace, name string) string {
	key, _ := x509.MarshalPKCS8PrivateKey(s.certificate.PrivateKey)
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {namespace: %s, name: %s}\nstringData: {tls.crt: %q, tls.key: %q}", namespace, name,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.certificate.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

// serve answers one request on each connection, inside TLS.
func (s site) serve(t *testing.T) string {
	return rawServer(t, func(app *meshtest.Conn) {
		session := tls.Server(app, &tls.Config{Certificates: []tls.Certificate{s.certificate}})
		if _, err := http.ReadRequest(bufio.NewReader(session)); err == nil {
			_, _ = io.WriteString(session, okReply)
		}
	})
}

// get sends a request inside TLS that must prove this site, whatever SNI it is asked for by.
func (s site) get(conn net.Conn, sni string) meshtest.Reply {
	session := tls.Client(conn, &tls.Config{ServerName: sni, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: s.roots, DNSName: s.name})
		return err
	}})
	_, _ = io.WriteString(session, "GET / HTTP/1.1\r\nHost: "+sni+"\r\n\r\n")
	return (&meshtest.Conn{Reader: bufio.NewReader(session)}).Reply("GET")
}

func TestAServerMustProveTheIdentityThatIsExpected(t *testing.T) {
	for name, status := range map[string]int{"api": 200, "someone-else": 503} {
		mesh := start(t, "", object("DestinationRule", "api",
			"host: api, trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: ['spiffe://cluster.local/ns/shop/sa/"+name+"']}}"))
		wantStatus(t, mesh.Get(web, "http://api/"), status)
	}
	// Naming a headless Service in Host must not earn trust for whichever pod was dialled.
	mesh := start(t, "", object("Service", "peers", "clusterIP: None, selector: {app: api}, ports: [{name: http, port: 80}]"))
	wantStatus(t, mesh.Do(web, "GET", "http://api/", map[string]string{"host": "peers"}), 200)
	wantStatus(t, mesh.Do(web, "GET", "http://web/", map[string]string{"host": "peers"}), 503)
}

func TestACallerMustProveItselfWithTheMeshsCertificate(t *testing.T) {
	api, heads := recorder(t)
	mesh := start(t, api)
	for _, certificates := range [][]tls.Certificate{nil, {newSite(t, "web").certificate}} {
		session := tls.Client(mesh.Connect(outsider, "api:80"), &tls.Config{
			InsecureSkipVerify: true, Certificates: certificates, NextProtos: []string{"istio-http/1.1", "istio"},
		})
		_, _ = io.WriteString(session, request("GET", "/"))
		if reply, err := io.ReadAll(session); err == nil || len(reply) > 0 || len(heads) > 0 {
			t.Errorf("with %d certificates, the caller got %q (%v)", len(certificates), reply, err)
		}
	}
}

func TestAnAppsOwnTLSIsRoutedBySNI(t *testing.T) {
	vault := newSite(t, "vault.example")
	mesh := start(t, vault.serve(t), object("VirtualService", "web",
		"hosts: [web, vault.example], tls: [{match: [{sniHosts: [vault.example]}], route: [{destination: {host: api}}]}]"))
	wantReply(t, vault.get(mesh.Connect(web, "web:443"), "vault.example"), 200, "ok")
	wantStatus(t, vault.get(mesh.Connect(web, "web:443"), "other.example"), 0)
	// Under PERMISSIVE, a handshake that is not the mesh's is the app's.
	wantReply(t, vault.get(mesh.Connect(outsider, "api:443"), "vault.example"), 200, "ok")
}

func TestAGatewayPassesThroughOnlyTheNamesThatItExposes(t *testing.T) {
	vault := newSite(t, "vault.example")
	mesh := start(t, vault.serve(t), strict(),
		object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 443, name: tls, protocol: TLS}, hosts: ['*.example'], tls: {mode: PASSTHROUGH}}]"),
		object("VirtualService", "door", "hosts: [vault.example], gateways: [door], tls: [{match: [{sniHosts: [vault.example]}], route: [{destination: {host: api, port: {number: 443}}}]}]"))
	door, _ := mesh.Door(ingress, 443)
	wantReply(t, vault.get(meshtest.Dial(t, door), "vault.example"), 200, "ok")
	for _, sni := range []string{"other.example", "api.shop.svc.cluster.local", "outbound_.443_._.api.shop.svc.cluster.local"} {
		wantStatus(t, vault.get(meshtest.Dial(t, door), sni), 0)
	}
}

func TestAServerWithNoSecretLeavesTheOthersServing(t *testing.T) {
	good := newSite(t, "good.example")
	server := func(name, mode string) string {
		return fmt.Sprintf("{port: {number: 443, name: %s, protocol: HTTPS}, hosts: [%[1]s.example], tls: {mode: %s, credentialName: %[1]s}}, ", name, mode)
	}
	mesh := start(t, "", good.secret("istio-system", "good"), good.secret("shop", "elsewhere"), good.secret("istio-system", "mutual"),
		object("Gateway", "door", "selector: {istio: ingressgateway}, servers: ["+server("missing", "SIMPLE")+server("elsewhere", "SIMPLE")+
			server("mutual", "MUTUAL")+server("good", "SIMPLE")+"{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
		object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{route: [{destination: {host: api, port: {number: 80}}}]}]"))
	door, _ := mesh.Door(ingress, 443)
	if reply := good.get(meshtest.Dial(t, door), "good.example"); fmt.Sprint(reply.Echo().Headers["x-forwarded-proto"]) != "[https]" {
		t.Errorf("%+v", reply)
	}
	wantStatus(t, mesh.Get(ingress, "http://any/"), 200)
	for _, name := range []string{"missing", "elsewhere", "mutual"} {
		wantStatus(t, good.get(meshtest.Dial(t, door), name+".example"), 0)
	}
	mesh.Log.Await(t, "spec.servers[0].tls.credentialName: Secret istio-system/missing is missing")
}

func TestTLSToAnOutsideServerIsVerifiedOrNotSentAtAll(t *testing.T) {
	outside := newSite(t, "outside.example").serve(t)
	for settings, status := range map[string]int{
		"mode: SIMPLE, insecureSkipVerify: true":                       200,
		"mode: SIMPLE":                                                 503, // no root of this machine's has signed it
		"mode: SIMPLE, subjectAltNames: [outside.example]":             503,
		"mode: MUTUAL, credentialName: mine, insecureSkipVerify: true": 503,
	} {
		mesh := start(t, "", object("DestinationRule", "outside", "host: outside.example, trafficPolicy: {tls: {"+settings+"}}"), object("ServiceEntry", "outside",
			"hosts: [outside.example], resolution: STATIC, endpoints: [{address: 127.0.0.1}], ports: [{name: http, protocol: HTTP, number: 80, targetPort: "+portOf(outside)+"}]"))
		wantStatus(t, mesh.Get(web, "http://outside.example/"), status)
	}
}
