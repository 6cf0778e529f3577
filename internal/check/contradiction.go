package check

import (
	"regexp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/predicate"
)

var (
	plainPath = regexp.MustCompile(`^/([-\w~][-\w~.]*/?)*$`)
	// A plainRegex starts with a slash, and has no anchor inside and nothing that ends a path.
	plainRegex  = regexp.MustCompile(`^\^?/([-\w/.*+()|\[\]{},]|\[\^/|\\[dw./]|[)\]]\?)*\$?$`)
	plainHeader = regexp.MustCompile(`^[-\w.]+$`)
)

func isPlainPath(path *planv1.StringMatch) bool {
	if path.GetKind() == planv1.StringMatch_REGEX {
		return plainRegex.MatchString(path.Value)
	}
	return path == nil || plainPath.MatchString(path.Value)
}

// isPlain reports whether it takes no search to see that some request fits a match.
func isPlain(m *planv1.HTTPMatch) bool {
	odd := func(h *planv1.NamedMatch) bool {
		return h.Match.Kind == planv1.StringMatch_REGEX || !plainHeader.MatchString(h.Match.Value) ||
			h.Name == ":scheme" || h.Name == ":method" && h.Match.Value != strings.ToUpper(h.Match.Value)
	}
	return isPlainPath(m.Path) && len(m.WithoutHeaders) == 0 && !slices.ContainsFunc(m.Headers, odd) && !slices.ContainsFunc(m.Query, odd)
}

// contradiction says why no request at all fits a match. It reports false if one may.
func (c *checker) contradiction(m *planv1.HTTPMatch) (problem, bool) {
	owner := placeOf(m.Origin).object
	if isPlain(m) || c.givenUp[owner] && usesRegex(m) {
		return problem{}, false
	}
	fitsNone := func(part *planv1.HTTPMatch, more ...predicate.Predicate) bool {
		return c.isImpossible(owner, nil, append(more, decide.MatchPredicate(part))...)
	}
	never := func(why, mend string) (problem, bool) {
		return problemf(config.RuleNeverMatches, "never matches: %s", why).mendf("%s", mend), true
	}
	path := &planv1.HTTPMatch{Path: m.Path}
	plain := isPlainPath(m.Path)
	switch text, noPath := m.Path.GetValue(), !plain && fitsNone(path); {
	case plain:
	case noPath && strings.Contains(text, "?") && strings.HasPrefix(strings.TrimPrefix(text, "^"), "/"):
		return never("a path is matched without its query", "match the query with queryParams")
	case noPath:
		return never("a path starts with / and has no space or #, and a regex must cover all of it", "correct the path")
	case m.Path.Kind == planv1.StringMatch_EXACT && fitsNone(path, decide.NormalPaths(c.normalization)):
		return never("a path is normalised before it is matched, and this one is not left as it is", "write the path as it is after that, or use a regex for a part that varies")
	}
	if len(m.Headers)+len(m.WithoutHeaders)+len(m.Query) == 0 || !fitsNone(&planv1.HTTPMatch{Headers: m.Headers, WithoutHeaders: m.WithoutHeaders, Query: m.Query}) {
		return problem{}, false
	}
	for _, header := range m.WithoutHeaders {
		if fitsNone(&planv1.HTTPMatch{WithoutHeaders: []*planv1.NamedMatch{header}}) {
			return never("withoutHeaders reads an absent "+header.Name+" as empty, so this excludes every request", "write {} to ask that it is not sent")
		}
	}
	for _, header := range m.Headers {
		if header.Name == ":method" && fitsNone(&planv1.HTTPMatch{Headers: []*planv1.NamedMatch{header}}) {
			return never("a method is one word in upper case", "write the likes of GET, or a regex such as GET|HEAD")
		}
	}
	return never("no request can meet all of its conditions", "split it into several matches if any one condition is to be enough")
}
