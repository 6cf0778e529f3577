package survey

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// noteStrangers tells of callers that policies now treat differently, and that no workload is. No request
// can show what becomes of them.
func (s *survey) noteStrangers(callers []*caller) {
	if len(s.sides) == 1 {
		return
	}
	known := map[string]bool{}
	for _, site := range s.atlas.sites {
		was, is := site.guards[0], site.guards[1]
		if !site.changed || was == nil || is == nil {
			continue
		}
		if !proto.Equal(was.ofAddress, is.ofAddress) && len(was.ofAddress.GetPolicies())+len(is.ofAddress.GetPolicies()) > 0 {
			s.noteGap(cmp.Or(is.ofAddress, was.ofAddress).Origin, "what it enforces for calls to a pod's own address has changed, and no such request was tried")
		}
		if len(site.conditions) == 0 {
			continue
		}
		before, after := named(was), named(is)
		s.noteUnnamed(was, is, callers)
		for _, pair := range [][2]map[string]mention{{before, after}, {after, before}} {
			for key, m := range pair[0] {
				if _, both := pair[1][key]; both {
					continue
				}
				if _, asked := known[key]; !asked {
					known[key] = slices.ContainsFunc(callers, m.fits) || s.atlas.hasWaypoint(m)
				}
				if !known[key] {
					s.gaps[Gap{m.object, m.field, fmt.Sprintf("no workload here is %q, so requests from that were not tried", m.text)}] = true
				}
			}
		}
	}
}

// noteUnnamed tells of a workload's first or last ALLOW policy, if that names every caller there is.
func (s *survey) noteUnnamed(before, after *guards, callers []*caller) {
	allows := func(p *planv1.Policy) bool { return p.Action == planv1.Policy_ALLOW && !p.DryRun }
	guarded, fate := after, "refused"
	if slices.ContainsFunc(before.policies, allows) {
		guarded, fate = before, "let in"
	}
	if slices.ContainsFunc(before.policies, allows) == slices.ContainsFunc(after.policies, allows) {
		return
	}
	mentions := slices.Collect(maps.Values(named(guarded)))
	for _, c := range callers {
		if !slices.ContainsFunc(mentions, func(m mention) bool { return m.fits(c) }) {
			return
		}
	}
	policy := guarded.policies[slices.IndexFunc(guarded.policies, allows)]
	s.noteGap(policy.Origin, "callers that it does not name may now be "+fate+", but it names every workload here, so no such request was tried")
}

// mention is one caller, or kind of caller, that a policy names.
type mention struct {
	object config.Ref
	field  config.Path
	text   string
	is     func(decide.Connection) bool
}

func (m mention) fits(c *caller) bool {
	return slices.ContainsFunc(c.selves, func(s *self) bool { return s != nil && m.is(s.as) })
}

func (a *atlas) hasWaypoint(m mention) bool {
	for identity := range a.waypoints {
		if m.is(decide.Connection{Peer: decide.NewPeer(identity)}) {
			return true
		}
	}
	return false
}

// named returns whom some policies name, by a key for how they are then treated.
func named(g *guards) map[string]mention {
	mentions := map[string]mention{}
	for _, policy := range g.policies {
		object, _ := compile.Source(policy.Origin)
		for _, rule := range policy.Rules {
			conditions := slices.Collect(plan.Conditions(rule))
			terms := fmt.Sprint(policy.Action, policy.DryRun, termsOf(conditions))
			for _, c := range conditions {
				for text, one := range singly(c) {
					// A gateway is called from every range that it names.
					if is := decide.CallerTest(one); is != nil && (one.Subnets == nil || !g.atGateway) {
						mentions[fmt.Sprint(terms, c.Negated, encode(one))] = mention{object, config.Path(c.Field), text, is}
					}
				}
			}
		}
	}
	return mentions
}

// termsOf returns what conditions ask besides who calls, in no order of their own.
func termsOf(conditions []*planv1.Condition) (terms []string) {
	for _, c := range conditions {
		if decide.CallerTest(c) == nil {
			for text := range singly(c) {
				terms = append(terms, fmt.Sprint(c.Attribute, c.Key, c.Claim, c.Negated, text))
			}
			for _, port := range c.Ports {
				terms = append(terms, fmt.Sprint(c.Attribute, c.Negated, port))
			}
		}
	}
	slices.Sort(terms)
	return terms
}

// singly yields each string and range of a condition as it was written, and a condition that asks for just that.
func singly(c *planv1.Condition) iter.Seq2[string, *planv1.Condition] {
	return func(yield func(string, *planv1.Condition) bool) {
		for _, match := range c.Strings {
			if !yield(plan.AsWritten(match), &planv1.Condition{Attribute: c.Attribute, Strings: []*planv1.StringMatch{match}}) {
				return
			}
		}
		for _, subnet := range c.Subnets {
			if !yield(subnet, &planv1.Condition{Attribute: c.Attribute, Subnets: []string{subnet}}) {
				return
			}
		}
	}
}

// notePlainText tells of ports that have begun or ceased to take plain text, if no caller sends that.
func (s *survey) notePlainText(apps []*caller) {
	if len(s.sides) == 1 || slices.ContainsFunc(apps, func(c *caller) bool { return c.selves[0].proxy == nil && c.selves[1].proxy == nil }) {
		return
	}
	for _, app := range apps {
		before, after := app.selves[0].proxy, app.selves[1].proxy
		for _, port := range slices.Concat(before.GetInbound(), after.GetInbound()) {
			was, is := plan.Inbound(before, port.Number), plan.Inbound(after, port.Number)
			if was == nil || is == nil || (was.Mode == planv1.InboundPort_STRICT) == (is.Mode == planv1.InboundPort_STRICT) {
				continue
			}
			fate := "let in"
			if is.Mode == planv1.InboundPort_STRICT {
				fate = "refused"
			}
			s.noteGap(cmp.Or(is.ModeOrigin, was.ModeOrigin), "plain text is now "+fate+", but no workload here lacks a sidecar, so no such request was tried")
		}
	}
}
