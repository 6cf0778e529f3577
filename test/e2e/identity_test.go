//go:build e2e

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	replicav1 "github.com/clewmesh/clew/api/replica/v1"
)

type certificate struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newCertificate returns one that can sign and serve. With no issuer, it signs itself.
func newCertificate(issuer *certificate, name string) *certificate {
	c := &certificate{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}}
	if issuer == nil {
		issuer = c
	}
	c.Certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, c.Certificate, issuer.Certificate, c.key.Public(), issuer.key))))
	return c
}

func (c *certificate) certificatePEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
}

func (c *certificate) keyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(c.key))}))
}

func (n *namespace) roots() string {
	n.t.Helper()
	eventually(n.t, func() error { return n.try("get", "configmap", "istio-ca-root-cert").err })
	return get[corev1.ConfigMap](n.t, "-n", n.name, "configmap", "istio-ca-root-cert").Data["root-cert.pem"]
}

// dialControl connects as a proxy in the namespace would, with a certificate or without.
func (n *namespace) dialControl(own ...tls.Certificate) *grpc.ClientConn {
	n.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(n.roots()))
	address := get[corev1.Service](n.t, "-n", system, "service", "clew-control").Spec.ClusterIP + ":15012"
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(
		&tls.Config{RootCAs: roots, ServerName: "clew-control.istio-system.svc", Certificates: own}))))
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

func (n *namespace) token(account string, flags ...string) string {
	n.t.Helper()
	return strings.TrimSpace(n.kubectl(append([]string{"create", "token", account}, flags...)...))
}

func (n *namespace) podToken(p pod, audience string) string {
	n.t.Helper()
	return n.token(p.Spec.ServiceAccountName, "--audience", audience, "--bound-object-kind=Pod", "--bound-object-name", p.Name)
}

// sign asks the CA for a pod's certificate.
func (n *namespace) sign(token string, p pod) (tls.Certificate, error) {
	n.t.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(n.t.Context(), "authorization", "Bearer "+token), patience)
	defer cancel()
	response, err := cav1.NewAuthorityClient(n.dialControl()).Sign(ctx, &cav1.SignRequest{
		Workload: p.Namespace + "/" + p.Name, Csr: must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)),
	})
	return tls.Certificate{Certificate: response.GetChain(), PrivateKey: key}, err
}

func TestSidecarGetsOnlyItsOwnIdentity(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "web"}, workload{name: "payments"})
	web, payments := n.pod("web"), n.pod("payments")
	token := n.podToken(web, "istio-ca")
	own, err := n.sign(token, web)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(must(x509.ParseCertificate(own.Certificate[0])).URIs); got != "["+n.identity("web")+"]" {
		t.Errorf("the certificate is for %s", got)
	}
	for name, c := range map[string]struct {
		token string
		want  codes.Code
	}{
		"another pod's token":        {token, codes.PermissionDenied},
		"a token bound to no pod":    {n.token("payments", "--audience=istio-ca"), codes.PermissionDenied},
		"a token for another reader": {n.podToken(payments, "vault"), codes.Unauthenticated},
		"a made-up token":            {"guess", codes.Unauthenticated},
	} {
		if _, err := n.sign(c.token, payments); status.Code(err) != c.want {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := replicav1.NewReplicaClient(n.dialControl(own)).Report(t.Context(), &replicav1.ReportRequest{}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a workload asked for a replica's report: %v", err)
	}
}

func TestSidecarTrustsThePluggedInCA(t *testing.T) {
	purge(t)
	t.Cleanup(func() { purge(t) })
	root := newCertificate(nil, "root")
	intermediate := newCertificate(root, "intermediate")
	kubectl(t, "create", "namespace", system)
	kubectl(t, "-n", system, "create", "secret", "generic", "cacerts",
		"--from-literal=ca-cert.pem="+intermediate.certificatePEM(), "--from-literal=ca-key.pem="+intermediate.keyPEM(),
		"--from-literal=root-cert.pem="+root.certificatePEM(), "--from-literal=cert-chain.pem="+intermediate.certificatePEM()+root.certificatePEM())
	install(t, "--set", "profile=minimal")
	try("", "kubectl", "-n", system, "get", "secret", "istio-ca-secret").fails(t, "NotFound")

	n := newNamespace(t, "istio-injection: enabled")
	n.deploy(workload{name: "client"}, workload{name: "server"})
	n.program(strict)
	client := n.pod("client")
	n.wantMutualTLS(client.want("http://server/", http.StatusOK), "client")
	if n.roots() != root.certificatePEM() {
		t.Errorf("the namespace trusts:\n%s", n.roots())
	}
	issued, err := n.sign(n.podToken(client, "istio-ca"), client)
	if err == nil {
		err = must(x509.ParseCertificate(issued.Certificate[0])).CheckSignatureFrom(intermediate.Certificate)
	}
	if err != nil {
		t.Error(err)
	}
}
