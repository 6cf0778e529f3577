package compile

import (
	"net/netip"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
)

// PodID returns the name by which the plan knows a workload's proxy. In a cluster, that is a pod's.
func PodID(w *config.Workload) plan.WorkloadID { return plan.NewWorkloadID(w.Namespace, w.Name) }

// OwnerID returns the name by which people and telemetry know a workload. In a cluster, that is its Deployment's or the like.
func OwnerID(w *config.Workload) plan.WorkloadID {
	return plan.NewWorkloadID(w.Namespace, config.WorkloadName(w))
}

// Pod returns the workload of that name, or nil.
func (q *Inquiry) Pod(id plan.WorkloadID) *config.Workload { return q.c.index.workloads.First(q.r, id) }

// PodAt returns the newest workload whose own address this is, or nil.
func (q *Inquiry) PodAt(address netip.Addr) *config.Workload { return q.c.index.podAt(q.r, address) }

// GatewayPods returns the workloads that are gateways.
func (q *Inquiry) GatewayPods() []*config.Workload {
	return q.c.index.gatewaysByLabel.Get(q.r, labelKey{})
}
