package decide

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// stringMatch tests one string. The zero value takes any.
type stringMatch struct {
	kind       planv1.StringMatch_Kind
	value      string
	ignoreCase bool
	regex      *regexp.Regexp
}

func newStringMatch(m *planv1.StringMatch) stringMatch {
	match := stringMatch{kind: m.GetKind(), value: m.GetValue(), ignoreCase: m.GetIgnoreCase()}
	if match.kind == planv1.StringMatch_REGEX {
		// The longest match covers the whole string if any does. Anchors could not be added safely to
		// a pattern that ends inside \Q.
		if match.regex, _ = regexp.Compile(`^(?:` + match.value + `)`); match.regex == nil {
			match.regex, _ = regexp.Compile(match.value)
		}
		if match.regex != nil {
			match.regex.Longest()
		}
	}
	return match
}

func (m *stringMatch) matches(text string) bool {
	switch m.kind {
	case planv1.StringMatch_PRESENT:
		return true
	case planv1.StringMatch_EXACT:
	case planv1.StringMatch_PREFIX:
		text = text[:min(len(text), len(m.value))]
	case planv1.StringMatch_SEGMENTS:
		if len(text) > len(m.value) && text[len(m.value)] == '/' {
			text = text[:len(m.value)]
		}
	case planv1.StringMatch_SUFFIX:
		text = text[max(0, len(text)-len(m.value)):]
	default:
		return m.regex != nil && len(m.regex.FindString(text)) == len(text) && (text != "" || m.regex.MatchString(""))
	}
	return text == m.value || m.ignoreCase && len(text) == len(m.value) && strings.EqualFold(text, m.value)
}

// claim completes a sentence about a string that matches, such as `starts with "/api"`, or with
// negated, about one that does not.
func (m *stringMatch) claim(negated bool) string {
	verbs := map[planv1.StringMatch_Kind][2]string{
		planv1.StringMatch_EXACT:    {"is", "is not"},
		planv1.StringMatch_PREFIX:   {"starts with", "does not start with"},
		planv1.StringMatch_SEGMENTS: {"is at or below", "is not at or below"},
		planv1.StringMatch_SUFFIX:   {"ends with", "does not end with"},
		planv1.StringMatch_REGEX:    {"matches", "does not wholly match"},
	}[m.kind]
	switch {
	case m.kind == planv1.StringMatch_PRESENT:
		return "is present"
	case negated:
		return fmt.Sprintf("%s %q", verbs[1], m.value)
	}
	return fmt.Sprintf("%s %q", verbs[0], m.value)
}

// subject is the part of a request that a test reads.
type subject uint8

const (
	pathSubject subject = iota
	headerSubject
	querySubject
)

// part is a subject, with the name of its header or parameter.
type part struct {
	subject subject
	name    string
}

// test is one part of an HTTP match.
type test struct {
	part
	match   stringMatch
	without bool
	// claim is set where a header's name stands for a claim of the verified token.
	claim []string
}

func (p part) read(r *message.Request) (value string, found bool) {
	switch p.subject {
	case pathSubject:
		return r.Path(), true
	case querySubject:
		return r.QueryValue(p.name)
	default:
		return r.Value(p.name)
	}
}

func (t *test) passes(r *message.Request) bool {
	if t.claim != nil {
		return anyText(r.Token.Claim(t.claim...), t.match.matches) != t.without
	}
	value, found := t.read(r)
	if t.without {
		// An absent header reads as empty here, except to a test of presence.
		return !found && t.match.kind == planv1.StringMatch_PRESENT || !t.match.matches(value)
	}
	return found && t.match.matches(value)
}

