package decide

import (
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// Referral is a CUSTOM rule's demand that an outside authorizer be asked.
type Referral struct {
	*Authorizer
	Rule *planv1.Origin
}

// Authorizer is an outside service that decides. It is immutable.
type Authorizer struct {
	*planv1.Authorizer
	// These say which headers pass, for one that is asked over HTTP.
	ToAuthorizer, ToAppOnAllow, ToClientOnAllow, ToClientOnDeny HeaderNames
}

// HeaderNames picks headers by their names.
type HeaderNames []stringMatch

func newHeaderNames(matches []*planv1.StringMatch) (names HeaderNames) {
	for _, match := range matches {
		names = append(names, newStringMatch(match))
	}
	return names
}

// Pick returns the fields that have one of the names.
func (n HeaderNames) Pick(header message.Header) (picked message.Header) {
	for _, field := range header {
		if slices.ContainsFunc(n, func(m stringMatch) bool { return m.matches(field.Name) }) {
			picked = append(picked, field)
		}
	}
	return picked
}

func newAuthorizer(a *planv1.Authorizer) *Authorizer {
	check := a.GetHttp()
	return &Authorizer{
		Authorizer:   a,
		ToAuthorizer: newHeaderNames(check.GetToAuthorizer()), ToAppOnAllow: newHeaderNames(check.GetToAppOnAllow()),
		ToClientOnAllow: newHeaderNames(check.GetToClientOnAllow()), ToClientOnDeny: newHeaderNames(check.GetToClientOnDeny()),
	}
}

// Referrals returns the authorizers that must agree to a request or, if r is nil, to a connection.
// Each comes once, in the order of their names.
func (e *Engine) Referrals(hop *Hop, r *message.Request, trace *Trace) (referrals []Referral) {
	if hop.Side == Leaving {
		return nil
	}
	for _, p := range e.own.policies.custom.all {
		a := p.authorizer
		if r == nil && a.Http != nil {
			trace.Add(p.Origin, "%s does not apply to TCP, since its provider %s is asked over HTTP", Resource(p.Origin), a.Name)
			continue
		}
		if len(referrals) > 0 && referrals[len(referrals)-1].Name == a.Name {
			continue
		}
		rule := p.match(evidence{hop, r}, trace)
		if rule == nil {
			continue
		}
		if referrals = append(referrals, Referral{a, rule}); trace != nil {
			ifDown := "refused"
			if a.FailOpen {
				ifDown = "let through (failOpen)"
			}
			trace.Add(rule, "%s of %s has an outside service decide: the provider %s, at %s:%d. What follows holds if that agrees; while it is down, traffic is %s",
				Field(rule), Resource(rule), a.Name, a.Host, a.Port, ifDown)
		}
	}
	return referrals
}

// Providers returns the authorizers' names, joined by commas.
func Providers(referrals []Referral) string {
	var names []string
	for _, referral := range referrals {
		names = append(names, referral.Name)
	}
	return strings.Join(names, ",")
}
