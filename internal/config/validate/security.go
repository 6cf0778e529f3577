package validate

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	security "istio.io/api/security/v1beta1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/jwks"
	"github.com/clewmesh/clew/internal/suggest"
)

func (c *checker) peerAuthentication(policy *security.PeerAuthentication) {
	c.selector(policy.Selector.GetMatchLabels(), "spec.selector.matchLabels")
	c.require(len(policy.PortLevelMtls) == 0 || len(policy.Selector.GetMatchLabels()) > 0, "spec.portLevelMtls", "needs a selector")
	for port := range policy.PortLevelMtls {
		c.port(port, config.Path("spec.portLevelMtls").Field(strconv.Itoa(int(port))))
	}
}

func (c *checker) authorizationPolicy(policy *security.AuthorizationPolicy) {
	c.selector(policy.Selector.GetMatchLabels(), "spec.selector.matchLabels")
	c.require(policy.Selector == nil || policy.TargetRef == nil && len(policy.TargetRefs) == 0, "spec.selector", "cannot be set together with targetRefs")
	c.require((policy.Action == security.AuthorizationPolicy_CUSTOM) == (policy.GetProvider() != nil), "spec.provider", "is required for the action CUSTOM, and only for that")
	c.require(policy.Action != security.AuthorizationPolicy_DENY || len(policy.Rules) > 0, "spec.rules", "is required for the action DENY; the rule {} refuses everything")
	custom := policy.Action == security.AuthorizationPolicy_CUSTOM
	c.require(!custom || len(policy.Rules) > 0, "spec.rules", "is required for the action CUSTOM; the rule {} asks about everything")
	c.require(policy.GetProvider() == nil || policy.GetProvider().Name != "", "spec.provider.name", "is required")
	for i, rule := range policy.Rules {
		path := config.Path("spec.rules").Index(i)
		for j, from := range rule.From {
			c.clauses(config.SourceClauses(from.Source, path.Field("from").Index(j)), path.Field("from").Index(j), custom)
		}
		for j, to := range rule.To {
			c.clauses(config.OperationClauses(to.Operation, path.Field("to").Index(j)), path.Field("to").Index(j), custom)
		}
		for j, when := range rule.When {
			c.clauses(config.WhenClauses(when, path.Field("when").Index(j)), path.Field("when").Index(j), custom)
		}
	}
}

func (c *checker) requestAuthentication(policy *security.RequestAuthentication) {
	c.selector(policy.Selector.GetMatchLabels(), "spec.selector.matchLabels")
	c.require(policy.Selector == nil || policy.TargetRef == nil && len(policy.TargetRefs) == 0, "spec.selector", "cannot be set together with targetRefs")
	for i, rule := range policy.JwtRules {
		c.jwtRule(rule, config.Path("spec.jwtRules").Index(i))
	}
}

var claimHeaderPattern = regexp.MustCompile(`^[-_A-Za-z0-9]+$`)

func (c *checker) jwtRule(rule *security.JWTRule, path config.Path) {
	c.require(rule.Issuer != "" || rule.JwksUri != "", path, "needs an issuer or a jwksUri")
	c.require(rule.Jwks == "" || rule.JwksUri == "", path.Field("jwks"), "cannot be set together with jwksUri")
	if rule.JwksUri != "" {
		parsed, err := url.Parse(rule.JwksUri)
		c.require(err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "",
			path.Field("jwksUri"), "%q is not a URL that starts with http:// or https://", rule.JwksUri)
	}
	if rule.Jwks != "" {
		_, err := jwks.Parse(rule.Jwks)
		c.require(!errors.Is(err, jwks.ErrSyntax), path.Field("jwks"), "%v", err)
	}
	for field, values := range map[string][]string{
		"audiences": rule.Audiences, "fromParams": rule.FromParams, "fromCookies": rule.FromCookies, "spaceDelimitedClaims": rule.SpaceDelimitedClaims,
	} {
		for i, value := range values {
			c.require(value != "", path.Field(field).Index(i), "must not be empty")
		}
	}
	for i, header := range rule.FromHeaders {
		c.require(header.GetName() != "", path.Field("fromHeaders").Index(i).Field("name"), "is required")
	}
	c.require(rule.OutputPayloadToHeader == "" || httpguts.ValidHeaderFieldName(rule.OutputPayloadToHeader), path.Field("outputPayloadToHeader"), "is not the name of a header")
	for i, output := range rule.OutputClaimToHeaders {
		at := path.Field("outputClaimToHeaders").Index(i)
		c.require(claimHeaderPattern.MatchString(output.GetHeader()), at.Field("header"), "must be letters, digits, - and _")
		c.require(output.GetClaim() != "", at.Field("claim"), "is required")
	}
	c.require(rule.Timeout == nil || rule.Timeout.AsDuration() >= time.Millisecond, path.Field("timeout"), "must be at least 1ms")
}

func (c *checker) clauses(clauses []config.Clause, path config.Path, custom bool) {
	c.require(len(clauses) > 0, path, "lists no values")
	for _, clause := range clauses {
		if !c.require(clause.Attribute != config.UnknownAttribute, path.Field("key"), "%q is not a key that Istio knows%s", clause.Key, suggest.Hint(clause.Key, config.WhenKeys())) {
			return
		}
		c.require(!custom || !clause.Attribute.IsIdentity(), clause.Field, "the action CUSTOM cannot test the identity of a caller or an end user")
		for i, value := range clause.Values {
			c.clauseValue(clause.Attribute, value, clause.Field.Index(i))
		}
		if clause.Attribute.IsAddress() {
			c.subnets(clause.Values, clause.Field)
		}
	}
}

func (c *checker) clauseValue(attribute config.Attribute, value string, path config.Path) {
	if !c.require(value != "", path, "must not be empty") {
		return
	}
	switch attribute {
	case config.DestinationPort:
		_, err := strconv.ParseUint(value, 10, 16)
		c.require(err == nil, path, "%q is not a port number", value)
	case config.SourceServiceAccount:
		c.require(!strings.Contains(value, "*") && strings.Count(value, "/") <= 1, path, `%q must be "name" or "namespace/name", with no wildcard`, value)
	case config.RequestPath:
		c.pathTemplate(value, path)
	default:
	}
}

func (c *checker) pathTemplate(template string, path config.Path) {
	afterAny := false
	for segment := range strings.SplitSeq(template, "/") {
		if segment == config.OneSegment || segment == config.AnySegments {
			c.require(!afterAny, path, "%s must be the last operator in %q", config.AnySegments, template)
			afterAny = segment == config.AnySegments
			continue
		}
		c.require(!strings.ContainsAny(segment, "{}"), path, "%q may hold braces only as a whole segment, {*} or {**}", template)
		c.require(!config.IsPathTemplate(template) || !strings.Contains(segment, "*"), path, "%q cannot mix * with {*} or {**}", template)
	}
}