// describe says how the request stands to the test, whether it passes or not.
func (t *test) describe(r *message.Request) string {
	if t.claim != nil {
		text, present := describeClaim(r.Token, t.claim)
		if present && t.match.kind != planv1.StringMatch_PRESENT {
			text += ", which " + t.match.claim(t.passes(r) == t.without)
		}
		return text
	}
	what := map[subject]string{pathSubject: "path", headerSubject: "header " + t.name, querySubject: "query parameter " + t.name}[t.subject]
	if pseudo, ok := strings.CutPrefix(t.name, ":"); ok && t.subject == headerSubject {
		what = pseudo
	}
	value, found := t.read(r)
	var text string
	switch matched := t.match.matches(value); {
	case !found && t.without && !t.passes(r):
		text = fmt.Sprintf("%s is absent and so read as empty, which %s", what, t.match.claim(false))
	case !found:
		text = what + " is absent"
	case matched && (t.match.kind == planv1.StringMatch_EXACT || t.match.kind == planv1.StringMatch_PRESENT):
		text = what + " " + t.match.claim(false)
	default:
		text = fmt.Sprintf("%s %q %s", what, value, t.match.claim(!matched))
	}
	if t.without && !t.passes(r) {
		text += " (withoutHeaders)"
	}
	return text
}

type httpMatch struct {
	*planv1.HTTPMatch
	tests []test
}

func newHTTPMatch(m *planv1.HTTPMatch) httpMatch {
	match := httpMatch{HTTPMatch: m}
	if m.Path != nil {
		match.tests = append(match.tests, test{part: part{subject: pathSubject}, match: newStringMatch(m.Path)})
	}
	add := func(named []*planv1.NamedMatch, subject subject, without bool) {
		for _, n := range named {
			t := test{part: part{subject, n.Name}, match: newStringMatch(n.Match), without: without}
			if subject == headerSubject {
				t.claim = routingClaim(n.Name)
			}
			match.tests = append(match.tests, t)
		}
	}
	add(m.Headers, headerSubject, false)
	add(m.WithoutHeaders, headerSubject, true)
	add(m.Query, querySubject, false)
	return match
}

// failing returns the first test that the request fails, or nil.
func (m *httpMatch) failing(r *message.Request) *test {
	for i := range m.tests {
		if !m.tests[i].passes(r) {
			return &m.tests[i]
		}
	}
	return nil
}

// demands returns what a request must have to match.
func (m *httpMatch) demands() (all []demand[part]) {
	for i := range m.tests {
		t := &m.tests[i]
		if l, ok := literalOf(t.part, &t.match); ok && !t.without && t.claim == nil {
			all = append(all, demand[part]{l})
		}
	}
	return all
}

// describe says why a request matches.
func (m *httpMatch) describe(r *message.Request) string {
	var reasons []string
	if m.Caller != nil {
		reasons = append(reasons, "it is "+describeCaller(m.Caller))
	}
	for i := range m.tests {
		reasons = append(reasons, m.tests[i].describe(r))
	}
	if len(reasons) == 0 {
		return "it takes every request"
	}
	return strings.Join(reasons, ", and ")
}

// describeCaller completes "it is …".
func describeCaller(caller *planv1.Caller) string {
	var limits []string
	if len(caller.Labels) > 0 {
		limits = append(limits, "callers labelled "+Labels(caller.Labels))
	}
	if caller.Namespace != "" {
		limits = append(limits, "callers in the namespace "+caller.Namespace)
	}
	if len(caller.Gateways) > 0 {
		limits = append(limits, "the gateways "+strings.Join(caller.Gateways, ", "))
	}
	if caller.Port != 0 {
		limits = append(limits, fmt.Sprint("port ", caller.Port))
	}
	return "for " + strings.Join(limits, " and ")
}

// describeMisfit says why something that is limited to caller is not for a call.
func describeMisfit(caller *planv1.Caller, call plan.Call) string {
	limits := []*planv1.Caller{{Port: caller.Port}, {Gateways: caller.Gateways}, {Namespace: caller.Namespace}, {Labels: caller.Labels}}
	return "it is only " + describeCaller(limits[slices.IndexFunc(limits, func(limit *planv1.Caller) bool { return !call.Fits(limit) })])
}

func parseSubnets(texts []string) (subnets []netip.Prefix) {
	for _, text := range texts {
		subnet, _ := netip.ParsePrefix(text) // an invalid range holds no address
		subnets = append(subnets, subnet)
	}
	return subnets
}
