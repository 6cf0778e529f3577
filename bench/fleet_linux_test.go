package bench

import (
	"crypto/x509"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/meshtest/apitest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
)

// fleet is simulated sidecars. Each is the real agent with a connection, a token and a certificate of its
// own, and a proxy that opens no port.
type fleet struct {
	b    *testing.B
	size int
	// model is the first plan that any of them got, and latest the last.
	model, latest atomic.Pointer[plan.Set]

	mu       sync.RWMutex
	expected []*arrival
}

// arrival is the next change of one of the plan's resources, on its way to the fleet.
type arrival struct {
	name   plan.Name
	before plan.Version
	caused time.Time
	// done is closed, and took set, when the last sidecar has it.
	missing atomic.Int64
	done    chan struct{}
	took    time.Duration
}

// startFleet starts hundreds at once, as after an outage, and waits until each has its plan and certificate.
func (a *apiServer) startFleet(b *testing.B, size int) *fleet {
	f, roots := &fleet{b: b, size: size}, x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(a.Roots()))
	ids, tokens := make([]plan.WorkloadID, size), make([]string, size)
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range size {
		service, pod := podOf(i)
		ids[i] = plan.NewWorkloadID(service.Namespace(), pod)
		group.Go(func() (err error) {
			tokens[i], err = a.Token(b.Context(), service.Namespace(), service.Name(), pod)
			return err
		})
	}
	check(b, group.Wait())

	// Here thousands share one heap, whose collection must not pass for the control plane's delay.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(10 << 30)
	var sidecars []*agent.Workload
	atOnce := 500 * 1000 / a.services // and so a GB of plans on their way
	for i, id := range ids {
		if i >= atOnce {
			f.await(sidecars[i-atOnce].Serving())
		}
		seen, first := 0, new(sync.Once)
		simulated := must(agent.Start(agent.Config{
			Address: "127.0.0.1:15012", ServerName: apitest.Installation().Host(), Token: agent.FixedToken(tokens[i]),
			Roots: func() (*x509.CertPool, error) { return roots, nil }, Report: func(error) {},
			Applied: func(set plan.Set) {
				first.Do(func() { f.share(set) })
				seen = f.note(set, seen)
			},
		}))
		sidecar := simulated.Add(id, proxy.Config{Idle: true})
		b.Cleanup(func() {
			simulated.Close()
			sidecar.Shutdown(b.Context())
		})
		sidecars = append(sidecars, sidecar)
	}
	for _, sidecar := range sidecars {
		f.await(sidecar.Serving())
	}
	return f
}

// share has a sidecar hold the bytes that the first to get them holds, or the fleet would not fit in memory.
func (f *fleet) share(set plan.Set) {
	f.model.CompareAndSwap(nil, &set)
	for shard := range set.Shards(plan.MeshLayer) {
		for entry := range set.Entries(shard) {
			if same := f.model.Load().Get(entry.Name); same != nil && same != entry && same.Version == entry.Version {
				entry.Name, entry.Encoded = same.Name, same.Encoded
			}
		}
	}
}

func (f *fleet) await(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(5 * time.Minute):
		f.b.Fatal("a sidecar has not got its plan")
	}
}

// note takes the plan of a sidecar that has seen so many of the expected changes, and returns how many it has now.
func (f *fleet) note(set plan.Set, seen int) int {
	f.latest.Store(&set)
	f.mu.RLock()
	defer f.mu.RUnlock()
	for ; seen < len(f.expected) && set.Get(f.expected[seen].name).Version != f.expected[seen].before; seen++ {
		if a := f.expected[seen]; a.missing.Add(-1) == 0 {
			a.took = time.Since(a.caused)
			close(a.done)
		}
	}
	return seen
}

// expect is for a resource of the mesh's layer that the caller is about to change.
func (f *fleet) expect(key plan.Key) *arrival {
	name := plan.Name{Layer: plan.MeshLayer, Key: key}
	a := &arrival{name: name, before: f.latest.Load().Get(name).Version, caused: time.Now(), done: make(chan struct{})}
	a.missing.Store(int64(f.size))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expected = append(f.expected, a)
	return a
}

// delay returns the seconds that a change took to reach the last sidecar.
func (f *fleet) delay(a *arrival) float64 {
	f.await(a.done)
	return a.took.Seconds()
}
