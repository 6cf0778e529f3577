package compile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"istio.io/api/annotation"
	security "istio.io/api/security/v1beta1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// IsDryRun reports whether a policy is judged and logged, but not enforced.
func IsDryRun(policy *config.AuthorizationPolicy) bool {
	dryRun, _ := strconv.ParseBool(policy.Annotations[annotation.IoIstioDryRun.Name])
	return dryRun
}

func (c *Compiler) compilePolicy(r *memo.Reader, policy *config.AuthorizationPolicy) *planv1.Policy {
	out := &planv1.Policy{Origin: origin(policy.Ref, ""), DryRun: IsDryRun(policy)}
	switch policy.Spec.Action {
	case security.AuthorizationPolicy_ALLOW:
		out.Action = planv1.Policy_ALLOW
	case security.AuthorizationPolicy_AUDIT:
		out.Action = planv1.Policy_AUDIT
	case security.AuthorizationPolicy_CUSTOM:
		var err error
		if out.Authorizer, err = c.compileAuthorizer(r, policy.Spec.GetProvider().GetName()); err != nil {
			out.FailsClosed = err.Error()
		} else {
			out.Action = planv1.Policy_CUSTOM
		}
	case security.AuthorizationPolicy_DENY:
	}
	if len(policy.Flaws) > 0 {
		flaw := policy.Flaws[0]
		out.FailsClosed = fmt.Sprintf("it is invalid (%s: %s)", flaw.Field, flaw.Message)
		out.Rules = []*planv1.PolicyRule{{Origin: origin(policy.Ref, flaw.Field)}}
		return out
	}

	mesh := c.index.mesh(r)
	t := clauseTranslator{policy.Namespace, trustDomains(mesh)}
	for i, rule := range policy.Spec.Rules {
		path := config.Path("spec.rules").Index(i)
		var from, to, when planv1.AnyOf
		for j, source := range rule.From {
			from.Alternatives = append(from.Alternatives, t.allOf(config.SourceClauses(source.Source, path.Field("from").Index(j))))
		}
		for j, operation := range rule.To {
			to.Alternatives = append(to.Alternatives, t.allOf(config.OperationClauses(operation.Operation, path.Field("to").Index(j))))
		}
		var conditions []config.Clause
		for j, condition := range rule.When {
			conditions = append(conditions, config.WhenClauses(condition, path.Field("when").Index(j))...)
		}
		if len(conditions) > 0 {
			when.Alternatives = []*planv1.AllOf{t.allOf(conditions)}
		}
		groups := filter([]*planv1.AnyOf{&from, &to, &when}, func(group *planv1.AnyOf) bool { return len(group.Alternatives) > 0 })
		out.Rules = append(out.Rules, &planv1.PolicyRule{Origin: origin(policy.Ref, path), Groups: groups})
	}
	return out
}

type clauseTranslator struct {
	namespace    string
	trustDomains []string // the mesh's own, then its aliases
}

var planAttributes = map[config.Attribute]planv1.Condition_Attribute{
	config.SourcePrincipal:      planv1.Condition_PRINCIPAL,
	config.SourceNamespace:      planv1.Condition_NAMESPACE,
	config.SourceServiceAccount: planv1.Condition_SERVICE_ACCOUNT,
	config.SourceTrustDomain:    planv1.Condition_TRUST_DOMAIN,
	config.SourceIP:             planv1.Condition_SOURCE_IP,
	config.RemoteIP:             planv1.Condition_REMOTE_IP,
	config.DestinationIP:        planv1.Condition_DESTINATION_IP,
	config.DestinationPort:      planv1.Condition_DESTINATION_PORT,
	config.ConnectionSNI:        planv1.Condition_SNI,
	config.RequestHost:          planv1.Condition_HOST,
	config.RequestMethod:        planv1.Condition_METHOD,
	config.RequestPath:          planv1.Condition_PATH,
	config.RequestHeader:        planv1.Condition_HEADER,
	config.RequestPrincipal:     planv1.Condition_REQUEST_PRINCIPAL,
	config.TokenClaim:           planv1.Condition_CLAIM,
}

