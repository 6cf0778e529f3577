package decide

import (
	"cmp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// Verdict says whether a request or a connection may pass.
type Verdict struct {
	Allowed bool
	// Rule is the one that decided. It is nil where the lack of one did.
	Rule    *planv1.Origin
	Refusal Refusal
	Clearance
}

type policy struct {
	*planv1.Policy
	rules      []policyRule
	authorizer *Authorizer // for CUSTOM
}

// actions holds policies by what they do.
type actions struct{ custom, deny, allow policyList }

func (a *actions) empty() bool { return len(a.custom.all)+len(a.deny.all)+len(a.allow.all) == 0 }

// policySet is all that bind one workload.
type policySet struct {
	actions
	audit  policyList
	dryRun actions
}

func newPolicySet(policies []*planv1.Policy) (set policySet) {
	for _, p := range policies {
		prepared, into := newPolicy(p), &set.actions
		if p.DryRun {
			into = &set.dryRun
		}
		switch {
		case p.Action == planv1.Policy_AUDIT:
			set.audit.all = append(set.audit.all, prepared)
		case p.Action == planv1.Policy_ALLOW:
			into.allow.all = append(into.allow.all, prepared)
		case p.Action == planv1.Policy_CUSTOM && p.Authorizer != nil:
			prepared.authorizer = newAuthorizer(p.Authorizer)
			into.custom.all = append(into.custom.all, prepared)
		default:
			into.deny.all = append(into.deny.all, prepared)
		}
	}
	slices.SortStableFunc(set.custom.all, func(a, b *policy) int { return strings.Compare(a.authorizer.Name, b.authorizer.Name) })
	for _, list := range []*policyList{&set.deny, &set.allow, &set.audit, &set.dryRun.custom, &set.dryRun.deny, &set.dryRun.allow} {
		list.index()
	}
	return set
}

// policyRule holds when each group has an alternative all of whose conditions hold.
type policyRule struct {
	origin *planv1.Origin
	groups [][][]condition
}

func newPolicy(p *planv1.Policy) *policy {
	prepared := &policy{Policy: p}
	for _, r := range p.Rules {
		rule := policyRule{origin: r.Origin, groups: make([][][]condition, len(r.Groups))}
		for i, group := range r.Groups {
			rule.groups[i] = make([][]condition, len(group.Alternatives))
			for j, alternative := range group.Alternatives {
				for _, c := range alternative.Conditions {
					rule.groups[i][j] = append(rule.groups[i][j], newCondition(c))
				}
			}
		}
		prepared.rules = append(prepared.rules, rule)
	}
	return prepared
}

func (p *policy) refuses() bool {
	return p.Action != planv1.Policy_ALLOW && p.Action != planv1.Policy_AUDIT
}

// Authorize judges a request whose path is normalised or, if r is nil, a whole connection. It takes
// outside authorizers to agree: see [Engine.Referrals].
func (e *Engine) Authorize(conn *Connection, r *message.Request, trace *Trace) Verdict {
	return e.judgeInTurn(&Hop{Connection: *conn, Side: Arriving}, trace, func(judge *Engine, hop *Hop) Verdict { return judge.authorize(hop, r, trace) })
}

func (e *Engine) authorize(hop *Hop, r *message.Request, trace *Trace) Verdict {
	referrals := e.Referrals(hop, r, trace)
	verdict := e.judge(evidence{hop, r}, trace)
	verdict.Provider = Providers(referrals)
	return verdict
}

// JudgeStream is for a connection that is not HTTP, and leaves outside authorizers to its caller.
func (e *Engine) JudgeStream(hop *Hop) Verdict {
	return e.judgeInTurn(hop, nil, func(judge *Engine, hop *Hop) Verdict { return judge.judge(evidence{Hop: hop}, nil) })
}

// judge refuses what a DENY matches. Otherwise, if there are ALLOW policies, one of them must match.
func (e *Engine) judge(facts evidence, trace *Trace) Verdict {
	set, clearance := &e.own.policies, e.observe(facts, trace)
	if p, rule := set.deny.firstMatch(facts, trace); rule != nil {
		p.traceRefusal(rule, facts, trace)
		return Verdict{Rule: rule, Refusal: denied, Clearance: clearance}
	}
	_, rule := set.allow.firstMatch(facts, trace)
	switch {
	case rule == nil && len(set.allow.all) > 0:
		trace.Add(set.allow.all[len(set.allow.all)-1].Origin, "refused: where an ALLOW policy applies, one of its rules must match")
		return Verdict{Refusal: denied, Clearance: clearance}
	case rule == nil:
		trace.Add(nil, "admitted: no ALLOW policy applies, and no DENY matches")
	case trace != nil:
		trace.Add(rule, "%s of %s admits it", Field(rule), Resource(rule))
	}
	return Verdict{Allowed: true, Rule: rule, Clearance: clearance}
}

func (p *policy) traceRefusal(rule *planv1.Origin, e evidence, trace *Trace) {
	switch {
	case trace == nil:
	case p.FailsClosed != "":
		trace.Add(rule, "%s fails closed and refuses it: %s", Resource(rule), p.FailsClosed)
	case e.request == nil:
		trace.Add(rule, "%s of %s refuses it (on TCP, a DENY rule holds without its HTTP fields)", Field(rule), Resource(rule))
	default:
		trace.Add(rule, "%s of %s refuses it", Field(rule), Resource(rule))
	}
}

// match returns the first rule that holds, or nil.
func (p *policy) match(e evidence, trace *Trace) *planv1.Origin {
	if trace != nil && len(p.rules) == 0 {
		trace.Add(p.Origin, "%s has no rules, and so matches nothing", Resource(p.Origin))
	}
	for i := range p.rules {
		rule := &p.rules[i]
		if probe := trace.probe(); probe != nil && e.request != nil {
			probe.askPolicy(rule, e, p.refuses())
		}
		failing := rule.failing(e, p.refuses())
		if failing == nil {
			return rule.origin
		}
		if trace != nil {
			why := "it has a field that cannot be judged here, as those of HTTP cannot on TCP"
			if failing.judgeable(e) {
				why = failing.describeFailure(e)
			}
			at := &planv1.Origin{Kind: p.Origin.GetKind(), Namespace: p.Origin.GetNamespace(), Name: p.Origin.GetName(), Field: failing.Field}
			trace.Add(at, "%s of %s (%s) does not match: %s", Field(rule.origin), Resource(at), p.Action, why)
		}
	}
	return nil
}

// failing returns a condition for want of which the rule does not hold, or nil. One that cannot be
// judged drops a rule that admits whole, and is itself dropped from a rule that refuses.
func (r *policyRule) failing(e evidence, refuses bool) *condition {
	for _, group := range r.groups {
		var groupFailure *condition
		satisfied := false
		for _, alternative := range group {
			var failure *condition
			for i := range alternative {
				switch c := &alternative[i]; {
				case !c.judgeable(e) && !refuses:
					return c
				case failure == nil && !satisfied && c.judgeable(e) && !c.holds(e, refuses):
					failure = c
				}
			}
			satisfied, groupFailure = satisfied || failure == nil, cmp.Or(groupFailure, failure)
		}
		if !satisfied && groupFailure != nil {
			return groupFailure
		}
	}
	return nil
}
