package validate

import (
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) localitySetting(setting *networking.LocalityLoadBalancerSetting, path config.Path) {
	if setting == nil {
		return
	}
	c.require(len(setting.Distribute) == 0 || len(setting.Failover) == 0, path.Field("failover"), "cannot be set together with distribute")
	var sources []string
	for i, distribute := range setting.Distribute {
		at, total := path.Field("distribute").Index(i).Field("to"), uint64(0)
		for locality, percent := range distribute.GetTo() {
			c.require(percent > 0, at.Field(locality), "must be between 1 and 100")
			total += uint64(percent)
		}
		c.require(total == 100, at, "adds up to %d, not to 100", total)
		c.localities(slices.Sorted(maps.Keys(distribute.GetTo())), at)
		sources = append(sources, distribute.GetFrom())
	}
	c.localities(sources, path.Field("distribute"))
	for i, failover := range setting.Failover {
		c.regionPair(failover.GetFrom(), failover.GetTo(), path.Field("failover").Index(i))
	}
	for i, label := range setting.FailoverPriority {
		c.require(!isLocalityLabel(label) || len(setting.Failover) == 0, path.Field("failoverPriority").Index(i), "%q cannot be listed together with failover", label)
	}
}

func (c *checker) zoneAwareSetting(setting *networking.ZoneAwareLoadBalancerSetting, path config.Path) {
	for i, failover := range setting.GetFailover() {
		c.regionPair(failover.GetFrom(), failover.GetTo(), path.Field("failover").Index(i))
	}
	for i, label := range setting.GetFailoverPriority() {
		c.require(!isLocalityLabel(label), path.Field("failoverPriority").Index(i), "%q cannot be listed: regions and zones are already taken into account", label)
	}
	c.require(setting.GetMinClusterSize() == nil || setting.MinClusterSize.Value > 0, path.Field("minClusterSize"), "must be 1 or more")
}

func isLocalityLabel(label string) bool {
	return label == "topology.kubernetes.io/region" || label == "topology.kubernetes.io/zone" || label == "topology.istio.io/subzone"
}

func (c *checker) regionPair(from, to string, path config.Path) {
	c.require(from != to && !strings.ContainsAny(from+to, "/*"), path, "must name two different regions, with no zone and no wildcard")
}

// localities judges patterns such as "eu/west/*", of which none may cover another.
func (c *checker) localities(patterns []string, path config.Path) {
	prefixes := make([]string, 0, len(patterns))
	for _, pattern := range patterns {
		prefix := strings.TrimSuffix(pattern, "*")
		if c.require(!strings.Contains(prefix, "*") && !slices.Contains(strings.SplitN(pattern, "/", 3), ""), path,
			"%q must be region/zone/subzone or the start of that, with a wildcard only at its end", pattern) {
			prefixes = append(prefixes, strings.TrimPrefix(strings.TrimSuffix(prefix, "/")+"/", "/"))
		}
	}
	slices.Sort(prefixes)
	for i := 1; i < len(prefixes); i++ {
		// Istio lets a lone * follow others, as their catch-all.
		isCatchAll := prefixes[i-1] == "" && prefixes[i] != ""
		c.require(isCatchAll || !strings.HasPrefix(prefixes[i], prefixes[i-1]), path, "%q overlaps %q", prefixes[i]+"*", prefixes[i-1]+"*")
	}
}
