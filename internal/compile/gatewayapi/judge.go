package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// The reasons that conditions have and findings do not, since they only follow from others or from the
// state of a cluster.
const (
	pending            config.Reason = "Pending"
	invalid            config.Reason = "Invalid"
	addressNotAssigned config.Reason = "AddressNotAssigned"
	listenersNotValid  config.Reason = "ListenersNotValid"
	listenersNotFound  config.Reason = "ListenersNotResolved"
	noConflicts        config.Reason = "NoConflicts"
	noValidAuthority   config.Reason = "NoValidCACertificate"
	overlappingHosts   config.Reason = "OverlappingHostnames"
	configChanged      config.Reason = "ConfigurationChanged"
)

// Standing returns that of an object, or nil for one that is missing or is not Clew's to speak for.
func (x *Resolver) Standing(r *memo.Reader, ref config.Ref) *Standing {
	switch object := x.around.Object(r, ref).(type) {
	case *config.GatewayClass:
		if config.IsOwnController(object.Spec.ControllerName) {
			return &Standing{Conditions: []Condition{holds(Accepted, "Clew is its controller")}}
		}
	case *config.APIGateway:
		return x.judgeGateway(r, ref)
	case *config.ListenerSet:
		return x.judgeSet(r, object)
	case *config.HTTPRoute, *config.GRPCRoute, *config.TLSRoute, *config.TCPRoute:
		return x.judgeRoute(r, object.Metadata())
	case *config.BackendTLSPolicy:
		return x.judgePolicy(r, object)
	case *config.Ingress:
		return x.judgeIngress(r, ref)
	}
	return nil
}

func (x *Resolver) judgeGateway(r *memo.Reader, ref config.Ref) *Standing {
	g := x.gateway.Get(r, ref)
	if g == nil {
		return nil
	}
	s := &Standing{Provision: x.Provision(r, ref), Problems: listOf(g.refusal, g.unresolved)}
	programmed := Condition{Programmed, false, invalid, "it is not accepted"}
	if g.accepted() {
		s.Addresses, programmed = x.reach(r, g)
		s.note(x.unusableAddress(r, g))
	}
	own := g.of(ref)
	x.judgeListeners(r, s, g, ref, programmed)

	accepted, resolved := listOf(g.refusal).condition(Accepted, "Clew acts on all of it"), listOf(g.unresolved).condition(ResolvedRefs, allResolved)
	refused := namesOf(own, func(l *listener) bool { return l.refusal != nil || l.conflict != nil })
	if accepted.Holds && len(refused) > 0 {
		accepted = Condition{Accepted, g.accepted(), listenersNotValid, fmt.Sprint("these listeners are not accepted: ", refused)}
	}
	if names := namesOf(own, func(l *listener) bool { return len(l.unresolved) > 0 }); resolved.Holds && len(names) > 0 {
		resolved = Condition{ResolvedRefs, false, listenersNotFound, fmt.Sprint("these listeners name what cannot be had: ", names)}
	}
	if programmed.Holds && !slices.ContainsFunc(g.listeners, (*listener).serves) {
		programmed = Condition{Programmed, false, invalid, "none of its listeners can take traffic"}
	}
	s.Conditions = []Condition{accepted, resolved, programmed}
	if slices.ContainsFunc(g.listeners, func(l *listener) bool { return l.tls.GetAdmitUnverified() }) {
		s.Conditions = append(s.Conditions, Condition{InsecureClients, true, configChanged, "clients get in with no certificate, or one that cannot be verified"})
	}
	for _, set := range x.listenerSets.Get(r, ref) {
		if slices.ContainsFunc(g.of(set.Ref), (*listener).serves) {
			s.ListenerSets++
		}
	}
	return s
}

func namesOf(listeners []*listener, keep func(*listener) bool) (names []string) {
	for _, l := range listeners {
		if keep(l) {
			names = append(names, string(l.Name))
		}
	}
	return names
}

