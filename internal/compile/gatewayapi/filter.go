package gatewayapi

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
)

// filterSet is the filters of a rule or of a backend.
type filterSet struct {
	request, response *planv1.HeaderEdits
	authority         string
	path              *gatewayv1.HTTPPathModifier
	redirect          *gatewayv1.HTTPRequestRedirectFilter
	mirrors           []*planv1.Target
	cors              *planv1.Cors

	// unsupported and unresolved are for filters that cannot be carried out, and must not be skipped.
	unsupported, unresolved *Problem
	// onlyForRules is what would be wrong with these on a backend.
	onlyForRules *Problem
}

func (b *ruleBuilder) filters(owner place, filters []gatewayv1.HTTPRouteFilter) (set filterSet) {
	for i, f := range filters {
		at, forBackends := owner.item("filters", i), false
		switch {
		case f.RequestHeaderModifier != nil:
			var host string
			set.request, host = headerEdits(f.RequestHeaderModifier)
			set.authority, forBackends = cmp.Or(set.authority, host), true
		case f.ResponseHeaderModifier != nil:
			set.response, _ = headerEdits(f.ResponseHeaderModifier)
			forBackends = true
		case f.URLRewrite != nil:
			set.authority, set.path = cmp.Or(string(ptr.Deref(f.URLRewrite.Hostname, "")), set.authority), f.URLRewrite.Path
			forBackends = set.path == nil
		case f.RequestRedirect != nil:
			set.redirect = f.RequestRedirect
		case f.RequestMirror != nil:
			set.mirrors = append(set.mirrors, b.mirror(at.field("requestMirror"), f.RequestMirror)...)
		case f.CORS != nil:
			set.cors = cors(at.field("cors"), f.CORS)
		case f.ExtensionRef != nil:
			problem := at.problem(config.InvalidKind, "remove the filter", "Clew has no filter of the kind %s, so its requests are refused", kindOf(f.ExtensionRef.Group, f.ExtensionRef.Kind))
			b.out.unresolved.add(problem)
			set.unresolved, forBackends = problem, true
		case f.ExternalAuth != nil:
			set.unsupported = at.problem(config.UnsupportedValue, "use an AuthorizationPolicy whose action is CUSTOM", "Clew has no filter of the type %s, so its requests are refused", f.Type)
		default:
			set.unsupported = at.problem(config.UnsupportedValue, "remove the filter", "Clew has no filter of the type %s, so its requests are refused", f.Type)
		}
		if !forBackends {
			set.onlyForRules = at.problem(config.UnsupportedValue, "move the filter to the rule",
				"a backend's filters can only edit headers and the hostname, so its requests are refused")
		}
	}
	return set
}

// apply completes a rule that has one match, and that would otherwise do as forward says.
func (set filterSet) apply(rule *planv1.HTTPRule, forward *planv1.Forward) {
	rule.RequestHeaders, rule.ResponseHeaders = set.request, set.response
	match := rule.Matches[0].Path
	if set.redirect != nil {
		rule.Action = &planv1.HTTPRule_Redirect{Redirect: redirect(set.redirect, match)}
		return
	}
	forward.RewriteAuthority, forward.Mirrors, forward.Cors = set.authority, set.mirrors, set.cors
	whole, prefix := newPath(set.path, match)
	if forward.RewritePrefix = prefix; whole != "" {
		forward.RewriteRegex = &planv1.RegexRewrite{Pattern: "^.*$", Template: strings.ReplaceAll(whole, "$", "$$")}
	}
	rule.Action = &planv1.HTTPRule_Forward{Forward: forward}
}

// newPath returns what takes the place of the whole path, or of the part that a match has taken. in may be nil.
func newPath(in *gatewayv1.HTTPPathModifier, match *planv1.StringMatch) (whole, prefix string) {
	switch {
	case in == nil:
		return "", ""
	case in.ReplaceFullPath != nil:
		return cmp.Or(*in.ReplaceFullPath, "/"), ""
	}
	prefix = strings.TrimSuffix(ptr.Deref(in.ReplacePrefixMatch, ""), "/")
	if prefix == "" || match.GetKind() == planv1.StringMatch_PREFIX { // the match has taken a slash
		prefix += "/"
	}
	return "", prefix
}

