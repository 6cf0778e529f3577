package doctor

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/status"
)

const year = 365 * day

type certificate struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// newCertificate returns one that can sign. With no issuer, it signs itself.
func newCertificate(issuer *certificate, name string, age, left time.Duration) *certificate {
	c := &certificate{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-age), NotAfter: time.Now().Add(left),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	if issuer == nil {
		issuer = c
	}
	c.Certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, c.Certificate, issuer.Certificate, c.key.Public(), issuer.key))))
	return c
}

func (c *certificate) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
}

func secretOf(name, annotations string, own, root *certificate) string {
	key := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(own.key))})
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: %s, annotations: {%s}}, data: %s}",
		name, annotations, toJSON(map[string][]byte{"tls.crt": own.pem(), "tls.key": key, "ca.crt": root.pem()}))
}

func TestUrgencyFollowsTheLifetime(t *testing.T) {
	now := time.Now()
	for _, test := range []struct {
		lifetime, left time.Duration
		want           Result
	}{
		{10 * year, 31 * day, OK}, {10 * year, 29 * day, Warning}, {10 * year, 6 * day, Failed},
		{90 * day, 29 * day, OK}, {90 * day, 20 * day, Warning},
		{day, 8 * time.Hour, OK}, {day, 5 * time.Hour, Warning}, {day, time.Hour, Failed}, {day, -time.Hour, Failed},
	} {
		if got := urgency(&x509.Certificate{NotBefore: now.Add(test.left - test.lifetime), NotAfter: now.Add(test.left)}, now); got != test.want {
			t.Errorf("%s left of %s: got %s, want %s", test.left, test.lifetime, got, test.want)
		}
	}
}

const fromFiles = "kubectl -n istio-system create secret generic cacerts --type=Opaque --from-file tls.crt --from-file tls.key --from-file ca.crt --dry-run=client -o yaml" +
	" | kubectl -n istio-system apply --server-side --force-conflicts -f -"

func TestTheCANearItsEnd(t *testing.T) {
	c := newCluster(t).install()
	old := newCertificate(nil, "old", 10*year, 20*day)
	c.add(secretOf("istio-ca-secret", "", old, old))
	c.want(Certificates, Warning, "the root of the CA (CN=old) expires in 19d", "clew ca rotate")

	c.add(secretOf("cacerts", "", old, old))
	c.want(Certificates, Warning, "under a new root", "clew ca rotate --from .")

	root := newCertificate(nil, "root", year, 9*year)
	c.add(secretOf("cacerts", "", newCertificate(root, "middle", year, 2*day), root))
	c.want(Certificates, Failed, "an intermediate of the CA (CN=middle)", fromFiles)
	c.add(secretOf("cacerts", certManagerName+": mesh-ca", newCertificate(root, "middle", year, 2*day), root))
	c.want(Certificates, Failed, "CN=middle", "cmctl -n istio-system renew -- mesh-ca")
}

func TestAStoredCADoesNotHideTheOneInUse(t *testing.T) {
	c := newCluster(t).install()
	stored, old, ending := newCertificate(nil, "new", day, year), newCertificate(nil, "old", year, year), newCertificate(nil, "old", year, 2*day)
	c.add(secretOf("cacerts", "", stored, stored))
	c.add(secretOf("clew-ca-in-use", "", stored, stored))
	c.want(Certificates, OK, "the CA in cacerts")
	c.add(secretOf("clew-ca-in-use", "", old, old))
	c.want(Certificates, Warning, "another root than the one in the Secret istio-system/cacerts", "clew ca rotate")
	c.add(secretOf("clew-ca-in-use", "", ending, ending))
	c.want(Certificates, Failed, "the CA in use, which expires in", "clew ca rotate")
}

func TestACAThatCannotBeUsedIsFoundBeforeInstalling(t *testing.T) {
	root := newCertificate(nil, "root", year, year)
	c := newCluster(t, secretOf("cacerts", "", newCertificate(root, "middle", day, year), newCertificate(nil, "other", year, year)))
	c.want(Certificates, Failed, "does not lead to a root", fromFiles)
}

func TestWithNoSecretThePublishedRootIsJudged(t *testing.T) {
	c := newCluster(t).install()
	c.add(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert, namespace: istio-system}, data: {root-cert.pem: %q}}",
		newCertificate(nil, "outside", year, -2*day).pem()))
	c.want(Certificates, Failed, "(CN=outside) expired 2d ago")
}

func TestAProxyThatHasNotRenewed(t *testing.T) {
	c := newCluster(t).install()
	c.proxies = []status.Proxy{{Name: "shop/late", CertificateExpiry: time.Now().Add(5 * time.Hour)}, {Name: "shop/well", CertificateExpiry: time.Now().Add(11 * time.Hour)}}
	c.want(Certificates, Failed, "renewal is overdue for shop/late, and")
	c.install("components.pilot.k8s.overlays=[{kind: Deployment, name: clew-control, patches: [{path: 'spec.template.spec.containers.[name:discovery].args', value: --certificate-lifetime=8h}]}]")
	c.want(Certificates, OK, "expires in")
}

func TestAGatewaysCertificateIsJudgedWhicheverKindNamesIt(t *testing.T) {
	const (
		api      = "{apiVersion: gateway.networking.k8s.io/v1, "
		listener = "listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: site, namespace: istio-system}]}}]"
		ingress  = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: shop, name: site}, spec: {tls: [{secretName: site}], ingressClassName: %s}}"
		set      = api + "kind: ListenerSet, metadata: {namespace: default, name: more}, spec: {parentRef: {name: edge, namespace: shop}, " + listener + "}}"
	)
	gateway := func(class, rest string) string {
		return api + "kind: Gateway, metadata: {namespace: shop, name: edge}, spec: {gatewayClassName: " + class + ", " + rest + "}}"
	}
	server := func(selector string) string {
		return "{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {namespace: shop, name: edge}, spec: {selector: {istio: " + selector + "}, servers: [{tls: {mode: SIMPLE, credentialName: site}}]}}"
	}
	for name, test := range map[string]struct {
		manifests []string
		want      Result
	}{
		"Istio's Gateway":           {[]string{server("ingressgateway")}, Failed},
		"one that selects nobody":   {[]string{server("other")}, OK},
		"Gateway API's":             {[]string{gateway("istio", listener)}, Failed},
		"one of a class of its own": {[]string{gateway("own", listener), api + "kind: GatewayClass, metadata: {name: own}, spec: {controllerName: istio.io/gateway-controller}}"}, Failed},
		"another controller's":      {[]string{gateway("other", listener), set}, OK},
		"a ListenerSet":             {[]string{gateway("clew", ""), set}, Failed},
		"an Ingress":                {[]string{fmt.Sprintf(ingress, "istio")}, Failed},
		"another class's Ingress":   {[]string{fmt.Sprintf(ingress, "other")}, OK},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.manifests...).install()
			site := newCertificate(nil, "site", year, day)
			c.add(secretOf("site", certManagerName+": site", site, site), `{apiVersion: v1, kind: Pod, spec: {containers: [{name: istio-proxy, args: [proxy, router]}]}, `+
				`metadata: {namespace: istio-system, name: ingress, labels: {istio: ingressgateway}, annotations: {clew/revision: default}}}`)
			if test.want == OK {
				c.want(Certificates, OK, "")
			} else {
				c.want(Certificates, Failed, "a gateway's certificate in the Secret istio-system/site", "cmctl -n istio-system renew -- site")
			}
		})
	}
}
