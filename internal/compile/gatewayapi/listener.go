package gatewayapi

import (
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

const anyHost hostname.Name = "*"

// listener is one of a Gateway's or of a ListenerSet's.
type listener struct {
	gatewayv1.Listener
	place
	host hostname.Name
	// kinds are those of the routes that may attach.
	kinds []config.Kind
	// tls is set where it ends TLS.
	tls *planv1.ServerTLS

	// refusal is why it is not accepted, and conflict why it cannot have its port.
	refusal, conflict *Problem
	unresolved        problems
}

var kindsByProtocol = map[gatewayv1.ProtocolType][]config.Kind{
	gatewayv1.HTTPProtocolType:  {config.KindHTTPRoute, config.KindGRPCRoute},
	gatewayv1.HTTPSProtocolType: {config.KindHTTPRoute, config.KindGRPCRoute},
	gatewayv1.TLSProtocolType:   {config.KindTLSRoute},
	gatewayv1.TCPProtocolType:   {config.KindTCPRoute},
}

func (x *Resolver) resolveListener(r *memo.Reader, spec gatewayv1.Listener, at place, g *gateway) *listener {
	l := &listener{Listener: spec, place: at, host: hostname.Name(ptr.Deref(spec.Hostname, gatewayv1.Hostname(anyHost)))}
	switch {
	case g.isWaypoint():
		l.serveWaypoint()
		return l
	case kindsByProtocol[l.Protocol] == nil:
		l.refusal = l.field("protocol").problem(config.UnsupportedProtocol, "use HTTP, HTTPS, TLS or TCP", "Clew does not serve %s", l.Protocol)
		return l
	case slices.Contains([]int32{bootstrap.StatusPort, bootstrap.HealthPort, bootstrap.MetricsPort}, l.Port):
		l.refusal = l.field("port").problem(config.PortUnavailable, "choose another", "port %d is the proxy's own", l.Port)
	case l.endsTLS():
		x.endTLS(r, l, g.APIGateway)
	}
	l.allowKinds()
	return l
}

func (l *listener) usesTLS() bool {
	return l.Protocol == gatewayv1.HTTPSProtocolType || l.Protocol == gatewayv1.TLSProtocolType
}

func (l *listener) endsTLS() bool {
	passes := l.Protocol == gatewayv1.TLSProtocolType && l.TLS != nil && ptr.Deref(l.TLS.Mode, "") == gatewayv1.TLSModePassthrough
	return l.usesTLS() && !passes
}

func (l *listener) allowKinds() {
	possible := kindsByProtocol[l.Protocol]
	if l.Protocol == gatewayv1.TLSProtocolType && l.endsTLS() {
		possible = append(slices.Clip(possible), config.KindTCPRoute) // as in Istio
	}
	if l.AllowedRoutes == nil || len(l.AllowedRoutes.Kinds) == 0 {
		l.kinds = possible
		return
	}
	for i, named := range l.AllowedRoutes.Kinds {
		switch kind := kindOf(ptr.Deref(named.Group, config.GatewayAPIGroup), named.Kind); {
		case !slices.Contains(possible, kind):
			l.unresolved.add(l.field("allowedRoutes").item("kinds", i).problem(config.InvalidRouteKinds, "name the kind "+string(possible[0]),
				"a listener for %s cannot have routes of the kind %s", l.Protocol, kind))
		case !slices.Contains(l.kinds, kind):
			l.kinds = append(l.kinds, kind)
		}
	}
}

// hasPort reports whether the proxy listens for it, if only to refuse handshakes.
func (l *listener) hasPort() bool { return l.conflict == nil && (l.refusal == nil || l.tls != nil) }

// serves reports whether it can take traffic.
func (l *listener) serves() bool {
	return l.conflict == nil && l.refusal == nil && l.tls.GetUnavailable() == ""
}

// clash returns why a listener cannot stand beside another, or nil.
func (l *listener) clash(other *listener) *Problem {
	switch {
	case l.Port != other.Port:
		return nil
	case l.Protocol != other.Protocol && (!l.usesTLS() || !other.usesTLS()):
		return l.field("protocol").problem(config.ProtocolConflict, "give it another port",
			"port %d is also that of the listener %s of %s, which is for %s", l.Port, other.Name, other.owner, other.Protocol)
	case l.host == other.host:
		return l.problem(config.HostnameConflict, "give it another port or hostname",
			"has the same port and hostname as the listener %s of %s", other.Name, other.owner)
	}
	return nil
}

// markConflicts settles the listeners of one object against those that have come before, and then
// the rest against each other, where none may win.
func markConflicts(own, earlier []*listener) {
	yieldTo(earlier, own)
	yieldTo(own, own)
}

func yieldTo(others, own []*listener) {
	rivals := slices.DeleteFunc(slices.Clone(others), func(l *listener) bool { return !l.hasPort() })
	for _, l := range own {
		for _, rival := range rivals {
			if clash := l.clash(rival); clash != nil && rival != l && l.hasPort() {
				l.conflict = clash.against(rival.place, "this one is in its way")
			}
		}
	}
}

// shields reports whether a listener keeps the requests for a host from another, since its name is closer.
func (l *listener) shields(host hostname.Name, from *listener) bool {
	return l.Port == from.Port && l.hasPort() && l.host.Narrower(from.host) && l.host.Covers(host)
}

// within returns the part of some hostnames that the listener takes. A route with none has all.
func (l *listener) within(hosts []gatewayv1.Hostname) (shared []hostname.Name) {
	if len(hosts) == 0 {
		return []hostname.Name{l.host}
	}
	for _, named := range hosts {
		if host := hostname.Name(named); l.host.Covers(host) {
			shared = append(shared, host)
		} else if host.Covers(l.host) {
			shared = append(shared, l.host)
		}
	}
	slices.Sort(shared)
	return slices.Compact(shared)
}
