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
	"time"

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

// certificatePatience is how long a version of the plan waits for certificates.
const certificatePatience = 500 * time.Millisecond

var errAwaitingCertificate = errors.New("its certificate has been asked for, and has not come yet")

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
	// Applied, if set, is told of each version of the plan once the proxies have it.
	Applied func(plan.Set)
}

// Agent is safe for concurrent use.
type Agent struct {
	report       func(error)
	applied      func(plan.Set)
	conn         *grpc.ClientConn
	discovery    *discovery.Client
	certificates *certificates
	taps         *tap.Client
	ctx          context.Context
	stop         context.CancelFunc
	running      sync.WaitGroup

	mu        sync.Mutex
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
	// signed brings the outcome of the request for a certificate that is under way, if one is. Only apply touches it.
	signed chan error
}

// Start returns an agent with no workloads. It connects in the background.
func Start(config Config) (*Agent, error) {
	conn, err := dial(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the control plane: %w", err)
	}
	a := &Agent{report: config.Report, applied: config.Applied, conn: conn, discovery: discovery.NewClient(conn, version.Get().Version), workloads: map[plan.WorkloadID]*Workload{}}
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
	a.discovery.Reapply()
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

// apply gets all certificates first, so that the proxies then change over as one.
func (a *Agent) apply(set plan.Set) (rejections []*planv1.Rejection) {
	engines := map[*Workload]*decide.Engine{}
	a.mu.Lock()
	for id, w := range a.workloads {
		// A proxy whose workload has left the plan goes on by the last that had it.
		if engine := decide.New(set, id); engine != nil {
			engines[w] = engine
		}
	}
	a.mu.Unlock()
	uncertified := a.certify(engines)

	a.mu.Lock()
	defer a.mu.Unlock()
	for w, engine := range engines {
		if a.workloads[w.id] != w {
			continue
		}
		err := uncertified[w]
		if err == nil {
			a.taps.Set(w.id, &w.tap)
			err = w.Update(engine)
		}
		if !errors.Is(err, errAwaitingCertificate) {
			a.note(w, err)
		}
		rejections = append(rejections, blame(w.id, engine, err)...)
	}
	if a.applied != nil {
		a.applied(set)
	}
	return rejections
}

// certify asks for the certificates that are due, all at once, and returns why some workloads lack theirs.
// One that takes long holds no other up: the plan is applied again when it has come.
func (a *Agent) certify(engines map[*Workload]*decide.Engine) map[*Workload]error {
	patience, giveUp := context.WithTimeout(a.ctx, certificatePatience)
	defer giveUp()
	var asking sync.WaitGroup
	for w, engine := range engines {
		if due := engine.Workload().Identity; w.source.Identity() != due && w.signed == nil {
			signed := make(chan error, 1)
			w.signed = signed
			asking.Add(1)
			settle := sync.OnceFunc(asking.Done)
			inTime := context.AfterFunc(patience, settle)
			a.running.Go(func() {
				if signed <- w.source.Renew(a.ctx, due); !inTime() {
					a.discovery.Reapply()
				}
				settle()
			})
		}
	}
	asking.Wait()
	uncertified := map[*Workload]error{}
	for w, engine := range engines {
		select {
		case uncertified[w] = <-w.signed:
			w.signed = nil
		default:
		}
		if uncertified[w] == nil && w.source.Identity() != engine.Workload().Identity {
			uncertified[w] = errAwaitingCertificate
		}
	}
	return uncertified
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
