package compile

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addRouting gives a workload what holds for all of its routes.
func (c *Compiler) addRouting(r *memo.Reader, w *config.Workload, workload *planv1.Workload) []config.Finding {
	mesh := c.index.mesh(r)
	workload.Settings.Retry = meshRetry(mesh.GetDefaultHttpRetryPolicy(), "defaultHttpRetryPolicy", defaultRetryOn)
	workload.Settings.InboundRetry = meshRetry(mesh.GetDefaultInboundHttpRetryPolicy(), "defaultInboundHttpRetryPolicy", defaultInboundRetryOn)
	workload.Settings.InboundRetry.PerTryTimeout = nil // as in Istio

	var err error
	if workload.RateLimit, err = planpart.RateLimit(w.Ref, w.Spec.Annotations); err != nil {
		return []config.Finding{{Severity: config.Warning, Reason: config.Unsupported, Object: w.Ref, Field: config.RateLimitPath(), Message: err.Error()}}
	}
	return nil
}
