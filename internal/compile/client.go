package compile

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addClient gives a workload what it needs as a caller.
func (c *Compiler) addClient(r *memo.Reader, w *config.Workload, workload *planv1.Workload) []config.Finding {
	return nil
}
