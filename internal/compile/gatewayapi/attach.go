package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// attachment is how a route stands to one of its parents.
type attachment struct {
	named  gatewayv1.ParentReference
	field  config.Path
	parent config.Ref
	// controller is empty for a parent that is missing, and so nobody's.
	controller gatewayv1.GatewayController
	// gateway is the parent, or the one behind it. It is the zero value in the mesh.
	gateway config.Ref
	refusal *Problem
	// Without a refusal, it has listeners or, in the mesh, ports.
	listeners []boundHosts
	ports     []uint32
}

// boundHosts are those that a route has on one listener.
type boundHosts struct {
	listener place
	hosts    []hostname.Name
}

// attach leaves out the parents that are another controller's.
func (x *Resolver) attach(r *memo.Reader, ref config.Ref) (all []attachment) {
	route := asRoute(x.around.Object(r, ref))
	for i, named := range route.parents {
		at := specOf(ref).item("parentRefs", i)
		a := attachment{named: named, field: at.path, parent: parentOf(ref.Namespace, named)}
		switch kind := a.parent.Kind; {
		case isInMesh(a.parent):
			a.controller = config.IstioController
			a.ports, a.refusal = x.attachInMesh(r, at, a)
		case kind != config.KindAPIGateway && kind != config.KindListenerSet:
			if kind != config.KindService+"."+config.GatewayAPIGroup {
				continue
			}
			a.refusal = at.problem(config.NoMatchingParent, `add group: ""`, "a parent's group is Gateway API's unless it is given, and that has no kind Service")
		case x.around.Object(r, a.parent) == nil:
			a.refusal = at.missing(config.GatewayNotFound, a.parent)
		default:
			g := x.gatewayBehind(r, a.parent)
			if g == nil {
				continue
			}
			a.controller, a.gateway = g.controller, g.Ref
			a.listeners, a.refusal = x.attachToListeners(r, at, route, a, g)
		}
		all = append(all, a)
	}
	return all
}

// attachToListeners refuses with the reason of the listener at which the route has got furthest.
func (x *Resolver) attachToListeners(r *memo.Reader, at place, route route, a attachment, g *gateway) (bound []boundHosts, refusal *Problem) {
	var notAllowed, otherHosts *Problem
	var names []string
	for _, l := range g.of(a.parent) {
		names = append(names, fmt.Sprintf("%s (port %d)", l.Name, l.Port))
		if ptr.Deref(a.named.SectionName, l.Name) != l.Name || ptr.Deref(a.named.Port, l.Port) != l.Port {
			continue
		}
		allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces, gatewayv1.RouteNamespaces{})
		switch hosts := l.within(route.hostnames); {
		case !slices.Contains(l.kinds, route.Kind):
			notAllowed = cmp.Or(notAllowed, at.problem(config.NotAllowedByListeners, "name a listener whose protocol and allowedRoutes fit",
				"the listener %s of %s takes no %s", l.Name, l.owner, route.Kind).against(l.place, "this listener"))
		case !x.admits(r, l.owner.Namespace, route.Namespace, ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame), allowed.Selector):
			notAllowed = at.problem(config.NotAllowedByListeners, "allow the namespace in the listener's allowedRoutes",
				"the listener %s of %s takes no routes from the namespace %s", l.Name, l.owner, route.Namespace).against(l.place, "this listener")
			if namespace := (config.Ref{Kind: config.KindNamespace, Name: route.Namespace}); allowed.Selector != nil && x.around.Object(r, namespace) == nil {
				notAllowed.Missing = namespace // its labels may well fit
			}
		case len(hosts) == 0:
			otherHosts = at.problem(config.NoMatchingListenerHostname, "give it a hostname that the listener covers",
				"the listener %s of %s is for %s, which is none of this route's hostnames", l.Name, l.owner, l.host).against(l.field("hostname"), "this listener")
		default:
			bound = append(bound, boundHosts{l.place, hosts})
		}
	}
	switch {
	case len(bound) > 0:
		return bound, nil
	case len(names) == 0:
		return nil, at.problem(config.NoMatchingParent, "mend the ListenerSet first", "%s is not attached to %s", a.parent, g.Ref)
	}
	return nil, cmp.Or(otherHosts, notAllowed, at.problem(config.NoMatchingParent, "name one of these: "+strings.Join(names, ", "),
		"%s has no listener %s", a.parent, describeSection(a.named)))
}

func describeSection(named gatewayv1.ParentReference) string {
	var parts []string
	if named.SectionName != nil {
		parts = append(parts, "named "+string(*named.SectionName))
	}
	if named.Port != nil {
		parts = append(parts, fmt.Sprint("with the number ", *named.Port))
	}
	return strings.Join(parts, " and ")
}

// namedPort is one of a Service's or a ServiceEntry's.
type namedPort struct {
	name   gatewayv1.SectionName
	number uint32
}

// portsOf reports false if there is no such Service or ServiceEntry.
func (x *Resolver) portsOf(r *memo.Reader, ref config.Ref) (ports []namedPort, found bool) {
	switch object := x.around.Object(r, ref).(type) {
	case *config.Service:
		for _, port := range object.Spec.Ports {
			ports = append(ports, namedPort{gatewayv1.SectionName(port.Name), port.Number})
		}
	case *config.ServiceEntry:
		for _, port := range object.Spec.Ports {
			ports = append(ports, namedPort{gatewayv1.SectionName(port.Name), port.Number})
		}
	default:
		return nil, false
	}
	return ports, true
}

func (x *Resolver) attachInMesh(r *memo.Reader, at place, a attachment) (numbers []uint32, refusal *Problem) {
	ports, found := x.portsOf(r, a.parent)
	if !found {
		return nil, at.missing(config.NoMatchingParent, a.parent)
	}
	for _, port := range ports {
		if ptr.Deref(a.named.SectionName, port.name) == port.name && uint32(ptr.Deref(a.named.Port, int32(port.number))) == port.number {
			numbers = append(numbers, port.number)
		}
	}
	if len(numbers) == 0 {
		return nil, at.problem(config.NoMatchingParent, "name a port of the service, not of its pods", "%s", strings.TrimSpace(fmt.Sprintf("%s has no port %s", a.parent, describeSection(a.named))))
	}
	return numbers, nil
}

// boundRoute is a route on one listener.
type boundRoute struct {
	ref   config.Ref
	hosts []hostname.Name
}

// routesOn returns the routes that are attached to each listener of a Gateway or a ListenerSet, oldest first.
func (x *Resolver) routesOn(r *memo.Reader, parent config.Ref) map[place][]boundRoute {
	routes := map[place][]boundRoute{}
	for _, child := range x.children.Get(r, parent) {
		ref := child.Metadata().Ref
		for _, a := range x.attachments.Get(r, ref) {
			for _, bound := range a.listeners {
				// Two of its parentRefs may lead to one listener.
				if on := routes[bound.listener]; a.parent == parent && (len(on) == 0 || on[len(on)-1].ref != ref) {
					routes[bound.listener] = append(on, boundRoute{ref, bound.hosts})
				}
			}
		}
	}
	return routes
}
