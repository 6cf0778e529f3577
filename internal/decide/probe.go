package decide

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/pattern"
	"github.com/clewmesh/clew/internal/predicate"
)

// Probe records what decisions ask of a request, in terms of that request as its client sent it. Two
// requests of one caller that fare alike in all of those tests take the same way through the mesh.
type Probe struct {
	Sent  *message.Request
	Tests []predicate.Predicate
	// Obscured is the rule, if any, that has rewritten the path in a way which later tests cannot follow.
	Obscured *planv1.Origin
	// AsksHost is set once a rule has tested the authority.
	AsksHost bool

	swap *pathSwap
	// copied has the claim that each header is set from.
	copied map[string][]string
}

// pathSwap is how a rule has rewritten the path.
type pathSwap struct {
	rule *planv1.Origin
	// lead has replaced so many bytes at the start or, with whole, all of them.
	length int
	lead   string
	whole  bool
	// regex is set for a rewrite by one, and lead is then its substitution.
	regex string
}

// RegexRewrite returns the rule, if any, that has rewritten the path by a regular expression, and a text
// that is the same for rewrites which are written alike.
func (p *Probe) RegexRewrite() (rule *planv1.Origin, written string) {
	if p.swap == nil || p.swap.regex == "" {
		return nil, ""
	}
	return p.swap.rule, p.swap.regex + "\x00" + p.swap.lead
}

// atoms makes the predicate for one test of one subject.
type atoms func(predicate.Subject, *stringMatch) predicate.Predicate

func asWritten(subject predicate.Subject, m *stringMatch) predicate.Predicate {
	return predicate.Has(subject, m.pattern())
}

// MatchPredicate says what a route's match asks of a request. It leaves out for whom the match is.
func MatchPredicate(m *planv1.HTTPMatch) predicate.Predicate {
	match := newHTTPMatch(m)
	return match.predicate(asWritten)
}

// PatternOf returns the strings that a match takes.
func PatternOf(m *planv1.StringMatch) pattern.Pattern {
	return (&stringMatch{kind: m.GetKind(), value: m.GetValue(), ignoreCase: m.GetIgnoreCase()}).pattern()
}

func (m *stringMatch) pattern() (p pattern.Pattern) {
	switch m.kind {
	case planv1.StringMatch_PRESENT:
		return pattern.Any()
	case planv1.StringMatch_EXACT:
		p = pattern.Exact(m.value)
	case planv1.StringMatch_PREFIX:
		p = pattern.Prefix(m.value)
	case planv1.StringMatch_SEGMENTS:
		return pattern.Regex(regexp.QuoteMeta(m.value) + `(?s:/.*)?`)
	case planv1.StringMatch_SUFFIX:
		p = pattern.Suffix(m.value)
	default:
		return pattern.Regex(m.value)
	}
	if m.ignoreCase {
		return p.IgnoringCase()
	}
	return p
}

func headerNamed(name string) predicate.Subject {
	switch name = strings.ToLower(name); name {
	case ":method":
		return predicate.Subject{Part: predicate.Method}
	case ":scheme":
		return predicate.Subject{Part: predicate.Scheme}
	case ":authority", "host":
		return predicate.Subject{Part: predicate.Authority}
	}
	return predicate.Subject{Part: predicate.Header, Name: name}
}

func claimAt(path ...string) predicate.Subject {
	return predicate.Subject{Part: predicate.Claim, Name: "[" + strings.Join(path, "][") + "]"}
}

func (m *httpMatch) predicate(has atoms) predicate.Predicate {
	var parts []predicate.Predicate
	for i := range m.tests {
		t, subject := &m.tests[i], predicate.Subject{Part: predicate.Path}
		switch {
		case t.claim != nil:
			subject = claimAt(t.claim...)
		case t.subject == headerSubject:
			subject = headerNamed(t.name)
		case t.subject == querySubject:
			subject = predicate.Subject{Part: predicate.Query, Name: t.name}
		}
		part := has(subject, &t.match)
		if t.without {
			if part = predicate.Not(part); t.claim == nil && t.match.kind != planv1.StringMatch_PRESENT && t.match.matches("") {
				part = predicate.All(has(subject, new(stringMatch)), part)
			}
		}
		parts = append(parts, part)
	}
	return predicate.All(parts...)
}

