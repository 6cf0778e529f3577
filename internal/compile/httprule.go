package compile

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config/validate"
)

func compileHTTPRule(rule httpRule) *planv1.HTTPRule {
	route := rule.value
	out := &planv1.HTTPRule{Origin: rule.origin(), Name: route.Name}
	for _, match := range rule.matches {
		out.Matches = append(out.Matches, httpMatch(match))
	}
	if len(out.Matches) == 0 {
		out.Matches = []*planv1.HTTPMatch{{}}
	}
	var authority string
	out.RequestHeaders, authority = headerEdits(route.Headers.GetRequest())
	out.ResponseHeaders, _ = headerEdits(route.Headers.GetResponse())

	switch {
	case route.Redirect != nil:
		out.Action = &planv1.HTTPRule_Redirect{Redirect: redirect(route.Redirect)}
	case route.DirectResponse != nil:
		body := append([]byte(route.DirectResponse.Body.GetString_()), route.DirectResponse.Body.GetBytes()...)
		out.Action = &planv1.HTTPRule_Respond{Respond: &planv1.DirectResponse{Status: route.DirectResponse.Status, Body: body}}
	default:
		forward := &planv1.Forward{
			RewritePrefix:    route.Rewrite.GetUri(),
			RewriteAuthority: cmp.Or(route.Rewrite.GetAuthority(), authority),
			Timeout:          route.Timeout,
			Retry:            retry(route.Retries, origin(rule.owner, rule.path.Field("retries")), defaultRetryOn),
			Fault:            fault(rule),
			Mirrors:          mirrorTargets(rule),
			Cors:             cors(rule),
			Targets: targets(rule.owner, rule.path, route.Route, func(d *networking.HTTPRouteDestination, target *planv1.Target) {
				target.RequestHeaders, target.RewriteAuthority = headerEdits(d.Headers.GetRequest())
				target.ResponseHeaders, _ = headerEdits(d.Headers.GetResponse())
			}),
		}
		if regex := route.Rewrite.GetUriRegexRewrite(); regex != nil {
			forward.RewriteRegex = &planv1.RegexRewrite{Pattern: regex.Match, Template: expandTemplate(regex.Rewrite)}
		}
		out.Action = &planv1.HTTPRule_Forward{Forward: forward}
	}
	return out
}

func httpMatch(written written[*networking.HTTPMatchRequest]) *planv1.HTTPMatch {
	in := written.value
	out := &planv1.HTTPMatch{
		Origin:         written.origin(),
		Caller:         newCaller(in.Port, in.SourceNamespace, in.SourceLabels, nil),
		Headers:        namedMatches(in.Headers, headerName),
		WithoutHeaders: namedMatches(in.WithoutHeaders, headerName),
		Query:          namedMatches(in.QueryParams, strings.Clone),
		StatPrefix:     in.StatPrefix,
	}
	if len(in.Gateways) > 0 {
		// In Istio, a match that lists gateways ignores who is calling.
		out.Caller = newCaller(in.Port, "", nil, in.Gateways)
	}
	if in.Uri.GetMatchType() != nil {
		out.Path = stringMatch(in.Uri)
		out.Path.IgnoreCase = in.IgnoreUriCase && out.Path.Kind != planv1.StringMatch_REGEX
	}
	pseudoHeaders := map[string]*networking.StringMatch{":method": in.Method, ":authority": in.Authority, ":scheme": in.Scheme}
	maps.DeleteFunc(pseudoHeaders, func(_ string, match *networking.StringMatch) bool { return match == nil })
	out.Headers = append(namedMatches(pseudoHeaders, strings.Clone), out.Headers...)
	return out
}

// headerName keeps the case of a claim, which is written as a header whose name starts with @.
func headerName(name string) string {
	if strings.HasPrefix(name, "@") {
		return name
	}
	return strings.ToLower(name)
}

func namedMatches(matches map[string]*networking.StringMatch, normal func(string) string) (out []*planv1.NamedMatch) {
	for _, name := range slices.Sorted(maps.Keys(matches)) {
		out = append(out, &planv1.NamedMatch{Name: normal(name), Match: stringMatch(matches[name])})
	}
	return out
}

func stringMatch(in *networking.StringMatch) *planv1.StringMatch {
	switch match := in.GetMatchType().(type) {
	case *networking.StringMatch_Exact:
		return &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: match.Exact}
	case *networking.StringMatch_Prefix:
		return &planv1.StringMatch{Kind: planv1.StringMatch_PREFIX, Value: match.Prefix}
	case *networking.StringMatch_Regex:
		if match.Regex != "*" {
			return &planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: match.Regex}
		}
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_PRESENT}
}

func redirect(in *networking.HTTPRedirect) *planv1.Redirect {
	return &planv1.Redirect{
		Status:     cmp.Or(in.RedirectCode, http.StatusMovedPermanently),
		Scheme:     in.Scheme,
		Authority:  in.Authority,
		Port:       in.GetPort(),
		CalledPort: in.GetDerivePort() == networking.HTTPRedirect_FROM_REQUEST_PORT,
		Path:       in.Uri,
		Prefix:     in.PrefixRewrite,
	}
}

// expandTemplate turns RE2's substitutions, such as \1, into Go's.
func expandTemplate(rewrite string) string {
	swaps := []string{`$`, `$$`, `\\`, `\`}
	for _, digit := range "0123456789" {
		swaps = append(swaps, `\`+string(digit), "${"+string(digit)+"}")
	}
	return strings.NewReplacer(swaps...).Replace(rewrite)
}

// headerEdits returns the edits of ordinary headers, and the authority if that is being set.
func headerEdits(in *networking.Headers_HeaderOperations) (edits *planv1.HeaderEdits, authority string) {
	if in == nil {
		return nil, ""
	}
	editable := func(name string) bool { return !validate.IsAuthority(name) && !validate.IsProxysOwn(name) }
	list := func(headers map[string]string) (out []*planv1.Header) {
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if validate.IsAuthority(name) {
				authority = headers[name]
			} else if editable(name) && headers[name] != "" { // Envoy passes over an empty value
				out = append(out, planpart.Header(name, headers[name]))
			}
		}
		return out
	}
	edits = planpart.Unforgeable(&planv1.HeaderEdits{Remove: filter(in.Remove, editable), Add: list(in.Add), Set: list(in.Set)})
	return edits, authority
}
