package discovery

import (
	"testing"

	"github.com/clewmesh/clew/internal/plan"
)

func TestAStreamOfManyWorkloadsGoesOnWithoutOneThatIsWithheld(t *testing.T) {
	server := newReplica(t, workload("ns/a"), workload(latecomer))
	client := follow(t, server, latecomer)
	client.want(t, 0, "")
	client.Subscribe("ns/a")
	client.SetCapture(latecomer, Capture{On: true})
	client.SetCapture("ns/a", Capture{Fault: "no"})
	client.want(t, 1, "workload/ns/a")
	awaitCaptures := func(count int) map[plan.WorkloadID]Capture {
		for {
			captures, changed := server.Captures()
			if len(captures) == count {
				return captures
			}
			<-changed
		}
	}
	if got := awaitCaptures(1)["ns/a"]; got != (Capture{Fault: "no"}) {
		t.Errorf("the capture is %+v", got)
	}

	server.arrived.Store(true)
	client.want(t, 1, "workload/ns/a, workload/"+latecomer)
	if !awaitCaptures(2)[latecomer].On {
		t.Error("what was said of it while it was withheld is lost")
	}

	server.arrived.Store(false)
	server.Disconnect(latecomer)
	server.change(plan.Change{Put: []*plan.Entry{entry(plan.WorkloadID(latecomer).Layer(), "secret", "of its successor")}})
	client.want(t, 0, "workload/ns/a")
	if len(client.failures) > 0 {
		t.Error(<-client.failures)
	}
}
