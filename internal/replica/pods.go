package replica

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

// pods holds those that have a proxy of Clew's or run its control plane, as of the plan that is being served. It
// is safe for concurrent use.
type pods struct {
	mu    sync.Mutex
	known map[plan.WorkloadID]*cluster.Pod
	// arrived is closed and replaced when a pod is put.
	arrived chan struct{}
}

func newPods() *pods {
	return &pods{known: map[plan.WorkloadID]*cluster.Pod{}, arrived: make(chan struct{})}
}

// serves reports whether a pod's proxy is this revision's or, for an ambient pod, may come to be. pod may be nil.
func (r *replica) serves(pod *cluster.Pod) bool {
	return pod != nil && (r.isOwn(pod.ServedBy) || pod.Ambient != config.NotAmbient)
}

// answersFor reports whether a pod belongs in this revision's reports.
func (r *replica) answersFor(pod *cluster.Pod) bool {
	return r.serves(pod) && (pod.CapturedBy == "" || pod.Ambient == config.NotAmbient || r.isOwn(pod.CapturedBy))
}

func (r *replica) isOwn(revision kube.Revision) bool {
	return string(revision) == r.Installation.Revision.String()
}

// put takes what is now known of a pod, which is nil for one that is gone.
func (p *pods) put(id plan.WorkloadID, pod *cluster.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pod == nil || pod.ServedBy == "" && pod.Replica == "" && pod.Ambient == config.NotAmbient {
		delete(p.known, id)
		return
	}
	p.known[id] = pod
	close(p.arrived)
	p.arrived = make(chan struct{})
}

func (p *pods) get(id plan.WorkloadID) (*cluster.Pod, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[id], p.arrived
}

// await returns the pod with the given name and UID, or nil if ctx ends first.
func (p *pods) await(ctx context.Context, id plan.WorkloadID, uid types.UID) *cluster.Pod {
	for {
		pod, arrived := p.get(id)
		if pod != nil && pod.UID == uid {
			return pod
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return nil
		}
	}
}

// where returns the pods that keep takes.
func (p *pods) where(keep func(plan.WorkloadID, *cluster.Pod) bool) map[plan.WorkloadID]*cluster.Pod {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := map[plan.WorkloadID]*cluster.Pod{}
	for id, pod := range p.known {
		if keep(id, pod) {
			found[id] = pod
		}
	}
	return found
}
