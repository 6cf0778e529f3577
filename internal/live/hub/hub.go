// Package hub is the control plane's part in clew tap and clew top. It gives viewers' orders to the
// proxies that they concern, and makes a [live.Source] of the reports.
package hub

import (
	"context"
	"net/netip"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	livev1 "github.com/clewmesh/clew/api/live/v1"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/plan"
)

// Directory knows the mesh's workloads. It returns the zero party for what it does not know.
type Directory interface {
	WorkloadOf(pod plan.WorkloadID) live.Party
	WorkloadAt(netip.Addr) live.Party
	Gateways() []live.Party
}

// Hub holds the proxies of one replica. It is safe for concurrent use.
type Hub struct {
	livev1.UnimplementedHubServer
	authorize func(context.Context, plan.WorkloadID) error
	directory Directory

	mu         sync.Mutex
	attendants map[*attendant]bool
	watches    map[uint64]*watch
	lastWatch  uint64
}

// attendant is one stream from proxies. Its pods are guarded by the hub's lock.
type attendant struct {
	// pods are those that it has proved to be, with their workloads.
	pods    map[plan.WorkloadID]live.Party
	changed chan struct{}
	end     context.CancelCauseFunc
}

func (a *attendant) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// New returns a hub. authorize returns a gRPC status unless the caller in ctx may act for the pod.
func New(authorize func(context.Context, plan.WorkloadID) error, directory Directory) *Hub {
	return &Hub{authorize: authorize, directory: directory, attendants: map[*attendant]bool{}, watches: map[uint64]*watch{}}
}

// Attend implements the service.
func (h *Hub) Attend(rpc livev1.Hub_AttendServer) error {
	ctx, end := context.WithCancelCause(rpc.Context())
	defer end(nil)
	a := &attendant{pods: map[plan.WorkloadID]live.Party{}, changed: make(chan struct{}, 1), end: end}
	go func() { end(h.listen(ctx, a, rpc)) }()
	for told := false; ; {
		select {
		case <-a.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if orders := h.orders(a); told || len(orders) > 0 {
			if err := rpc.Send(&livev1.AttendResponse{Orders: orders}); err != nil {
				return err
			}
			told = len(orders) > 0
		}
	}
}

func (h *Hub) listen(ctx context.Context, a *attendant, rpc livev1.Hub_AttendServer) error {
	defer h.forget(a)
	for {
		request, err := rpc.Recv()
		if err != nil {
			return err
		}
		for _, pod := range request.Join {
			if err := h.authorize(ctx, plan.WorkloadID(pod)); discovery.IsWithheld(err) {
				continue
			} else if err != nil {
				return err
			}
			h.join(a, plan.WorkloadID(pod), h.directory.WorkloadOf(plan.WorkloadID(pod)))
		}
		h.leave(a, request.Leave)
		if request.Report != nil {
			if err := h.take(a, request.Report); err != nil {
				return err
			}
		}
	}
}

func (h *Hub) join(a *attendant, pod plan.WorkloadID, workload live.Party) {
	if workload == (live.Party{}) {
		workload.Namespace, workload.Name = pod.Split()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attendants[a], a.pods[pod] = true, workload
	a.wake()
}

func (h *Hub) leave(a *attendant, pods []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, pod := range pods {
		delete(a.pods, plan.WorkloadID(pod))
		a.wake()
	}
}

func (h *Hub) forget(a *attendant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.attendants, a)
}

// Disconnect takes a pod that is gone from its streams, so that they cannot speak for another that takes its name.
func (h *Hub) Disconnect(pod plan.WorkloadID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for a := range h.attendants {
		if _, is := a.pods[pod]; is {
			if delete(a.pods, pod); len(a.pods) == 0 {
				a.end(status.Errorf(codes.NotFound, "the workload %s is gone", pod))
			}
			a.wake()
		}
	}
}

// take hands a report to its watch. It passes over one that comes after its order has ended.
func (h *Hub) take(a *attendant, report *livev1.Report) error {
	pod := plan.WorkloadID(report.Pod)
	h.mu.Lock()
	w := h.watches[report.Order]
	workload, proved := a.pods[pod]
	h.mu.Unlock()
	switch {
	case w == nil || !proved || !w.concerns(pod, workload):
	case !wellFormed(report):
		return status.Error(codes.InvalidArgument, "the report is malformed, or over a limit")
	default:
		w.take(pod, workload, report)
	}
	return nil
}

func (h *Hub) orders(a *attendant) (orders []*livev1.Order) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watches {
		if pods := w.among(a); len(pods) > 0 {
			orders = append(orders, w.order(pods))
		}
	}
	return orders
}
