package check

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
)

// guard is an AuthorizationPolicy, and where it is enforced.
type guard struct {
	*planv1.Policy
	object *config.AuthorizationPolicy
	posts  []*post
	// proxies are those of the posts that are workloads.
	proxies []*proxy
}

func (c *checker) checkPolicies() {
	posts, proxies := map[config.Ref][]*post{}, map[config.Ref][]*proxy{}
	for _, p := range c.posts {
		for _, policy := range p.policies {
			ref := placeOf(policy.Origin).object
			posts[ref] = append(posts[ref], p)
		}
	}
	for _, p := range c.proxies {
		for _, policy := range p.policies {
			ref := placeOf(policy.Origin).object
			proxies[ref] = append(proxies[ref], p)
		}
		if len(p.policies) > 0 {
			c.checkClosedPorts(p.post, c.inboundPorts(p))
		}
	}
	for _, object := range accepted[*config.AuthorizationPolicy](c) {
		g := guard{c.Policy(object), object, posts[object.Ref], proxies[object.Ref]}
		if len(g.posts) == 0 {
			c.selectProxies(place{object.Ref, "spec.selector"}, object.Spec.Selector.GetMatchLabels())
		}
		for _, rule := range g.Rules {
			for condition := range plan.Conditions(rule) {
				c.checkCondition(g, condition)
			}
		}
		if isEnforced(g.Policy) {
			c.checkShutOut(g)
			c.checkBypasses(g)
		}
	}
}

// isEnforced reports whether a policy decides as it is written. One that fails closed has a finding of its own.
func isEnforced(p *planv1.Policy) bool {
	return !p.DryRun && p.Action != planv1.Policy_AUDIT && p.FailsClosed == ""
}

func allows(p *planv1.Policy) bool { return isEnforced(p) && p.Action == planv1.Policy_ALLOW }

// findCondition returns the first of a rule that is wanted, or nil.
func findCondition(rule *planv1.PolicyRule, wanted func(*planv1.Condition) bool) *planv1.Condition {
	for condition := range plan.Conditions(rule) {
		if wanted(condition) {
			return condition
		}
	}
	return nil
}

// holds reports whether a rule does, given which of its conditions do.
func holds(rule *planv1.PolicyRule, given func(*planv1.Condition) bool) bool {
	return !slices.ContainsFunc(rule.Groups, func(group *planv1.AnyOf) bool {
		return !slices.ContainsFunc(group.Alternatives, func(alternative *planv1.AllOf) bool {
			return !slices.ContainsFunc(alternative.Conditions, func(c *planv1.Condition) bool { return !given(c) })
		})
	})
}

func readsToken(c *planv1.Condition) bool {
	return c.Attribute == planv1.Condition_CLAIM || c.Attribute == planv1.Condition_REQUEST_PRINCIPAL
}

func needsHTTP(c *planv1.Condition) bool {
	return readsToken(c) || slices.Contains([]planv1.Condition_Attribute{planv1.Condition_HOST, planv1.Condition_METHOD, planv1.Condition_PATH, planv1.Condition_HEADER}, c.Attribute)
}

func readsCertificate(c *planv1.Condition) bool {
	return slices.Contains([]planv1.Condition_Attribute{
		planv1.Condition_PRINCIPAL, planv1.Condition_NAMESPACE, planv1.Condition_SERVICE_ACCOUNT, planv1.Condition_TRUST_DOMAIN,
	}, c.Attribute)
}

func tokensNotVerified(p *post) problem {
	return problemf(config.TokensNotVerified, "no RequestAuthentication applies to %s, so no request has a token's claims there", p.name).
		mendf("add a RequestAuthentication for the issuer that applies there")
}

func (c *checker) checkCondition(g guard, condition *planv1.Condition) {
	where := place{g.object.Ref, config.Path(condition.Field)}
	for _, port := range condition.Ports {
		c.checkTargetPort(where, port, g.proxies)
	}
	if readsToken(condition) && len(g.posts) > 0 && !slices.ContainsFunc(g.posts, func(p *post) bool { return len(p.tokens) > 0 }) {
		c.report(where, tokensNotVerified(g.posts[0]))
	}
	for _, value := range condition.Strings {
		if why, mend := misspelling(condition.Attribute, value); why != "" {
			c.report(where, problemf(config.RuleNeverMatches, "%q matches nothing: %s", plan.AsWritten(value), why).mendf("%s", mend))
		} else if value.Kind == planv1.StringMatch_EXACT {
			c.checkCaller(where, condition.Attribute, value.Value)
		}
	}
}

