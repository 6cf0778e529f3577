package decide

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// policyList is the policies that do one thing, in order.
type policyList struct {
	all []*policy
	// rules are all of theirs, as likely numbers them.
	rules  []ruleOf
	likely shortlist[attribute]
}

type ruleOf struct {
	*policy
	rule *policyRule
}

// index must follow the last change to l.all.
func (l *policyList) index() {
	var demands [][]demand[attribute]
	for _, p := range l.all {
		for i := range p.rules {
			l.rules, demands = append(l.rules, ruleOf{p, &p.rules[i]}), append(demands, p.rules[i].demands(p.refuses()))
		}
	}
	l.likely = newShortlist(demands)
}

// firstMatch returns the first rule that holds and its policy, or nil.
func (l *policyList) firstMatch(facts evidence, trace *Trace) (*policy, *planv1.Origin) {
	if len(l.all) == 0 {
		return nil, nil
	}
	// An explanation tells of every rule, and on TCP a rule may hold without some of its conditions.
	if trace != nil || facts.request == nil {
		for _, p := range l.all {
			if rule := p.match(facts, trace); rule != nil {
				return p, rule
			}
		}
		return nil, nil
	}
	i := l.likely.first(
		func(a attribute) (text string) { text, _ = a.text(facts); return text },
		func(i int) bool { return l.rules[i].rule.failing(facts, l.rules[i].refuses()) == nil })
	if i < 0 {
		return nil, nil
	}
	return l.rules[i].policy, l.rules[i].rule.origin
}

// demands returns what a request must have for the rule to hold.
func (r *policyRule) demands(refuses bool) (all []demand[attribute]) {
	for _, group := range r.groups {
		// Any alternative will do, so a group demands something only where each of them does.
		var shared []demand[attribute]
		for i, alternative := range group {
			var own []demand[attribute]
			for j := range alternative {
				if d := alternative[j].demand(refuses); len(d) > 0 {
					own = append(own, d)
				}
			}
			if i == 0 {
				shared = own
			}
			if shared = shared[:min(len(shared), len(own))]; i > 0 {
				for j := range shared {
					shared[j] = slices.Concat(shared[j], own[j])
				}
			}
		}
		all = append(all, shared...)
	}
	return all
}

// demand returns nil for a condition that may hold without any of its literals.
func (c *condition) demand(refuses bool) (d demand[attribute]) {
	// A rule that refuses also looks at each value of a repeated header.
	if c.Negated || !c.isText() || c.Attribute == planv1.Condition_HEADER && refuses {
		return nil
	}
	for i := range c.strings {
		l, ok := literalOf(c.attribute, &c.strings[i])
		if !ok {
			return nil
		}
		d = append(d, l)
	}
	return d
}
