package check

import (
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

func (c *checker) checkDestinationRules() {
	for _, rule := range accepted[*config.DestinationRule](c) {
		host := config.FullHost(rule.Spec.Host, rule.Namespace)
		for _, loss := range c.RuleLosses(rule) {
			c.report(place{rule.Ref, loss.Field}, problemf(config.HostConflict, "is not used: %s has its own for %s, and wins", loss.Winner.Object, host).
				mendf("merge the two into one DestinationRule").see(loss.Winner))
		}
		if selector := rule.Spec.WorkloadSelector.GetMatchLabels(); len(selector) > 0 && len(c.Selected(rule.Namespace, selector)) == 0 {
			c.unmatched(place{rule.Ref, "spec.workloadSelector"}, selector, "no caller uses this rule")
		}
		if host.IsWildcard() {
			c.checkWildcardRule(rule, host)
			continue
		}
		d := c.Destination(rule.Namespace, host)
		if d == nil {
			continue
		}
		if d.AliasFor != "" {
			c.report(place{rule.Ref, "spec.host"}, problemf(config.Ineffective, "%s is an ExternalName, whose callers get the rules of %s", host, d.AliasFor).
				mendf("write the rule for %s", d.AliasFor))
			continue
		}
		c.checkSubsets(rule, d)
		c.checkHiddenRule(rule, d)
		c.checkHiddenPolicy(rule, d)
		for i, settings := range rule.Spec.TrafficPolicy.GetPortLevelSettings() {
			if number := settings.Port.GetNumber(); !hasPort(d, number) {
				c.report(place{rule.Ref, config.Path("spec.trafficPolicy.portLevelSettings").Index(i)}, problemf(config.Ineffective, "%s has no port %d", host, number).
					mendf("name a port of the service, not of its pods"))
			}
		}
	}
}

func (c *checker) checkSubsets(rule *config.DestinationRule, d *planv1.Destination) {
	if len(rule.Spec.Subsets) == 0 {
		return
	}
	candidates := labelsOf(c.Backends(d))
	if len(candidates) == 0 {
		return // that is the service's own trouble
	}
next:
	for i, subset := range rule.Spec.Subsets {
		for key := range subset.Labels {
			if strings.HasPrefix(key, "topology.") || key == "kubernetes.io/hostname" {
				continue next // these come from a pod's node
			}
		}
		if slices.ContainsFunc(candidates, func(labels map[string]string) bool { return plan.Selects(subset.Labels, labels) }) {
			continue
		}
		used, consequence := slices.Contains(c.usedSubsets[hostname.Name(d.Host)], subset.Name), "no route sends to it yet"
		if used {
			consequence = "what is routed to it fails with 503"
		}
		c.report(place{rule.Ref, config.Path("spec.subsets").Index(i)},
			problemf(config.SubsetEmpty, "no workload of %s has the labels %s; %s", d.Host, decide.Labels(subset.Labels), consequence).
				mendf("deploy pods with these labels, or correct them").minorIf(!used))
	}
}

// everyones returns the variant for callers that no workloadSelector takes.
func everyones(d *planv1.Destination) *planv1.Variant { return d.Variants[len(d.Variants)-1] }

// checkHiddenRule tells of a rule outside its service's namespace that keeps that one's from its callers.
func (c *checker) checkHiddenRule(rule *config.DestinationRule, d *planv1.Destination) {
	if d.Service.Namespace == rule.Namespace || placeOf(everyones(d).Origin).object != rule.Ref {
		return
	}
	owners := c.Destination(d.Service.Namespace, hostname.Name(d.Host))
	if owners == nil || everyones(owners).Origin.GetNamespace() != d.Service.Namespace {
		return
	}
	hidden := placeOf(everyones(owners).Origin)
	for _, subset := range everyones(owners).Subsets {
		if slices.Contains(c.usedSubsets[hostname.Name(d.Host)], subset.Name) &&
			!slices.ContainsFunc(everyones(d).Subsets, func(own *planv1.Subset) bool { return own.Name == subset.Name }) {
			c.report(place{rule.Ref, "spec.host"},
				problemf(config.HostConflict, "wins over %s for callers in %s, who so lose the subset %q that routes send to", hidden.object, rule.Namespace, subset.Name).
					mendf("repeat the subsets here: rules of different namespaces do not merge").see(placeOf(subset.Origin).related("this is hidden")))
		}
	}
}
