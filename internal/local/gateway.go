package local

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// entrance is a local port that leads to a port of a gateway, as its load balancer would.
type entrance struct {
	listener net.Listener
	target   atomic.Uint32
}

// exposedPort is a port of a gateway's Service at which a server listens.
type exposedPort struct{ service, target uint32 }

// gateways returns the mesh's gateways, the ingress gateway first.
func (m *Mesh) gateways() []*pod {
	gateways := slices.DeleteFunc(slices.Collect(maps.Values(m.pods)), func(p *pod) bool { return p.workload.Spec.Proxy != config.GatewayProxy })
	rank := func(p *pod) int {
		return slices.Index([]bool{p.id == virtual.IngressGateway, strings.Contains(string(p.id), "ingress"), !strings.Contains(string(p.id), "egress"), true}, true)
	}
	slices.SortFunc(gateways, func(a, b *pod) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.id, b.id)) })
	return gateways
}

// exposedPorts lists a gateway's ports in the order of its servers. One that no Service leads to goes
// by its own number.
func exposedPorts(cluster *virtual.Cluster, set plan.Set, p *pod) (exposed []exposedPort) {
	targets := cluster.ServicePorts(p.workload)
	for _, listener := range set.Workload(p.id).GetListeners() {
		before := len(exposed)
		for _, port := range slices.Sorted(maps.Keys(targets)) {
			if targets[port] == listener.Port {
				exposed = append(exposed, exposedPort{port, listener.Port})
			}
		}
		if len(exposed) == before && targets[listener.Port] == 0 {
			exposed = append(exposed, exposedPort{listener.Port, listener.Port})
		}
	}
	return exposed
}

// openGateways gives each port of each gateway a local one. Those that are open keep their number.
func (m *Mesh) openGateways(cluster *virtual.Cluster, set plan.Set, removed []*pod) error {
	exposed := map[*pod][]exposedPort{}
	for _, p := range m.gateways() {
		exposed[p] = exposedPorts(cluster, set, p)
	}
	chosen := m.options.Port
	for _, p := range slices.AppendSeq(slices.Clip(removed), maps.Values(m.pods)) {
		for port, e := range p.entrances {
			if !slices.ContainsFunc(exposed[p], func(e exposedPort) bool { return e.service == port }) {
				e.listener.Close()
				delete(p.entrances, port)
			} else if loopback.Address(e.listener).Port() == chosen {
				chosen = 0
			}
		}
	}
	var errs []error
	for _, p := range m.gateways() {
		for _, port := range exposed[p] {
			if e := p.entrances[port.service]; e != nil {
				e.target.Store(port.target)
				continue
			}
			errs = append(errs, p.openEntrance(port, chosen))
			chosen = 0
		}
	}
	return errors.Join(errs...)
}

// checkAttached refuses a server that is one of the mesh's own gateways: each request would go round for ever.
func (m *Mesh) checkAttached() error {
	for _, gateway := range m.Addresses().Gateways {
		for _, own := range gateway.Ports {
			for id, address := range m.options.Attach {
				host, port, _ := net.SplitHostPort(address)
				if port == fmt.Sprint(own.Port()) && slices.Contains([]string{"", "localhost", "127.0.0.1", "0.0.0.0"}, host) {
					return fmt.Errorf("--attach %s=%s is the gateway's own port; choose another for the gateway with --port", id, address)
				}
			}
		}
	}
	return nil
}

func (p *pod) openEntrance(port exposedPort, local uint16) error {
	listener, err := loopback.Listen(local)
	if err != nil {
		if failed, ok := errors.AsType[*net.OpError](err); ok && local != 0 {
			err = fmt.Errorf("%w; choose another with --port, or any free one with --port 0", cmp.Or(errors.Unwrap(failed.Err), failed.Err))
		}
		return fmt.Errorf("cannot listen on port %d of 127.0.0.1 for the gateway %s: %w", local, p.id, err)
	}
	e := &entrance{listener: listener}
	e.target.Store(port.target)
	p.entrances[port.service] = e
	p.mesh.accept(listener, func(conn net.Conn) {
		if p.instance.Load().Arrive(conn, uint16(e.target.Load())) != nil {
			conn.Close()
		}
	})
	return nil
}
