// Package clientcert judges and describes the certificates that clients show to a server.
package clientcert

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Authorities are those whose certificates a server accepts.
type Authorities struct {
	Roots *x509.CertPool
	lists []*x509.RevocationList
}

// ParseAuthorities reads roots and revocation lists, both in PEM. There need be no lists.
func ParseAuthorities(roots, revoked []byte) (*Authorities, error) {
	a := &Authorities{Roots: x509.NewCertPool()}
	if !a.Roots.AppendCertsFromPEM(roots) {
		return nil, errors.New("it has no CA certificate in PEM")
	}
	for block, rest := pem.Decode(revoked); block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("its revocation list: %w", err)
		}
		a.lists = append(a.lists, list)
	}
	if len(a.lists) == 0 && len(bytes.TrimSpace(revoked)) > 0 {
		return nil, errors.New("its revocation list is not in PEM")
	}
	return a, nil
}

// Verify checks the certificates that a client has sent, of which the first is its own.
func (a *Authorities) Verify(sent []*x509.Certificate, now time.Time) error {
	options := x509.VerifyOptions{Roots: a.Roots, Intermediates: x509.NewCertPool(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range sent[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := sent[0].Verify(options)
	for _, chain := range chains {
		if err = a.checkRevocation(chain, now); err == nil {
			break
		}
	}
	return err
}

// checkRevocation goes by Envoy's rule: once there is any list, each issuer in a chain needs a current one.
func (a *Authorities) checkRevocation(chain []*x509.Certificate, now time.Time) error {
	for i := 1; i < len(chain) && len(a.lists) > 0; i++ {
		subject, issuer, covered := chain[i-1], chain[i], false
		for _, list := range a.lists {
			if !bytes.Equal(list.RawIssuer, issuer.RawSubject) || list.CheckSignatureFrom(issuer) != nil {
				continue
			}
			if slices.ContainsFunc(list.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(subject.SerialNumber) == 0 }) {
				return fmt.Errorf("the certificate of %q is revoked", subject.Subject)
			}
			covered = covered || list.NextUpdate.IsZero() || now.Before(list.NextUpdate)
		}
		if !covered {
			return fmt.Errorf("there is no current revocation list of %q", issuer.Subject)
		}
	}
	return nil
}

// Expected checks a client's certificate against the names and the hashes that a server lists.
func Expected(leaf *x509.Certificate, server *planv1.ServerTLS) error {
	if len(server.SubjectAltNames) > 0 && !slices.ContainsFunc(server.SubjectAltNames, func(name string) bool { return hasName(leaf, name) }) {
		return errors.New("the client's certificate has none of the server's subjectAltNames")
	}
	lists := func(hashes [][]byte, der []byte) bool {
		sum := sha256.Sum256(der)
		return slices.ContainsFunc(hashes, func(hash []byte) bool { return bytes.Equal(hash, sum[:]) })
	}
	if len(server.KeyHashes)+len(server.CertificateHashes) > 0 && !lists(server.KeyHashes, leaf.RawSubjectPublicKeyInfo) && !lists(server.CertificateHashes, leaf.Raw) {
		return errors.New("the client's certificate has none of the hashes that the server lists")
	}
	return nil
}

// hasName lets a wildcard in the certificate stand for one label.
func hasName(leaf *x509.Certificate, name string) bool {
	label, parent, _ := strings.Cut(name, ".")
	for _, own := range leaf.DNSNames {
		if strings.EqualFold(own, name) || label != "" && strings.EqualFold(own, "*."+parent) {
			return true
		}
	}
	return slices.Contains(leaf.EmailAddresses, name) || includes(leaf.URIs, name) || includes(leaf.IPAddresses, name)
}

func includes[T fmt.Stringer](values []T, text string) bool {
	return slices.ContainsFunc(values, func(value T) bool { return value.String() == text })
}

// Describe returns the entry of a client's certificate in x-forwarded-client-cert. by is the server's
// own URI, or "".
func Describe(leaf *x509.Certificate, by string) string {
	var entry strings.Builder
	if by != "" {
		entry.WriteString("By=" + quoted(by) + ";")
	}
	encoded := url.QueryEscape(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw})))
	fmt.Fprintf(&entry, "Hash=%x;Cert=%q;Subject=%q", sha256.Sum256(leaf.Raw), strings.ReplaceAll(encoded, "+", "%20"), leaf.Subject)
	for _, uri := range leaf.URIs {
		entry.WriteString(";URI=" + quoted(uri.String()))
	}
	for _, name := range leaf.DNSNames {
		entry.WriteString(";DNS=" + quoted(name))
	}
	return entry.String()
}

// quoted keeps a name from adding keys or entries of its own.
func quoted(value string) string {
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`,;="\`, r) }) {
		return fmt.Sprintf("%q", value)
	}
	return value
}
