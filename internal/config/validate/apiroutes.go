package validate

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

const (
	hostnamesPath config.Path = "spec.hostnames"
	rulesPath     config.Path = "spec.rules"

	maxRules, maxBackends           = 16, 16
	maxRuleMatches, maxRouteMatches = 64, 128
)

var (
	matchTypeForm   = oneOf("Exact", "RegularExpression")
	headerValueForm = notEmpty(4096)
	grpcNameForm    = anyText(1024)
	grpcServiceForm = form{limit: 1024, fits: matches(`(?i)^\.?[a-z_]\w*(\.[a-z_]\w*)*$`), want: "the name of a gRPC service, such as shop.v1.Cart"}
	grpcMethodForm  = form{limit: 1024, fits: matches(`^[A-Za-z_]\w*$`), want: "the name of a gRPC method, such as GetCart"}

	sessionTypeForm    = oneOf("Cookie", "Header")
	cookieLifetimeForm = oneOf("Permanent", "Session")
)

func (s *server) hostnames(limit int, hostnames []gatewayv1.Hostname) {
	s.atMost(limit, len(hostnames), hostnamesPath)
	for i, hostname := range hostnames {
		s.text(string(hostname), hostForm, hostnamesPath.Index(i))
	}
}

// ruleName takes the names of the rules before this one.
func (s *server) ruleName(name *gatewayv1.SectionName, earlier *distinct[gatewayv1.SectionName], rule config.Path) {
	if name != nil && s.text(string(*name), sectionForm, rule.Field("name")) {
		s.experimental.require(earlier.add(*name), rule.Field("name"), "an earlier rule is also named %q", *name)
	}
}

func (s *server) allMatches(count int) {
	s.requireOfNew(count <= maxRouteMatches, rulesPath, "have %d matches in all, more than the limit of %d", count, maxRouteMatches)
}

// listedName takes that of a header or a query parameter, and those before it in its list.
func listedName[S ~string](s *server, name S, earlier *distinct[S], item config.Path) {
	if path := item.Field("name"); required(s, name, headerNameForm, path) {
		s.require(earlier.add(name), path, "%q is listed twice", name)
	}
}

func (s *server) sessionPersistence(session *gatewayv1.SessionPersistence, rule config.Path) {
	if session == nil {
		return
	}
	s.needsExperimental = true
	path := rule.Field("sessionPersistence")
	optional(s, session.SessionName, anyText(128), path.Field("sessionName"))
	optional(s, session.AbsoluteTimeout, durationForm, path.Field("absoluteTimeout"))
	optional(s, session.Type, sessionTypeForm, path.Field("type"))
	if cookie := session.CookieConfig; cookie != nil {
		optional(s, cookie.LifetimeType, cookieLifetimeForm, path.Field("cookieConfig").Field("lifetimeType"))
		s.requireOfNew(or(session.Type, "") != gatewayv1.HeaderBasedSessionPersistence, path.Field("cookieConfig"), "can be set only where type is Cookie")
		s.require(or(cookie.LifetimeType, "") != gatewayv1.PermanentCookieLifetimeType || session.AbsoluteTimeout != nil, path.Field("absoluteTimeout"),
			"is required for a cookie that is Permanent")
	}
}

func (s *server) grpcRoute(spec *gatewayv1.GRPCRouteSpec) {
	s.parents(spec.CommonRouteSpec)
	s.hostnames(16, spec.Hostnames)
	s.atMost(maxRules, len(spec.Rules), rulesPath)
	var names distinct[gatewayv1.SectionName]
	matches := 0
	for i, rule := range spec.Rules {
		path := rulesPath.Index(i)
		s.ruleName(rule.Name, &names, path)
		s.sessionPersistence(rule.SessionPersistence, path)
		matches += len(rule.Matches)
		s.atMost(maxRuleMatches, len(rule.Matches), path.Field("matches"))
		for j, match := range rule.Matches {
			s.grpcMatch(match, path.Field("matches").Index(j))
		}
		s.filters(asHTTPFilters(rule.Filters), grpcFilterForm, path)
		s.atMost(maxBackends, len(rule.BackendRefs), path.Field("backendRefs"))
		for j, backend := range rule.BackendRefs {
			at := path.Field("backendRefs").Index(j)
			s.weightedBackend(backend.BackendRef, at)
			s.filters(asHTTPFilters(backend.Filters), grpcFilterForm, at)
		}
	}
	s.allMatches(matches)
}

func (s *server) grpcMatch(match gatewayv1.GRPCRouteMatch, path config.Path) {
	s.atMost(16, len(match.Headers), path.Field("headers"))
	var names distinct[gatewayv1.GRPCHeaderName]
	for i, header := range match.Headers {
		at := path.Field("headers").Index(i)
		listedName(s, header.Name, &names, at)
		optional(s, header.Type, matchTypeForm, at.Field("type"))
		required(s, header.Value, headerValueForm, at.Field("value"))
	}
	if method := match.Method; method != nil {
		path = path.Field("method")
		optional(s, method.Type, matchTypeForm, path.Field("type"))
		s.require(method.Service != nil || method.Method != nil, path, "needs a service, a method or both")
		serviceForm, methodForm := grpcServiceForm, grpcMethodForm
		if or(method.Type, gatewayv1.GRPCMethodMatchExact) != gatewayv1.GRPCMethodMatchExact {
			serviceForm, methodForm = grpcNameForm, grpcNameForm
		}
		optional(s, method.Service, serviceForm, path.Field("service"))
		optional(s, method.Method, methodForm, path.Field("method"))
	}
}

func (s *server) tlsRoute(spec *gatewayv1.TLSRouteSpec) {
	s.parents(spec.CommonRouteSpec)
	s.hostnames(1024, spec.Hostnames)
	// What was stored as v1alpha2 is served as v1 too.
	if s.Version != "v1alpha2" && !s.Stored {
		s.oneUpTo(unlimited, len(spec.Hostnames), hostnamesPath)
		for i, hostname := range spec.Hostnames {
			s.require(!isAddress(string(hostname)), hostnamesPath.Index(i), "%q must be a host name, not an IP address", hostname)
		}
	}
	rules := make([]gatewayv1.TCPRouteRule, len(spec.Rules))
	for i, rule := range spec.Rules {
		rules[i] = gatewayv1.TCPRouteRule(rule)
	}
	s.connectionRules(rules)
}

func (s *server) tcpRoute(spec *gatewayv1.TCPRouteSpec) {
	s.parents(spec.CommonRouteSpec)
	s.connectionRules(spec.Rules)
}

func (s *server) connectionRules(rules []gatewayv1.TCPRouteRule) {
	if s.Version == "v1alpha2" {
		s.oneUpTo(maxRules, len(rules), rulesPath)
	} else {
		s.oneUpTo(1, len(rules), rulesPath)
	}
	var names distinct[gatewayv1.SectionName]
	for i, rule := range rules {
		s.ruleName(rule.Name, &names, rulesPath.Index(i))
		backends := rulesPath.Index(i).Field("backendRefs")
		if !s.Stored { // before v1.4, they could be left out
			s.oneUpTo(maxBackends, len(rule.BackendRefs), backends)
		}
		for j, backend := range rule.BackendRefs {
			s.weightedBackend(backend, backends.Index(j))
		}
	}
}
