// Package identity issues SPIFFE certificates to workloads, and keeps each workload's own fresh.
package identity

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/url"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

const (
	rootLifetime = 10 * 365 * 24 * time.Hour
	// clockSkew backdates certificates for peers whose clocks run behind.
	clockSkew = 2 * time.Minute
)

// CA signs certificates. It is safe for concurrent use.
type CA struct {
	root *x509.Certificate
	key  crypto.Signer
}

// NewCA returns an authority with a new root, which lives only in memory.
func NewCA() (*CA, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	ca := &CA{key: key}
	ca.root, err = ca.sign(&x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"Clew"}, CommonName: "Clew root"},
		IsCA:     true,
		KeyUsage: x509.KeyUsageCertSign,
	}, key.Public(), rootLifetime)
	return ca, err
}

func newKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// Root returns the certificate to trust.
func (ca *CA) Root() *x509.Certificate { return ca.root }

// Issue returns a certificate that binds an identity, and nothing else, to a key.
func (ca *CA) Issue(id spiffeid.ID, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	return ca.sign(&x509.Certificate{
		URIs:        []*url.URL{id.URL()},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, key, lifetime)
}

// ServerCertificate returns a certificate for a DNS name, with a new key. It lasts as long as the root.
func (ca *CA) ServerCertificate(name string) (tls.Certificate, error) {
	key, err := newKey()
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := ca.sign(&x509.Certificate{
		DNSNames:    []string{name},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, key.Public(), rootLifetime)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

func (ca *CA) sign(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) (*x509.Certificate, error) {
	now := time.Now()
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = now.Add(-clockSkew), now.Add(lifetime), true
	parent := ca.root
	if parent == nil {
		parent = template
	}
	if template.NotAfter.After(parent.NotAfter) {
		template.NotAfter = parent.NotAfter
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, ca.key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}
