package compile

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addRouting gives a workload what holds for all of its routes.
func (c *Compiler) addRouting(r *memo.Reader, w *config.Workload, workload *planv1.Workload) []config.Finding {
	return nil
}
