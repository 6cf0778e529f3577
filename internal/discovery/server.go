package discovery

import (
	"context"
	"slices"
	"sync"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"github.com/clewmesh/clew/internal/plan"
)

// logLength is how many changes a stream may fall behind before it must reconnect.
const logLength = 8192

// Authorize returns a gRPC status unless the caller in ctx may act for the workload.
type Authorize func(context.Context, plan.WorkloadID) error

// Server serves one plan to any number of streams. It keeps no versions for a stream: each is a
// cursor into one shared log. It is safe for concurrent use.
type Server struct {
	xds.UnimplementedAggregatedDiscoveryServiceServer
	authorize Authorize
	observer  Observer
	translate Translate

	mu sync.Mutex
	// set is the plan after version changes, the last of which are in log.
	set       plan.Set
	version   int
	log       []step
	published signal
	streams   map[*stream]progress
	// serving holds the streams that subscribe to each workload, the newest last.
	serving     map[plan.WorkloadID][]*stream
	standard    map[plan.WorkloadID]map[*standardStream]progress
	advanced    signal
	captured    signal
	convergence convergence
}

// step is one entry of the log.
type step struct {
	names []plan.Name
	// heard is when its cause became known.
	heard time.Time
}

// signal wakes all who wait for the next event. It is guarded by its owner's lock.
type signal chan struct{}

func (s *signal) next() <-chan struct{} {
	if *s == nil {
		*s = make(signal)
	}
	return *s
}

func (s *signal) fire() {
	if *s != nil {
		close(*s)
		*s = nil
	}
}

// NewServer returns a server with an empty plan. observer may be nil.
func NewServer(authorize Authorize, observer Observer) *Server {
	if observer == nil {
		observer = unobserved{}
	}
	return &Server{
		authorize: authorize, observer: observer, streams: map[*stream]progress{}, serving: map[plan.WorkloadID][]*stream{},
		standard:    map[plan.WorkloadID]map[*standardStream]progress{},
		convergence: convergence{at: map[int]int{}, counted: map[*stream]int{}},
	}
}

// Register adds the service to a gRPC server, which must have [ServerOptions].
func (s *Server) Register(registrar grpc.ServiceRegistrar) {
	xds.RegisterAggregatedDiscoveryServiceServer(registrar, s)
}

// Publish replaces the plan, and returns the number of this version of it. change must be the puts and
// removals that lead to it from the last, and heard is when their cause became known.
func (s *Server) Publish(set plan.Set, change plan.Change, heard time.Time) (version int) {
	names := slices.Clone(change.Remove)
	for _, entry := range change.Put {
		names = append(names, entry.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(names) > 0 {
		s.set, s.version = set, s.version+1
		s.log = append(s.log[max(0, len(s.log)+1-logLength):], step{names, heard})
		s.convergence.pending = append(s.convergence.pending, heard)
		s.convergence.settle(s.observer)
		s.published.fire()
	}
	return s.version
}

// Plan returns the current plan.
func (s *Server) Plan() plan.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.set
}

// news is what has happened since some version.
type news struct {
	set     plan.Set
	version int
	changes []step
	// lost is set if the log no longer goes back that far.
	lost    bool
	more    <-chan struct{}
	streams int
}

func (s *Server) since(version int) news {
	s.mu.Lock()
	defer s.mu.Unlock()
	behind := s.version - version
	return news{s.set, s.version, s.log[max(0, len(s.log)-behind):], behind > len(s.log), s.published.next(), len(s.streams)}
}
