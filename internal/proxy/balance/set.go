// Package balance is what a proxy remembers of its destinations: what is under way to each endpoint,
// which are failing, which are new, and what their names resolve to. By that it chooses among them.
package balance

import (
	"maps"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/decide"
)

// sweepInterval is the least time for which an unused balancer is kept. The most is twice that.
const sweepInterval = 10 * time.Minute

// Set holds a proxy's balancers. The zero value is ready to use.
type Set struct {
	mu      sync.Mutex
	entries map[clusterName]*entry
	sweeper *time.Timer // armed while there are entries
	closed  bool
}

type clusterName struct {
	host, subset string
	port         uint32
}

type entry struct {
	Balancer
	used bool // since the last sweep
}

// For returns the balancer of a cluster. One that was made for another version of it moves on to this one.
func (s *Set) For(cluster *decide.Cluster) *Balancer {
	name := clusterName{cluster.Host, cluster.Subset.GetName(), cluster.Port}
	s.mu.Lock()
	e := s.entries[name]
	if e == nil {
		if e = new(entry); s.entries == nil {
			s.entries = map[clusterName]*entry{}
		}
		s.entries[name] = e
		s.arm()
	}
	e.used = true
	s.mu.Unlock()
	e.follow(cluster)
	return &e.Balancer
}

func (s *Set) arm() {
	if s.sweeper == nil && !s.closed && len(s.entries) > 0 {
		s.sweeper = time.AfterFunc(sweepInterval, s.sweep)
	}
}

func (s *Set) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.entries, func(_ clusterName, e *entry) bool {
		used := e.used
		e.used = false
		return !used && e.idle()
	})
	s.sweeper = nil
	s.arm()
}

// Close stops the set's timer.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.sweeper != nil {
		s.sweeper.Stop()
	}
}
