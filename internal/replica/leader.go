package replica

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/clewmesh/clew/internal/provision"
	"github.com/clewmesh/clew/internal/status"
)

// A leader that is killed is replaced after leaseDuration. One that is told to end hands over at once.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// campaign leads whenever it can, until ctx ends. Losing the lease stops nothing else.
func (r *replica) campaign(ctx context.Context) {
	// One term's work must have stopped before the next term's starts.
	var term sync.Mutex
	for ctx.Err() == nil {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: r.Installation.Namespace, Name: r.Installation.Control()},
				Client:     r.Cluster.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: r.Name},
			},
			LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					term.Lock()
					defer term.Unlock()
					r.lead(ctx)
				},
				OnStoppedLeading: func() {},
			},
		})
	}
}

// lead does what only one replica should. Each write is guarded by a resourceVersion, so a moment with
// two leaders does no harm.
func (r *replica) lead(ctx context.Context) {
	r.metrics.leading.Set(1)
	defer r.metrics.leading.Set(0)
	writer := &status.Writer{
		Cluster: r.Cluster, Ledger: r.ledger, Survey: r.peers.survey, Primary: r.peers.primary,
		Replica: r.Name, Wrote: r.metrics.wroteStatus, Log: r.Log,
	}
	var working sync.WaitGroup
	working.Go(func() { writer.Run(ctx) })
	working.Go(func() { r.sweepRequests(ctx) })
	working.Go(func() { r.spreadCA(ctx) })
	if r.DeployGateways {
		working.Go(func() { r.deployGateways(ctx) })
	}
	working.Go(func() { provision.KeepClasses(ctx, r.Cluster.Dynamic, r.Log) })
	working.Wait()
}

// spreadCA keeps all that is copied from the CA true until ctx ends. It starts afresh with each authority.
func (r *replica) spreadCA(ctx context.Context) {
	for ctx.Err() == nil {
		_, replaced := r.plane.Authority()
		current, outdate := context.WithCancel(ctx)
		var working sync.WaitGroup
		for _, keep := range []func(context.Context){r.publishRoots, r.trustInjector, r.trustValidator, r.keepCA} {
			working.Go(func() { keep(current) })
		}
		select {
		case <-replaced:
		case <-ctx.Done():
		}
		outdate()
		working.Wait()
	}
}
