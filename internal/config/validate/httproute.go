package validate

import (
	"slices"
	"strings"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

var (
	httpMethods    = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}
	methodForm     = oneOf(httpMethods...)
	pathTypeForm   = oneOf("Exact", "PathPrefix", "RegularExpression")
	anyPathForm    = anyText(1024)
	pathForm       = form{limit: 1024, fits: isURLPath, want: "a path alone, with no query, and with what a URL cannot hold written as %20 is"}
	queryValueForm = notEmpty(1024)

	isTidyHeaderValue = matches(`^[!-~]+([\t ][!-~]+)*$`)
)

func isURLPath(path string) bool {
	for _, escaped := range strings.Split(path, "%")[1:] {
		if len(escaped) < 2 || strings.Trim(escaped[:2], "0123456789abcdefABCDEF") != "" {
			return false
		}
	}
	return madeOf(path, "-/._~!$&'()*+,;=:@%")
}

func (s *server) httpRouteSpec(spec *gatewayv1.HTTPRouteSpec) {
	s.parents(spec.CommonRouteSpec)
	s.hostnames(16, spec.Hostnames)
	s.requireOfNew(spec.Rules == nil || len(spec.Rules) > 0, rulesPath, leaveOut)
	s.atMost(maxRules, len(spec.Rules), rulesPath)
	var names distinct[gatewayv1.SectionName]
	matches := 0
	for i, rule := range spec.Rules {
		s.ruleName(rule.Name, &names, rulesPath.Index(i))
		s.httpRule(rule, rulesPath.Index(i))
		if matches += len(rule.Matches); rule.Matches == nil {
			matches++ // the default
		}
	}
	s.allMatches(matches)
}

func (s *server) httpRule(rule gatewayv1.HTTPRouteRule, path config.Path) {
	s.atMost(maxRuleMatches, len(rule.Matches), path.Field("matches"))
	for i, match := range rule.Matches {
		s.requestMatch(match, path.Field("matches").Index(i))
	}
	s.filters(rule.Filters, httpFilterForm, path)
	s.atMost(maxBackends, len(rule.BackendRefs), path.Field("backendRefs"))
	for i, backend := range rule.BackendRefs {
		at := path.Field("backendRefs").Index(i)
		s.weightedBackend(backend.BackendRef, at)
		s.filters(backend.Filters, httpFilterForm, at)
	}
	redirects := slices.ContainsFunc(rule.Filters, func(f gatewayv1.HTTPRouteFilter) bool { return f.RequestRedirect != nil })
	s.require(!redirects || len(rule.BackendRefs) == 0, path.Field("backendRefs"), "cannot be set together with a RequestRedirect filter")
	if replacesPrefix(rule) {
		s.require(matchesOnePrefix(rule), path.Field("matches"), "must be exactly one, with a path of type PathPrefix, for a filter to replace that prefix")
	}
	if rule.Timeouts != nil {
		s.timeouts(rule.Timeouts, path.Field("timeouts"))
	}
	if rule.Retry != nil {
		s.retry(rule.Retry, path.Field("retry"))
	}
	s.sessionPersistence(rule.SessionPersistence, path)
}

// replacesPrefix counts as the CRDs do, which overlook such a filter where two backends have one.
func replacesPrefix(rule gatewayv1.HTTPRouteRule) bool {
	var redirecting, rewriting int
	for _, backend := range rule.BackendRefs {
		redirects, rewrites := prefixReplacements(backend.Filters)
		redirecting, rewriting = redirecting+redirects, rewriting+rewrites
	}
	redirects, rewrites := prefixReplacements(rule.Filters)
	return redirects == 1 || rewrites == 1 || redirecting == 1 || rewriting == 1
}

func prefixReplacements(filters []gatewayv1.HTTPRouteFilter) (redirects, rewrites int) {
	replaces := func(change *gatewayv1.HTTPPathModifier) bool {
		return change != nil && change.Type == gatewayv1.PrefixMatchHTTPPathModifier && change.ReplacePrefixMatch != nil
	}
	for _, filter := range filters {
		if filter.RequestRedirect != nil && replaces(filter.RequestRedirect.Path) {
			redirects++
		}
		if filter.URLRewrite != nil && replaces(filter.URLRewrite.Path) {
			rewrites++
		}
	}
	return redirects, rewrites
}

