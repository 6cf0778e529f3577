package gatewayapi

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

type policyTarget = gatewayv1.LocalPolicyTargetReferenceWithSectionName

func targetOf(policy *config.BackendTLSPolicy, target policyTarget) config.Ref {
	return refTo(kindOf(target.Group, target.Kind), policy.Namespace, nil, target.Name)
}

// policyFor returns the oldest that names a port of a service or, with "", the whole of it. It may be nil.
func (x *Resolver) policyFor(r *memo.Reader, service config.Ref, section gatewayv1.SectionName) *config.BackendTLSPolicy {
	for _, policy := range x.backendTLS.Get(r, service) {
		if slices.ContainsFunc(policy.Spec.TargetRefs, func(t policyTarget) bool {
			return targetOf(policy, t) == service && ptr.Deref(t.SectionName, "") == section
		}) {
			return policy
		}
	}
	return nil
}

// BackendTLS returns how callers start TLS to a port of a Service or a ServiceEntry, or nil if no policy says.
func (x *Resolver) BackendTLS(r *memo.Reader, service config.Ref, port string) *planv1.ClientTLS {
	policy := cmp.Or(x.policyFor(r, service, gatewayv1.SectionName(port)), x.policyFor(r, service, ""))
	if policy == nil {
		return nil
	}
	validation := policy.Spec.Validation
	out := &planv1.ClientTLS{Mode: planv1.ClientTLS_SIMPLE, Origin: specOf(policy.Ref).field("validation").origin(), Sni: string(validation.Hostname)}
	for _, name := range validation.SubjectAltNames {
		out.SubjectAltNames = append(out.SubjectAltNames, cmp.Or(string(name.Hostname), string(name.URI)))
	}
	out.Backend, _ = x.backendTrust(r, policy)
	return out
}

// backendTrust trusts the authorities that can be had. With none, nothing is sent.
func (x *Resolver) backendTrust(r *memo.Reader, policy *config.BackendTLSPolicy) (trust *planv1.BackendTrust, unresolved problems) {
	trust = &planv1.BackendTrust{}
	validation, at := policy.Spec.Validation, specOf(policy.Ref).field("validation")
	for i, named := range validation.CACertificateRefs {
		ref := refTo(kindOf(named.Group, named.Kind), policy.Namespace, nil, named.Name)
		if roots, problem := x.authorities(r, at.item("caCertificateRefs", i), ref, config.InvalidKind); !unresolved.add(problem) {
			trust.Roots = append(trust.Roots, roots...)
		}
	}
	if known := ptr.Deref(validation.WellKnownCACertificates, gatewayv1.WellKnownCACertificatesSystem); known != "" && known != gatewayv1.WellKnownCACertificatesSystem {
		unresolved.add(at.field("wellKnownCACertificates").problem(config.InvalidCACertificateRef, "write System, or name a ConfigMap", "Clew knows no authorities called %s", known))
	}
	if len(trust.Roots) == 0 && len(unresolved) > 0 {
		trust.Unavailable = unresolved[0].Message
	}
	return trust, unresolved
}

// maxAncestors is the CRD's limit.
const maxAncestors = 16

// judgePolicy has an ancestor for each Gateway that sends to a target or, if none does, for the target itself.
func (x *Resolver) judgePolicy(r *memo.Reader, policy *config.BackendTLSPolicy) *Standing {
	trust, unresolved := x.backendTrust(r, policy)
	s := &Standing{Problems: unresolved}
	refusals := map[config.Ref]problems{}
	var ancestors []config.Ref
	for i, target := range policy.Spec.TargetRefs {
		refusal := x.refusalOfTarget(r, policy, specOf(policy.Ref).item("targetRefs", i), target)
		s.note(refusal)
		for _, ancestor := range x.ancestorsOf(r, targetOf(policy, target)) {
			if refusals[ancestor] = append(refusals[ancestor], listOf(refusal)...); !slices.Contains(ancestors, ancestor) {
				ancestors = append(ancestors, ancestor)
			}
		}
	}
	for _, ancestor := range ancestors[:min(len(ancestors), maxAncestors)] {
		accepted := refusals[ancestor].condition(Accepted, "callers start TLS as it says")
		if trust.Unavailable != "" {
			accepted = Condition{Accepted, false, noValidAuthority, "no authority can be had, so nothing is sent to its targets"}
		}
		controller := config.IstioController
		if g := x.gateway.Get(r, ancestor); g != nil {
			controller = g.controller
		}
		s.Parents = append(s.Parents, ParentStanding{asParent(ancestor), controller, []Condition{accepted, unresolved.condition(ResolvedRefs, allResolved)}})
	}
	return s
}

func (x *Resolver) refusalOfTarget(r *memo.Reader, policy *config.BackendTLSPolicy, at place, target policyTarget) *Problem {
	service, section := targetOf(policy, target), ptr.Deref(target.SectionName, "")
	ports, found := x.portsOf(r, service)
	switch winner := x.policyFor(r, service, section); {
	case !isInMesh(service):
		return at.problem(config.TargetNotFound, "name a Service", "a target is a Service or a ServiceEntry, and not of the kind %s", service.Kind)
	case !found:
		return at.missing(config.TargetNotFound, service)
	case section != "" && !slices.ContainsFunc(ports, func(p namedPort) bool { return p.name == section }):
		return at.field("sectionName").problem(config.TargetNotFound, "give the name of a port", "%s has no port named %s", service, section)
	case winner.Ref != policy.Ref:
		return at.problem(config.Conflicted, "keep one policy for it", "%s has the same target, and comes first", winner.Ref).against(specOf(winner.Ref).field("targetRefs"), "this one applies")
	}
	return nil
}

func (x *Resolver) ancestorsOf(r *memo.Reader, service config.Ref) (ancestors []config.Ref) {
	if !isInMesh(service) {
		return nil
	}
	for _, route := range x.senders.Get(r, service) {
		for _, a := range x.attachments.Get(r, route.Metadata().Ref) {
			if len(a.listeners) > 0 {
				ancestors = append(ancestors, a.gateway)
			}
		}
	}
	if len(ancestors) == 0 {
		return []config.Ref{service}
	}
	slices.SortFunc(ancestors, compareRefs)
	return slices.Compact(ancestors)
}

func asParent(ref config.Ref) gatewayv1.ParentReference {
	group := map[config.Kind]gatewayv1.Group{config.KindAPIGateway: config.GatewayAPIGroup, config.KindServiceEntry: config.NetworkingGroup}[ref.Kind]
	return gatewayv1.ParentReference{
		Group: &group, Kind: new(gatewayv1.Kind(ref.Kind.Written())), Namespace: new(gatewayv1.Namespace(ref.Namespace)), Name: gatewayv1.ObjectName(ref.Name),
	}
}