func (x *Resolver) judgeSet(r *memo.Reader, set *config.ListenerSet) *Standing {
	parent := gatewayOfSet(set)
	g := x.gateway.Get(r, parent)
	switch {
	case parent.Kind == config.KindAPIGateway && x.around.Object(r, parent) == nil:
		return &Standing{Problems: listOf(specOf(set.Ref).field("parentRef").missing(config.GatewayNotFound, parent))}
	case g == nil:
		return nil
	}
	if refusal := listOf(x.refusalOfSet(r, g, set)); refusal != nil {
		return &Standing{Problems: refusal, Conditions: []Condition{refusal.condition(Accepted, ""), refusal.condition(Programmed, "")}}
	}
	s, own := &Standing{}, g.of(set.Ref)
	accepted := holds(Accepted, "its listeners are those of "+g.String())
	_, programmed := x.reach(r, g)
	if !programmed.Holds {
		programmed.Reason = pending
	}
	x.judgeListeners(r, s, g, set.Ref, programmed)
	if idle := namesOf(own, func(l *listener) bool { return !l.serves() }); len(idle) > 0 {
		accepted = Condition{Accepted, len(idle) < len(own), listenersNotValid, fmt.Sprint("these listeners cannot take traffic: ", idle)}
	}
	if !accepted.Holds {
		programmed = Condition{Programmed, false, listenersNotValid, accepted.Message}
	}
	s.Conditions = []Condition{accepted, programmed}
	return s
}

// judgeListeners adds those of one owner. whole is whether their Gateway is programmed.
func (x *Resolver) judgeListeners(r *memo.Reader, s *Standing, g *gateway, owner config.Ref, whole Condition) {
	routes := x.routesOn(r, owner)
	for _, l := range g.of(owner) {
		refusal := listOf(cmp.Or(l.conflict, l.refusal))
		conflicted, programmed := Condition{Conflicted, false, noConflicts, "no other listener is in its way"}, holds(Programmed, "it takes traffic")
		switch {
		case l.conflict != nil:
			conflicted, programmed = Condition{Conflicted, true, l.conflict.Reason, refusal.describe()}, refusal.condition(Programmed, "")
		case !l.serves():
			programmed = Condition{Programmed, false, invalid, slices.Concat(refusal, l.unresolved).describe()}
		case !whole.Holds:
			programmed = Condition{Programmed, false, pending, "its Gateway is not programmed: " + whole.Message}
		}
		conditions := []Condition{refusal.condition(Accepted, "Clew acts on it"), l.unresolved.condition(ResolvedRefs, allResolved), conflicted, programmed}
		overlaps := func(other *listener) bool {
			return other != l && other.Port == l.Port && l.tls != nil && other.tls != nil && l.hasPort() && other.hasPort() && other.host.Overlaps(l.host)
		}
		if names := namesOf(g.listeners, overlaps); len(names) > 0 {
			conditions = append(conditions, Condition{Overlapping, true, overlappingHosts, fmt.Sprint("a client that reuses a connection for one of these gets 421: ", names)})
		}
		s.Listeners = append(s.Listeners, ListenerStanding{l.Name, l.kinds, int32(len(routes[l.place])), conditions})
		s.note(slices.DeleteFunc(slices.Concat(refusal, l.unresolved), func(p *Problem) bool { return p.Object != owner || p.Reason == noValidAuthority })...)
	}
}

// judgeRoute has no parents for one whose parents are all missing, and returns nil if they are all others'.
func (x *Resolver) judgeRoute(r *memo.Reader, route *config.Meta) *Standing {
	attachments := x.attachments.Get(r, route.Ref)
	if len(attachments) == 0 {
		return nil
	}
	s := &Standing{}
	for _, a := range attachments {
		if s.note(a.refusal); a.controller == "" {
			continue
		}
		if len(a.ports) > 0 && !slices.Contains(s.Services, a.parent) {
			s.Services = append(s.Services, a.parent)
		}
		rules := x.rules.Get(r, ruleQuery{route.Ref, isInMesh(a.parent)})
		refusal := listOf(a.refusal)
		if refusal == nil && rules.whole {
			refusal = rules.unsupported
		}
		conditions := []Condition{refusal.condition(Accepted, "it is attached to "+a.parent.String()), rules.unresolved.condition(ResolvedRefs, allResolved)}
		if refusal == nil && len(rules.unsupported) > 0 {
			conditions = append(conditions, Condition{PartiallyInvalid, true, config.UnsupportedValue, "Dropped Rule: " + rules.unsupported.describe()})
		}
		s.Parents = append(s.Parents, ParentStanding{a.named, a.controller, conditions})
		s.note(slices.Concat(rules.unresolved, rules.unsupported)...)
	}
	if _, err := planpart.RateLimit(route.Ref, route.Annotations); err != nil {
		s.note(place{route.Ref, config.RateLimitPath()}.problem(config.Unsupported, "", "%v", err))
	}
	return s
}
