package check

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/pattern"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/predicate"
)

// maxBlamed bounds how many rivals are tried one by one, to find which of them shadows a match.
const maxBlamed = 50

// contender is a match in a list of rules.
type contender struct {
	*planv1.HTTPMatch
	rule *planv1.HTTPRule
	// index and start, which is its [literalStart], are set once it is a rival.
	index int
	start string
	// through is the call for which a gateway tries it. In a VirtualService alone it is nil.
	through *plan.Call
	asks    *predicate.Predicate // made on first use
}

func (m *contender) predicate() predicate.Predicate {
	if m.asks == nil {
		m.asks = new(decide.MatchPredicate(m.HTTPMatch))
	}
	return *m.asks
}

// rivals holds the matches that come earlier in a list, filed by what they plainly demand. A match is
// then compared with the few that could take its requests, and not with a whole gateway's.
type rivals struct {
	all      []*contender
	byDemand map[demand][]*contender
}

// demand is the start of a path, in lower case, and a header with its value. Either may be empty.
type demand struct{ path, header, value string }

func (r *rivals) add(m *contender) {
	// A claim may have several values, which the solver does not know.
	if slices.ContainsFunc(m.WithoutHeaders, isClaim) {
		return
	}
	key := demand{path: literalStart(m.Path)}
	if i := slices.IndexFunc(m.Headers, isExactHeader); i >= 0 {
		key.header, key.value = m.Headers[i].Name, m.Headers[i].Match.Value
	}
	if r.byDemand == nil {
		r.byDemand = map[demand][]*contender{}
	}
	m.index, m.start = len(r.all), key.path
	r.all, r.byDemand[key] = append(r.all, m), append(r.byDemand[key], m)
}

func isClaim(header *planv1.NamedMatch) bool { return strings.HasPrefix(header.Name, "@") }

// isExactHeader leaves out what has so few values that several matches could list them all.
func isExactHeader(header *planv1.NamedMatch) bool {
	return header.Match.Kind == planv1.StringMatch_EXACT && header.Name != ":method" && header.Name != ":scheme" && header.Name != "host"
}

// literalStart returns what all the paths of a match start with, in lower case, after their first slash.
func literalStart(path *planv1.StringMatch) string {
	start := path.GetValue()
	if path.GetKind() == planv1.StringMatch_REGEX {
		compiled, err := regexp.Compile(start)
		if err != nil {
			return ""
		}
		start, _ = compiled.LiteralPrefix()
	}
	return strings.TrimPrefix(strings.ToLower(start), "/")
}

// of returns, in order, those that may have a part in taking all of a match's requests.
func (r *rivals) of(m *planv1.HTTPMatch, call plan.Call) (found []*contender) {
	if len(r.all) == 0 {
		return nil
	}
	start := literalStart(m.Path)
	for length := range len(start) + 1 {
		found = append(found, r.byDemand[demand{path: start[:length]}]...)
		for _, header := range m.Headers {
			if isExactHeader(header) {
				found = append(found, r.byDemand[demand{start[:length], header.Name, header.Match.Value}]...)
			}
		}
	}
	// Narrower matches count too where they can take each of the few values of an expression, or all
	// that another excludes.
	if usesRegex(m) || slices.ContainsFunc(found, func(rival *contender) bool { return len(rival.WithoutHeaders) > 0 }) {
		found = slices.DeleteFunc(slices.Clone(r.all), func(rival *contender) bool {
			return !strings.HasPrefix(start, rival.start) && !strings.HasPrefix(rival.start, start)
		})
	}
	slices.SortFunc(found, func(a, b *contender) int { return a.index - b.index })
	return slices.DeleteFunc(found, func(rival *contender) bool { return rival.through == nil && !call.Fits(rival.Caller) })
}

// isLeft reports whether some request is a match's and none of its rivals'. In doubt, there is one.
func (c *checker) isLeft(m *contender, rivals ...*contender) bool {
	owner := placeOf(m.rule.Origin).object
	if c.givenUp[owner] {
		rivals = slices.DeleteFunc(slices.Clone(rivals), func(rival *contender) bool { return usesRegex(m.HTTPMatch) || usesRegex(rival.HTTPMatch) })
	}
	if len(rivals) == 0 {
		return true
	}
	wanted := []predicate.Predicate{m.predicate()}
	for _, rival := range rivals {
		wanted = append(wanted, predicate.Not(rival.predicate()))
	}
	// Starting from the match's own path spares nearly every search.
	usual := predicate.Request{}
	if kind := m.Path.GetKind(); (kind == planv1.StringMatch_EXACT || kind == planv1.StringMatch_PREFIX || kind == planv1.StringMatch_SEGMENTS) && strings.HasPrefix(m.Path.Value, "/") {
		usual[predicate.Subject{Part: predicate.Path}] = m.Path.Value
	}
	return !c.isImpossible(owner, usual, wanted...)
}

// isImpossible reports whether it is proved that no request is as wanted.
func (c *checker) isImpossible(owner config.Ref, usual predicate.Request, wanted ...predicate.Predicate) bool {
	_, err := c.solver.Solve(usual, wanted...)
	if errors.Is(err, pattern.ErrTooHard) {
		c.givenUp[owner] = true
	}
	return errors.Is(err, pattern.ErrNone)
}

func usesRegex(m *planv1.HTTPMatch) bool {
	isRegex := func(h *planv1.NamedMatch) bool { return h.Match.Kind == planv1.StringMatch_REGEX }
	return m.Path.GetKind() == planv1.StringMatch_REGEX ||
		slices.ContainsFunc(m.Headers, isRegex) || slices.ContainsFunc(m.WithoutHeaders, isRegex) || slices.ContainsFunc(m.Query, isRegex)
}

// shadow tells of the rivals that together leave a match nothing.
func (c *checker) shadow(m *contender, rivals []*contender) problem {
	tried := rivals[:min(len(rivals), maxBlamed)]
	i, verb := slices.IndexFunc(tried, func(rival *contender) bool { return !c.isLeft(m, rival) }), "takes"
	if i < 0 {
		i, verb = max(0, slices.IndexFunc(tried, func(rival *contender) bool {
			return !c.isImpossible(placeOf(m.rule.Origin).object, nil, m.predicate(), rival.predicate())
		})), "and others together take"
	}
	own, rival := placeOf(m.rule.Origin), rivals[i]
	winner, shown := placeOf(rival.rule.Origin), placeOf(rival.rule.Origin)
	if rival.Origin != nil && placeOf(rival.Origin).object == winner.object {
		shown = placeOf(rival.Origin)
	}
	p := problemf(config.RuleShadowed, "is never reached: %s %s all of its requests", winner.from(own.object), verb).see(shown.related("this is tried first"))
	switch {
	case winner == own:
		p.message = "adds nothing: " + shown.from(own.object) + " " + verb + " all of its requests"
		return p.mendf("remove it").minorIf(true)
	case own.object.Kind != config.KindVirtualService:
		return p.mendf("%s", precedenceMend(m, rival))
	case winner.object.Kind != config.KindVirtualService:
		return p.mendf("narrow that rule, or move this one there")
	case winner.object != own.object && m.through != nil:
		return p.mendf("narrow that rule, or put both in one VirtualService: a gateway tries the older one's rules first")
	}
	return p.mendf("move it above %s, or narrow that", winner.from(own.object))
}
