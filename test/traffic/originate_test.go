package traffic

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

// partnerCert is a certificate of an organisation outside the mesh.
type partnerCert struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// newPartnerCert makes a root if issuer is nil.
func newPartnerCert(issuer *partnerCert, name string) *partnerCert {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	c := &partnerCert{template, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	if issuer == nil {
		issuer, template.IsCA, template.BasicConstraintsValid, template.KeyUsage = c, true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	}
	c.Certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, issuer.Certificate, &c.key.PublicKey, issuer.key))))
	return c
}

func partnerPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (c *partnerCert) certPEM() string { return partnerPEM("CERTIFICATE", c.Raw) }

func (c *partnerCert) keyPEM() string {
	return partnerPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(c.key)))
}

func (c *partnerCert) revoke(other *partnerCert) string {
	return partnerPEM("X509 CRL", must(x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: other.SerialNumber, RevocationTime: time.Now()}},
	}, c.Certificate, c.key)))
}

// serve answers with the name in the client's certificate, or with "nobody".
func (c *partnerCert) serve(t *testing.T) []*farmhand {
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{c.Raw}, PrivateKey: c.key}}, ClientAuth: tls.RequestClientCert}
	return []*farmhand{{port: portOf(rawServer(t, func(conn *meshtest.Conn) {
		session := tls.Server(conn, config)
		for reader := bufio.NewReader(session); ; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			name := "nobody"
			if chain := session.ConnectionState().PeerCertificates; len(chain) > 0 {
				name = chain[0].Subject.CommonName
			}
			fmt.Fprintf(session, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(name), name)
		}
	}))}}
}

func partnerSecret(namespace, name string, own *partnerCert, roots, revoked string) string {
	var pair string
	if own != nil {
		pair = fmt.Sprintf("tls.crt: %q, tls.key: %q, ", own.certPEM(), own.keyPEM())
	}
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {namespace: %s, name: %s}\nstringData: {%sca.crt: %q, ca.crl: %q}", namespace, name, pair, roots, revoked)
}

const selectsNear = "workloadSelector: {matchLabels: {rack: r1}}, "

func TestWhatAProxyProvesAndTrustsOutsideTheMesh(t *testing.T) {
	root, stranger := newPartnerCert(nil, "root"), newPartnerCert(nil, "stranger")
	server, client := newPartnerCert(root, "*.partner.example"), newPartnerCert(root, "client")
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("%q", path)
	}
	hands, secrets := server.serve(t), []string{
		partnerSecret("shop", "whole", client, root.certPEM(), root.revoke(client)),
		partnerSecret("shop", "split", client, stranger.certPEM(), ""), partnerSecret("shop", "split-cacert", nil, root.certPEM(), ""),
		partnerSecret("shop", "stranger", client, stranger.certPEM(), ""),
		partnerSecret("shop", "revoked", client, root.certPEM(), root.revoke(server)),
		partnerSecret("shop", "uncovered", client, root.certPEM(), stranger.revoke(client)),
	}
	const sni, refused = "sni: api.partner.example, ", ""
	for settings, want := range map[string]string{
		sni + "mode: MUTUAL, credentialName: whole":                                 "client",
		sni + "mode: SIMPLE, credentialName: whole":                                 "nobody",
		sni + "mode: MUTUAL, credentialName: split":                                 "client",
		sni + "mode: MUTUAL, credentialName: stranger":                              refused,
		sni + "mode: MUTUAL, credentialName: stranger, caCertCredentialName: whole": "client",
		sni + "mode: MUTUAL, credentialName: stranger, insecureSkipVerify: true":    "client",
		sni + "mode: SIMPLE, credentialName: revoked":                               refused,
		sni + "mode: SIMPLE, credentialName: uncovered":                             refused,

		"mode: SIMPLE, credentialName: whole":                                         refused, // it is not farm.example
		"mode: SIMPLE, credentialName: whole, subjectAltNames: [a.partner.example]":   "nobody",
		"mode: SIMPLE, credentialName: whole, subjectAltNames: [a.b.partner.example]": refused,
		"mode: SIMPLE, credentialName: whole, subjectAltNames: [partner.example]":     refused,

		sni + "mode: MUTUAL, caCertificates: " + file(root.certPEM()) + ", clientCertificate: " + file(client.certPEM()) + ", privateKey: " + file(client.keyPEM()): "client",
		sni + "mode: SIMPLE, caCertificates: " + file(root.certPEM()) + ", caCrl: " + file(root.revoke(server)):                                                     refused,
		sni + "mode: SIMPLE, caCertificates: " + file(""):                  refused,
		sni + fmt.Sprintf("mode: SIMPLE, caCertificates: %q", t.TempDir()): refused,
	} {
		mesh := start(t, "", append(farm(hands, selectsNear+"trafficPolicy: {tls: {"+settings+"}}"), secrets...)...)
		if reply := mesh.Get(near, farmURL); want == refused && reply.Status != 503 || want != refused && reply.Body != want {
			t.Errorf("with %s: %+v", settings, reply)
		}
	}
}

func TestASecretGoesOnlyToGatewaysOfItsNamespaceUnlessARuleSelects(t *testing.T) {
	root := newPartnerCert(nil, "root")
	documents := append(farm(newPartnerCert(root, "farm.example").serve(t), "trafficPolicy: {tls: {mode: MUTUAL, credentialName: mine}}"),
		partnerSecret("shop", "mine", newPartnerCert(root, "shop"), root.certPEM(), ""),
		object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
		object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{route: [{destination: {host: farm.example, port: {number: 80}}}]}]"))
	mesh := start(t, "", documents...)
	wantStatus(t, mesh.Get(near, farmURL), 503)
	wantStatus(t, mesh.Get(ingress, farmURL), 503)
	mesh.Log.Await(t, "spec.trafficPolicy.tls.credentialName: Secret istio-system/mine is missing")
	wantStatus(t, mesh.Get(near, "http://api/"), 200)

	// A pooled connection must not outlast the certificate that it was made with.
	for _, name := range []string{"first", "renewed"} {
		mesh.Update(configtest.Read(t, shop(append(documents, partnerSecret("istio-system", "mine", newPartnerCert(root, name), root.certPEM(), ""))...)...))
		wantReply(t, mesh.Get(ingress, farmURL), 200, name)
		wantStatus(t, mesh.Get(near, farmURL), 503)
	}
}
