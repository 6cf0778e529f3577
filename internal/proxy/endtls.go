package proxy

import (
	"crypto/tls"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// endTLS returns the connection inside a client's TLS, or nil if there can be none.
func (p *Proxy) endTLS(conn *wire.Conn, handling decide.Handling) *wire.Conn {
	certificate, err := p.keyPairs.parse(handling.EndTLS)
	if err != nil {
		return nil
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if handling.HTTP {
		config.NextProtos = offeredProtocols()
	}
	session := tls.Server(conn, config)
	if conn.ReadBy(time.Now().Add(handshakeTimeout)); session.Handshake() != nil {
		return nil
	}
	return conn.Secure(session)
}

// keyPairs parses each of a gateway's keys once for a plan, on first use. The zero value is ready to use.
type keyPairs struct {
	mu     sync.Mutex
	parsed map[*planv1.ServerTLS]func() (tls.Certificate, error)
}

func (k *keyPairs) parse(server *planv1.ServerTLS) (tls.Certificate, error) {
	k.mu.Lock()
	pair := k.parsed[server]
	if pair == nil {
		if k.parsed == nil {
			k.parsed = map[*planv1.ServerTLS]func() (tls.Certificate, error){}
		}
		pair = sync.OnceValues(func() (tls.Certificate, error) { return tls.X509KeyPair(server.Certificate, server.Key) })
		k.parsed[server] = pair
	}
	k.mu.Unlock()
	return pair()
}

// forget lets go of the keys of earlier plans.
func (k *keyPairs) forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.parsed = nil
}
