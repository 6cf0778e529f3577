// Package agent runs the proxies of some workloads. Over one connection to the control plane, it
// keeps each supplied with its plan and its certificate.
package agent

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/proxy/telemetry/tap"
	"github.com/clewmesh/clew/internal/version"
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
	report       func(error)
	conn         *grpc.ClientConn
	discovery    *discovery.Client
	certificates *certificates
	taps         *tap.Client
	ctx          context.Context
	stop         context.CancelFunc
	running      sync.WaitGroup

	mu        sync.Mutex
	set       plan.Set
	workloads map[plan.WorkloadID]*Workload
}

// Workload is one proxy that an agent runs.
type Workload struct {
	*proxy.Proxy
	id           plan.WorkloadID
	source       *identity.Source
	tap          tap.Observer
	stopRotation context.CancelFunc
	started      chan struct{}
	start        func(error)
	startErr     error
	serving      chan struct{}
	serve        func()
	failure      error // that of the last update
}

// Start returns an agent with no workloads. It connects in the background.
func Start(config Config) (*Agent, error) {
	conn, err := dial(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the control plane: %w", err)
	}
	a := &Agent{report: config.Report, conn: conn, discovery: discovery.NewClient(conn, version.Get().Version), workloads: map[plan.WorkloadID]*Workload{}}
	a.certificates = &certificates{
		authority: cav1.NewAuthorityClient(conn), discovery: a.discovery, roots: config.Roots,
		sources: map[plan.WorkloadID]*identity.Source{}, held: map[plan.WorkloadID]identity.Held{},
	}
	a.taps = tap.NewClient(conn)
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.running.Go(func() { a.certificates.follow(a.ctx) })
	a.running.Go(func() { a.discovery.Run(a.ctx, a.apply, a.report) })
	a.running.Go(func() { a.taps.Run(a.ctx) })
	return a, nil
}

// Add makes a proxy for a workload, which starts to serve once the plan has that workload. The agent
// supplies the credentials, and lets viewers tap it.
func (a *Agent) Add(id plan.WorkloadID, config proxy.Config) *Workload {
	w := &Workload{id: id, started: make(chan struct{}), serving: make(chan struct{}), source: a.certificates.add(id)}
	w.serve = sync.OnceFunc(func() { close(w.serving) })
	config.Credentials, config.Observers = w.source, append(slices.Clip(config.Observers), &w.tap)
	w.Proxy = proxy.New(config)
	w.tap.Open = w.Connections()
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
		a.certificates.remove(id)
		a.taps.Set(id, nil)
	}
	a.discovery.Unsubscribe(id)
}

// SetCapture tells the control plane how an ambient pod's traffic stands, until Remove. It need have no proxy.
func (a *Agent) SetCapture(id plan.WorkloadID, capture discovery.Capture) {
	a.discovery.Subscribe(id)
	a.discovery.SetCapture(id, capture)
}

// Serving is closed once the proxy has a plan and a certificate, and its ports.
func (w *Workload) Serving() <-chan struct{} { return w.serving }

// AwaitStart waits for the proxy's first plan, and returns what kept it from serving by that.
func (w *Workload) AwaitStart(ctx context.Context) error {
	select {
	case <-w.started:
		return w.startErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *Agent) apply(set plan.Set) []*planv1.Rejection {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.set = set
	return a.update(a.workloads)
}

// update gets all certificates first, so that the proxies then change over as one.
func (a *Agent) update(workloads map[plan.WorkloadID]*Workload) (rejections []*planv1.Rejection) {
	engines := map[plan.WorkloadID]*decide.Engine{}
	for id, w := range workloads {
		// A proxy whose workload has left the plan goes on by the last that had it.
		engine := decide.New(a.set, id)
		if engine == nil {
			continue
		}
		if due := engine.Workload().Identity; w.source.Identity() != due {
			if err := w.source.Renew(a.ctx, due); err != nil {
				rejections = append(rejections, &planv1.Rejection{Workload: string(id), Message: err.Error()})
				a.note(w, err)
				continue
			}
		}
		engines[id] = engine
	}
	for id, engine := range engines {
		w := workloads[id]
		a.taps.Set(id, &w.tap)
		err := w.Update(engine)
		a.note(w, err)
		rejections = append(rejections, blame(id, engine, err)...)
	}
	return rejections
}

// note takes the outcome of an update. The first goes to AwaitStart, and each new failure to Report.
func (a *Agent) note(w *Workload, err error) {
	if w.start(err); err == nil {
		w.serve()
	}
	last := w.failure
	if w.failure = err; err != nil && a.ctx.Err() == nil && (last == nil || last.Error() != err.Error()) {
		a.report(err)
	}
}

// blame names the servers whose ports could not be opened. Any other failure is of the whole plan.
func blame(id plan.WorkloadID, engine *decide.Engine, err error) (rejections []*planv1.Rejection) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			rejections = append(rejections, blame(id, engine, each)...)
		}
		return rejections
	}
	if failure, ok := errors.AsType[*proxy.ListenError](err); ok {
		for _, listener := range engine.Workload().Listeners {
			for _, server := range listener.Servers {
				if listener.Port == uint32(failure.Port) {
					rejections = append(rejections, &planv1.Rejection{Workload: string(id), Origin: server.Origin, Message: err.Error()})
				}
			}
		}
	}
	if err != nil && len(rejections) == 0 {
		return []*planv1.Rejection{{Workload: string(id), Message: err.Error()}}
	}
	return rejections
}

// Close ends the connection to the control plane. Proxies go on serving until they are shut down.
func (a *Agent) Close() {
	a.stop()
	a.running.Wait()
	a.conn.Close()
}
