// Package agent runs the proxies of some workloads. Over one connection to the control plane, it
// keeps each supplied with its plan and its certificate.
package agent

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
)

// Config says how to reach the control plane.
type Config struct {
	Address    string
	ServerName string
	// Roots returns the certificates that the control plane's must lead to. It is asked at each
	// handshake, and Token at each call, since both change while a pod runs.
	Roots func() (*x509.CertPool, error)
	Token func() (string, error)
	// Report is told of failures that are being retried.
	Report func(error)
}

// Agent is safe for concurrent use.
type Agent struct {
	report    func(error)
	conn      *grpc.ClientConn
	discovery *discovery.Client
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu        sync.Mutex
	set       plan.Set
	workloads map[plan.WorkloadID]*Workload
}

// Workload is one proxy that an agent runs.
type Workload struct {
	*proxy.Proxy
	source       *identity.Source
	stopRotation context.CancelFunc
	started      chan struct{}
	start        func(error)
	startErr     error
}

// Start returns an agent with no workloads. It connects in the background.
func Start(config Config) (*Agent, error) {
	conn, err := dial(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the control plane: %w", err)
	}
	a := &Agent{report: config.Report, conn: conn, discovery: discovery.NewClient(conn), workloads: map[plan.WorkloadID]*Workload{}}
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.running.Go(func() { a.discovery.Run(a.ctx, a.apply, a.report) })
	return a, nil
}

// Add makes a proxy for a workload, which starts to serve once the plan has that workload. The agent
// supplies the credentials.
func (a *Agent) Add(id plan.WorkloadID, config proxy.Config) *Workload {
	w := &Workload{source: identity.NewSource(cav1.NewAuthorityClient(a.conn), id), started: make(chan struct{})}
	config.Credentials = w.source
	w.Proxy = proxy.New(config)
	var once sync.Once
	w.start = func(err error) {
		once.Do(func() {
			w.startErr = err
			close(w.started)
		})
	}
	ctx, cancel := context.WithCancel(a.ctx)
	w.stopRotation = cancel
	a.running.Go(func() { w.source.Rotate(ctx, a.report) })

	a.mu.Lock()
	defer a.mu.Unlock()
	a.workloads[id] = w
	a.discovery.Subscribe(id)
	// If it takes the place of a proxy that was just removed, the control plane may have nothing to send.
	_ = a.update(map[plan.WorkloadID]*Workload{id: w}) // AwaitStart reports it
	return w
}

// Remove stops updating a workload's proxy. Shutting it down is left to the caller.
func (a *Agent) Remove(id plan.WorkloadID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w := a.workloads[id]; w != nil {
		w.stopRotation()
		delete(a.workloads, id)
		a.discovery.Unsubscribe(id)
	}
}

// AwaitStart waits for the proxy's first plan, and returns what kept it from serving by that.
func (w *Workload) AwaitStart(ctx context.Context) error {
	select {
	case <-w.started:
		return w.startErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *Agent) apply(set plan.Set) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.set = set
	return a.update(a.workloads)
}

// update gets all certificates first, so that the proxies then change over as one.
func (a *Agent) update(workloads map[plan.WorkloadID]*Workload) error {
	var errs []error
	engines := map[*Workload]*decide.Engine{}
	for id, w := range workloads {
		// A proxy whose workload has left the plan goes on by the last that had it.
		engine := decide.New(a.set, id)
		if engine == nil {
			continue
		}
		if w.source.Identity() != engine.Workload().Identity {
			if err := w.source.Renew(a.ctx); err != nil {
				errs = append(errs, err)
				w.start(err)
				continue
			}
		}
		engines[w] = engine
	}
	for w, engine := range engines {
		err := w.Update(engine)
		errs = append(errs, err)
		w.start(err)
	}
	return errors.Join(errs...)
}

// Close ends the connection to the control plane. Proxies go on serving until they are shut down.
func (a *Agent) Close() {
	a.stop()
	a.running.Wait()
	a.conn.Close()
}
