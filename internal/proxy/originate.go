package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/clewmesh/clew/internal/proxy/wire"
)

// startSimple runs TLS with a server outside the mesh.
func (p *Proxy) startSimple(ctx context.Context, conn *wire.Conn, to upstream, alpn []string) (*wire.Conn, error) {
	config := &tls.Config{NextProtos: alpn, ServerName: to.serverName, RootCAs: p.config.OutsideRoots, MinVersion: tls.VersionTLS12, InsecureSkipVerify: to.skipVerify}
	if to.identities != "" && !to.skipVerify {
		// The names that are listed take the place of the server's own.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return p.verifyNames(state.PeerCertificates, to) }
	}
	session := tls.Client(conn, config)
	return conn.Secure(session), session.HandshakeContext(ctx)
}

func (p *Proxy) verifyNames(chain []*x509.Certificate, to upstream) error {
	options := x509.VerifyOptions{Roots: p.config.OutsideRoots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	leaf := chain[0]
	if _, err := leaf.Verify(options); err != nil {
		return err
	}
	for _, uri := range leaf.URIs {
		if to.identities.Allows(uri.String()) {
			return nil
		}
	}
	if slices.ContainsFunc(to.identities.List(), func(name string) bool { return leaf.VerifyHostname(name) == nil }) {
		return nil
	}
	return fmt.Errorf("the server's certificate has none of the names %s", to.identities)
}
