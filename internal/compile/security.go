package compile

import (
	"slices"

	security "istio.io/api/security/v1beta1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addSecurity gives a workload the policies that select it, or that name its Gateway.
func (c *Compiler) addSecurity(r *memo.Reader, w *config.Workload, workload *planv1.Workload) (findings []config.Finding) {
	namespaces, targets := slices.Compact([]string{config.RootNamespace(c.index.mesh(r)), w.Namespace}), c.targetsOf(r, w)
	for _, policy := range c.index.policies.applying(r, namespaces, w.Spec.Labels, targets) {
		compiled := c.policy.Get(r, policy)
		if compiled.Authorizer != nil {
			if compiled = c.connectAuthorizer(r, w, workload, compiled); compiled.FailsClosed != "" {
				findings = append(findings, providerFinding(policy.Ref, compiled.FailsClosed))
			}
		}
		workload.Policies = append(workload.Policies, compiled)
	}
	for _, policy := range c.index.tokenRules.applying(r, namespaces, w.Spec.Labels, targets) {
		workload.Tokens = append(workload.Tokens, c.guards.tokenRules.Get(r, policy).rules...)
	}
	return findings
}

// guards follows the security policies that depend on something outside them: keys, or a provider.
// Their findings are made whether or not they select a workload.
type guards struct {
	keys       *memo.Index[KeySource, Keys]
	tokenRules *memo.Func[*config.RequestAuthentication, tokenRules]
	check      *memo.Func[config.Ref, []config.Finding]

	authentications map[config.Ref]*config.RequestAuthentication
	known           map[KeySource]Keys
	// edition counts the changes that bear on which keys are needed.
	edition   int
	unchecked map[config.Ref]bool
	checked   map[config.Ref]func()
}

func newGuards(c *Compiler) guards {
	g := guards{
		keys:            memo.NewIndex[KeySource](&c.graph, func(Keys, Keys) int { return 0 }), // a source has one value
		tokenRules:      memo.NewFunc(&c.graph, c.compileTokenRules, nil),
		check:           memo.NewFunc(&c.graph, c.checkGuard, slices.Equal),
		authentications: map[config.Ref]*config.RequestAuthentication{},
		known:           map[KeySource]Keys{},
		unchecked:       map[config.Ref]bool{},
		checked:         map[config.Ref]func(){},
	}
	g.check.Observe(func(_ config.Ref, before, after []config.Finding) { c.findings.replace(before, after) })
	return g
}

// replace notes what now stands in the index for ref. object may be nil.
func (g *guards) replace(ref config.Ref, object config.Object) {
	if ref.Kind == config.KindRequestAuthentication || ref.Kind == config.KindMeshConfig {
		g.edition++
	}
	delete(g.authentications, ref)
	delete(g.unchecked, ref)
	dependent := false
	switch o := object.(type) {
	case *config.RequestAuthentication:
		g.authentications[ref], dependent = o, true
	case *config.AuthorizationPolicy:
		dependent = o.Spec.Action == security.AuthorizationPolicy_CUSTOM
	}
	switch unpin := g.checked[ref]; {
	case dependent && unpin == nil:
		g.unchecked[ref] = true
	case !dependent && unpin != nil:
		unpin()
		delete(g.checked, ref)
	}
}

// checkNew must be called on a graph that has settled.
func (g *guards) checkNew() {
	for ref := range g.unchecked {
		g.checked[ref] = g.check.Pin(ref)
	}
	clear(g.unchecked)
}

func (c *Compiler) checkGuard(r *memo.Reader, ref config.Ref) []config.Finding {
	switch object := c.index.byRef.First(r, ref).(type) {
	case *config.RequestAuthentication:
		return c.guards.tokenRules.Get(r, object).findings
	case *config.AuthorizationPolicy:
		if problem := c.policy.Get(r, object).FailsClosed; problem != "" {
			return []config.Finding{providerFinding(ref, problem)}
		}
	}
	return nil
}