// misspelling says why no request has a value, or returns nothing.
func misspelling(attribute planv1.Condition_Attribute, value *planv1.StringMatch) (why, mend string) {
	const literalStar = "a * is a wildcard only once, at the start or at the end"
	text, isPath := value.Value, attribute == planv1.Condition_PATH
	switch {
	case value.Kind == planv1.StringMatch_REGEX || value.Kind == planv1.StringMatch_PRESENT:
	case isPath && strings.Contains(text, "*"):
		return literalStar, "write {*} for one segment, and {**} for any number"
	case isPath && strings.Contains(text, "?"):
		return "a policy sees the path without its query", "leave the query out"
	case isPath && value.Kind != planv1.StringMatch_SUFFIX && !strings.HasPrefix(text, "/"):
		return "a path starts with /", "add the slash"
	case attribute == planv1.Condition_PRINCIPAL && strings.HasPrefix(text, "spiffe://"):
		return "a principal is written without its scheme", "remove spiffe://"
	case attribute == planv1.Condition_PRINCIPAL && strings.Contains(text, "*"):
		return literalStar, "use namespaces or serviceAccounts, or list each principal"
	case attribute == planv1.Condition_HOST && strings.Contains(text, "*"):
		return literalStar, "list each host"
	case attribute == planv1.Condition_METHOD && text != strings.ToUpper(text):
		return "a method is in upper case", "write " + strings.ToUpper(text)
	}
	return "", ""
}

var principalForm = regexp.MustCompile(`^([^/]+)/ns/([^/]+)/sa/([^/]+)$`)

// checkCaller tells of a name that is nobody's. Callers are often in other files or clusters, so it
// must look like a slip for one that is known.
func (c *checker) checkCaller(where place, attribute planv1.Condition_Attribute, name string) {
	var namespace, account string
	switch attribute {
	case planv1.Condition_NAMESPACE:
		namespace = name
	case planv1.Condition_SERVICE_ACCOUNT:
		namespace, account, _ = strings.Cut(name, "/")
	case planv1.Condition_PRINCIPAL:
		parts := principalForm.FindStringSubmatch(name)
		// One of another trust domain may have any form.
		if domain, _, _ := strings.Cut(name, "/"); parts == nil && (domain == config.TrustDomain(c.Mesh()) || !strings.Contains(domain, ".")) {
			c.report(where, problemf(config.CallerUnknown, "%q is not the principal of any workload", name).
				mendf("write %s/ns/NAMESPACE/sa/ACCOUNT", config.TrustDomain(c.Mesh())))
		}
		if parts == nil || parts[1] != config.TrustDomain(c.Mesh()) {
			return
		}
		namespace, account = parts[2], parts[3]
	default:
		return
	}
	switch accounts := c.inventory.accounts[namespace]; {
	case accounts == nil && c.cluster.Given[config.Ref{Kind: config.KindNamespace, Name: namespace}] == nil:
		meant, isSlip := slipFor(namespace, maps.Keys(c.inventory.accounts))
		if p := problemf(config.CallerUnknown, "no workload is in the namespace %s", namespace); isSlip {
			c.report(where, p.mendf("did you mean %s?", meant))
		} else if c.cluster.IsObserved() {
			c.report(where, p.mendf("correct it, unless it is another cluster's").minorIf(true))
		}
	case account != "" && !accounts[account]:
		if meant, isSlip := slipFor(account, maps.Keys(accounts)); isSlip {
			c.report(where, problemf(config.CallerUnknown, "no workload in the namespace %s runs as %s", namespace, account).mendf("did you mean %s?", meant))
		}
	}
}

func slipFor(name string, known iter.Seq[string]) (string, bool) {
	return suggest.Closest(name, suggest.WithoutSiblings(name, slices.Sorted(known)))
}
