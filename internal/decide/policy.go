package decide

import (
	"cmp"
	"net/url"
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
}

type policy struct {
	*planv1.Policy
	rules []policyRule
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

func (p *policy) enforced() bool { return !p.DryRun && p.Action != planv1.Policy_AUDIT }

// Authorize judges a request whose path is normalised or, if r is nil, a whole connection. A DENY
// that matches refuses. Otherwise, if there are ALLOW policies, one of them must match.
func (e *Engine) Authorize(conn *Connection, r *message.Request, trace *Trace) Verdict {
	if rule := e.unverifiableToken(r); rule != nil {
		trace.Add(rule, "%s needs a token verified, which Clew cannot do, so the request is refused", Resource(rule))
		return Verdict{Rule: rule, Refusal: unauthenticated}
	}
	facts := evidence{conn, r}
	for _, p := range e.own.policies {
		if trace != nil && !p.enforced() {
			if rule := p.match(facts, nil); rule != nil {
				trace.Add(rule, "%s of %s matches, but AUDIT and dry runs change no verdict", Field(rule), Resource(rule))
			}
		}
		if p.enforced() && p.refuses() {
			if rule := p.match(facts, trace); rule != nil {
				p.traceRefusal(rule, facts, trace)
				return Verdict{Rule: rule, Refusal: denied}
			}
		}
	}
	var allows *policy
	for _, p := range e.own.policies {
		if p.enforced() && !p.refuses() {
			if rule := p.match(facts, trace); rule != nil {
				if trace != nil {
					trace.Add(rule, "%s of %s admits it", Field(rule), Resource(rule))
				}
				return Verdict{Allowed: true, Rule: rule}
			}
			allows = p
		}
	}
	if allows != nil {
		trace.Add(allows.Origin, "refused: where an ALLOW policy applies, one of its rules must match")
		return Verdict{Refusal: denied}
	}
	trace.Add(nil, "admitted: no ALLOW policy applies, and no DENY matches")
	return Verdict{Allowed: true}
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

// unverifiableToken returns a rule that would have to verify a token of this request, or nil.
func (e *Engine) unverifiableToken(r *message.Request) *planv1.Origin {
	for _, rule := range e.Workload().Tokens {
		if r != nil && (rule.Required || carriesToken(rule, r)) {
			return rule.Origin
		}
	}
	return nil
}

// carriesToken errs towards yes: the app may read a token more loosely than a verifier would.
func carriesToken(rule *planv1.TokenRule, r *message.Request) bool {
	for _, header := range rule.Headers {
		if value, found := r.Header.Get(header.Name); found && strings.Contains(strings.ToLower(value), strings.ToLower(strings.TrimSpace(header.Prefix))) {
			return true
		}
	}
	_, rawQuery, _ := strings.Cut(r.Target, "?")
	query, _ := url.ParseQuery(rawQuery)
	for _, name := range rule.Query {
		if _, found := r.QueryValue(name); found || query.Has(name) {
			return true
		}
	}
	cookies, _ := r.Header.Get("cookie")
	for _, name := range rule.Cookies {
		if strings.Contains(cookies, name+"=") {
			return true
		}
	}
	return false
}
