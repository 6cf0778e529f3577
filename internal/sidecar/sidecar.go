// Package sidecar is the life of a proxy in a pod, beside an app or as a gateway: how it starts, what
// it tells the kubelet and Prometheus, and how it stops without failing a request.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/accesslog"
	"github.com/clewmesh/clew/internal/proxy/telemetry/metrics"
	"github.com/clewmesh/clew/internal/version"
)

// pollInterval is how often a condition is looked at while the proxy starts or stops.
const pollInterval = 50 * time.Millisecond

var errStopping = errors.New("the gateway is stopping")

// pod is a running proxy.
type pod struct {
	Config
	log     *slog.Logger
	network proxy.Network
	metrics *metrics.Metrics
	proxy   *proxy.Proxy
	supply  *agent.Supply // nil unless the pod is proxyless

	// lastFailure is the agent's, to say why the proxy is not ready.
	lastFailure atomic.Pointer[error]
	// drainedAt is when the proxy first learnt that its pod is ending.
	drainedAt atomic.Pointer[time.Time]
	// dismiss ends the proxy's work, with the reason why its app has no more need of it.
	dismiss context.CancelCauseFunc
}

// Run serves until ctx ends, which stands for SIGTERM, or until its app has no more need of it, and then
// stops in good order. It fails only at the start, for what trying again cannot mend.
func Run(ctx context.Context, config Config, log *slog.Logger) error {
	log.Info("starting", "role", config.Role, "workload", config.Workload, "version", version.Get().Version, "controlPlane", config.ControlPlane)
	p := &pod{Config: config, log: log, network: config.network(), metrics: metrics.New()}
	ctx, p.dismiss = context.WithCancelCause(ctx)
	defer p.dismiss(nil)
	a, err := agent.Start(config.Agent(p.report))
	if err != nil {
		return err
	}
	// The agent outlasts ctx: an app that is shutting down still calls others, whose endpoints change.
	defer a.Close()
	files := accesslog.NewFiles(&p.metrics.Lost, log)
	defer files.Sync()
	observers := []telemetry.Observer{accesslog.New(files.Open, &p.metrics.Lost), telemetry.FailureLog{Log: log}, telemetry.PolicyLog{Log: log}}
	workload := a.Add(config.Workload, proxy.Config{
		Network: p.network, Explicit: config.Explicit, Idle: config.Proxyless, Metrics: p.metrics, Observers: observers,
		Report: func(err error) { log.Warn("telemetry is being dropped", "error", err) }, Getenv: os.Getenv,
	})
	p.proxy = workload.Proxy

	if config.Proxyless {
		if err := p.supplyGRPC(a, workload); err != nil {
			p.shutDownBy(time.Now())
			return err
		}
		defer p.supply.Close()
	}
	if config.DNS {
		stop, err := p.serveDNS()
		if err != nil {
			p.shutDownBy(time.Now())
			return err
		}
		defer stop()
	}
	closeServers, err := p.serveStatus()
	if err != nil {
		p.shutDownBy(time.Now())
		return err
	}
	defer closeServers()

	go p.followApp(ctx)
	p.logStart(ctx)
	<-ctx.Done()
	if why, dismissed := errors.AsType[dismissal](context.Cause(ctx)); dismissed {
		p.leave(why)
	} else {
		p.stop()
	}
	log.Info("stopped")
	return nil
}

func (p *pod) report(err error) {
	if _, ok := errors.AsType[*proxy.ListenError](err); ok {
		p.log.Warn("cannot open a port; trying again", "error", err)
		return
	}
	p.lastFailure.Store(&err)
	p.log.Warn("cannot get the plan or a certificate; trying again", "error", err)
}

// ready returns why the pod should get no traffic, or nil.
func (p *pod) ready() error {
	// A sidecar leaves that to its app, which may want to serve to the last.
	if p.Role == Gateway && p.drainedAt.Load() != nil {
		return errStopping
	}
	err := p.proxy.Ready()
	if err == nil && p.supply != nil {
		return p.supply.Ready()
	}
	if cause := p.lastFailure.Load(); cause != nil && errors.Is(err, proxy.ErrNoPlan) {
		return fmt.Errorf("%w: %w", err, *cause)
	}
	return err
}

// logStart tells what the proxy waits for, until it is ready or ctx ends.
func (p *pod) logStart(ctx context.Context) {
	const usualStart = 5 * time.Second
	for start := time.Now(); ctx.Err() == nil; time.Sleep(pollInterval) {
		switch err := p.ready(); {
		case err == nil:
			p.log.Info("ready", "after", time.Since(start).Round(time.Millisecond))
			return
		case time.Since(start) > usualStart:
			p.log.Warn("not ready", "reason", err)
		}
	}
}
