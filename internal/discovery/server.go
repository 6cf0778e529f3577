package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"github.com/clewmesh/clew/internal/plan"
)

// logLength is how many changes a stream may fall behind before it must reconnect.
const logLength = 1024

// Authorize returns a gRPC status unless the caller in ctx may act for the workload.
type Authorize func(context.Context, plan.WorkloadID) error

// Server serves one plan to any number of streams. It keeps no versions for a stream: each is a
// cursor into one shared log. It is safe for concurrent use.
type Server struct {
	xds.UnimplementedAggregatedDiscoveryServiceServer
	authorize Authorize

	mu sync.Mutex
	// set is the plan after version changes, the last of which are in log.
	set       plan.Set
	version   int
	log       [][]plan.Name
	published signal
	streams   map[*stream]progress
	advanced  signal
}

// progress is how far a stream's client has got.
type progress struct {
	version   int
	rejection error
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

// NewServer returns a server with an empty plan.
func NewServer(authorize Authorize) *Server {
	return &Server{authorize: authorize, streams: map[*stream]progress{}}
}

// Register adds the service to a gRPC server.
func (s *Server) Register(registrar grpc.ServiceRegistrar) {
	xds.RegisterAggregatedDiscoveryServiceServer(registrar, s)
}

// Publish replaces the plan. change must be the puts and removals that lead to it from the last.
func (s *Server) Publish(set plan.Set, change plan.Change) {
	if change.Empty() {
		return
	}
	names := slices.Clone(change.Remove)
	for _, entry := range change.Put {
		names = append(names, entry.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set, s.version = set, s.version+1
	s.log = append(s.log[max(0, len(s.log)+1-logLength):], names)
	s.published.fire()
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
	changes [][]plan.Name
	// lost is set if the log no longer goes back that far.
	lost bool
	more <-chan struct{}
}

func (s *Server) since(version int) news {
	s.mu.Lock()
	defer s.mu.Unlock()
	behind := s.version - version
	return news{s.set, s.version, s.log[max(0, len(s.log)-behind):], behind > len(s.log), s.published.next()}
}

func (s *Server) report(st *stream, p progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[st] = p
	s.advanced.fire()
}

func (s *Server) forget(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, st)
	s.advanced.fire()
}

// AwaitClients waits until every connected client has answered for the plan as it is now. It returns
// their rejections, if any.
func (s *Server) AwaitClients(ctx context.Context) error {
	s.mu.Lock()
	for version := s.version; ; s.mu.Lock() {
		var rejections []error
		behind, advanced := false, s.advanced.next()
		for _, p := range s.streams {
			behind, rejections = behind || p.version < version, append(rejections, p.rejection)
		}
		s.mu.Unlock()
		if !behind {
			return errors.Join(rejections...)
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the proxies: %w", ctx.Err())
		}
	}
}
