package compile

import (
	"maps"
	"slices"
	"strings"

	security "istio.io/api/security/v1beta1"
	typev1beta1 "istio.io/api/type/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

// failClosed returns what stands in for an invalid object: nothing or, for a security policy, the
// strictest policy for whatever it may have been meant to select.
func failClosed(object config.Object, flaws []config.Flaw) config.Object {
	meta := *object.Metadata()
	meta.Flaws = flaws
	refuseAll := func(spec attachable) config.Object {
		meta.Annotations = nil
		return &config.AuthorizationPolicy{Meta: meta, Spec: &security.AuthorizationPolicy{
			Selector: readableSelector(spec.GetSelector()), TargetRefs: readableTargets(meta.Namespace, spec, flaws),
			Action: security.AuthorizationPolicy_DENY, Rules: []*security.Rule{{}},
		}}
	}
	switch o := object.(type) {
	case *config.AuthorizationPolicy:
		if o.Spec.Action == security.AuthorizationPolicy_AUDIT || IsDryRun(o) {
			return nil // valid or not, it never changes a verdict
		}
		return refuseAll(o.Spec)
	case *config.RequestAuthentication:
		return refuseAll(o.Spec)
	case *config.PeerAuthentication:
		return &config.PeerAuthentication{Meta: meta, Spec: &security.PeerAuthentication{
			Selector: readableSelector(o.Spec.Selector),
			Mtls:     &security.PeerAuthentication_MutualTLS{Mode: security.PeerAuthentication_MutualTLS_STRICT},
		}}
	}
	return nil
}

// readableSelector drops the labels that could match nothing, which can only widen the selection.
func readableSelector(selector *typev1beta1.WorkloadSelector) *typev1beta1.WorkloadSelector {
	readable := maps.Clone(selector.GetMatchLabels())
	maps.DeleteFunc(readable, func(key, value string) bool { return key == "" || strings.Contains(key+value, "*") })
	return &typev1beta1.WorkloadSelector{MatchLabels: readable}
}

// readableTargets returns a policy's targets if there is no doubt that it is meant for those alone.
func readableTargets(namespace string, spec attachable, flaws []config.Flaw) []*typev1beta1.PolicyTargetReference {
	doubtful := spec.GetSelector() != nil || slices.ContainsFunc(flaws, func(flaw config.Flaw) bool {
		return flaw.Field == config.Spec || strings.HasPrefix(string(flaw.Field), "spec.targetRef")
	}) || slices.ContainsFunc(targetRefs(spec), func(target *typev1beta1.PolicyTargetReference) bool {
		_, known := targeted(namespace, target)
		return !known
	})
	if doubtful {
		return nil
	}
	return targetRefs(spec)
}
