package validate

import (
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) destinationRule(rule *networking.DestinationRule) {
	c.host(rule.Host, "spec.host")
	c.exportTo(rule.ExportTo, false)
	c.selector(rule.WorkloadSelector.GetMatchLabels(), "spec.workloadSelector.matchLabels")
	for i, subset := range rule.Subsets {
		c.require(isLabel(subset.Name), config.Path("spec.subsets").Index(i).Field("name"), "%q must be letters, digits and -", subset.Name)
	}
}
