package gatewayapi

import (
	"cmp"
	"slices"

	"istio.io/api/label"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// tunnelProtocol is that of a waypoint's listener. Clew has no such tunnel, and opens no port for it.
const tunnelProtocol gatewayv1.ProtocolType = "HBONE"

// Traffic is what a waypoint may be for, as Istio's label has it.
type Traffic string

// The kinds of traffic.
const (
	ToServices  Traffic = "service"
	ToWorkloads Traffic = "workload"
	toAll       Traffic = "all"
)

func (g *gateway) isWaypoint() bool { return g.controller == config.WaypointController }

// serveWaypoint settles a waypoint's listener. It takes no routes: as in Istio, those name the services.
func (l *listener) serveWaypoint() {
	if l.Protocol != tunnelProtocol {
		l.refusal = l.field("protocol").problem(config.UnsupportedProtocol, "use "+string(tunnelProtocol), "a waypoint has no listener for %s", l.Protocol)
	}
}

// HasWaypoints reports whether any Gateway may be one.
func (x *Resolver) HasWaypoints(r *memo.Reader) bool { return x.hasWaypoints.Get(r, struct{}{}) }

func (x *Resolver) findWaypoints(r *memo.Reader, _ struct{}) bool {
	return slices.ContainsFunc(x.classesInUse.Get(r, struct{}{}), func(name gatewayv1.ObjectName) bool {
		class := find[*config.GatewayClass](r, x, config.Ref{Kind: config.KindGatewayClass, Name: string(name)})
		return config.Controller(name, class) == config.WaypointController
	})
}

// Waypoint returns a Gateway if it is a waypoint for some traffic of a namespace, and otherwise nil.
func (x *Resolver) Waypoint(r *memo.Reader, ref config.Ref, namespace string, traffic Traffic) *config.APIGateway {
	g := x.gateway.Get(r, ref)
	if g == nil || !g.isWaypoint() {
		return nil
	}
	takes := g.Labels[label.IoIstioWaypointFor.Name]
	if class := find[*config.GatewayClass](r, x, config.ClassRef(g.APIGateway)); class != nil {
		takes = cmp.Or(takes, class.Labels[label.IoIstioWaypointFor.Name])
	}
	admits := func(l *listener) bool {
		allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces, gatewayv1.RouteNamespaces{})
		return l.Protocol == tunnelProtocol && x.admits(r, g.Namespace, namespace, ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame), allowed.Selector)
	}
	if takes := cmp.Or(Traffic(takes), ToServices); takes != traffic && takes != toAll || namespace != g.Namespace && !slices.ContainsFunc(g.listeners, admits) {
		return nil
	}
	return g.APIGateway
}
