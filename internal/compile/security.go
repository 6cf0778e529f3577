package compile

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addSecurity gives a workload the policies that select it.
func (c *Compiler) addSecurity(r *memo.Reader, w *config.Workload, workload *planv1.Workload) []config.Finding {
	for _, namespace := range slices.Compact([]string{config.RootNamespace(c.index.mesh(r)), w.Namespace}) {
		for _, policy := range c.index.policies.selecting(r, namespace, w.Spec.Labels) {
			workload.Policies = append(workload.Policies, c.policy.Get(r, policy))
		}
		for _, policy := range c.index.tokenRules.selecting(r, namespace, w.Spec.Labels) {
			workload.Tokens = append(workload.Tokens, tokenRules(policy)...)
		}
	}
	return nil
}
