package proxy

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/proxyheader"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

func (p *Proxy) serveOutbound(engine *decide.Engine, conn *wire.Conn, from decide.Connection) {
	p.serveLeaving(engine, engine.Outbound(from.Destination, nil), conn, from)
}

// serveBound takes a connection that was made straight to a port which a Sidecar has the proxy open.
func (p *Proxy) serveBound(engine *decide.Engine, conn *wire.Conn, from decide.Connection) {
	if engine.Bound(from.Destination, true) != nil {
		p.serveInbound(engine, conn, from)
	} else if engine.Bound(from.Destination, false) != nil {
		listener := engine.Outbound(from.Destination, nil)
		// Whatever would go on to the address that was dialled must fail: that address is the proxy's own.
		from.Destination = netip.AddrPortFrom(netip.Addr{}, from.Destination.Port())
		p.serveLeaving(engine, listener, conn, from)
	}
}

func (p *Proxy) serveLeaving(engine *decide.Engine, listener *decide.Listener, conn *wire.Conn, from decide.Connection) {
	opening, ok := sniff(conn, listener.Sniff, engine)
	if !ok {
		return
	}
	handling := listener.Handle(opening.Opening, nil)
	s := &session{proxy: p, hop: decide.Hop{Connection: from, Side: decide.Leaving, Routing: handling.Routing}}
	s.serve(engine, conn, &handling)
}

// Intercept returns the handler of the requests that the app would send over one connection to
// destination, or nil if the sidecar would not treat that connection as HTTP. It lets a caller in
// this process, which has already parsed them, do without the connection.
func (p *Proxy) Intercept(source netip.Addr, destination netip.AddrPort) message.Handler {
	engine := p.engine.Load()
	if engine == nil || engine.IsGateway() {
		return nil
	}
	handling := engine.Outbound(destination, nil).Handle(decide.Opening{Speech: decide.HTTP}, nil)
	if !handling.HTTP {
		return nil
	}
	from := decide.Connection{Source: source, Destination: destination}
	return &session{proxy: p, hop: decide.Hop{Connection: from, Side: decide.Leaving, Routing: handling.Routing}}
}

func (p *Proxy) serveInbound(engine *decide.Engine, conn *wire.Conn, from decide.Connection) {
	inbound := engine.Inbound(from.Destination.Port())
	opening, ok := sniff(conn, inbound.Sniff(), engine)
	// Under STRICT every handshake is taken for the mesh's, and fails without the mesh's certificate.
	if opening.Speech == decide.TLS && (opening.isMeshs() || inbound.GetMode() == planv1.InboundPort_STRICT) {
		opening.Speech = decide.MeshTLS
	}
	if !ok {
		return
	}
	from.SNI = opening.SNI
	s := &session{proxy: p, hop: decide.Hop{Connection: from, Side: decide.Arriving}, service: inbound.GetService()}
	switch {
	case !inbound.Accepts(opening.Speech, nil):
		s.refused(0, inbound.GetModeOrigin(), nil)
	case opening.Speech == decide.MeshTLS:
		s.servePeer(engine, conn, opening, func(meshPeer) (decide.Inbound, bool) { return inbound, true })
	default:
		s.serveArriving(engine, conn, opening, inbound, opening.Speech == decide.HTTP)
	}
}

// servePeer completes the mesh's handshake, and serves the port that portOf then allows, if any.
func (s *session) servePeer(engine *decide.Engine, conn *wire.Conn, hello opening, portOf func(meshPeer) (decide.Inbound, bool)) {
	p := s.proxy
	// A caller sends its request as soon as its half of the handshake is done, so the debt starts here.
	p.owedFarewell.Add(1)
	settle := sync.OnceFunc(func() { p.owedFarewell.Add(-1) })
	conn.AtEnd(settle)
	if p.leaving.Err() != nil {
		return
	}
	peer, err := p.acceptMesh(conn, hello)
	if err != nil {
		s.refused(0, nil, err)
		return
	}
	s.identify(peer.identity, peer.preamble)
	s.hop.ClientCert = peer.describe(engine.Workload().Identity)
	inbound, ok := portOf(peer)
	if !ok {
		return
	}
	// A proxy that only relays bytes would hand a notice to its app.
	if peer.preamble.Http && inbound.IsHTTP(true) {
		s.proof = proofOf(peer.conn)
	}
	if s.proof == "" {
		settle()
	}
	s.serveArriving(engine, peer.conn, hello, inbound, peer.preamble.Http)
}

func (s *session) serveArriving(engine *decide.Engine, conn *wire.Conn, hello opening, inbound decide.Inbound, seemsHTTP bool) {
	handling := decide.Handling{EndTLS: inbound.GetTls(), HTTP: inbound.IsHTTP(seemsHTTP), Stream: decide.Decision{Outcome: decide.Passthrough}}
	s.serveInside(engine, conn, hello, &handling)
}

func (p *Proxy) serveEdge(engine *decide.Engine, conn *wire.Conn, from decide.Connection) {
	s := &session{proxy: p, hop: decide.Hop{Connection: from, Side: decide.Edge, Topology: engine.Workload().Topology}}
	if s.hop.Topology.GetProxyProtocol() && !s.readRelayed(conn) {
		return
	}
	listener := engine.Gateway(from.Destination)
	opening, ok := sniff(conn, listener.Sniff, engine)
	if !ok {
		return
	}
	if opening.isMeshs() {
		opening.Speech = decide.MeshTLS
	}
	handling := listener.Handle(opening.Opening, nil)
	s.hop.SNI, s.hop.Routing = opening.SNI, handling.Routing
	s.serveInside(engine, conn, opening, &handling)
}

// serveInside is serve for a connection whose TLS may have to be ended first.
func (s *session) serveInside(engine *decide.Engine, conn *wire.Conn, hello opening, handling *decide.Handling) {
	if handling.EndTLS != nil {
		if conn = s.endTLS(engine, conn, hello, handling); conn == nil {
			return
		}
	}
	s.serve(engine, conn, handling)
}

// isMeshs reports whether a handshake says that it comes from one of the mesh's proxies.
func (o opening) isMeshs() bool { return o.offers(clewALPN, istioALPN, istioHTTP1ALPN, istioHTTP2ALPN) }

// readRelayed takes the header of the PROXY protocol off a connection, and reports whether it had one.
func (s *session) readRelayed(conn *wire.Conn) bool {
	conn.ReadBy(time.Now().Add(handshakeTimeout))
	for err := conn.Await(); err == nil; err = conn.Fill() {
		client, length, err := proxyheader.Parse(conn.Buffered())
		if errors.Is(err, proxyheader.ErrIncomplete) {
			continue
		} else if err != nil {
			s.refused(0, nil, err)
			return false
		}
		conn.Discard(length)
		conn.ReadBy(time.Time{})
		s.hop.Relayed = client
		return true
	}
	return false
}

func (s *session) serve(engine *decide.Engine, conn *wire.Conn, handling *decide.Handling) {
	if handling.HTTP {
		s.serveHTTP(conn)
	} else {
		s.serveStream(engine, conn, handling)
	}
}
