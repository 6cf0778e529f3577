package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/trust"
)

var errNoCredential = errors.New("the certificates for this destination cannot be used")

// outsideTLS returns the settings for a handshake with a server outside the mesh. Files are read for
// each, so that a renewed certificate needs no restart.
func (p *Proxy) outsideTLS(to upstream, credential decide.Credential, alpn []string) (*tls.Config, error) {
	check := serverCheck{roots: p.config.OutsideRoots, serverName: to.serverName, identities: to.identities}
	own, err := loadCredential(credential, &check)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCredential, err)
	}
	config := &tls.Config{
		NextProtos: alpn, ServerName: to.serverName, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true,
		// The standard check knows neither revocation nor names other than the server's own. serverCheck takes its place.
		InsecureSkipVerify: true,
		// As in Envoy, the certificate is offered whichever issuers the server names.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
	}
	if !to.skipVerify {
		config.VerifyConnection = check.verify
	}
	return config, nil
}

// loadCredential returns the caller's certificate, which may be empty, and tells check what to trust.
func loadCredential(credential decide.Credential, check *serverCheck) (own tls.Certificate, err error) {
	if credential.Unavailable != "" {
		return own, errors.New(credential.Unavailable)
	}
	read := func(material decide.Material) []byte {
		if material.PEM != "" || material.Path == "" {
			return []byte(material.PEM)
		}
		text, failure := readKeyFile(material.Path)
		err = errors.Join(err, failure)
		return text
	}
	certificate, key, roots, revoked := read(credential.Certificate), read(credential.Key), read(credential.Roots), read(credential.Revoked)
	if err != nil {
		return own, err
	}
	if len(roots) > 0 {
		if check.roots, err = trust.ParseRoots(roots); err != nil {
			return own, fmt.Errorf("caCertificates %w", err)
		}
	}
	if check.revocations, err = trust.ParseRevocations(revoked); err != nil {
		return own, fmt.Errorf("caCrl %w", err)
	}
	if len(certificate) == 0 {
		return own, nil
	}
	return tls.X509KeyPair(certificate, key)
}

// serverCheck is what a server outside the mesh must prove.
type serverCheck struct {
	roots       *x509.CertPool // nil for the system's
	revocations trust.Revocations
	serverName  string
	// identities, if there are any, take the place of serverName.
	identities decide.Identities
}

func (c *serverCheck) verify(state tls.ConnectionState) error {
	leaf, options := state.PeerCertificates[0], x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	chains, err := leaf.Verify(options)
	for _, chain := range chains {
		if err = c.revocations.Check(chain, time.Now()); err == nil {
			break
		}
	}
	switch {
	case err != nil:
		return err
	case c.identities == "":
		return leaf.VerifyHostname(c.serverName)
	case slices.ContainsFunc(c.identities.List(), func(name string) bool { return provesName(leaf, name) }):
		return nil
	}
	return fmt.Errorf("the server's certificate has none of the names %s", c.identities)
}

// provesName lets a wildcard in the certificate stand for one label.
func provesName(leaf *x509.Certificate, name string) bool {
	if !strings.Contains(name, "://") {
		return leaf.VerifyHostname(name) == nil || slices.Contains(leaf.EmailAddresses, name)
	}
	return slices.ContainsFunc(leaf.URIs, func(uri *url.URL) bool { return uri.String() == name })
}