func matchesOnePrefix(rule gatewayv1.HTTPRouteRule) bool {
	if len(rule.Matches) != 1 {
		return rule.Matches == nil
	}
	path := rule.Matches[0].Path
	return path == nil || or(path.Type, gatewayv1.PathMatchPathPrefix) == gatewayv1.PathMatchPathPrefix
}

func (s *server) requestMatch(match gatewayv1.HTTPRouteMatch, path config.Path) {
	optional(s, match.Method, methodForm, path.Field("method"))
	if match.Path != nil {
		s.pathMatch(match.Path, path.Field("path"))
	}
	var headers, parameters distinct[gatewayv1.HTTPHeaderName]
	s.atMost(16, len(match.Headers), path.Field("headers"))
	for i, header := range match.Headers {
		at := path.Field("headers").Index(i)
		listedName(s, header.Name, &headers, at)
		optional(s, header.Type, matchTypeForm, at.Field("type"))
		s.headerValue(header.Value, at.Field("value"))
	}
	s.atMost(16, len(match.QueryParams), path.Field("queryParams"))
	for i, parameter := range match.QueryParams {
		at := path.Field("queryParams").Index(i)
		listedName(s, parameter.Name, &parameters, at)
		optional(s, parameter.Type, matchTypeForm, at.Field("type"))
		required(s, parameter.Value, queryValueForm, at.Field("value"))
	}
}

func (s *server) headerValue(value string, path config.Path) {
	if required(s, value, headerValueForm, path) {
		s.experimental.require(isTidyHeaderValue(value), path, "must be visible ASCII, with single spaces between its words")
	}
}

func (s *server) pathMatch(match *gatewayv1.HTTPPathMatch, path config.Path) {
	at := path.Field("value")
	switch {
	case !optional(s, match.Type, pathTypeForm, path.Field("type")), match.Value == nil:
	case or(match.Type, "") == gatewayv1.PathMatchRegularExpression:
		s.text(*match.Value, anyPathForm, at)
	case s.normalPath(*match.Value, at):
		s.text(*match.Value, pathForm, at)
	}
}

// normalPath takes one that a request can still have after normalisation.
func (c *checker) normalPath(value string, path config.Path) bool {
	for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		if strings.Contains(value, part) {
			return c.require(false, path, "%.100q must not contain %s", value, part)
		}
	}
	return c.absolutePath(value, path) &&
		c.require(!strings.HasSuffix(value, "/.") && !strings.HasSuffix(value, "/.."), path, "%.100q must not end with /. or /..", value)
}

func (c *checker) absolutePath(value string, path config.Path) bool {
	return c.require(strings.HasPrefix(value, "/"), path, "%.100q must start with /", value)
}

func (s *server) timeouts(timeouts *gatewayv1.HTTPRouteTimeouts, path config.Path) {
	optional(s, timeouts.Request, durationForm, path.Field("request"))
	optional(s, timeouts.BackendRequest, durationForm, path.Field("backendRequest"))
	// One that is absent or malformed counts as 0.
	request, _ := time.ParseDuration(string(or(timeouts.Request, "")))
	try, _ := time.ParseDuration(string(or(timeouts.BackendRequest, "")))
	s.require(request == 0 || try <= request, path.Field("backendRequest"), "must not be longer than request, which is %s", request)
}

func (s *server) retry(retry *gatewayv1.HTTPRouteRetry, path config.Path) {
	s.needsExperimental = true
	s.requireOfNew(or(retry.Attempts, 1) >= 1, path.Field("attempts"), "must be at least 1")
	optional(s, retry.Backoff, durationForm, path.Field("backoff"))
	var seen distinct[gatewayv1.HTTPRouteRetryStatusCode]
	for i, code := range retry.Codes {
		between(s, &code, 400, 599, path.Field("codes").Index(i))
		s.requireOfNew(seen.add(code), path.Field("codes").Index(i), "%d is listed twice", code)
	}
}
