package compile

import (
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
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
	if workload.RateLimit, err = rateLimit(w.Ref, w.Spec.Annotations); err != nil {
		return []config.Finding{{Severity: config.Warning, Reason: config.Unsupported, Object: w.Ref, Field: config.RateLimitPath(), Message: err.Error()}}
	}
	return nil
}

// rateLimit returns the limit that annotations set, or nil.
func rateLimit(owner config.Ref, annotations map[string]string) (*planv1.RateLimit, error) {
	text, found := annotations[config.RateLimitAnnotation]
	if !found {
		return nil, nil
	}
	limit, err := config.ParseRateLimit(text)
	if err != nil {
		return nil, fmt.Errorf("sets no limit: %w", err)
	}
	out := &planv1.RateLimit{Origin: origin(owner, config.RateLimitPath()), Requests: limit.Requests, Period: durationpb.New(limit.Period), Burst: limit.Burst}
	if limit.ByCaller {
		out.Key = &planv1.RateLimit_ByCaller{ByCaller: true}
	} else if limit.ByHeader != "" {
		out.Key = &planv1.RateLimit_ByHeader{ByHeader: limit.ByHeader}
	}
	return out, nil
}
