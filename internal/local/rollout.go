package local

import (
	"fmt"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// rollout is what one version of the files starts and ends.
type rollout struct {
	added, replaced []*instance
	removed         []*pod
	planChanged     bool
}

// placePods gives each workload a pod that is as the workload describes it.
func (m *Mesh) placePods(cluster *virtual.Cluster) (change rollout, err error) {
	wanted := map[plan.WorkloadID]*config.Workload{}
	for _, w := range cluster.Pods() {
		wanted[compile.PodID(w)] = w
	}
	for id, p := range m.pods {
		if wanted[id] == nil {
			m.agent.Remove(id)
			delete(m.pods, id)
			change.removed = append(change.removed, p)
		}
	}
	for id, w := range wanted {
		if m.pods[id] == nil {
			p, err := m.newPod(id)
			if err != nil {
				return change, fmt.Errorf("starting %s: %w", id, err)
			}
			m.pods[id] = p
		}
		m.pods[id].place(w, cluster, &change)
	}
	return change, nil
}

// roll ends what is no longer wanted, and starts the new commands once the old ones have given up their ports.
func (m *Mesh) roll(change rollout) {
	var old []*app
	for _, i := range change.replaced {
		old = append(old, i.app)
		m.running.Go(i.retire)
	}
	for _, p := range change.removed {
		old = append(old, p.instance.Load().app)
		m.running.Go(p.close)
	}
	for _, i := range change.added {
		m.running.Go(func() { i.run(old) })
	}
}
