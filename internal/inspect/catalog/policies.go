package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxyless"
)

// Policy is a security policy that binds some of a service's workloads.
type Policy struct {
	Place Place `json:"place"`
	// Effect is an AuthorizationPolicy's action, a mode of mutual TLS, or JWT.
	Effect string `json:"effect"`
	// Note is what holds for the whole of it.
	Note      string            `json:"note,omitempty"`
	Rules     []PolicyRule      `json:"rules,omitempty"`
	Workloads []plan.WorkloadID `json:"workloads"`
}

// PolicyRule is one rule of a policy, in words.
type PolicyRule struct {
	Place Place  `json:"place"`
	Text  string `json:"text"`
}

func (b *builder) addPolicies() {
	for _, w := range b.Workloads {
		if w.pod.Spec.Proxy == config.NoProxy {
			continue
		}
		authorizations, tokens := b.Guards(w.pod)
		policies := b.peerModes(w.pod)
		for _, rule := range tokens {
			policies = append(policies, Policy{Place: b.placeOf(rule.Origin), Effect: "JWT", Note: "Verifies the tokens of " + cmp.Or(rule.Issuer, "any issuer") + "."})
		}
		for _, policy := range authorizations {
			policies = append(policies, b.authorization(policy))
			if policy.Action == planv1.Policy_ALLOW && w.Home != "" {
				for _, caller := range b.namedCallers(policy) {
					b.link(Link{Workload: caller, To: w.Home})
				}
			}
		}
		for _, service := range b.servicesOf(w) {
			for _, policy := range policies {
				b.bind(service, policy, w.ID)
			}
		}
	}
}

func (b *builder) bind(service *Detail, policy Policy, workload plan.WorkloadID) {
	b.bears(policy.Place.Ref(), service)
	i := slices.IndexFunc(service.Policies, func(p *Policy) bool { return p.Place == policy.Place })
	if i < 0 {
		i, service.Policies = len(service.Policies), append(service.Policies, &policy)
	}
	service.Policies[i].Workloads = slices.Compact(append(service.Policies[i].Workloads, workload))
}

// peerModes returns the settings of PeerAuthentications that hold for a sidecar's ports.
func (b *builder) peerModes(pod *config.Workload) (policies []Policy) {
	if pod.Spec.Proxy != config.SidecarProxy {
		return nil
	}
	ports, others := b.Inbound(pod)
	for _, port := range slices.Concat([]*planv1.InboundPort{others}, ports) {
		if port.ModeOrigin == nil || port != others && b.placeOf(port.ModeOrigin) == b.placeOf(others.ModeOrigin) {
			continue
		}
		mode := port.Mode
		if pod.Spec.IsProxyless() {
			mode = proxyless.Mode(mode, pod.Spec.Labels)
		}
		note := map[planv1.InboundPort_Mode]string{
			planv1.InboundPort_STRICT: "Takes only mutual TLS", planv1.InboundPort_PERMISSIVE: "Takes mutual TLS and plain text", planv1.InboundPort_DISABLE: "Takes no mutual TLS",
		}[mode]
		if port != others {
			note += fmt.Sprint(" on port ", port.Number)
		}
		policies = append(policies, Policy{Place: b.placeOf(port.ModeOrigin), Effect: port.Mode.String(), Note: note + "."})
	}
	return policies
}

func (b *builder) authorization(compiled *planv1.Policy) Policy {
	ref, _ := compile.Source(compiled.Origin)
	policy := Policy{Place: b.place(ref, ""), Effect: compiled.Action.String()}
	switch {
	case compiled.FailsClosed != "":
		policy.Note = "Fails closed: " + compiled.FailsClosed
	case compiled.DryRun:
		policy.Note = "A dry run: judged and reported, but not enforced."
	case compiled.Authorizer != nil:
		policy.Note = "Asks the authorizer " + compiled.Authorizer.Name + "."
	case len(compiled.Rules) == 0 && compiled.Action == planv1.Policy_ALLOW:
		policy.Note = "Has no rule, so it lets nothing in."
	}
	for _, rule := range compiled.Rules {
		policy.Rules = append(policy.Rules, PolicyRule{b.placeOf(cmp.Or(rule.Origin, compiled.Origin)), describePolicyRule(rule)})
	}
	return policy
}

// namedCallers returns the workloads whose very identity a policy names.
func (b *builder) namedCallers(policy *planv1.Policy) (callers []plan.WorkloadID) {
	for _, rule := range policy.Rules {
		for _, group := range rule.Groups {
			for _, alternative := range group.Alternatives {
				for _, condition := range alternative.Conditions {
					for _, identity := range b.identitiesIn(condition) {
						callers = append(callers, b.byIdentity[identity]...)
					}
				}
			}
		}
	}
	return callers
}

func (b *builder) identitiesIn(condition *planv1.Condition) (identities []string) {
	for _, match := range condition.Strings {
		switch namespace, account, _ := strings.Cut(match.Value, "/"); {
		case condition.Negated || match.Kind != planv1.StringMatch_EXACT:
		case condition.Attribute == planv1.Condition_PRINCIPAL:
			identities = append(identities, "spiffe://"+match.Value)
		case condition.Attribute == planv1.Condition_SERVICE_ACCOUNT:
			identities = append(identities, config.Identity(b.Mesh(), namespace, account))
		}
	}
	return identities
}
