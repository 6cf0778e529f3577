package proxy

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	// clewALPN says that the connection starts with a preamble.
	clewALPN = "clew/1"
	// By these, Istio's sidecars know the mesh's handshake from an app's own.
	istioALPN      = "istio"
	istioHTTP1ALPN = "istio-http/1.1"
	istioHTTP2ALPN = "istio-h2"
	http1ALPN      = "http/1.1"
	http2ALPN      = "h2"
)

// usage is what the proxy will speak on a connection that it opens.
type usage uint8

const (
	asBytes usage = iota
	asHTTP1
	asHTTP2
)

// protocols returns the ALPN to offer to a server outside the mesh.
func (u usage) protocols() []string {
	if u == asHTTP2 {
		return []string{http2ALPN}
	}
	return nil
}

// meshProtocols returns the ALPN to offer to another proxy, which may be Istio's.
func (u usage) meshProtocols() []string {
	switch u {
	case asHTTP1:
		return []string{clewALPN, istioHTTP1ALPN, istioALPN, http1ALPN}
	case asHTTP2:
		return []string{clewALPN, istioHTTP2ALPN, istioALPN, http2ALPN}
	default:
		return []string{clewALPN, istioALPN}
	}
}

// meshPeer is a caller that has completed the mesh's handshake.
type meshPeer struct {
	conn        *wire.Conn
	identity    string
	certificate *x509.Certificate
	preamble    *planv1.Preamble
}

// describe returns the peer's entry in x-forwarded-client-cert.
func (m meshPeer) describe(self string) string {
	return fmt.Sprintf("By=%s;Hash=%x;Subject=%q;URI=%s", self, sha256.Sum256(m.certificate.Raw), m.certificate.Subject.String(), m.identity)
}

func (p *Proxy) acceptMesh(conn *wire.Conn, hello opening) (meshPeer, error) {
	config := tlsconfig.MTLSServerConfig(p.config.Credentials, p.trust(), tlsconfig.AuthorizeAny())
	// A resumed session would skip the check of the peer's certificate.
	config.SessionTicketsDisabled = true
	config.DynamicRecordSizingDisabled = true
	for _, protocol := range []string{clewALPN, http2ALPN, http1ALPN} {
		if hello.offers(protocol) {
			config.NextProtos = append(config.NextProtos, protocol)
		}
	}
	session := tls.Server(conn, config)
	conn.ReadBy(time.Now().Add(handshakeTimeout))
	if err := session.Handshake(); err != nil {
		return meshPeer{}, err
	}
	state := session.ConnectionState()
	leaf := state.PeerCertificates[0] // verified to be there, with one URI
	peer := meshPeer{conn.Secure(session), leaf.URIs[0].String(), leaf, &planv1.Preamble{Http: hello.offers(istioHTTP1ALPN, istioHTTP2ALPN)}}
	var err error
	if state.NegotiatedProtocol == clewALPN {
		peer.preamble, err = readPreamble(session)
	}
	return peer, err
}

// A preamble is sent as its length in two bytes, then its protobuf.
func writePreamble(w io.Writer, preamble *planv1.Preamble) error {
	encoded, err := proto.Marshal(preamble)
	if err != nil {
		return err
	}
	if len(encoded) > math.MaxUint16 {
		return errors.New("the preamble is too long")
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(encoded))), encoded...))
	return err
}

func readPreamble(r io.Reader) (*planv1.Preamble, error) {
	var length [2]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	encoded := make([]byte, binary.BigEndian.Uint16(length[:]))
	if _, err := io.ReadFull(r, encoded); err != nil {
		return nil, err
	}
	preamble := new(planv1.Preamble)
	return preamble, proto.Unmarshal(encoded, preamble)
}

// startMesh runs the mesh's handshake with a server that must prove an identity which to expects.
func (p *Proxy) startMesh(ctx context.Context, conn *wire.Conn, to upstream, self *planv1.Workload, use usage) (*wire.Conn, error) {
	preamble := &planv1.Preamble{Workload: self.Name, Labels: telemetry.Introduction(self), Service: to.service, Http: use != asBytes}
	preamble.ViaNamespace, preamble.ViaService = to.via.Service.Namespace, to.via.Service.Host
	preamble.ViaPort, preamble.ViaAddress = uint32(to.via.Port), to.via.Address
	if to.sidecarPort != 0 {
		preamble.Port = uint32(to.port)
	}
	trust := p.trust()
	config := tlsconfig.MTLSClientConfig(p.config.Credentials, trust, func(id spiffeid.ID, _ [][]*x509.Certificate) error {
		if !trust.allows(to.identities, id) {
			return fmt.Errorf("the server is %s, not %s", id, to.identities)
		}
		return nil
	})
	config.ServerName, config.NextProtos, config.DynamicRecordSizingDisabled = to.serverName, use.meshProtocols(), true
	session := tls.Client(conn, config)
	err := session.HandshakeContext(ctx)
	if err == nil && session.ConnectionState().NegotiatedProtocol == clewALPN {
		err = writePreamble(session, preamble)
	}
	return conn.Secure(session), err
}