// redirect goes to the scheme's own port if it names a scheme, and otherwise to the one that was called.
func redirect(in *gatewayv1.HTTPRequestRedirectFilter, match *planv1.StringMatch) *planv1.Redirect {
	out := &planv1.Redirect{
		Status: uint32(ptr.Deref(in.StatusCode, http.StatusFound)), Scheme: ptr.Deref(in.Scheme, ""), Authority: string(ptr.Deref(in.Hostname, "")),
		Port: uint32(ptr.Deref(in.Port, 0)), CalledPort: in.Port == nil && in.Scheme == nil, DropPort: true,
	}
	out.Path, out.Prefix = newPath(in.Path, match)
	return out
}

// headerEdits returns the edits of ordinary headers, and the authority if that is being set.
func headerEdits(in *gatewayv1.HTTPHeaderFilter) (edits *planv1.HeaderEdits, authority string) {
	isOwn := func(name string) bool { return validate.IsAuthority(name) || validate.IsProxysOwn(name) }
	list := func(headers []gatewayv1.HTTPHeader) (out []*planv1.Header) {
		for _, header := range headers {
			name := string(header.Name)
			if validate.IsAuthority(name) {
				authority = header.Value
			}
			if !isOwn(name) && !slices.ContainsFunc(out, func(earlier *planv1.Header) bool { return strings.EqualFold(earlier.Name, name) }) {
				out = append(out, planpart.Header(name, header.Value))
			}
		}
		return out
	}
	edits = planpart.Unforgeable(&planv1.HeaderEdits{Remove: slices.DeleteFunc(slices.Clone(in.Remove), isOwn), Add: list(in.Add), Set: list(in.Set)})
	if proto.Size(edits) == 0 {
		return nil, authority
	}
	return edits, authority
}

// mirror returns one target, or none if it gets no copies or cannot be had.
func (b *ruleBuilder) mirror(at place, in *gatewayv1.HTTPRequestMirrorFilter) []*planv1.Target {
	target, problem := b.backend(at.field("backendRef"), in.BackendRef)
	if b.out.unresolved.add(problem) {
		return nil
	}
	percent := float64(ptr.Deref(in.Percent, 100))
	if in.Fraction != nil {
		percent = 100 * float64(in.Fraction.Numerator) / float64(max(1, ptr.Deref(in.Fraction.Denominator, 100)))
	}
	if target.Weight = planpart.Share(percent); target.Weight == 0 {
		return nil
	}
	return []*planv1.Target{target}
}

// defaultMaxAge is the CRD's, in seconds.
const defaultMaxAge = 5

func cors(at place, in *gatewayv1.HTTPCORSFilter) *planv1.Cors {
	out := &planv1.Cors{
		Origin: at.origin(), Methods: joined(in.AllowMethods), Headers: joined(in.AllowHeaders), ExposeHeaders: joined(in.ExposeHeaders),
		MaxAge: strconv.Itoa(int(cmp.Or(in.MaxAge, defaultMaxAge))), Credentials: ptr.Deref(in.AllowCredentials, false), AnswerUnmatched: true,
	}
	for _, origin := range in.AllowOrigins {
		out.Origins = append(out.Origins, originMatch(string(origin)))
	}
	return out
}

// originMatch takes an origin as a browser sends it, which is without its scheme's own port.
func originMatch(origin string) *planv1.StringMatch {
	scheme, _, _ := strings.Cut(origin, "://")
	origin = strings.ToLower(strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[scheme]))
	before, after, isWildcard := strings.Cut(origin, "*")
	if !isWildcard || origin == "*" {
		return &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: origin}
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: regexp.QuoteMeta(before) + `[a-z0-9._-]+` + regexp.QuoteMeta(after)}
}

func joined[S ~string](items []S) string {
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i] = string(item); item == "*" {
			return "*"
		}
	}
	return strings.Join(texts, ",")
}
