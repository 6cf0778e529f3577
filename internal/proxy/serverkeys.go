package proxy

import (
	"crypto/tls"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/clientcert"
)

// keyFileInterval is how long what was read from files is used before they are read again.
const keyFileInterval = time.Second

// serverKeys is what a server ends TLS with.
type serverKeys struct {
	certificates []tls.Certificate
	// authorities is nil for a server that asks clients for no certificate.
	authorities *clientcert.Authorities
}

// keyPairs parses each server's keys once for a plan, on first use. The zero value is ready to use.
type keyPairs struct {
	mu     sync.Mutex
	parsed map[*planv1.ServerTLS]*parsedKeys
}

type parsedKeys struct {
	mu   sync.Mutex
	keys *serverKeys
	err  error
	// stale is when they must be read again, or the zero time if none came from a file.
	stale time.Time
}

func (k *keyPairs) parse(server *planv1.ServerTLS) (*serverKeys, error) {
	k.mu.Lock()
	p := k.parsed[server]
	if p == nil {
		if k.parsed == nil {
			k.parsed = map[*planv1.ServerTLS]*parsedKeys{}
		}
		p = new(parsedKeys)
		k.parsed[server] = p
	}
	k.mu.Unlock()

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.keys == nil && p.err == nil || !p.stale.IsZero() && time.Now().After(p.stale) {
		var reader pemReader
		if p.keys, p.err = reader.serverKeys(server); reader.usedFiles {
			p.stale = time.Now().Add(keyFileInterval)
		}
	}
	return p.keys, p.err
}

// forget lets go of the keys of earlier plans.
func (k *keyPairs) forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.parsed = nil
}

// pemReader keeps its first error.
type pemReader struct {
	usedFiles bool
	err       error
}

func (r *pemReader) serverKeys(server *planv1.ServerTLS) (*serverKeys, error) {
	keys := new(serverKeys)
	for _, pair := range server.KeyPairs {
		certificate, err := tls.X509KeyPair(r.read(pair.Certificate), r.read(pair.Key))
		keys.certificates = append(keys.certificates, certificate)
		r.note(err)
	}
	if server.Clients != planv1.ServerTLS_ANYONE {
		var err error
		keys.authorities, err = clientcert.ParseAuthorities(r.read(server.Roots), r.read(server.Revoked))
		r.note(err)
	}
	return keys, r.err
}

func (r *pemReader) note(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *pemReader) read(source *planv1.PEM) []byte {
	if source.GetFile() == "" {
		return source.GetText()
	}
	r.usedFiles = true
	text, err := readKeyFile(source.File)
	r.note(err)
	return text
}