func (t clauseTranslator) allOf(clauses []config.Clause) *planv1.AllOf {
	all := &planv1.AllOf{}
	for _, clause := range clauses {
		condition := &planv1.Condition{Attribute: planAttributes[clause.Attribute], Key: clause.Key, Negated: clause.Negated, Field: string(clause.Field)}
		if clause.Attribute == config.TokenClaim {
			condition.Claim = config.ClaimPath(clause.Key)
		}
		for _, value := range clause.Values {
			switch {
			case clause.Attribute.IsAddress():
				condition.Subnets = append(condition.Subnets, subnets([]string{value})...)
			case clause.Attribute == config.DestinationPort:
				port, _ := strconv.ParseUint(value, 10, 16) // validated
				condition.Ports = append(condition.Ports, uint32(port))
			default:
				condition.Strings = append(condition.Strings, t.matches(clause.Attribute, value)...)
			}
		}
		all.Conditions = append(all.Conditions, condition)
	}
	return all
}

func (t clauseTranslator) matches(attribute config.Attribute, value string) (matches []*planv1.StringMatch) {
	values, translate := []string{value}, edgeWildcard
	switch attribute {
	case config.SourcePrincipal:
		values = t.withAliases(value)
	case config.SourceTrustDomain:
		if translate = anyWildcard; slices.Contains(t.trustDomains, value) {
			values = t.trustDomains
		}
	case config.SourceNamespace:
		translate = anyWildcard
	case config.SourceServiceAccount:
		if !strings.Contains(value, "/") {
			values = []string{t.namespace + "/" + value}
		}
	case config.RequestPath:
		if config.IsPathTemplate(value) {
			translate = pathTemplate
		}
	default:
	}
	for _, value := range values {
		match := translate(value)
		match.IgnoreCase = attribute == config.RequestHost
		matches = append(matches, match)
	}
	return matches
}

// withAliases returns a principal under each of the mesh's trust domains, if it names one of them.
// "cluster.local" stands for the mesh's own, whatever that is.
func (t clauseTranslator) withAliases(principal string) (principals []string) {
	domain, rest, _ := strings.Cut(principal, "/")
	suffix, wild := strings.CutPrefix(domain, "*")
	names := func(known string) bool {
		return known == domain || wild && suffix != "" && strings.HasSuffix(known, suffix)
	}
	if strings.Count(principal, "/") != 4 || domain != config.ClusterDomain && !slices.ContainsFunc(t.trustDomains, names) {
		return []string{principal}
	}
	for _, known := range t.trustDomains {
		if names(known) {
			known = domain
		}
		principals = append(principals, known+"/"+rest)
	}
	return principals
}

// edgeWildcard reads a value in which * is special only at the start or the end.
func edgeWildcard(value string) *planv1.StringMatch {
	if value == "*" {
		return &planv1.StringMatch{Kind: planv1.StringMatch_PRESENT}
	}
	if suffix, ok := strings.CutPrefix(value, "*"); ok {
		return &planv1.StringMatch{Kind: planv1.StringMatch_SUFFIX, Value: suffix}
	}
	if prefix, ok := strings.CutSuffix(value, "*"); ok {
		return &planv1.StringMatch{Kind: planv1.StringMatch_PREFIX, Value: prefix}
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: value}
}

// anyWildcard reads a value in which * is special anywhere.
func anyWildcard(value string) *planv1.StringMatch {
	if match := edgeWildcard(value); !strings.Contains(match.Value, "*") {
		return match
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*")}
}

func pathTemplate(template string) *planv1.StringMatch {
	operators := strings.NewReplacer(regexp.QuoteMeta(config.OneSegment), "[^/]+", regexp.QuoteMeta(config.AnySegments), ".*")
	return &planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: operators.Replace(regexp.QuoteMeta(template))}
}
