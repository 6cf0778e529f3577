package local

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/door"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// serveDoor serves one connection to the workload's HTTP proxy.
func (p *pod) serveDoor(socket net.Conn) {
	conn := wire.New(socket)
	conn.AbortWith(p.ctx)
	defer conn.Close()
	door.Server{
		Find:    p.findPath,
		Usage:   "this is an HTTP proxy for " + string(p.id) + ": use it as in curl -x " + p.door.Addr().String() + " http://SERVICE:PORT/",
		Refused: func(err *http1.SyntaxError) { p.mesh.log.say("a request as %s got %d: %v", p.id, err.Status, err) },
	}.Serve(p.ctx, conn)
}

// findPath returns one that holds for as long as the cluster and the instance stay the same.
func (p *pod) findPath(ctx context.Context, host string, port uint16) (door.Path, error) {
	cluster, instance := p.mesh.network.Cluster(), p.instance.Load()
	addresses, err := instance.Resolve(ctx, host)
	if err != nil {
		return door.Path{}, err
	}
	address := netip.AddrPortFrom(addresses[rand.N(len(addresses))], port)
	path := door.Path{
		Stale: func() bool { return p.mesh.network.Cluster() != cluster || p.instance.Load() != instance },
		Dial:  func(ctx context.Context) (net.Conn, error) { return instance.DialAsApp(ctx, address) },
	}
	if instance.proxy != nil && !instance.app.proxyless {
		path.Sidecar = instance.proxy.Intercept(instance.IP(), address)
	} else {
		path.Observe = p.observeBare
	}
	return path, nil
}

// observeBare logs a request of a workload that has no sidecar to tell of it.
func (p *pod) observeBare(record *telemetry.Record) {
	namespace, name := p.id.Split()
	record.Self, record.Hop = &planv1.Workload{Namespace: namespace, Name: name}, &decide.Hop{}
	p.mesh.log.Observe(record)
}
