package grpcxds

import (
	"regexp"
	"regexp/syntax"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

const anyText = `(?s:.*)`

func anyPath() *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{}}
}

// routeMatches returns matches of which one holds exactly when m does.
func routeMatches(m *planv1.HTTPMatch) []*routev3.RouteMatch {
	first := pathMatch(m.Path)
	for _, header := range m.Headers {
		first.Headers = append(first.Headers, headerMatcher(header.Name, stringMatcher(header.Match)))
	}
	matches := []*routev3.RouteMatch{first}
	for _, header := range m.WithoutHeaders {
		var next []*routev3.RouteMatch
		for _, way := range waysToLack(header) {
			for _, match := range matches {
				match = proto.CloneOf(match)
				match.Headers = append(match.Headers, way)
				next = append(next, match)
			}
		}
		matches = next
	}
	return matches
}

// waysToLack is needed because in gRPC an absent header fails even an inverted test. A sidecar reads it as empty.
func waysToLack(header *planv1.NamedMatch) []*routev3.HeaderMatcher {
	absent := &routev3.HeaderMatcher{Name: header.Name, HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}, InvertMatch: true}
	if header.Match.GetKind() == planv1.StringMatch_PRESENT {
		return []*routev3.HeaderMatcher{absent}
	}
	differs := headerMatcher(header.Name, stringMatcher(header.Match))
	differs.InvertMatch = true
	if takesEmpty, _ := regexp.MatchString(whole(pattern(header.Match, anyText)), ""); takesEmpty {
		return []*routev3.HeaderMatcher{differs}
	}
	return []*routev3.HeaderMatcher{differs, absent}
}

func pathMatch(path *planv1.StringMatch) *routev3.RouteMatch {
	match := anyPath()
	switch path.GetKind() {
	case planv1.StringMatch_PRESENT:
	case planv1.StringMatch_EXACT:
		match.PathSpecifier = &routev3.RouteMatch_Path{Path: path.Value}
	case planv1.StringMatch_PREFIX:
		match.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: path.Value}
	default:
		match.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern(path, anyText)}}
	}
	if path.GetIgnoreCase() {
		match.CaseSensitive = wrapperspb.Bool(false)
	}
	return match
}

func headerMatcher(name string, value *matcherv3.StringMatcher) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: value}}
}

func stringMatcher(m *planv1.StringMatch) *matcherv3.StringMatcher {
	out := &matcherv3.StringMatcher{IgnoreCase: m.GetIgnoreCase()}
	// gRPC rejects an empty prefix or suffix.
	switch kind := m.GetKind(); {
	case kind == planv1.StringMatch_EXACT:
		out.MatchPattern = &matcherv3.StringMatcher_Exact{Exact: m.Value}
	case kind == planv1.StringMatch_PREFIX && m.Value != "":
		out.MatchPattern = &matcherv3.StringMatcher_Prefix{Prefix: m.Value}
	case kind == planv1.StringMatch_SUFFIX && m.Value != "":
		out.MatchPattern = &matcherv3.StringMatcher_Suffix{Suffix: m.Value}
	default:
		return regexMatcher(pattern(m, anyText))
	}
	return out
}

func regexMatcher(expression string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: expression}}}
}

func whole(expression string) string { return `^(?:` + expression + `)$` }

// pattern returns a regular expression for a match, which can stand within a longer one. rest is that for
// whatever a prefix or a suffix leaves open.
func pattern(m *planv1.StringMatch, rest string) string {
	text := regexp.QuoteMeta(m.GetValue())
	if m.GetIgnoreCase() {
		text = `(?i:` + text + `)`
	}
	switch m.GetKind() {
	case planv1.StringMatch_PRESENT:
		return rest
	case planv1.StringMatch_EXACT:
		return text
	case planv1.StringMatch_PREFIX:
		return text + rest
	case planv1.StringMatch_SEGMENTS:
		return text + `(?:/` + rest + `)?`
	case planv1.StringMatch_SUFFIX:
		return rest + text
	default:
		// gRPC puts it in brackets, and would reject a whole update for one that ends inside \Q.
		closed := []string{m.Value, m.Value + `\E`}
		if i := slices.IndexFunc(closed, func(e string) bool { return parses(e) && parses(whole(e)) }); i >= 0 {
			return `(?:` + closed[i] + `)`
		}
		return `[^\s\S]` // as at a sidecar, what cannot be read matches nothing
	}
}

func parses(expression string) bool {
	_, err := syntax.Parse(expression, syntax.Perl)
	return err == nil
}
