package proxy

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	// briefSniff is what a caller in plain text waits on a PERMISSIVE TCP port, if the server speaks first.
	briefSniff       = 500 * time.Millisecond
	handshakeTimeout = 15 * time.Second
	maxClientHello   = 64 << 10
)

// opening is how a connection begins, with what only the handshake needs.
type opening struct {
	decide.Opening
	alpn []string
}

// sniff looks at a connection's first bytes, and leaves them to be read. It reports false if the
// connection is to be closed.
func sniff(conn *wire.Conn, how decide.Sniff, engine *decide.Engine) (opening, bool) {
	wait := http1.IdleTimeout
	switch how {
	case decide.NoSniff:
		return opening{}, true
	case decide.SniffBriefly:
		wait = briefSniff
	case decide.SniffBounded:
		wait = engine.Workload().Settings.GetSniffTimeout().AsDuration()
	case decide.SniffHandshake:
		wait = handshakeTimeout
	case decide.SniffPatiently:
	}
	silenceIsTCP := how == decide.SniffBriefly || how == decide.SniffBounded
	conn.ReadBy(time.Now().Add(wait))
	if err := conn.Await(); err != nil {
		// A client that only listens may have closed its half already.
		return opening{}, silenceIsTCP && !errors.Is(err, net.ErrClosed)
	}
	const handshakeRecord = 0x16
	if conn.Buffered()[0] == handshakeRecord {
		conn.ReadBy(time.Now().Add(handshakeTimeout))
		return clientHello(conn), true
	}
	for how != decide.SniffBriefly && how != decide.SniffHandshake {
		isHTTP, undecided := http1.Looks(conn.Buffered())
		if undecided {
			// Where HTTP is expected, what stops halfway through a request line is broken HTTP.
			if isHTTP = !silenceIsTCP; conn.Fill() == nil {
				continue
			}
		}
		if isHTTP {
			return opening{Opening: decide.Opening{Speech: decide.HTTP}}, true
		}
		break
	}
	return opening{}, true
}

var errSeenEnough = errors.New("the ClientHello has been read")

// clientHello has crypto/tls parse the hello, on a view of the connection that consumes and sends nothing.
func clientHello(conn *wire.Conn) (o opening) {
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		o = opening{decide.Opening{Speech: decide.TLS, SNI: hello.ServerName}, hello.SupportedProtos}
		return nil, errSeenEnough
	}}
	_ = tls.Server(&peeker{Conn: conn}, config).Handshake() // always fails; o says how far it got
	return o
}

func (o opening) offers(protocols ...string) bool {
	return slices.ContainsFunc(protocols, func(protocol string) bool { return slices.Contains(o.alpn, protocol) })
}

type peeker struct {
	*wire.Conn
	offset int
}

func (p *peeker) Read(b []byte) (int, error) {
	if p.offset >= maxClientHello {
		return 0, errSeenEnough
	}
	if p.offset == len(p.Buffered()) {
		if err := p.Fill(); err != nil {
			return 0, err
		}
	}
	n := copy(b, p.Buffered()[p.offset:])
	p.offset += n
	return n, nil
}

func (*peeker) Write([]byte) (int, error) { return 0, errSeenEnough }
