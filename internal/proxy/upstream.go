package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net"
	"net/netip"
	"time"
	"unique"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

var (
	errNoEndpoint     = errors.New("no healthy upstream")
	errUnsupportedTLS = errors.New("the DestinationRule asks for TLS settings that Clew does not act on")
)

// upstream is all that tells one kind of connection from another, and so the key of a pool.
type upstream struct {
	ip   netip.Addr
	name string // resolved if there is no ip
	port uint16
	// sidecarPort, unless it is 0, is dialled in place of port, which the preamble then names.
	sidecarPort uint16
	// app is set for the workload's own.
	app bool
	// caller is the address that the app is to see, where the network can show it that.
	caller     netip.Addr
	security   planv1.ClientTLS_Mode
	skipVerify bool
	serverName string
	// A connection is bound to the identities of both its ends, and to the service in its preamble.
	identities decide.Identities
	self       string
	service    string
	via        decide.Via
	// Both are the zero handle unless a DestinationRule says otherwise. proxyHeader is sent first.
	dialling    unique.Handle[decide.Dialling]
	proxyHeader unique.Handle[string]
}

var hashSeed = maphash.MakeSeed()

// hash covers only the parts that have many values, which is far quicker than a map's hash of them all.
func (u *upstream) hash() uint64 {
	var parts struct {
		ip, caller [16]byte
		port       uint16
	}
	parts.ip, parts.caller, parts.port = u.ip.As16(), u.caller.As16(), u.port
	hash := maphash.Comparable(hashSeed, parts)
	if header := held(u.proxyHeader); u.name != "" || header != "" || u.security == planv1.ClientTLS_SIMPLE {
		hash ^= maphash.Comparable(hashSeed, [...]string{u.name, header, u.serverName})
	}
	return hash
}

// held returns the value of a handle, which may be the zero one.
func held[T comparable](handle unique.Handle[T]) (value T) {
	if handle != (unique.Handle[T]{}) {
		value = handle.Value()
	}
	return value
}

// connect opens a connection, with any handshake done. A deadline other than the zero time may cut
// the connect timeout short.
func (p *Proxy) connect(engine *decide.Engine, to upstream, use usage, deadline time.Time) (*wire.Conn, error) {
	if to.security != planv1.ClientTLS_PLAIN && to.security != planv1.ClientTLS_MESH && to.security != planv1.ClientTLS_SIMPLE {
		return nil, errUnsupportedTLS
	}
	self, dialling := engine.Workload(), held(to.dialling)
	var outside *tls.Config
	if to.security == planv1.ClientTLS_SIMPLE {
		var err error
		if outside, err = p.outsideTLS(to, dialling.Credential, use.protocols()); err != nil {
			return nil, fmt.Errorf("TLS: %w", err)
		}
	}
	if limit := time.Now().Add(cmp.Or(dialling.ConnectTimeout, self.Settings.GetConnectTimeout().AsDuration())); deadline.IsZero() || limit.Before(deadline) {
		deadline = limit
	}
	ctx, cancel := context.WithDeadline(p.ctx, deadline)
	defer cancel()
	socket, err := p.dial(ctx, to)
	if err != nil {
		return nil, err
	}
	if !to.app {
		if err := prepareSocket(socket, dialling.Probes.Over(self.Client.GetProbes()), held(to.proxyHeader)); err != nil {
			socket.Close()
			return nil, err
		}
	}
	conn := wire.New(socket)
	conn.AbortWith(p.ctx)
	conn.ChargeTo(p.budget)
	secured := conn
	switch to.security {
	case planv1.ClientTLS_MESH:
		secured, err = p.startMesh(ctx, conn, to, self, use)
	case planv1.ClientTLS_SIMPLE:
		session := tls.Client(conn, outside)
		secured, err = conn.Secure(session), session.HandshakeContext(ctx)
	default:
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return secured, nil
}

func prepareSocket(socket net.Conn, probes decide.Probes, proxyHeader string) (err error) {
	if tcp, ok := socket.(interface {
		SetKeepAliveConfig(net.KeepAliveConfig) error
	}); ok && probes.Enabled {
		// A negative value leaves the socket's own. A system that lacks one of these still gives a good connection.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{
			Enable: true, Idle: cmp.Or(probes.Idle, -1), Interval: cmp.Or(probes.Interval, -1), Count: cmp.Or(probes.Count, -1),
		})
	}
	if proxyHeader != "" {
		_, err = io.WriteString(socket, proxyHeader)
	}
	return err
}
