package gatewayapi

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/utils/ptr"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// Outline is a route or an Ingress by itself, for those who ask about it. No proxy needs one.
type Outline struct {
	config.Ref
	// Listeners and Services are what a route is attached to. An Ingress has neither.
	Listeners []ListenerBinding
	Services  []ServiceBinding
	// Hostnames are as it gives them. With none, it takes those of its listeners.
	Hostnames []hostname.Name
	// HTTP has a rule for each match, and a route's are as they were written. Those of an Ingress are named by their hosts.
	HTTP   []*planv1.HTTPRule
	Stream *planv1.StreamRule
	// Backends are all that a route names, whether or not they exist.
	Backends []config.Ref
}

// ListenerBinding is a listener of a Gateway or a ListenerSet, and the hosts that a route has on it.
type ListenerBinding struct {
	Owner config.Ref
	Path  config.Path
	Hosts []hostname.Name
}

// ServiceBinding is some ports of a Service or a ServiceEntry. Field is the route's, which names them.
type ServiceBinding struct {
	Service config.Ref
	Ports   []uint32
	Field   config.Path
}

// Outline returns nil for anything but a valid route or Ingress that may be Clew's.
func (x *Resolver) Outline(r *memo.Reader, ref config.Ref) *Outline {
	if ref.Kind == config.KindIngress {
		return x.outlineIngress(r, ref)
	}
	attachments := x.attachments.Get(r, ref)
	if len(attachments) == 0 {
		return nil
	}
	route := asRoute(x.around.Object(r, ref))
	out := &Outline{Ref: ref, Hostnames: route.hosts(), Backends: route.backends()}
	for _, a := range attachments {
		for _, bound := range a.listeners {
			out.Listeners = append(out.Listeners, ListenerBinding{bound.listener.owner, bound.listener.path, bound.hosts})
		}
		if len(a.ports) > 0 {
			out.Services = append(out.Services, ServiceBinding{a.parent, a.ports, a.field})
		}
	}
	rules := x.rules.Get(r, ruleQuery{ref, len(out.Listeners) == 0 && len(out.Services) > 0})
	out.HTTP, out.Stream = rules.http, rules.stream
	return out
}

func (x *Resolver) outlineIngress(r *memo.Reader, ref config.Ref) *Outline {
	ingress := x.ingress.Get(r, ref)
	if ingress == nil {
		return nil
	}
	out := &Outline{Ref: ref, Hostnames: slices.Sorted(maps.Keys(ingress.byHost))}
	for _, host := range out.Hostnames {
		for _, rule := range ingress.byHost[host] {
			named := proto.CloneOf(rule)
			if host != anyHost {
				named.Name = string(host)
			}
			out.HTTP = append(out.HTTP, named)
		}
	}
	return out
}

// NamedBackend returns the host and the port that a backendRef of a route names, be it usable or not.
func NamedBackend(object config.Object, field config.Path) (host hostname.Name, port uint32) {
	route := asRoute(object)
	for i, rule := range route.rules {
		for j, backend := range rule.BackendRefs {
			if specOf(route.Ref).item("rules", i).item("backendRefs", j).path != field {
				continue
			}
			ref := backendOf(route.Namespace, backend.BackendObjectReference)
			if host = hostname.Name(ref.Name); ref.Kind == config.KindService {
				host = config.ServiceHost(ref.Name, ref.Namespace)
			}
			return host, uint32(ptr.Deref(backend.Port, 0))
		}
	}
	return "", 0
}

// Routes returns those whose rules a server tries, each once.
func (s *Server) Routes() (routes []config.Ref) {
	seen := map[config.Ref]bool{}
	add := func(o *planv1.Origin) {
		if ref := (config.Ref{Kind: config.Kind(o.GetKind()), Namespace: o.GetNamespace(), Name: o.GetName()}); o != nil && !seen[ref] {
			seen[ref], routes = true, append(routes, ref)
		}
	}
	for _, host := range s.Hosts {
		for _, rule := range host.Rules {
			add(rule.Origin)
		}
	}
	for _, stream := range s.Streams {
		add(stream.Route.Origin)
	}
	return routes
}
