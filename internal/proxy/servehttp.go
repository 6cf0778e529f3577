package proxy

import (
	"crypto/tls"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/http2"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// headSlack is for the headers that proxies add, so that a request which the first took is not
// refused by the second.
const headSlack = 4 << 10

func (s *session) serveHTTP(conn *wire.Conn) {
	s.notePort(conn)
	if secured, ok := conn.Conn.(*tls.Conn); ok && s.hop.Side == decide.Edge {
		if s.hop.TLS = new(secured.ConnectionState()); s.hop.TLS.NegotiatedProtocol == http2ALPN {
			s.serveHTTP2(conn)
			return
		}
	}
	server := http1.Server{Handler: s, HTTP2: s.serveHTTP2, Closing: s.draining, Refused: func(err *http1.SyntaxError) { s.refused(err.Status, nil, err) }}
	if s.caller != nil {
		server.MaxHead = http1.MaxHead + headSlack
	}
	if s.proof != "" {
		server.Farewell = &http1.Farewell{When: s.proxy.leaving, Response: s.proof.notice(farewellStatus)}
	}
	server.Serve(conn)
}

func (s *session) serveHTTP2(conn *wire.Conn) {
	// The last responses may still be queued when no request is under way, and GOAWAY is owed too.
	s.proxy.owedFarewell.Add(1)
	defer s.proxy.owedFarewell.Add(-1)
	server := http2.Server{
		NewHandler: func() message.Handler { return s.sibling() },
		Closing:    s.draining,
		Leaving:    s.proxy.leaving,
		Refused:    func(status int, cause error) { s.refused(status, nil, cause) },
	}
	if s.caller != nil {
		server.MaxHead = http2.MaxHead + headSlack
	}
	server.Serve(conn)
}

func (s *session) draining() bool {
	if s.hop.Side == decide.Leaving {
		return s.proxy.drainingApp.Load()
	}
	return s.proxy.drainingCallers.Load()
}

// offeredProtocols returns the ALPN of a gateway's server that ends TLS for HTTP.
func offeredProtocols() []string { return []string{http2ALPN, http1ALPN} }
