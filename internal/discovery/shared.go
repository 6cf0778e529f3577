package discovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/plan"
)

// A workload that is withheld is asked about again after firstRecheck, and then ever less often.
const firstRecheck, lastRecheck = 20 * time.Millisecond, time.Second

// Withheld is how [Authorize] refuses one workload to a caller that acts for many, such as a node's proxy.
// Its stream goes on without that one, and gets it as soon as it may.
type Withheld string

func (w Withheld) Error() string { return string(w) }

// GRPCStatus is for calls that are about that workload alone.
func (w Withheld) GRPCStatus() *status.Status { return status.New(codes.PermissionDenied, string(w)) }

// IsWithheld reports whether an error is [Withheld].
func IsWithheld(err error) bool {
	_, is := errors.AsType[Withheld](err)
	return is
}

// admit subscribes a stream to a workload, or has it wait for one that is withheld.
func (s *Server) admit(ctx context.Context, st *stream, id plan.WorkloadID) error {
	switch err := s.authorize(ctx, id); {
	case IsWithheld(err):
		st.withhold(id)
	case err != nil:
		return err
	default:
		s.subscribe(st, id)
	}
	return nil
}

func (st *stream) withhold(id plan.WorkloadID) {
	if !st.withheld[id] {
		st.withheld[id], st.resubscribed, st.patience = true, true, firstRecheck
		st.recheck = time.After(st.patience)
	}
}

// readmit asks again about the workloads that a stream waits for.
func (s *Server) readmit(ctx context.Context, st *stream) error {
	for id := range st.withheld {
		if err := s.admit(ctx, st, id); err != nil {
			return err
		}
	}
	if st.recheck, st.patience = nil, min(2*st.patience, lastRecheck); len(st.withheld) > 0 {
		st.recheck = time.After(st.patience)
	}
	return nil
}

// revoke takes from a stream the workloads that are gone. It must come between reading the plan and
// sending from it. A stream that has no other ends.
func (s *Server) revoke(st *stream) error {
	s.mu.Lock()
	revoked := st.revoked
	st.revoked = nil
	s.mu.Unlock()
	for _, id := range revoked {
		if !st.workloads[id] {
			continue
		}
		if s.unsubscribe(st, id); len(st.workloads)+len(st.withheld) == 0 {
			return gone(id)
		}
		st.withhold(id)
	}
	return nil
}

func gone(id plan.WorkloadID) error {
	return status.Errorf(codes.NotFound, "the workload %s is gone", id)
}

// Captures returns what node proxies say of the pods that they may act for, and a channel that is
// closed when that may have changed.
func (s *Server) Captures() (map[plan.WorkloadID]Capture, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	captures := map[plan.WorkloadID]Capture{}
	for st, p := range s.streams {
		for id, capture := range p.self.captures {
			if slices.Contains(s.serving[id], st) && !captures[id].On {
				captures[id] = capture
			}
		}
	}
	return captures, s.captured.next()
}
