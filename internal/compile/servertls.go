package compile

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/clientcert"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

var (
	clientsByMode = map[networking.ServerTLSSettings_TLSmode]planv1.ServerTLS_Clients{
		networking.ServerTLSSettings_OPTIONAL_MUTUAL: planv1.ServerTLS_OPTIONAL,
		networking.ServerTLSSettings_MUTUAL:          planv1.ServerTLS_VERIFIED,
		networking.ServerTLSSettings_ISTIO_MUTUAL:    planv1.ServerTLS_MESH,
	}
	serverTLSVersions = map[networking.ServerTLSSettings_TLSProtocol]uint32{
		networking.ServerTLSSettings_TLSV1_0: tls.VersionTLS10,
		networking.ServerTLSSettings_TLSV1_1: tls.VersionTLS11,
		networking.ServerTLSSettings_TLSV1_2: tls.VersionTLS12,
		networking.ServerTLSSettings_TLSV1_3: tls.VersionTLS13,
	}
)

// serverTLSBuilder gathers what one server needs to end TLS.
type serverTLSBuilder struct {
	written[*networking.ServerTLSSettings]
	// secret finds one in the proxy's own namespace, and in no other.
	secret func(name string) (config.Ref, *config.Secret)

	out      *planv1.ServerTLS
	findings []config.Finding
}

// serverTLS returns how a proxy in a namespace ends TLS. Whatever is wrong makes this server alone unavailable.
func (c *Compiler) serverTLS(r *memo.Reader, namespace string, settings written[*networking.ServerTLSSettings]) (*planv1.ServerTLS, []config.Finding) {
	given := settings.value
	b := serverTLSBuilder{written: settings, out: &planv1.ServerTLS{
		Clients:    clientsByMode[given.Mode],
		MinVersion: serverTLSVersions[given.MinProtocolVersion], MaxVersion: serverTLSVersions[given.MaxProtocolVersion],
		Alpn: given.AlpnProtocols,
	}}
	b.secret = func(name string) (config.Ref, *config.Secret) {
		ref := config.Ref{Kind: config.KindSecret, Namespace: namespace, Name: name}
		return ref, lookup[*config.Secret](r, c.index, ref)
	}
	for _, entry := range given.CipherSuites {
		b.out.CipherSuites = append(b.out.CipherSuites, config.CipherSuites(entry)...)
	}
	for _, name := range given.EcdhCurves {
		if curve := config.Curve(name); curve != 0 {
			b.out.Curves = append(b.out.Curves, curve)
		}
	}
	if b.out.Clients != planv1.ServerTLS_MESH {
		b.addKeyPairs()
	}
	if b.out.Clients != planv1.ServerTLS_ANYONE && b.out.Unavailable == "" {
		b.addClientChecks()
	}
	if b.out.Unavailable != "" {
		return &planv1.ServerTLS{Clients: b.out.Clients, Unavailable: b.out.Unavailable}, b.findings
	}
	return b.out, nil
}

func (b *serverTLSBuilder) fail(field config.Path, format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	b.out.Unavailable = cmp.Or(b.out.Unavailable, problem)
	b.findings = append(b.findings, config.Finding{
		Severity: config.Warning, Reason: config.SecretUnusable, Object: b.owner, Field: field, Message: problem + "; this server refuses every handshake",
	})
}

// serverCredentials returns the names of the Secrets with a server's certificates, and the field of each.
func serverCredentials(tls *networking.ServerTLSSettings, path config.Path) (names []string, fields []config.Path) {
	if tls.CredentialName != "" {
		return []string{tls.CredentialName}, []config.Path{path.Field("credentialName")}
	}
	for i := range tls.CredentialNames {
		fields = append(fields, path.Field("credentialNames").Index(i))
	}
	return tls.CredentialNames, fields
}

func (b *serverTLSBuilder) addKeyPairs() {
	names, fields := serverCredentials(b.value, b.path)
	for i, name := range names {
		ref, secret := b.secret(name)
		if secret == nil {
			b.fail(fields[i], "%s is missing", ref)
		} else if _, err := tls.X509KeyPair(secret.Spec.Certificate, secret.Spec.Key); err != nil {
			b.fail(fields[i], "%s cannot be used: %s", ref, strings.TrimPrefix(err.Error(), "tls: "))
		} else {
			b.out.KeyPairs = append(b.out.KeyPairs, &planv1.KeyPair{Certificate: &planv1.PEM{Text: secret.Spec.Certificate}, Key: &planv1.PEM{Text: secret.Spec.Key}})
		}
	}
	addFiles := func(certificate, key string) {
		if certificate != "" && key != "" {
			b.out.KeyPairs = append(b.out.KeyPairs, &planv1.KeyPair{Certificate: &planv1.PEM{File: certificate}, Key: &planv1.PEM{File: key}})
		}
	}
	addFiles(b.value.ServerCertificate, b.value.PrivateKey)
	for _, pair := range b.value.TlsCertificates {
		addFiles(pair.ServerCertificate, pair.PrivateKey)
	}
}

func (b *serverTLSBuilder) addClientChecks() {
	b.out.SubjectAltNames = b.value.SubjectAltNames
	b.out.KeyHashes = b.hashes("verifyCertificateSpki", b.value.VerifyCertificateSpki, "base64", base64.StdEncoding.DecodeString)
	b.out.CertificateHashes = b.hashes("verifyCertificateHash", b.value.VerifyCertificateHash, "hex", func(text string) ([]byte, error) {
		return hex.DecodeString(strings.ReplaceAll(text, ":", ""))
	})
	if b.out.Clients != planv1.ServerTLS_MESH {
		b.out.AdmitUnverified = b.value.InsecureSkipVerify.GetValue()
		b.addRoots()
	}
}

func (b *serverTLSBuilder) hashes(field string, texts []string, encoding string, decode func(string) ([]byte, error)) (hashes [][]byte) {
	for i, text := range texts {
		hash, err := decode(text)
		if hashes = append(hashes, hash); err != nil || len(hash) != sha256.Size {
			b.fail(b.path.Field(field).Index(i), "%q is not a SHA-256 hash in %s", text, encoding)
		}
	}
	return hashes
}

// addRoots takes the first there is of caCertCredentialName, the Secret NAME-cacert, NAME itself and a file.
func (b *serverTLSBuilder) addRoots() {
	if b.value.CaCrl != "" {
		b.out.Revoked = &planv1.PEM{File: b.value.CaCrl}
	}
	name, field := b.value.CaCertCredentialName, b.path.Field("caCertCredentialName")
	if name == "" {
		names, fields := serverCredentials(b.value, b.path)
		if len(names) == 0 {
			b.out.Roots = &planv1.PEM{File: b.value.CaCertificates}
			return
		}
		name, field = names[0], fields[0]
		if ref, separate := b.secret(name + caSuffix); separate != nil {
			name = ref.Name
		}
	}
	switch ref, secret := b.secret(name); {
	case strings.HasPrefix(name, "configmap://"):
		b.fail(field, "Clew reads a CA from a Secret, and not from a ConfigMap")
	case secret == nil:
		b.fail(field, "%s is missing", ref)
	default:
		if _, err := clientcert.ParseAuthorities(secret.Spec.Roots, secret.Spec.Revoked); err != nil {
			b.fail(field, "%s cannot verify clients: %v", ref, err)
		}
		if b.out.Roots = (&planv1.PEM{Text: secret.Spec.Roots}); len(secret.Spec.Revoked) > 0 {
			b.out.Revoked = &planv1.PEM{Text: secret.Spec.Revoked}
		}
	}
}
