package proxy

import (
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// headSlack is for the headers that proxies add, so that a request which the first took is not
// refused by the second.
const headSlack = 4 << 10

func (s *session) serveHTTP(conn *wire.Conn) {
	server := http1.Server{Handler: s, Closing: s.draining, Refused: func(err *http1.SyntaxError) { s.refused(err.Status, nil, err) }}
	if s.caller != nil {
		server.MaxHead = http1.MaxHead + headSlack
	}
	if s.proof != "" {
		server.Farewell = &http1.Farewell{When: s.proxy.leaving, Response: s.proof.notice(farewellStatus)}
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
func offeredProtocols() []string { return []string{http1ALPN} }
