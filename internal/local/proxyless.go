package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/plan"
)

// library is the gRPC of a command that runs a proxyless workload. That dials for itself and cannot
// reach a virtual address, so it is told of a port on 127.0.0.1 for each endpoint. Those pass bytes on:
// routing, TLS and policy are the library's own, as in a cluster.
type library struct {
	*instance
	// ports gives the pod's port for each local one. It is set before the command starts.
	ports map[uint16]uint16

	mu      sync.Mutex
	tunnels map[endpoint]net.Listener // nil once closed
}

type endpoint struct {
	host string
	port uint16
}

// supplyGRPC returns what the command's environment needs, and the function that undoes it all.
func (i *instance) supplyGRPC() (env []string, undo func(), err error) {
	a, m := i.app, i.app.mesh
	// Only this user can enter it, so being on this machine grants nothing.
	folder, err := os.MkdirTemp("", "clew-")
	if err != nil {
		return nil, nil, err
	}
	supply, err := m.agent.Supply(i.proxy, agent.Folders{Bootstrap: folder, Certificates: folder}, func(err error) { m.log.say("%s: %v", a.id, err) })
	if err != nil {
		os.RemoveAll(folder)
		return nil, nil, err
	}
	l := &library{instance: i, ports: map[uint16]uint16{}, tunnels: map[endpoint]net.Listener{}}
	for declared, local := range a.ports {
		l.ports[local] = declared
	}
	m.libraries.Store(a.id, l)
	select {
	case <-supply.Supplied():
	case <-a.ctx.Done():
	}
	env = []string{bootstrap.GRPCVariable + "=" + filepath.Join(folder, bootstrap.GRPCFile), bootstrap.GRPCSecurityVariable + "=true"}
	return env, func() {
		supply.Close()
		m.libraries.CompareAndDelete(a.id, l)
		l.close()
		os.RemoveAll(folder)
	}, nil
}

// libraries holds those that are running, by workload. It implements [grpcxds.Addresses].
type libraries struct{ sync.Map }

func (all *libraries) of(id plan.WorkloadID) *library {
	stored, _ := all.Load(id)
	l, _ := stored.(*library)
	return cmp.Or(l, new(library))
}

func (all *libraries) PodPort(id plan.WorkloadID, listening uint16) uint16 {
	return cmp.Or(all.of(id).ports[listening], listening)
}

func (all *libraries) Reach(from plan.WorkloadID, host string, port uint16) (netip.AddrPort, error) {
	l, to := all.of(from), endpoint{host, port}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tunnels == nil {
		return netip.AddrPort{}, fmt.Errorf("no command is running for %s", from)
	}
	if l.tunnels[to] == nil {
		listener, err := loopback.Listen(0)
		if err != nil {
			return netip.AddrPort{}, fmt.Errorf("opening a port for %s: %w", host, err)
		}
		l.tunnels[to] = listener
		l.app.mesh.accept(listener, func(conn net.Conn) { l.tunnel(conn, to) })
	}
	return loopback.Address(l.tunnels[to]), nil
}

func (l *library) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, listener := range l.tunnels {
		listener.Close()
	}
	l.tunnels = nil
}

// tunnel closes a connection that leads nowhere, which gRPC takes for an endpoint that is down.
func (l *library) tunnel(near net.Conn, to endpoint) {
	defer near.Close()
	ctx := l.app.mesh.ctx
	addresses, err := l.Resolve(ctx, to.host)
	if err != nil {
		return
	}
	far, err := l.Dial(ctx, netip.AddrPortFrom(addresses[0], to.port))
	if err != nil {
		return
	}
	// HTTP/2 never closes one direction alone.
	ctx, end := context.WithCancel(ctx)
	defer end()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // either way, it is over
			end()
		})
	}
	<-ctx.Done()
	near.Close()
	far.Close()
	copying.Wait()
}
