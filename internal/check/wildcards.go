package check

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
)

// checkHiddenRoutes tells of a gateway's host that answers 404 to requests which a wildcard has a rule for.
// To answer them otherwise is what a narrower host is for.
func (c *checker) checkHiddenRoutes(g gateway, host *planv1.VirtualHost, own *rivals) {
	wider := g.Wider[host]
	// Gateway API and Ingress keep hosts apart on purpose.
	if wider == nil || len(host.Tables) == 0 || host.Tables[0].Merged || host.HttpsRedirect != nil || wider.HttpsRedirect != nil {
		return
	}
	first := host.Tables[0]
	isMissed := func(match *planv1.HTTPMatch) bool {
		return c.isLeft(&contender{HTTPMatch: match, rule: first.Http[0]}, own.of(match, g.callAt(first))...)
	}
	if !isMissed(&planv1.HTTPMatch{}) {
		return
	}
	tried := 0
	for _, table := range wider.Tables {
		for _, rule := range table.Http {
			if tried++; tried > maxBlamed {
				return
			}
			if !slices.ContainsFunc(rule.Matches, func(match *planv1.HTTPMatch) bool { return g.callAt(table).Fits(match.Caller) && isMissed(match) }) {
				continue
			}
			vs, hidden := c.cluster.Given[placeOf(first.Origin).object].(*config.VirtualService), placeOf(rule.Origin)
			i := slices.IndexFunc(c.Routes(vs).Hosts, func(name hostname.Name) bool { return name.Covers(hostname.Name(host.Name)) })
			c.report(place{vs.Ref, config.Path("spec.hosts").Index(max(i, 0))},
				problemf(config.HostConflict, "wins over %s at the gateway, so requests for %s that its own rules miss get 404, and never reach %s", wider.Name, host.Name, hidden.from(vs.Ref)).
					mendf("repeat that rule here: a gateway never falls back to a wildcard").see(hidden.related("this is hidden")))
			return
		}
	}
}

// checkWildcardRule tells of the first service whose subsets a wildcard's DestinationRule hides from its own namespace.
func (c *checker) checkWildcardRule(rule *config.DestinationRule, wildcard hostname.Name) {
	for _, host := range c.Covered(wildcard) {
		if len(c.usedSubsets[host]) == 0 {
			continue
		}
		if d := c.Destination(rule.Namespace, host); d != nil {
			c.checkHiddenRule(rule, d)
		}
		if c.told[topic{place{rule.Ref, "spec.host"}, config.HostConflict}] {
			return
		}
	}
}

// checkHiddenPolicy tells of settings that a wildcard's DestinationRule has, and a host loses by having its own.
func (c *checker) checkHiddenPolicy(rule *config.DestinationRule, d *planv1.Destination) {
	hidden, merged := c.HiddenWildcard(rule, d)
	if hidden == nil {
		return
	}
	var own []trafficSettings
	for _, part := range merged {
		own = append(own, settingsOn(d, part.Spec.TrafficPolicy)...)
		for _, subset := range part.Spec.Subsets {
			own = append(own, settingsOn(d, subset.TrafficPolicy)...)
		}
	}
	var lost []string
	wide := settingsOn(d, hidden.Spec.TrafficPolicy)
	compare := func(name string, has func(trafficSettings) bool) {
		if slices.ContainsFunc(wide, has) && !slices.ContainsFunc(own, has) {
			lost = append(lost, name)
		}
	}
	// Callers choose mutual TLS by themselves, but start no other.
	if slices.ContainsFunc(wide, startsTLS) {
		compare("tls", func(s trafficSettings) bool { return s.GetTls() != nil })
	}
	compare("connectionPool", func(s trafficSettings) bool { return s.GetConnectionPool() != nil })
	compare("loadBalancer", func(s trafficSettings) bool { return s.GetLoadBalancer() != nil })
	compare("outlierDetection", func(s trafficSettings) bool { return s.GetOutlierDetection() != nil })
	if len(lost) > 0 {
		c.report(place{rule.Ref, "spec.host"},
			problemf(config.HostConflict, "wins over %s for %s, which then loses that one's %s", hidden.Ref, d.Host, strings.Join(lost, ", ")).
				mendf("repeat the settings here: a wildcard's rule adds nothing to an exact one").
				see(place{hidden.Ref, "spec.trafficPolicy"}.related("this is hidden")).minorIf(lost[0] != "tls"))
	}
}

// trafficSettings is a trafficPolicy, or its entry for a port.
type trafficSettings interface {
	GetTls() *networking.ClientTLSSettings
	GetConnectionPool() *networking.ConnectionPoolSettings
	GetLoadBalancer() *networking.LoadBalancerSettings
	GetOutlierDetection() *networking.OutlierDetection
}

// settingsOn returns the parts of a policy that bear on a destination's ports.
func settingsOn(d *planv1.Destination, policy *networking.TrafficPolicy) []trafficSettings {
	parts := []trafficSettings{policy}
	for _, entry := range policy.GetPortLevelSettings() {
		if hasPort(d, entry.Port.GetNumber()) {
			parts = append(parts, entry)
		}
	}
	return parts
}

func startsTLS(s trafficSettings) bool {
	mode := s.GetTls().GetMode()
	return mode == networking.ClientTLSSettings_SIMPLE || mode == networking.ClientTLSSettings_MUTUAL
}
