package compile

import (
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Gateway is what one gateway's proxy makes of the Gateways that select it.
type Gateway struct {
	Listeners []*planv1.Listener
	Hosts     []*planv1.VirtualHost
	// Wider has, for some hosts, the wildcard that would get their requests without them.
	Wider map[*planv1.VirtualHost]*planv1.VirtualHost
	// Servers lacks those that are left out.
	Servers  []Server
	Findings []config.Finding
}

// Server is one of a Gateway's, at one proxy.
type Server struct {
	Origin     *planv1.Origin
	ListenPort uint32
	Call       plan.Call
	// Reads is the list of a VirtualService that it takes its rules from, such as "spec.http". It may be empty.
	Reads config.Path
	// Redirects is set where every request is sent to HTTPS, and none is routed.
	Redirects bool
	// Hosts are those that it takes, of whichever namespace.
	Hosts []hostname.Name
	// Secrets have the certificates with which one of Istio's ends TLS. Mutual is set if it demands one of its clients.
	Secrets []config.Ref
	Mutual  bool
	// Bound are the VirtualServices that it takes, in the order in which it does.
	Bound []config.Ref
	// Listener is set for one of Gateway API's or of an Ingress, which takes no VirtualService.
	Listener *gatewayapi.Server
}

// Gateway compiles the servers of a gateway's workload.
func (q *Inquiry) Gateway(w *config.Workload) Gateway {
	b := q.c.compileGateway(q.r, w)
	out := Gateway{Listeners: b.listeners, Findings: b.findings, Wider: map[*planv1.VirtualHost]*planv1.VirtualHost{}}
	finished := map[*virtualHost]*planv1.VirtualHost{}
	for _, key := range slices.Sorted(maps.Keys(b.hosts)) {
		host := b.hosts[key].finish()
		out.Hosts, finished[b.hosts[key]] = append(out.Hosts, host), host
	}
	for host := range finished {
		if wider := b.widerThan(host); wider != nil {
			out.Wider[finished[host]] = finished[wider]
		}
	}
	for _, listener := range b.listeners {
		for _, s := range b.taken[listener.Port] {
			described := Server{
				Origin: s.origin(), ListenPort: listener.Port, Call: s.call, Reads: s.reads(), Listener: s.listener,
				Redirects: s.protocol.IsHTTP() && s.value.GetTls().GetHttpsRedirect(),
			}
			for _, pattern := range s.hosts {
				described.Hosts = append(described.Hosts, pattern.host)
			}
			described.Secrets, described.Mutual = s.secretsIn(w.Namespace), s.value.GetTls().GetMode() == networking.ServerTLSSettings_MUTUAL
			for _, route := range b.boundRoutes(s) {
				ref, _ := Source(route.origin)
				described.Bound = append(described.Bound, ref)
			}
			out.Servers = append(out.Servers, described)
		}
	}
	return out
}

// widerThan returns the narrowest wildcard above a host among those of the same servers, or nil.
func (b *gatewayBuilder) widerThan(host *virtualHost) *virtualHost {
	for ancestor := range host.name.Ancestors() {
		wildcard := hostname.Name(strings.TrimSuffix("*."+string(ancestor), "."))
		if wider := b.hosts[plan.VirtualHostKey(host.group, wildcard)]; wider != nil && wider != host {
			return wider
		}
	}
	return nil
}

func (s server) secretsIn(namespace string) (secrets []config.Ref) {
	if mode := s.value.GetTls().GetMode(); mode == networking.ServerTLSSettings_PASSTHROUGH || mode == networking.ServerTLSSettings_AUTO_PASSTHROUGH {
		return nil
	}
	names, _ := serverCredentials(s.value.Tls, s.path)
	for _, name := range names {
		secrets = append(secrets, config.Ref{Kind: config.KindSecret, Namespace: namespace, Name: name})
	}
	return secrets
}

func (s server) reads() config.Path {
	switch mode := s.value.GetTls().GetMode(); {
	case s.listener != nil:
		return ""
	case s.protocol.IsHTTP():
		return "spec.http"
	case !s.protocol.IsTLS():
		return "spec.tcp"
	case mode == networking.ServerTLSSettings_AUTO_PASSTHROUGH:
		return ""
	case mode == networking.ServerTLSSettings_PASSTHROUGH:
		return "spec.tls"
	case s.protocol == config.HTTPS:
		return "spec.http"
	}
	return "spec.tcp"
}

// GatewayRef returns the Gateway that a name from [Routes.Gateways] stands for.
func GatewayRef(name string) config.Ref {
	ref := config.Ref{Kind: config.KindGateway}
	ref.Namespace, ref.Name, _ = strings.Cut(name, "/")
	return ref
}

// Exposure is how far a Gateway takes a VirtualService that is bound to it.
type Exposure struct {
	// Hosts are those of the VirtualService that some server takes, wholly or in part.
	Hosts []hostname.Name
	// HiddenFrom is the namespace of the Gateway's pods, if none of them can see the VirtualService.
	HiddenFrom string
}

// Exposure reports false if the Gateway is missing or invalid.
func (q *Inquiry) Exposure(ref config.Ref, vs *config.VirtualService) (out Exposure, found bool) {
	gateway := lookup[*config.Gateway](q.r, q.c.index, ref)
	if gateway == nil {
		return out, false
	}
	var all server
	for _, spec := range gateway.Spec.Servers {
		for _, host := range spec.Hosts {
			all.hosts = append(all.hosts, parseHostPattern(host, gateway.Namespace))
		}
	}
	out.Hosts = filter(routedHosts(vs), func(host hostname.Name) bool { return len(all.within([]hostname.Name{host}, vs.Namespace)) > 0 })
	namespaces := q.c.gatewayNamespaces.Get(q.r, ref)
	sees := func(namespace string) bool { return q.IsVisible(vs, namespace) }
	if len(namespaces) > 0 && !slices.ContainsFunc(namespaces, sees) {
		out.HiddenFrom = namespaces[0]
	}
	return out, true
}
