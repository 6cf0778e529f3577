package compile

import (
	"slices"

	typev1beta1 "istio.io/api/type/v1beta1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// attachable is the spec of a policy that says whom it is for by a selector, or by naming its targets.
type attachable interface {
	GetSelector() *typev1beta1.WorkloadSelector
	GetTargetRef() *typev1beta1.PolicyTargetReference
	GetTargetRefs() []*typev1beta1.PolicyTargetReference
}

// targetRefs returns a policy's, however they are written.
func targetRefs(spec attachable) []*typev1beta1.PolicyTargetReference {
	if one := spec.GetTargetRef(); one != nil && len(spec.GetTargetRefs()) == 0 {
		return []*typev1beta1.PolicyTargetReference{one}
	}
	return spec.GetTargetRefs()
}

// targetKinds has those that a policy may name, by "group/kind". All but a Gateway are only for waypoints.
var targetKinds = map[string]config.Kind{
	config.GatewayAPIGroup + "/Gateway": config.KindAPIGateway, config.GatewayAPIGroup + "/GatewayClass": config.KindGatewayClass,
	"/Service": config.KindService, "core/Service": config.KindService, "networking.istio.io/ServiceEntry": config.KindServiceEntry,
}

// targeted returns what a policy's target is, and reports false for a kind that cannot be one. A GatewayClass
// is given the policy's namespace, since only the root's counts.
func targeted(namespace string, target *typev1beta1.PolicyTargetReference) (config.Ref, bool) {
	kind, known := targetKinds[target.GetGroup()+"/"+target.GetKind()]
	return config.Ref{Kind: kind, Namespace: namespace, Name: target.GetName()}, known
}

// policyIndex files policies by their selectors or, for those that name targets, by those.
type policyIndex[P interface {
	comparable
	config.Object
}] struct {
	selectorIndex[P]
	byTarget *memo.Index[config.Ref, P]
	spec     func(P) attachable
}

func newPolicyIndex[P interface {
	comparable
	config.Object
}](g *memo.Graph, spec func(P) attachable) policyIndex[P] {
	selector := func(policy P) labels { return spec(policy).GetSelector().GetMatchLabels() }
	return policyIndex[P]{newSelectorIndex(g, config.OldestFirst[P], selector), oldestFirst[config.Ref, P](g), spec}
}

func (x policyIndex[P]) countPolicy(policy P, delta int) {
	namespace, targets := policy.Metadata().Namespace, targetRefs(x.spec(policy))
	if len(targets) == 0 {
		x.count(namespace, policy, delta)
	}
	for _, target := range targets {
		if ref, ok := targeted(namespace, target); ok {
			x.byTarget.Count(ref, policy, delta)
		}
	}
}

// targeting returns the policies that name one of some targets, oldest first.
func (x policyIndex[P]) targeting(r *memo.Reader, targets []config.Ref) (policies []P) {
	for _, target := range targets {
		policies = append(policies, x.byTarget.Get(r, target)...)
	}
	slices.SortFunc(policies, config.OldestFirst[P])
	return slices.Compact(policies)
}

// applying returns the policies of each namespace that select some labels, and then those that name one of
// some Gateways.
func (x policyIndex[P]) applying(r *memo.Reader, namespaces []string, workload labels, gateways []config.Ref) (policies []P) {
	for _, namespace := range namespaces {
		policies = append(policies, x.selecting(r, namespace, workload)...)
	}
	return append(policies, x.targeting(r, gateways)...)
}

// targetsOf returns the Gateways whose policies apply to a workload: the one that it is labelled for, as
// in Istio, and any other whose listeners it serves.
func (c *Compiler) targetsOf(r *memo.Reader, w *config.Workload) (gateways []config.Ref) {
	if ref, labelled := config.GatewayOf(w); labelled {
		gateways = append(gateways, ref)
	}
	if w.Spec.Proxy == config.GatewayProxy {
		gateways = append(gateways, c.apiGatewaysOf(r, w)...)
	}
	return gateways
}

// missingTargets tells of what a policy names and cannot apply to.
func (c *referenceCheck) missingTargets(spec attachable) {
	for i, target := range targetRefs(spec) {
		path := config.Path("spec.targetRefs").Index(i)
		if len(spec.GetTargetRefs()) == 0 {
			path = "spec.targetRef"
		}
		switch ref, _ := targeted(c.object.Namespace, target); {
		case ref.Kind == config.KindService || ref.Kind == config.KindServiceEntry:
			c.withoutWaypoint(path, ref)
		case ref.Kind == config.KindAPIGateway && c.index.byRef.First(c.r, ref) == nil:
			c.found = append(c.found, Reference{Missing: ref, Finding: config.Finding{
				Severity: config.Warning, Reason: config.GatewayNotFound, Object: c.object, Field: path,
				Message: ref.String() + " is missing or invalid", Mend: "name a Gateway of Gateway API's, in this namespace",
			}})
		case ref.Kind == config.KindGatewayClass && ref != waypointClassIn(config.RootNamespace(c.index.mesh(c.r))):
			c.warn(path, miss{
				reason: config.TargetNotFound, message: "as in Istio, only a policy of the root namespace can name a class, and only " + config.WaypointClass,
				mend: "name the Gateways themselves",
			})
		}
	}
}
