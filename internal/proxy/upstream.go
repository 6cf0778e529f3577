package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// connectAttempts is how many endpoints are tried while none can be connected to. Nothing has been
// sent by then, so this is safe for any request.
const connectAttempts = 3

var (
	errNoEndpoint     = errors.New("no healthy upstream")
	errUnsupportedTLS = errors.New("the DestinationRule asks for TLS settings that Clew does not act on")
)

// upstream is all that tells one kind of connection from another, and so the key of a pool.
type upstream struct {
	ip   netip.Addr
	name string // resolved if there is no ip
	port uint16
	// app is set for the workload's own.
	app        bool
	security   planv1.ClientTLS_Mode
	skipVerify bool
	serverName string
	// A connection is bound to the identities of both its ends, and to the service in its preamble.
	identities decide.Identities
	self       string
	service    string
}

// choice is where one attempt goes.
type choice struct {
	upstream
	workload plan.WorkloadID
}

// chooser picks the endpoints for the attempts of one request or connection.
type chooser struct {
	session *session
	engine  *decide.Engine
	// cluster is nil for the address that was dialled, as it is.
	cluster *decide.Cluster
	// authority is the request's, if there is a request.
	authority string

	failed   [connectAttempts]*decide.Endpoint
	attempts int
}

// next returns where to try now. It reports false when there is nowhere left.
func (c *chooser) next() (choice, bool) {
	dialled := c.session.hop.Destination
	balanced := c.cluster != nil && !c.cluster.KeepsAddress
	switch c.attempts++; {
	case balanced && c.attempts <= min(connectAttempts, len(c.cluster.Endpoints)):
		endpoint := c.leastLoaded()
		c.failed[c.attempts-1] = endpoint
		return c.choice(endpoint), true
	case balanced || c.attempts > 1:
		return choice{}, false
	case c.cluster != nil:
		endpoint := c.cluster.Dialled(dialled)
		return c.choice(&endpoint), true
	}
	return choice{upstream: upstream{ip: dialled.Addr(), port: dialled.Port(), app: c.session.hop.Side == decide.Arriving, security: planv1.ClientTLS_PLAIN}}, true
}

// leastLoaded draws two endpoints by weight, and takes the one with fewer requests under way.
func (c *chooser) leastLoaded() *decide.Endpoint {
	a, b := c.draw(), c.draw()
	if pool := &c.session.proxy.pool; a != b && pool.load(c.choice(b).upstream) < pool.load(c.choice(a).upstream) {
		return b
	}
	return a
}

// draw returns an endpoint that has not failed. There must be one.
func (c *chooser) draw() *decide.Endpoint {
	endpoints := c.cluster.Endpoints
	for i := c.cluster.Pick(rand.Uint64()); ; i = (i + 1) % len(endpoints) {
		if e := &endpoints[i]; e != c.failed[0] && e != c.failed[1] {
			return e
		}
	}
}

func (c *chooser) choice(e *decide.Endpoint) choice {
	to := upstream{ip: e.IP, port: e.Port, security: e.Security}
	if !e.IP.IsValid() {
		to.name = e.Name
	}
	switch e.Security {
	case planv1.ClientTLS_MESH:
		to.serverName, to.identities, to.self, to.service = e.ServerName, e.Identities, c.engine.Workload().Identity, c.cluster.Host
	case planv1.ClientTLS_SIMPLE:
		host, _ := hostname.SplitAuthority(c.authority)
		to.serverName, to.skipVerify = cmp.Or(e.ServerName, host, c.cluster.Host), c.cluster.TLS.SkipVerify
		to.identities = e.Identities
	default:
	}
	return choice{to, e.Workload}
}

// connect opens a connection, with any handshake done. A deadline other than the zero time may cut
// the mesh's connect timeout short.
func (p *Proxy) connect(engine *decide.Engine, to upstream, forHTTP bool, deadline time.Time) (*wire.Conn, error) {
	if to.security != planv1.ClientTLS_PLAIN && to.security != planv1.ClientTLS_MESH && to.security != planv1.ClientTLS_SIMPLE {
		return nil, errUnsupportedTLS
	}
	self := engine.Workload()
	if limit := time.Now().Add(self.Settings.GetConnectTimeout().AsDuration()); deadline.IsZero() || limit.Before(deadline) {
		deadline = limit
	}
	ctx, cancel := context.WithDeadline(p.ctx, deadline)
	defer cancel()
	socket, err := p.dial(ctx, to)
	if err != nil {
		return nil, err
	}
	conn := wire.New(socket)
	conn.AbortWith(p.ctx)
	secured := conn
	switch to.security {
	case planv1.ClientTLS_MESH:
		secured, err = p.startMesh(ctx, conn, to, newPreamble(self, to.service, forHTTP))
	case planv1.ClientTLS_SIMPLE:
		secured, err = p.startSimple(ctx, conn, to)
	default:
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return secured, nil
}

func (p *Proxy) dial(ctx context.Context, to upstream) (conn net.Conn, err error) {
	network := p.config.Network
	if to.app {
		return network.DialApp(ctx, netip.AddrPortFrom(to.ip, to.port))
	}
	addresses := []netip.Addr{to.ip}
	if to.name != "" {
		if addresses, err = network.Resolve(ctx, to.name); len(addresses) == 0 {
			return nil, cmp.Or(err, errNoEndpoint)
		}
	}
	for _, ip := range addresses {
		if conn, err = network.Dial(ctx, netip.AddrPortFrom(ip, to.port)); err == nil {
			break
		}
	}
	return conn, err
}
