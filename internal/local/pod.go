package local

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/metrics"
	"github.com/clewmesh/clew/internal/virtual"
)

const (
	// A pod that is taken away still answers for settleTime, for requests that were already routed to
	// it, and then has drainTime to finish them.
	settleTime = time.Second
	drainTime  = 30 * time.Second
)

// pod is a workload as it runs here. Its local addresses last for as long as its name does.
type pod struct {
	mesh     *Mesh
	id       plan.WorkloadID
	workload *config.Workload
	// ctx ends the pod's connections.
	ctx  context.Context
	stop context.CancelFunc

	instance        atomic.Pointer[instance]
	door            net.Listener
	entrances       map[uint32]*entrance // by the port of a gateway's Service
	metrics         *metrics.Metrics
	metricsListener net.Listener
	metricsServer   *http.Server
}

// instance is one life of a pod: its place in the network, its proxy and its app. Another address,
// kind of proxy or command needs a new one, which takes over while the old one drains.
type instance struct {
	*loopback.Pod
	kind  config.Proxy
	proxy *agent.Workload // nil for none
	app   *app
}

// Resolve looks a name up as the app would: at its sidecar first, if that captures DNS.
func (i *instance) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if i.proxy != nil && i.proxy.CapturesDNS() {
		namespace, _ := i.app.id.Split()
		found := i.app.mesh.network.Cluster().Resolve(namespace, host)
		if addresses := i.proxy.Lookup(string(found.Name)); len(found.Addresses) == 0 && len(addresses) > 0 {
			return addresses, nil
		}
	}
	return i.Pod.Resolve(ctx, host)
}

func (m *Mesh) newPod(id plan.WorkloadID) (p *pod, err error) {
	p = &pod{mesh: m, id: id, metrics: metrics.New(), entrances: map[uint32]*entrance{}}
	if p.door, err = loopback.Listen(0); err != nil {
		return nil, err
	}
	if p.metricsListener, err = loopback.Listen(0); err != nil {
		p.door.Close()
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(m.ctx)
	p.metricsServer = &http.Server{Handler: p.metrics.Handler(), ReadHeaderTimeout: time.Minute}
	m.running.Go(func() { _ = p.metricsServer.Serve(p.metricsListener) }) // ends with Close
	return p, nil
}

// place makes the pod what the workload describes, and adds what that takes to change.
func (p *pod) place(w *config.Workload, cluster *virtual.Cluster, change *rollout) {
	m, old, app := p.mesh, p.instance.Load(), p.newApp(w, cluster)
	if p.workload = w; old != nil && old.IP() == w.Spec.IP() && old.kind == w.Spec.Proxy && old.app.serves(app) {
		return
	}
	m.agent.Remove(p.id)
	app.ctx, app.stop = context.WithCancel(m.ctx)
	wired := w
	if app.proxyless {
		wired = config.Edit(w, func(spec *config.WorkloadSpec) { spec.Proxy = config.NoProxy })
	}
	next := &instance{Pod: m.network.AddPod(wired, app), kind: w.Spec.Proxy, app: app}
	if next.kind != config.NoProxy {
		next.proxy = m.agent.Add(p.id, proxy.Config{
			Network: next.Pod, Metrics: p.metrics, Observers: []telemetry.Observer{m.log, p.accessLog()},
			Report: p.report, Idle: app.proxyless,
		})
	}
	change.added = append(change.added, next)
	if p.instance.Store(next); old != nil {
		change.replaced = append(change.replaced, old)
	} else {
		m.accept(p.door, p.serveDoor)
	}
}

// report tells of a collector's failure, unless that is only the end of the mesh.
func (p *pod) report(err error) {
	if p.mesh.ctx.Err() == nil {
		p.mesh.log.say("%s %v", p.id, err)
	}
}

// retire lets what is under way finish, unless the whole mesh is ending.
func (i *instance) retire() {
	ctx, cancel := context.WithTimeout(i.app.mesh.ctx, settleTime+drainTime)
	defer cancel()
	if i.proxy != nil {
		i.proxy.Drain()
	}
	select {
	case <-time.After(settleTime):
	case <-ctx.Done():
	}
	if i.Remove(); i.proxy != nil {
		i.proxy.Shutdown(ctx)
	}
	i.app.stop()
}

func (p *pod) close() {
	p.door.Close()
	p.metricsServer.Close()
	for _, entrance := range p.entrances {
		entrance.listener.Close()
	}
	p.instance.Load().retire()
	p.stop()
}

// accept serves a listener's connections in the background until it is closed.
func (m *Mesh) accept(listener net.Listener, serve func(net.Conn)) {
	m.running.Go(func() {
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(10 * time.Millisecond) // out of descriptors, most likely, which passes
			default:
				m.running.Go(func() { serve(conn) })
			}
		}
	})
}
