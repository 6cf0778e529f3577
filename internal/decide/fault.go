package decide

import (
	"strconv"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Fault returns the rule's, or nil.
func (d *Decision) Fault() *planv1.Fault { return d.rule.GetForward().GetFault() }

// Delay returns how long a request is held, for a uniformly random number.
func (d *Decision) Delay(random uint64) time.Duration {
	if random%plan.Million < uint64(d.Fault().GetDelayShare()) {
		return d.Fault().Delay.AsDuration()
	}
	return 0
}

// Abort turns the decision into the fault's refusal, if a uniformly random number falls to that.
func (d *Decision) Abort(random uint64) bool {
	fault := d.Fault()
	if random%plan.Million >= uint64(fault.GetAbortShare()) {
		return false
	}
	// Faults come before CORS, as in Istio.
	d.Outcome, d.permission = Reject, nil
	d.Refusal = Refusal{Status: int(fault.GetHttpStatus()), Body: "fault filter abort", Flags: Aborted}
	if code, isGRPC := fault.Abort.(*planv1.Fault_GrpcStatus); isGRPC {
		d.Refusal.Status = statusOK
		d.Header.Add(message.GRPCStatusHeader, strconv.Itoa(int(code.GrpcStatus)))
	}
	return true
}
