package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// progress is how far a stream's client has got. Versions are -1 until its first answer.
type progress struct {
	// answered is the last version that it has been through, and acknowledged the last that it acts on.
	answered, acknowledged int
	awaitedSince           time.Time
	rejections             []*planv1.Rejection
	self                   self
}

func (p *progress) reach(version int) {
	p.answered, p.awaitedSince = version, time.Time{}
	if !slices.ContainsFunc(p.rejections, func(r *planv1.Rejection) bool { return r.Origin == nil }) {
		p.acknowledged = version
	}
}

func (s *Server) report(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(st.progress.self.captures) > 0 {
		s.captured.fire()
	}
	s.streams[st] = st.progress
	s.convergence.reach(st, st.progress.answered)
	s.convergence.settle(s.observer)
	s.advanced.fire()
}

func (s *Server) subscribe(st *stream, id plan.WorkloadID) {
	s.unsubscribe(st, id)
	st.workloads[id] = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[st], s.serving[id] = st.progress, append(s.serving[id], st)
}

func (s *Server) unsubscribe(st *stream, id plan.WorkloadID) {
	delete(st.workloads, id)
	delete(st.withheld, id)
	st.resubscribed = true
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving[id] = slices.DeleteFunc(s.serving[id], func(other *stream) bool { return other == st }); len(s.serving[id]) == 0 {
		delete(s.serving, id)
	}
}

func (s *Server) forget(st *stream) {
	for id := range st.workloads {
		s.unsubscribe(st, id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, st)
	s.convergence.reach(st, -1)
	s.convergence.settle(s.observer)
	s.advanced.fire()
}

// Disconnect takes a workload that is gone from its streams, so that they learn nothing of another that
// takes its name.
func (s *Server) Disconnect(id plan.WorkloadID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.serving[id] {
		st.revoked = append(st.revoked, id)
		select {
		case st.wake <- struct{}{}:
		default:
		}
	}
	for st := range s.standard[id] {
		st.end(gone(id))
	}
}

// Follower is what the server knows of the client that serves one workload.
type Follower struct {
	// Acknowledged is the last version of the plan that it acts on, or -1.
	Acknowledged int
	// AwaitedSince is when it was sent what it has not yet answered, or the zero time.
	AwaitedSince time.Time
	Rejections   []*planv1.Rejection
	Release      string
	Certificate  Certificate
	Capture      Capture
}

// Followers returns the workloads that are connected, and the current version of the plan.
func (s *Server) Followers() (followers map[plan.WorkloadID]Follower, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	followers = make(map[plan.WorkloadID]Follower, len(s.serving))
	for id, streams := range s.serving {
		// An older stream is one that its client has given up, and that is not yet known to be dead.
		p := s.streams[streams[len(streams)-1]]
		follower := Follower{Acknowledged: p.acknowledged, AwaitedSince: p.awaitedSince, Release: p.self.release, Certificate: p.self.certificates[id]}
		follower.Capture = p.self.captures[id]
		for _, rejection := range p.rejections {
			if rejection.Workload == string(id) || rejection.Workload == "" {
				follower.Rejections = append(follower.Rejections, rejection)
			}
		}
		for _, p := range s.standard[id] {
			follower.include(p)
		}
		followers[id] = follower
	}
	return followers, s.version
}

// Streams counts the clients that are connected.
func (s *Server) Streams() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.streams)
}

// AwaitClients waits until every connected client has answered for the plan as it is now. It returns
// their rejections, if any.
func (s *Server) AwaitClients(ctx context.Context) error {
	s.mu.Lock()
	for version := s.version; ; s.mu.Lock() {
		var rejections []error
		behind, advanced := false, s.advanced.next()
		for _, p := range s.streams {
			behind = behind || p.answered < version
			for _, rejection := range p.rejections {
				rejections = append(rejections, errors.New(rejection.Message))
			}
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
