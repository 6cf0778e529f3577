package gatewayapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
)

const methodHeader = ":method"

// matches returns those of a rule, of which there is at least one, or the problem with one.
func (b *ruleBuilder) matches(at place, index int, rule gatewayv1.HTTPRouteRule) (out []*planv1.HTTPMatch, _ *Problem) {
	m := matchBuilder{ruleBuilder: b}
	for i, match := range rule.Matches {
		out = append(out, m.http(at.item("matches", i), match))
	}
	if b.Kind == config.KindGRPCRoute {
		for i, match := range b.grpcMatches[index] {
			out = append(out, m.grpc(at.item("matches", i), match))
		}
	}
	switch {
	case len(out) > 0:
	case b.Kind == config.KindGRPCRoute:
		out = []*planv1.HTTPMatch{{}}
	default:
		out = []*planv1.HTTPMatch{{Path: below("/")}}
	}
	return out, m.problem
}

// matchBuilder keeps the first problem with a rule's matches.
type matchBuilder struct {
	*ruleBuilder
	problem *Problem
}

// below returns the match for a path and all that lies below it.
func below(path string) *planv1.StringMatch {
	if path = strings.TrimSuffix(path, "/"); path == "" {
		return &planv1.StringMatch{Kind: planv1.StringMatch_PREFIX, Value: "/"}
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_SEGMENTS, Value: path}
}

func (m *matchBuilder) text(at place, isRegex bool, value string) *planv1.StringMatch {
	if !isRegex {
		return &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: value}
	}
	if err := m.regexes.Check(value); err != nil {
		m.problem = cmp.Or(m.problem, at.problem(config.UnsupportedValue, "write it in RE2's syntax", "%v", err))
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: value}
}

// withNamed adds a test, unless there is one for the name already.
func withNamed(tests []*planv1.NamedMatch, name string, match *planv1.StringMatch) []*planv1.NamedMatch {
	if slices.ContainsFunc(tests, func(earlier *planv1.NamedMatch) bool { return earlier.Name == name }) {
		return tests
	}
	return append(tests, &planv1.NamedMatch{Name: name, Match: match})
}

func (m *matchBuilder) http(at place, in gatewayv1.HTTPRouteMatch) *planv1.HTTPMatch {
	out := &planv1.HTTPMatch{Origin: at.origin()}
	path := ptr.Deref(in.Path, gatewayv1.HTTPPathMatch{})
	if kind, value := ptr.Deref(path.Type, gatewayv1.PathMatchPathPrefix), ptr.Deref(path.Value, "/"); kind == gatewayv1.PathMatchPathPrefix {
		out.Path = below(value)
	} else {
		out.Path = m.text(at.field("path").field("value"), kind == gatewayv1.PathMatchRegularExpression, value)
	}
	if in.Method != nil {
		out.Headers = withNamed(out.Headers, methodHeader, m.text(at, false, string(*in.Method)))
	}
	for i, header := range in.Headers {
		isRegex := ptr.Deref(header.Type, "") == gatewayv1.HeaderMatchRegularExpression
		out.Headers = withNamed(out.Headers, strings.ToLower(string(header.Name)), m.text(at.item("headers", i).field("value"), isRegex, header.Value))
	}
	for i, parameter := range in.QueryParams {
		isRegex := ptr.Deref(parameter.Type, "") == gatewayv1.QueryParamMatchRegularExpression
		out.Query = withNamed(out.Query, string(parameter.Name), m.text(at.item("queryParams", i).field("value"), isRegex, parameter.Value))
	}
	return out
}

func (m *matchBuilder) grpc(at place, in gatewayv1.GRPCRouteMatch) *planv1.HTTPMatch {
	out := &planv1.HTTPMatch{Origin: at.origin()}
	if in.Method != nil {
		out.Path = m.method(at.field("method"), in.Method)
	}
	for i, header := range in.Headers {
		isRegex := ptr.Deref(header.Type, "") == gatewayv1.GRPCHeaderMatchRegularExpression
		out.Headers = withNamed(out.Headers, strings.ToLower(string(header.Name)), m.text(at.item("headers", i).field("value"), isRegex, header.Value))
	}
	return out
}

// method returns the paths of the calls that a match takes, which are /SERVICE/METHOD.
func (m *matchBuilder) method(at place, in *gatewayv1.GRPCMethodMatch) *planv1.StringMatch {
	const anyName = "[^/]+"
	service, method := ptr.Deref(in.Service, ""), ptr.Deref(in.Method, "")
	switch {
	case ptr.Deref(in.Type, "") == gatewayv1.GRPCMethodMatchRegularExpression:
		// Each is judged alone, since ")(" could be valid in the whole.
		part := func(field, pattern string) string {
			return "/(?:" + strings.TrimSuffix(strings.TrimPrefix(m.text(at.field(field), true, cmp.Or(pattern, anyName)).Value, "^"), "$") + ")"
		}
		return m.text(at, true, part("service", service)+part("method", method))
	case service == "":
		return m.text(at, true, "/"+anyName+"/"+cmp.Or(regexp.QuoteMeta(method), anyName))
	}
	path := "/" + strings.TrimPrefix(service, ".") + "/"
	if method == "" {
		return &planv1.StringMatch{Kind: planv1.StringMatch_PREFIX, Value: path}
	}
	return m.text(at, false, path+method)
}

// closestFirst orders rules with one match each as Gateway API does: by path, by whether they ask for a
// method, and by how many headers and then parameters they ask for. It leaves the place of regular
// expressions open. As in Istio, they come after every prefix.
func closestFirst(a, b *planv1.HTTPRule) int {
	x, y := b.Matches[0], a.Matches[0]
	return cmp.Or(byPathKind(x, y), byPathLength(x, y), cmp.Compare(methods(x), methods(y)), cmp.Compare(len(x.Headers), len(y.Headers)), cmp.Compare(len(x.Query), len(y.Query)))
}

// pathKinds ranks the ways to match a path, above having none.
var pathKinds = map[planv1.StringMatch_Kind]int{
	planv1.StringMatch_REGEX: 1, planv1.StringMatch_PREFIX: 2, planv1.StringMatch_SEGMENTS: 2, planv1.StringMatch_EXACT: 3,
}

func byPathKind(a, b *planv1.HTTPMatch) int {
	return cmp.Compare(pathKinds[a.Path.GetKind()], pathKinds[b.Path.GetKind()])
}

func byPathLength(a, b *planv1.HTTPMatch) int {
	return cmp.Compare(len(a.Path.GetValue()), len(b.Path.GetValue()))
}

// methods returns how many a match asks for, which is at most one.
func methods(m *planv1.HTTPMatch) int {
	if len(m.Headers) > 0 && m.Headers[0].Name == methodHeader {
		return 1
	}
	return 0
}
