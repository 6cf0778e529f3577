package check

import (
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/pattern"
	"github.com/clewmesh/clew/internal/plan"
)

// checkBypasses looks at each list of what a policy keeps out, for a way to be none of those.
func (c *checker) checkBypasses(g guard) {
	for _, rule := range g.Rules {
		for condition := range plan.Conditions(rule) {
			if condition.Negated != (g.Action == planv1.Policy_ALLOW) {
				continue
			}
			where := place{g.object.Ref, config.Path(condition.Field)}
			switch {
			case condition.Attribute == planv1.Condition_PATH:
				c.checkPathSpellings(where, g, rule, condition)
			case condition.Attribute == planv1.Condition_HOST:
				c.checkHostSpellings(where, g, rule, condition)
			case readsCertificate(condition):
				c.checkPlainText(where, g, rule)
			}
		}
	}
}

// passes reports whether a request with some value gets past a rule that keeps others out, and past the
// policies beside it. Conditions on anything else are taken to hold.
func (c *checker) passes(g guard, rule *planv1.PolicyRule, attribute planv1.Condition_Attribute, value string) bool {
	reads := func(condition *planv1.Condition) bool { return condition.Attribute == attribute }
	takes := func(rule *planv1.PolicyRule) bool {
		return holds(rule, func(condition *planv1.Condition) bool {
			return !reads(condition) || condition.Negated != slices.ContainsFunc(condition.Strings, func(m *planv1.StringMatch) bool {
				return c.solver.Matches(decide.PatternOf(m), value)
			})
		})
	}
	if g.Action == planv1.Policy_ALLOW {
		return takes(rule)
	}
	if slices.ContainsFunc(g.Rules, func(rule *planv1.PolicyRule) bool { return findCondition(rule, reads) != nil && takes(rule) }) {
		return false
	}
	return len(g.posts) == 0 || slices.ContainsFunc(g.posts, func(p *post) bool {
		return !slices.ContainsFunc(p.policies, allows) ||
			slices.ContainsFunc(p.policies, func(other *planv1.Policy) bool { return allows(other) && slices.ContainsFunc(other.Rules, takes) })
	})
}

// samplePath returns one that a value takes, or "".
func (c *checker) samplePath(value *planv1.StringMatch) string {
	switch text := value.Value; {
	case value.Kind == planv1.StringMatch_SUFFIX:
		return "/any" + text
	case value.Kind == planv1.StringMatch_REGEX:
		found, _ := c.solver.Find([]pattern.Pattern{decide.PatternOf(value), pattern.Prefix("/")}, nil) // with none there is nothing to tell
		return found
	case value.Kind == planv1.StringMatch_PRESENT || text == "/" || !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "*?"):
		return ""
	case value.Kind == planv1.StringMatch_PREFIX && strings.HasSuffix(text, "/"):
		return text + "any"
	default:
		return text
	}
}

// respellings returns paths that many apps take for the given one, and that the mesh's normalisation does not.
func (c *checker) respellings(path string) (spellings []string) {
	last := strings.LastIndexByte(path, '/')
	if c.normalization < planv1.Settings_MERGE_SLASHES {
		spellings = append(spellings, "/"+path, path[:last]+"/"+path[last:])
	}
	if c.normalization < planv1.Settings_DECODE_SLASHES && last > 0 {
		spellings = append(spellings, path[:last]+"%2f"+path[last+1:])
	}
	if c.normalization < planv1.Settings_BASE {
		spellings = append(spellings, "/any/.."+path)
	}
	return spellings
}

func (c *checker) checkPathSpellings(where place, g guard, rule *planv1.PolicyRule, condition *planv1.Condition) {
	passes := func(path string) bool { return c.passes(g, rule, planv1.Condition_PATH, path) }
	var byCase problem
	for _, value := range condition.Strings {
		path := c.samplePath(value)
		if path == "" || passes(path) {
			continue
		}
		// Where an ALLOW names the start of a path, only its end can be spelt otherwise.
		last := strings.LastIndexByte(path, '/')
		cases := []string{strings.ToUpper(path), path[:last] + strings.ToUpper(path[last:])}
		spellings, alsoCase := c.respellings(path), slices.IndexFunc(cases, passes)
		if i := slices.IndexFunc(spellings, passes); i >= 0 {
			p := problemf(config.PolicyBypass, "keeps out %s but not %s, which many apps take for the same", path, spellings[i])
			if alsoCase >= 0 {
				p.message += "; letter case gets round it too, as in " + cases[alsoCase]
			}
			c.report(where, p.mendf("ALLOW the paths that are open instead, or set pathNormalization to DECODE_AND_MERGE_SLASHES in the mesh's settings"))
			return
		}
		if alsoCase >= 0 {
			byCase = problemf(config.PolicyBypass, "keeps out %s but not %s, which matters if the app ignores letter case", path, cases[alsoCase]).
				mendf("ALLOW the paths that are open instead").minorIf(true)
		}
	}
	if byCase.reason != "" {
		c.report(where, byCase)
	}
}

func (c *checker) checkHostSpellings(where place, g guard, rule *planv1.PolicyRule, condition *planv1.Condition) {
	for _, value := range condition.Strings {
		host, mend := value.Value, "list "+value.Value+":* too"
		if value.Kind == planv1.StringMatch_SUFFIX {
			host, mend = "any"+host, "ALLOW the hosts that are open instead"
		} else if value.Kind != planv1.StringMatch_EXACT {
			continue
		}
		if !strings.Contains(host, ":") && c.passes(g, rule, planv1.Condition_HOST, host+":1") {
			c.report(where, problemf(config.PolicyBypass, "keeps out the host %s but not %s:1, though routing ignores that port", host, host).mendf("%s", mend))
		}
	}
}

// checkPlainText is for a rule that keeps out some identities. A caller in plain text has none.
func (c *checker) checkPlainText(where place, g guard, rule *planv1.PolicyRule) {
	takesAnonymous := func(rule *planv1.PolicyRule) bool {
		return holds(rule, func(condition *planv1.Condition) bool { return !readsCertificate(condition) || condition.Negated })
	}
	admits := func(p *planv1.Policy) bool { return allows(p) && slices.ContainsFunc(p.Rules, takesAnonymous) }
	isAllow := g.Action == planv1.Policy_ALLOW
	if takesAnonymous(rule) != isAllow {
		return
	}
	for _, p := range g.proxies {
		if slices.ContainsFunc(p.policies, allows) && !slices.ContainsFunc(p.policies, admits) {
			continue
		}
		for _, port := range c.inboundPorts(p) {
			if port.Mode != planv1.InboundPort_STRICT && holds(rule, mayHoldOn(port.Number)) {
				c.report(where, problemf(config.PolicyBypass, "port %d of %s takes plain text, and a caller that sends it has no identity to be kept out by", port.Number, compile.OwnerID(p.Workload)).
					mendf("make it STRICT with a PeerAuthentication").minorIf(!isAllow))
				return
			}
		}
	}
}
