package check

import (
	"slices"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/expression"
	"github.com/clewmesh/clew/internal/plan"
)

func (c *checker) checkTelemetries() {
	for _, t := range accepted[*config.Telemetry](c) {
		where, selector := place{t.Ref, "spec.selector"}, t.Spec.Selector.GetMatchLabels()
		switch {
		case t.Spec.TargetRef != nil || len(t.Spec.TargetRefs) > 0:
			// Its targets are among its references.
		case len(selector) == 0:
			c.checkRivalSelectors(where, nil, nil, func(map[string]string) config.Related { return c.TelemetryRival(t) })
		case t.Namespace == config.RootNamespace(c.Mesh()) && len(c.Selected(t.Namespace, selector)) == 0 && c.selectsElsewhere(selector):
			c.report(where, problemf(config.Ineffective, "a Telemetry with a selector applies only in its own namespace, also where that is the root").
				mendf("move it to the namespace of its workloads"))
		default:
			for _, p := range c.selectProxies(where, selector) {
				c.checkOverriddenTelemetry(where, t, p)
			}
		}
		c.checkAccessLogging(t)
		c.checkLogFilters(t)
	}
}

func (c *checker) selectsElsewhere(selector map[string]string) bool {
	return slices.ContainsFunc(c.proxies, func(p *proxy) bool { return plan.Selects(selector, p.Spec.Labels) })
}

// checkOverriddenTelemetry tells of a newer one that selects the same workload and speaks of the same signal.
func (c *checker) checkOverriddenTelemetry(where place, t *config.Telemetry, p *proxy) {
	applied := c.Telemetries(p.Namespace, p.Spec.Labels)
	for _, later := range applied[slices.IndexFunc(applied, func(other *config.Telemetry) bool { return other.Ref == t.Ref })+1:] {
		a, b := t.Spec, later.Spec
		if min(len(a.Metrics), len(b.Metrics))+min(len(a.AccessLogging), len(b.AccessLogging))+min(len(a.Tracing), len(b.Tracing)) > 0 {
			c.report(where, problemf(config.SelectorConflict, "%s also selects %s, and overrides this one where they differ", later.Ref, compile.OwnerID(p.Workload)).
				mendf("merge the two, or have them select different workloads").see(place{later.Ref, "spec.selector"}.related("this is applied later")))
		}
	}
}

// checkAccessLogging tells of what an entry that names no provider fails to do, in Istio as here.
func (c *checker) checkAccessLogging(t *config.Telemetry) {
	inherits := len(c.Mesh().GetDefaultProviders().GetAccessLogging()) > 0
	for _, applied := range c.Telemetries(t.Namespace, t.Spec.Selector.GetMatchLabels()) {
		for i, entry := range applied.Spec.AccessLogging {
			inherits = inherits || len(entry.Providers) > 0
			if applied.Ref != t.Ref || len(entry.Providers) > 0 {
				continue
			}
			const mend = "add providers: [{name: envoy}], or another's name"
			switch where, disabled := (place{t.Ref, config.Path("spec.accessLogging").Index(i)}), entry.Disabled.GetValue(); {
			case !inherits && !disabled:
				c.report(where, problemf(config.Ineffective, "names no provider and inherits none, so it does nothing").mendf(mend))
			case !inherits && c.Mesh().GetAccessLogFile() != "":
				c.report(where, problemf(config.Ineffective, "names no provider and inherits none, so the mesh's accessLogFile is still written").mendf(mend))
			case entry.Filter != nil && !disabled:
				c.report(where.below("filter"), problemf(config.Ineffective, "a filter is only for the providers that its own entry names").mendf(mend))
			}
		}
	}
}

func (c *checker) checkLogFilters(t *config.Telemetry) {
	for i, entry := range t.Spec.AccessLogging {
		compiled, err := expression.Compile(entry.Filter.GetExpression())
		if err != nil {
			continue // there is none, or it is Unsupported
		}
		if why := expression.Mismatch(compiled); why != "" {
			c.report(place{t.Ref, config.Path("spec.accessLogging").Index(i).Field("filter").Field("expression")},
				problemf(config.Ineffective, "does not filter as it seems to: %s", why).mendf("convert with string() or int(), and write a duration as duration('1s')"))
		}
	}
}
