package compile

import (
	"maps"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	typev1beta1 "istio.io/api/type/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

// mergedRule is one or more DestinationRules of one namespace for one host.
type mergedRule struct {
	from     []*config.DestinationRule
	selector *typev1beta1.WorkloadSelector
	exportTo []string // sorted
	subsets  []written[*networking.Subset]
	policy   trafficPolicy
}

// ruleExportTo returns a rule's exportTo, sorted. One with a selector never leaves its namespace.
func ruleExportTo(rule *config.DestinationRule) []string {
	if rule.Spec.WorkloadSelector != nil {
		return []string{"."}
	}
	return sortedSet(slices.Clone(rule.Spec.ExportTo))
}

func (m mergedRule) exportedTo(viewer string) bool {
	return len(m.exportTo) == 0 || slices.Contains(m.exportTo, "*") || slices.Contains(m.exportTo, viewer)
}

// mergeDestinationRules merges rules, given oldest first. A rule joins each earlier one whose
// audience it covers, and stands alone as well unless it joined one with the same selector.
func mergeDestinationRules(rules []*config.DestinationRule) (merged []mergedRule) {
	hasSelector := func(rule *config.DestinationRule) bool { return rule.Spec.WorkloadSelector != nil }
	for _, rule := range slices.Concat(filter(rules, hasSelector), slices.DeleteFunc(slices.Clone(rules), hasSelector)) {
		exportTo, selector, alone := ruleExportTo(rule), rule.Spec.WorkloadSelector, true
		for i := range merged {
			earlier := &merged[i]
			sameAudience := slices.Equal(exportTo, earlier.exportTo)
			beyond := func(namespace string) bool { return !slices.Contains(exportTo, namespace) }
			covers := sameAudience || len(earlier.exportTo) > 0 && !slices.ContainsFunc(earlier.exportTo, beyond)
			alike := (selector == nil) == (earlier.selector == nil)
			if alone = !covers || alike && !maps.Equal(selector.GetMatchLabels(), earlier.selector.GetMatchLabels()); !alone {
				earlier.add(rule)
				alone = !alike && !sameAudience
			}
		}
		if alone {
			merged = append(merged, mergedRule{selector: selector, exportTo: exportTo})
			merged[len(merged)-1].add(rule)
		}
	}
	return merged
}

// add takes what m lacks: subsets by name, and the traffic policy as a whole.
func (m *mergedRule) add(rule *config.DestinationRule) {
	m.from = append(m.from, rule)
	for i, subset := range rule.Spec.Subsets {
		if !slices.ContainsFunc(m.subsets, func(s written[*networking.Subset]) bool { return s.value.Name == subset.Name }) {
			m.subsets = append(m.subsets, written[*networking.Subset]{subset, rule.Ref, config.Path("spec.subsets").Index(i)})
		}
	}
	if m.policy.value == nil {
		m.policy = trafficPolicy{rule.Spec.TrafficPolicy, rule.Ref, "spec.trafficPolicy"}
	}
}