// atoms returns those for a request that has got as far as r. What a proxy on the way has set
// is taken as it stands.
func (p *Probe) atoms(r *message.Request) atoms {
	return func(subject predicate.Subject, m *stringMatch) predicate.Predicate {
		read := func(r *message.Request) (string, bool) { return r.Value(subject.Name) }
		switch subject.Part {
		case predicate.Path:
			return p.pathAtom(r.Path(), m)
		case predicate.Claim:
			return predicate.All(predicate.Constant(r.Token.Verified()), asWritten(subject, m))
		case predicate.Method:
			return asWritten(subject, m)
		case predicate.Scheme:
			// A proxy may take the client's word for it.
			p.ask(asWritten(headerNamed(protoHeader), exactly("https")), asWritten(headerNamed(protoHeader), exactly("http")))
			return predicate.Constant(m.matches(r.Scheme))
		case predicate.Authority:
			p.AsksHost = true
			read = func(r *message.Request) (string, bool) { return r.Authority, true }
		case predicate.Query:
			read = func(r *message.Request) (string, bool) { return r.QueryValue(subject.Name) }
		case predicate.Header:
			if claim := p.copied[subject.Name]; claim != nil && r.Token.Verified() {
				return asWritten(claimAt(claim...), m)
			}
			if subject.Name == ":path" && r.Target == r.Path() {
				return p.pathAtom(r.Path(), m)
			}
			if subject.Name == "upgrade" { // any other is refused before a rule sees it
				p.ask(asWritten(subject, exactly("websocket")))
			}
		}
		seen, found := read(r)
		switch sent, given := read(p.Sent); {
		case subject.Name == ":path":
		case sent == seen && given == found:
			return asWritten(subject, m)
		case subject.Part == predicate.Header:
			p.ask(asWritten(subject, m)) // a proxy may keep the client's own value, or only add to it
		}
		return predicate.Constant(found && m.matches(seen))
	}
}

func (p *Probe) pathAtom(seen string, m *stringMatch) predicate.Predicate {
	subject, sent := predicate.Subject{Part: predicate.Path}, p.Sent.Path()
	switch swap := p.swap; {
	case swap == nil:
		return asWritten(subject, m)
	case swap.whole:
	case swap.regex != "" || swap.length > len(sent) || seen != swap.lead+sent[swap.length:]:
		if p.Obscured = swap.rule; seen == sent {
			return asWritten(subject, m)
		}
	default:
		return predicate.Has(subject, m.pattern().Swapped(swap.length, swap.lead))
	}
	return predicate.Constant(m.matches(seen))
}

func (p *Probe) ask(tests ...predicate.Predicate) {
	p.Tests = append(p.Tests, slices.DeleteFunc(tests, predicate.Predicate.IsConstant)...)
}

// askRule notes what a rule that has matched goes on to ask, and what it makes of the path.
func (p *Probe) askRule(rule *httpRule, match *httpMatch, r *message.Request) {
	has, forward := p.atoms(r), rule.GetForward()
	if rule.cors != nil {
		var allowed []predicate.Predicate
		for i := range rule.cors.origins {
			allowed = append(allowed, has(headerNamed("origin"), &rule.cors.origins[i]))
		}
		p.ask(has(headerNamed("origin"), nonEmpty()), predicate.Some(allowed...), preflight(has, "GET"))
		if rule.cors.Methods == "*" { // it answers with the one that is asked for
			p.ask(preflight(has, "PUT"))
		}
	}
	if match.Path.GetKind() == planv1.StringMatch_SEGMENTS && cmp.Or(forward.GetRewritePrefix(), rule.GetRedirect().GetPrefix()) != "" {
		p.ask(has(predicate.Subject{Part: predicate.Path}, exactly(match.Path.Value))) // see [httpMatch.lead]
	}
	switch {
	case p.swap != nil:
	case rule.rewrite != nil:
		path, regex := predicate.Subject{Part: predicate.Path}, forward.RewriteRegex.Pattern
		p.ask(predicate.Has(path, pattern.Containing(regex)), predicate.Has(path, pattern.Regex(regex)))
		if rule.rewrite.MatchString(r.Path()) {
			p.swap = &pathSwap{rule: rule.Origin, regex: regex, lead: forward.RewriteRegex.Template}
		}
	case forward.GetRewritePrefix() != "":
		length, whole := match.matchedLength(r)
		p.swap = &pathSwap{rule: rule.Origin, length: length, lead: match.lead(r, forward.RewritePrefix), whole: whole}
	}
}

func nonEmpty() *stringMatch {
	return new(newStringMatch(&planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: ".+"}))
}

func exactly(text string) *stringMatch {
	return &stringMatch{kind: planv1.StringMatch_EXACT, value: text}
}

func preflight(has atoms, method string) predicate.Predicate {
	return predicate.All(has(headerNamed(":method"), exactly("OPTIONS")),
		has(headerNamed("origin"), nonEmpty()), has(headerNamed("access-control-request-method"), exactly(method)))
}

// NormalPaths holds of the paths that a level of normalisation leaves as they are, but for a few that
// need escapes. Any other path is judged as one of those.
func NormalPaths(level planv1.Settings_PathNormalization) predicate.Predicate {
	byLevel := []string{
		planv1.Settings_NONE:           `%00`,
		planv1.Settings_BASE:           `[^!-~]|["<>^{|}\\\x60]|/\.\.?(/|$)|%(?i:2[de]|3\d|[46][1-9a-f]|[57][\da]|5f|7e)`,
		planv1.Settings_MERGE_SLASHES:  `//`,
		planv1.Settings_DECODE_SLASHES: `%(?i:2f|5c)`,
	}
	unwanted := strings.Join(byLevel[:level+1], "|")
	return predicate.Not(predicate.Has(predicate.Subject{Part: predicate.Path}, pattern.Containing(unwanted)))
}
