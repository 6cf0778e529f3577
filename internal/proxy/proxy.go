// Package proxy carries one workload's traffic, as its sidecar or as a gateway. What to do with a
// connection or a request is always asked of package decide.
package proxy

import (
	"context"
	"crypto/x509"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/balance"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/accesslog"
	"github.com/clewmesh/clew/internal/proxy/telemetry/export"
	"github.com/clewmesh/clew/internal/proxy/telemetry/metrics"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// Credentials give the workload's current certificate, and the roots to trust.
type Credentials interface {
	x509svid.Source
	x509bundle.Source
}

// Config is what a proxy is built from.
type Config struct {
	Network     Network
	Credentials Credentials
	// Metrics counts the traffic. It may be nil where nobody reads the counts.
	Metrics *metrics.Metrics
	// Observers are told of every request and connection once it has ended.
	Observers []telemetry.Observer
	// Report is told, now and then, why a collector has not got what was sent to it. It may be nil.
	Report func(error)
	// Getenv reads the proxy's environment, for the tags of spans. nil means that it has none.
	Getenv func(name string) string
	// OutsideRoots verify servers outside the mesh. nil means the system's.
	OutsideRoots *x509.CertPool
	// Explicit is for a sidecar to which nothing is redirected. Its outbound port is then an HTTP proxy,
	// which Network must open to the app alone, and other proxies call its inbound port.
	Explicit bool
	// Idle has it open no port. It is for an app whose gRPC does a sidecar's work.
	Idle   bool
	Limits Limits
}

// Proxy serves one workload. It is safe for concurrent use.
type Proxy struct {
	config Config
	engine atomic.Pointer[decide.Engine]
	pool   pool
	// callers is the network, if it is one of those.
	callers CallerDialer
	load    load
	budget  *wire.Budget
	// These keep what must outlast a version of the plan.
	balancers   balance.Set
	authorizers authorizers
	limiter     limiter
	mirrors     mirrorLoad
	tracers     tracers
	exporters   *export.Group

	// ctx ends every connection.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// leaving ends when the proxy starts to shut down.
	leaving context.Context
	leave   context.CancelFunc
	// appEnded is closed by the first plan that says so.
	appEnded chan struct{}
	endApp   func()
	// drainingApp is for the connections of the proxy's own app, and drainingCallers for all others.
	drainingApp, drainingCallers atomic.Bool
	// busy counts the requests and the TCP streams under way.
	busy atomic.Int64
	// owedFarewell counts the connections that must not be closed without a word: other proxies', and HTTP/2.
	owedFarewell atomic.Int64
	keyPairs     keyPairs
	connections  telemetry.Connections

	mu        sync.Mutex
	listeners map[uint16]Listener // nil once shut down
	// listenErr is why some ports are not open. While it is set, relisten is armed.
	listenErr error
	relisten  *time.Timer
	guarded   map[*guardedStream]struct{}
}

// New returns a proxy, which starts to listen at its first update.
func New(config Config) *Proxy {
	p := &Proxy{config: config, listeners: map[uint16]Listener{}, guarded: map[*guardedStream]struct{}{}, appEnded: make(chan struct{})}
	if config.Metrics == nil {
		p.config.Metrics = metrics.New()
	}
	if config.Report == nil {
		p.config.Report = func(error) {}
	}
	if config.Getenv == nil {
		p.config.Getenv = func(string) string { return "" }
	}
	p.exporters = export.NewGroup(p.sendToCollector, p.config.Report)
	p.config.Observers = append(slices.Clip(config.Observers), accesslog.NewExporting(p.exporters, &p.config.Metrics.Lost))
	p.endApp = sync.OnceFunc(func() { close(p.appEnded) })
	p.callers, _ = config.Network.(CallerDialer)
	p.budget = wire.NewBudget(config.Limits.Buffered)
	p.config.Network = &plannedNetwork{Network: config.Network, proxy: p}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.leaving, p.leave = context.WithCancel(context.Background())
	return p
}

// Update has the proxy decide by a new version of the plan, from each connection's next request on.
// TCP streams that it refuses are closed. A port that cannot be opened is reported as a [ListenError],
// keeps no other from serving, and is tried again every second.
func (p *Proxy) Update(engine *decide.Engine) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listeners == nil {
		return nil
	}
	p.engine.Store(engine)
	p.updateTracers(engine.Workload().Telemetry)
	if engine.Workload().AppEnded {
		p.endApp()
	}
	p.keyPairs.forget()
	for stream := range p.guarded {
		if !p.review(stream).Allowed {
			stream.conn.Abort()
		}
	}
	return p.listen()
}

// AppEnded is closed once the plan says that all else in a sidecar's pod has ended for good.
func (p *Proxy) AppEnded() <-chan struct{} { return p.appEnded }

// Drain has each connection closed after its next response, so that clients move on in good order.
func (p *Proxy) Drain() {
	p.DrainInbound()
	p.drainingApp.Store(true)
}

// DrainInbound is like Drain, but leaves the connections that the app makes as they are.
func (p *Proxy) DrainInbound() { p.drainingCallers.Store(true) }

// Busy reports whether any request or TCP stream is under way.
func (p *Proxy) Busy() bool { return p.busy.Load() > 0 }

// Connections returns the TCP streams that are open.
func (p *Proxy) Connections() *telemetry.Connections { return &p.connections }

// Shutdown stops accepting, waits until what is under way has ended or ctx has, and closes everything.
func (p *Proxy) Shutdown(ctx context.Context) {
	p.Drain()
	p.mu.Lock()
	p.listenOn(nil)
	p.listeners = nil
	p.mu.Unlock()
	p.leave()
	for (p.Busy() || p.owedFarewell.Load() > 0) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	p.flushExports(ctx)
	p.cancel()
	p.running.Wait()
	p.exporters.Close(context.WithoutCancel(ctx)) // they have lost their connections by now
	p.pool.close()
	p.balancers.Close()
	p.authorizers.close()
}
