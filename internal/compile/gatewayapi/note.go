package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// Note tells of configuration that is not in a workload's plan, and why.
type Note struct {
	Origin *planv1.Origin
	Text   string
}

func (p place) note(format string, args ...any) Note {
	return Note{p.origin(), fmt.Sprintf(format, args...)}
}

func (p *Problem) note(consequence string) Note {
	return place{p.Object, p.Field}.note("%s: %s", consequence, p.Message)
}

func (a attachment) refusalNote(route config.Ref) Note {
	return a.refusal.note(route.String() + " is not attached")
}

// GatewayNotes tells what a pod of some Gateways lacks that may be meant for a host: listeners that are
// left out, and routes that are not attached.
func (x *Resolver) GatewayNotes(r *memo.Reader, gateways []config.Ref, host hostname.Name) (notes []Note) {
	var routes []config.Object
	for _, name := range withWildcards(host) {
		routes = append(routes, x.byHostname.Get(r, name)...)
	}
	for _, ref := range gateways {
		g := x.gateway.Get(r, ref)
		if g.refusal != nil {
			notes = append(notes, g.refusal.note(ref.String()+" is not accepted"))
		}
		for _, l := range g.listeners {
			if !l.hasPort() && l.host.Covers(host) {
				notes = append(notes, cmp.Or(l.conflict, l.refusal).note(fmt.Sprintf("the listener %s of %s is left out", l.Name, l.owner)))
			}
		}
		routes = append(routes, x.forAnyHost.Get(r, ref)...)
		for _, set := range x.listenerSets.Get(r, ref) {
			if refusal := x.refusalOfSet(r, g, set); refusal != nil {
				notes = append(notes, refusal.note(set.String()+" is not attached"))
			}
			routes = append(routes, x.forAnyHost.Get(r, set.Ref)...)
		}
	}
	for _, route := range routes {
		notes = append(notes, x.notesAtGateway(r, route.Metadata().Ref, gateways, host)...)
	}
	return notes
}

func (x *Resolver) notesAtGateway(r *memo.Reader, route config.Ref, gateways []config.Ref, host hostname.Name) (notes []Note) {
	here := false
	for _, a := range x.attachments.Get(r, route) {
		isOwn := slices.Contains(gateways, a.gateway)
		if a.refusal != nil && (isOwn || a.controller == "") {
			notes = append(notes, a.refusalNote(route))
		}
		if isOwn && a.refusal == nil {
			here, notes = true, append(notes, x.gateway.Get(r, a.gateway).isolationNotes(route, a, host)...)
		}
	}
	switch {
	case here:
		return append(notes, x.droppedRules(r, ruleQuery{route: route})...)
	case len(notes) == 0:
		return []Note{specOf(route).field("parentRefs").note("%s names this host, but none of its parents is a Gateway of this workload", route)}
	}
	return notes
}

// isolationNotes tells of the ports on which a host belongs to a listener that a route is not attached to.
func (g *gateway) isolationNotes(route config.Ref, a attachment, host hostname.Name) (notes []Note) {
	isBound := func(l *listener) bool {
		return slices.ContainsFunc(a.listeners, func(b boundHosts) bool { return b.listener == l.place })
	}
	for _, own := range g.listeners {
		if !own.host.Covers(host) || !isBound(own) {
			continue
		}
		if i := slices.IndexFunc(g.listeners, func(l *listener) bool { return l.shields(host, own) && !isBound(l) }); i >= 0 {
			notes = append(notes, place{route, a.field}.note("%s is attached to the listener %s, but on port %d this host belongs to the listener %s, whose hostname is closer",
				route, own.Name, own.Port, g.listeners[i].Name))
		}
	}
	return notes
}

func (x *Resolver) droppedRules(r *memo.Reader, query ruleQuery) (notes []Note) {
	for _, problem := range x.rules.Get(r, query).dropped {
		notes = append(notes, problem.note(query.route.String()+" has a match that cannot be used"))
	}
	return notes
}

// MeshNotes tells whose routes for a Service or a ServiceEntry the sidecars of a namespace take, and why not the others.
func (x *Resolver) MeshNotes(r *memo.Reader, service config.Ref, viewer string) (notes []Note) {
	ungrouped := service
	ungrouped.Kind += "." + config.GatewayAPIGroup
	for _, child := range slices.Concat(x.children.Get(r, service), x.children.Get(r, ungrouped)) {
		route := child.Metadata().Ref
		for _, a := range x.attachments.Get(r, route) {
			switch at := (place{route, a.field}); {
			case a.parent != service && a.parent != ungrouped:
			case route.Namespace != viewer && route.Namespace != service.Namespace:
				notes = append(notes, at.note("%s is not in the service's namespace, so it is only for the callers in %s", route, route.Namespace))
			case a.refusal != nil:
				notes = append(notes, a.refusalNote(route))
			case route.Namespace != service.Namespace:
				notes = append(notes, at.note("%s is in the caller's namespace, so on its ports it takes the place of any route in %s", route, service.Namespace))
				fallthrough
			default:
				notes = append(notes, x.droppedRules(r, ruleQuery{route, true})...)
			}
		}
	}
	return notes
}
