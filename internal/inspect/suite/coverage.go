package suite

import (
	"cmp"
	"slices"
	"strings"

	security "istio.io/api/security/v1beta1"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
)

// Coverage tells which rules of routes and policies have decided no request.
type Coverage struct {
	Rules     int
	Unreached []Rule
}

// Rule is one that a test could reach.
type Rule struct {
	inspect.Rule
	// Name is that of an HTTP rule, if it has one.
	Name string
	At   config.Position
}

type reachedRules map[inspect.Rule]bool

// rulesOf returns the rules that have had a say. That of a CUSTOM policy decides nothing itself, and is
// known by a step that cites it as a whole: one that does not match is cited by the field that fails.
func rulesOf(a *inspect.Answer) []inspect.Rule {
	rules := slices.Clip(a.Rules)
	for _, step := range a.Steps {
		rule := inspect.Rule{Object: step.Object, Field: step.Field}
		isWhole := strings.HasPrefix(string(step.Field), "spec.rules[") && !strings.Contains(step.Field.InSpec(), ".")
		if step.Object.Kind == config.KindAuthorizationPolicy && isWhole && !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (reached reachedRules) coverage(mesh *inspect.Mesh) (c Coverage) {
	objects := mesh.Cluster().Objects
	count := func(rule inspect.Rule, name string) {
		if c.Rules++; !reached[rule] {
			c.Unreached = append(c.Unreached, Rule{rule, name, objects.Position(rule.Object, rule.Field)})
		}
	}
	add := func(object config.Ref, list string, index int, name string) {
		count(inspect.Rule{Object: object, Field: config.Spec.Field(list).Index(index)}, name)
	}
	mesh.Compiler().Inquire(func(q *compile.Inquiry) {
		for _, route := range q.Outlines(objects) {
			for i, rule := range route.HTTP {
				if i == 0 || rule.Origin.Field != route.HTTP[i-1].Origin.Field { // it has one for each match
					count(inspect.Rule{Object: route.Ref, Field: config.Path(rule.Origin.Field)}, rule.Name)
				}
			}
			if route.Stream != nil {
				add(route.Ref, "rules", 0, "")
			}
		}
	})
	for _, vs := range config.All[*config.VirtualService](objects) {
		for i, rule := range vs.Spec.Http {
			if rule.GetDelegate() == nil { // the delegate's rules count in its place
				add(vs.Ref, "http", i, rule.GetName())
			}
		}
		for i := range vs.Spec.Tls {
			add(vs.Ref, "tls", i, "")
		}
		for i := range vs.Spec.Tcp {
			add(vs.Ref, "tcp", i, "")
		}
	}
	for _, policy := range config.All[*config.AuthorizationPolicy](objects) {
		if compile.IsDryRun(policy) || policy.Spec.Action == security.AuthorizationPolicy_AUDIT {
			continue // nothing that a test can expect depends on it
		}
		for i := range policy.Spec.Rules {
			add(policy.Ref, "rules", i, "")
		}
	}
	slices.SortStableFunc(c.Unreached, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line), cmp.Compare(a.Object.String(), b.Object.String()))
	})
	return c
}
