package local

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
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
	app             *app
	door            net.Listener
	entrances       map[uint32]*entrance // by the port of a gateway's Service
	metrics         *telemetry.Metrics
	metricsListener net.Listener
	metricsServer   *http.Server
}

// instance is a pod's place in the network, and its proxy. A new address or kind of proxy needs a new one.
type instance struct {
	*loopback.Pod
	proxy *agent.Workload // nil for none
}

func (m *Mesh) newPod(id plan.WorkloadID) (p *pod, err error) {
	p = &pod{mesh: m, id: id, metrics: telemetry.NewMetrics(), entrances: map[uint32]*entrance{}}
	if p.door, err = loopback.Listen(0); err != nil {
		return nil, err
	}
	if p.metricsListener, err = loopback.Listen(0); err != nil {
		p.door.Close()
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(m.ctx)
	p.app = &app{pod: p}
	p.metricsServer = &http.Server{Handler: p.metrics.Handler(), ReadHeaderTimeout: time.Minute}
	m.running.Go(func() { _ = p.metricsServer.Serve(p.metricsListener) }) // ends with Close
	return p, nil
}

// place puts the pod into the network as the workload describes it.
func (p *pod) place(w *config.Workload) {
	m, last := p.mesh, p.workload
	if p.workload = w; last != nil && last.Spec.Address == w.Spec.Address && last.Spec.Proxy == w.Spec.Proxy {
		return
	}
	m.agent.Remove(p.id)
	next := &instance{Pod: m.network.AddPod(w, p.app)}
	if w.Spec.Proxy != config.NoProxy {
		next.proxy = m.agent.Add(p.id, proxy.Config{Network: next.Pod, Observers: []telemetry.Observer{p.metrics, m.log}})
	}
	if old := p.instance.Swap(next); old != nil {
		m.running.Go(func() { old.drain(m.ctx) })
	} else {
		m.accept(p.door, p.serveDoor)
	}
}

func (p *pod) awaitProxy(ctx context.Context) error {
	if proxy := p.instance.Load().proxy; proxy != nil {
		return proxy.AwaitStart(ctx)
	}
	return nil
}

// drain lets what is under way finish, unless ctx ends first.
func (i *instance) drain(ctx context.Context) {
	select {
	case <-time.After(settleTime):
	case <-ctx.Done():
	}
	i.Remove()
	if i.proxy != nil {
		ctx, cancel := context.WithTimeout(ctx, drainTime)
		defer cancel()
		i.proxy.Shutdown(ctx)
	}
}

func (p *pod) close() {
	p.door.Close()
	p.metricsServer.Close()
	for _, entrance := range p.entrances {
		entrance.listener.Close()
	}
	p.instance.Load().drain(p.mesh.ctx)
	p.stop()
	p.app.stopProcess()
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
