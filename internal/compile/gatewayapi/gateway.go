package gatewayapi

import (
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// gateway is a Gateway of one of Clew's classes, before any route attaches.
type gateway struct {
	*config.APIGateway
	controller gatewayv1.GatewayController
	// refusal is why it is not accepted, whatever its listeners are.
	refusal *Problem
	// listeners are its own, and then those of the ListenerSets that it allows, oldest first.
	listeners []*listener

	credential *planv1.ClientCredential
	unresolved *Problem
}

// resolveGateway returns nil for one that is missing or another controller's.
func (x *Resolver) resolveGateway(r *memo.Reader, ref config.Ref) *gateway {
	given := find[*config.APIGateway](r, x, ref)
	if given == nil {
		return nil
	}
	g := &gateway{APIGateway: given, refusal: unsupportedAddress(given)}
	if g.controller = config.Controller(given.Spec.GatewayClassName, find[*config.GatewayClass](r, x, config.ClassRef(given))); g.controller == "" {
		return nil
	}
	g.credential, g.unresolved = x.backendCredential(r, given)
	add := func(owner config.Ref, specs []gatewayv1.Listener) {
		var own []*listener
		for i, spec := range specs {
			own = append(own, x.resolveListener(r, spec, specOf(owner).item("listeners", i), g))
		}
		markConflicts(own, g.listeners)
		g.listeners = append(g.listeners, own...)
	}
	add(ref, given.Spec.Listeners)
	for _, set := range x.listenerSets.Get(r, ref) {
		if x.refusalOfSet(r, g, set) == nil {
			var specs []gatewayv1.Listener
			for _, entry := range set.Spec.Listeners {
				specs = append(specs, gatewayv1.Listener(entry))
			}
			add(set.Ref, specs)
		}
	}
	return g
}

// refusalOfSet returns why a Gateway takes none of a ListenerSet's listeners, or nil.
func (x *Resolver) refusalOfSet(r *memo.Reader, g *gateway, set *config.ListenerSet) *Problem {
	allowed := ptr.Deref(ptr.Deref(g.Spec.AllowedListeners, gatewayv1.AllowedListeners{}).Namespaces, gatewayv1.ListenerNamespaces{})
	at := specOf(set.Ref).field("parentRef")
	switch {
	case !x.admits(r, g.Namespace, set.Namespace, ptr.Deref(allowed.From, gatewayv1.NamespacesFromNone), allowed.Selector):
		return at.problem(config.NotAllowed, "allow it in the Gateway's allowedListeners", "%s takes no ListenerSet from the namespace %s", g.Ref, set.Namespace)
	case !g.accepted():
		return at.problem(config.ParentNotAccepted, "mend the Gateway first", "%s is not accepted", g.Ref)
	}
	return nil
}

// accepted reports whether any of it is.
func (g *gateway) accepted() bool {
	return g.refusal == nil && slices.ContainsFunc(g.listeners, func(l *listener) bool { return l.owner == g.Ref && l.hasPort() })
}

// of returns the listeners of the Gateway itself, or of one of its ListenerSets.
func (g *gateway) of(owner config.Ref) []*listener {
	return slices.DeleteFunc(slices.Clone(g.listeners), func(l *listener) bool { return l.owner != owner })
}

// gatewayBehind returns the Gateway that a Gateway or a ListenerSet stands for, or nil.
func (x *Resolver) gatewayBehind(r *memo.Reader, parent config.Ref) *gateway {
	if set := find[*config.ListenerSet](r, x, parent); set != nil {
		parent = gatewayOfSet(set)
	}
	return x.gateway.Get(r, parent)
}

// GatewaysOf returns the Gateways that a workload is a pod of, given the Services that select it.
func (x *Resolver) GatewaysOf(r *memo.Reader, w *config.Workload, services []config.Ref) (gateways []config.Ref) {
	if ref, labelled := config.GatewayOf(w); labelled {
		if g := x.gateway.Get(r, ref); g != nil && !g.isWaypoint() && config.DeploysItself(g.APIGateway) {
			gateways = append(gateways, ref)
		}
	}
	for _, service := range services {
		for _, named := range x.byService.Get(r, service) {
			if g := x.gateway.Get(r, named.Ref); g != nil && !g.isWaypoint() && !slices.Contains(gateways, named.Ref) {
				gateways = append(gateways, named.Ref)
			}
		}
	}
	return gateways
}

// BackendCredential returns what one of [Resolver.GatewaysOf] shows to its backends, or nil.
func (x *Resolver) BackendCredential(r *memo.Reader, gateway config.Ref) *planv1.ClientCredential {
	return x.gateway.Get(r, gateway).credential
}

// Provision returns what a Gateway asks to have deployed, or nil.
func (x *Resolver) Provision(r *memo.Reader, ref config.Ref) *Provision {
	g := x.gateway.Get(r, ref)
	if g == nil || !g.accepted() || g.isWaypoint() || !config.DeploysItself(g.APIGateway) {
		return nil
	}
	p := &Provision{Gateway: g.APIGateway, Controller: g.controller, Name: config.DeployedName(g.APIGateway), Account: config.DeployedAccount(g.APIGateway)}
	for _, l := range g.listeners {
		if l.hasPort() {
			p.addPort(&l.Listener)
		}
	}
	return p
}
