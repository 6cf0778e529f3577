package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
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
	// Waypoint is set for one that binds only the callers who come by that. Such a one may have no workloads.
	Waypoint *Waypoint `json:"waypoint,omitempty"`
}

// Waypoint is one on the way to a service. Ambient pods come by it.
type Waypoint struct {
	Place Place `json:"place"`
	// ForGateways is set where gateways do too.
	ForGateways bool `json:"forGateways,omitempty"`
}

// PolicyRule is one rule of a policy, in words.
type PolicyRule struct {
	Place Place  `json:"place"`
	Text  string `json:"text"`
}

func (b *builder) addPolicies() {
	for _, service := range b.Services {
		b.addWaypoint(b.details[service.Host])
	}
	for _, w := range b.Workloads {
		if w.Proxy == NoProxy {
			continue
		}
		authorizations, tokens := b.Guards(w.pod)
		policies := append(b.peerModes(w.pod), b.guards(authorizations, tokens, w.Home)...)
		for _, service := range b.servicesOf(w) {
			for _, policy := range policies {
				b.bind(service, policy, w.ID)
			}
		}
	}
}

// addWaypoint gives a service the policies of its waypoint, if it has one.
func (b *builder) addWaypoint(service *Detail) {
	waypoint := b.Waypoint(service.Namespace, service.Host)
	for _, policy := range b.guards(waypoint.GetPolicies(), waypoint.GetTokens(), service.Host) {
		policy.Waypoint = &Waypoint{b.placeOf(waypoint.Origin), waypoint.ForGateways}
		policy.Workloads = append([]plan.WorkloadID{}, service.Workloads...)
		b.bears(policy.Place.Ref(), service)
		service.Policies = append(service.Policies, &policy)
	}
}

// guards puts policies into words, and links the callers that they name to a service.
func (b *builder) guards(authorizations []*planv1.Policy, tokens []*planv1.TokenRule, of hostname.Name) (policies []Policy) {
	for _, rule := range tokens {
		policies = append(policies, Policy{Place: b.placeOf(rule.Origin), Effect: "JWT", Note: "Verifies the tokens of " + cmp.Or(rule.Issuer, "any issuer") + "."})
	}
	for _, policy := range authorizations {
		if policies = append(policies, b.authorization(policy)); policy.Action == planv1.Policy_ALLOW {
			for _, caller := range b.namedCallers(policy) {
				b.link(Link{Workload: caller, To: of})
			}
		}
	}
	return policies
}

func (b *builder) bind(service *Detail, policy Policy, workload plan.WorkloadID) {
	b.bears(policy.Place.Ref(), service)
	i := slices.IndexFunc(service.Policies, func(p *Policy) bool { return p.Place == policy.Place && p.Waypoint == nil })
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
		for condition := range plan.Conditions(rule) {
			for _, identity := range b.identitiesIn(condition) {
				callers = append(callers, b.byIdentity[identity]...)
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
			identities = append(identities, plan.IdentityScheme+match.Value)
		case condition.Attribute == planv1.Condition_SERVICE_ACCOUNT:
			identities = append(identities, config.Identity(b.Mesh(), namespace, account))
		}
	}
	return identities
}
