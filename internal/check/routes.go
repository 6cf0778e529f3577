package check

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) checkRoutes() {
	l, known := &ledger{rules: map[place][]*fate{}}, c.gatewayEntrances()
	var delegates []*config.VirtualService
	for _, vs := range accepted[*config.VirtualService](c) {
		routes := c.Routes(vs)
		c.checkWrittenRules(vs)
		c.noteSubsets(vs, routes)
		if len(routes.Hosts) == 0 {
			delegates = append(delegates, vs)
			continue
		}
		c.checkBindings(vs, routes)
		c.checkSidecarHosts(vs, routes)
		c.followRules(l, vs, routes, c.entrances(vs, routes, known))
	}
	for _, vs := range delegates {
		if routes := c.Routes(vs); l.rules[place{vs.Ref, httpRules.Index(0)}] == nil {
			c.followRules(l, vs, routes, rootlessEntrances(routes))
		}
	}
	for _, g := range c.gateways {
		for _, host := range g.Hosts {
			c.followMerged(l, g, host)
		}
	}
	c.reportDead(l)
}

// followRules tries each match of a VirtualService at each entrance.
func (c *checker) followRules(l *ledger, vs *config.VirtualService, routes compile.Routes, all []entrance) {
	var earlier rivals
	for _, rule := range routes.HTTP {
		for _, match := range rule.Matches {
			m, f := &contender{HTTPMatch: match, rule: rule}, l.fateOf(placeOf(rule.Origin), placeOf(match.Origin))
			if why, impossible := c.contradiction(match); impossible {
				f.dies(why)
				continue
			}
			c.followMatch(f, vs, m, &earlier, all)
			earlier.add(m)
		}
	}
	for _, note := range routes.Dropped {
		// A root's rule that is left out has a finding about its delegate.
		if rule := placeOf(note.Origin); rule.object != vs.Ref {
			l.fateOf(rule, place{}).dies(problemf(config.RuleNeverMatches, "is left out: it matches outside what %s delegates to it", vs.Ref).
				mendf("keep each match within the root's; where both test the same thing, neither may use a regex").see(place{vs.Ref, httpRules}.related("this is the root")))
		}
	}
	c.followStreams(l, vs, routes.TCP, tcpRules, all)
	c.followStreams(l, vs, routes.TLS, tlsRules, all)
}

func (c *checker) followMatch(f *fate, vs *config.VirtualService, m *contender, earlier *rivals, all []entrance) {
	tried := false
	for _, e := range all {
		call, fits := e.callFor(m.Caller)
		if !fits || e.list != httpRules {
			continue
		}
		tried = true
		if rivals := earlier.of(m.HTTPMatch, call); !c.isLeft(m, rivals...) {
			f.dies(c.shadow(m, rivals))
			continue
		}
		f.alive, f.pending = f.alive || e.proxy == nil, f.pending || e.proxy != nil
		e.call = call
		c.checkTargets(vs, e, m.rule.GetForward().GetTargets())
		c.checkRewrite(m, earlier, call)
		c.checkAuthority(m, e, all)
		if e.proxy != nil && len(e.proxy.tokens) == 0 && slices.ContainsFunc(slices.Concat(m.Headers, m.WithoutHeaders), isClaim) {
			c.report(placeOf(m.Origin), tokensNotVerified(e.proxy.post))
		}
	}
	if !tried {
		f.dies(untried(m.Caller, httpRules, all))
	}
}

// followMerged tries the matches of one host at a gateway, in the order in which that has merged them.
func (c *checker) followMerged(l *ledger, g gateway, host *planv1.VirtualHost) {
	var earlier rivals
	for _, table := range host.Tables {
		call := g.callAt(table)
		for _, rule := range table.Http {
			for _, match := range rule.Matches {
				f := l.fateOf(placeOf(rule.Origin), placeOf(match.Origin))
				if !call.Fits(match.Caller) {
					continue
				}
				m := &contender{HTTPMatch: match, rule: rule, through: &call}
				if f.pending && !f.alive {
					rivals := earlier.of(match, call)
					if f.alive = c.isLeft(m, rivals...); !f.alive {
						f.dies(c.shadow(m, rivals))
					}
				}
				earlier.add(m)
			}
		}
	}
	c.checkHiddenRoutes(g, host, &earlier)
}
