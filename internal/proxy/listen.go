package proxy

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const relistenInterval = time.Second

// ErrNoPlan is why a proxy is not ready before its first update.
var ErrNoPlan = errors.New("the proxy has no plan or no certificate yet")

var errShutDown = errors.New("the proxy has been shut down")

// ListenError is a port that cannot be opened.
type ListenError struct {
	Port uint16
	Err  error
}

func (e *ListenError) Error() string { return fmt.Sprintf("listening on port %d: %v", e.Port, e.Err) }

func (e *ListenError) Unwrap() error { return e.Err }

// Ready returns what keeps the proxy from serving, or nil. A sidecar needs all of its ports. A
// gateway does without those that it cannot open, so that one bad server does not take out the rest.
func (p *Proxy) Ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch engine := p.engine.Load(); {
	case p.listeners == nil:
		return errShutDown
	case engine == nil:
		return ErrNoPlan
	case engine.IsGateway():
		return nil
	}
	return p.listenErr
}

// listen opens the ports of the current plan, and closes all others. The caller holds p.mu.
func (p *Proxy) listen() error {
	ports := []uint16{bootstrap.OutboundPort, bootstrap.InboundPort}
	if engine := p.engine.Load(); p.config.Idle {
		ports = nil
	} else if engine.IsGateway() {
		ports = nil
		for _, listener := range engine.Workload().Listeners {
			ports = append(ports, uint16(listener.Port))
		}
	} else {
		for _, bound := range engine.Workload().BoundPorts {
			if !bound.Captured {
				ports = append(ports, uint16(bound.Number))
			}
		}
	}
	if p.listenOn(ports); p.listenErr != nil {
		p.relisten = time.AfterFunc(relistenInterval, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.listenErr != nil {
				_ = p.listen() // Ready tells
			}
		})
	}
	return p.listenErr
}

func (p *Proxy) listenOn(ports []uint16) {
	if p.relisten != nil {
		p.relisten.Stop()
	}
	maps.DeleteFunc(p.listeners, func(port uint16, listener Listener) bool {
		if slices.Contains(ports, port) {
			return false
		}
		listener.Close()
		return true
	})
	var errs []error
	for _, port := range ports {
		if p.listeners[port] != nil {
			continue
		}
		listener, err := p.config.Network.Listen(port)
		if err != nil {
			errs = append(errs, &ListenError{port, err})
			continue
		}
		p.listeners[port] = listener
		p.running.Go(func() { p.accept(listener, port) })
	}
	p.listenErr = errors.Join(errs...)
}

func (p *Proxy) accept(listener Listener, port uint16) {
	for {
		accepted, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, most likely, which passes
			continue
		}
		from := decide.Connection{Source: accepted.Source.Addr(), Destination: accepted.Destination}
		if !p.takeConnection(port, from) {
			accepted.Conn.Close()
			continue
		}
		conn := wire.New(accepted.Conn)
		conn.AbortWith(p.ctx)
		conn.ChargeTo(p.budget)
		p.running.Add(1)
		conn.AtEnd(func() {
			p.load.connections(port).Add(-1)
			p.running.Done()
		})
		conn.Tend(func() { p.serveAccepted(conn, port, from) })
	}
}

func (p *Proxy) serveAccepted(conn *wire.Conn, port uint16, from decide.Connection) {
	switch engine := p.engine.Load(); {
	case engine.IsGateway():
		p.serveEdge(engine, conn, from)
	case port == bootstrap.InboundPort && p.config.Explicit:
		p.serveDirect(engine, conn, from)
	case port == bootstrap.OutboundPort && p.config.Explicit:
		p.serveDoor(conn, from.Source)
	case port == bootstrap.InboundPort:
		p.serveInbound(engine, conn, from)
	case port == bootstrap.OutboundPort:
		p.serveOutbound(engine, conn, from)
	default:
		p.serveBound(engine, conn, from)
	}
}
