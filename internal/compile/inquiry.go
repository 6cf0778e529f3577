package compile

import (
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// Inquiry says what applies to whom, compiling no more than each answer needs. What it returns is not
// to be changed.
type Inquiry struct {
	c            *Compiler
	r            *memo.Reader
	destinations destinationCache
}

// Inquire runs ask on the configuration as it stands. The inquiry ends when ask returns.
func (c *Compiler) Inquire(ask func(*Inquiry)) {
	c.graph.Settle()
	c.graph.Query(func(r *memo.Reader) { ask(&Inquiry{c, r, destinationCache{}}) })
}

// Accepted reports whether an object is there and valid.
func (q *Inquiry) Accepted(ref config.Ref) bool {
	object := q.c.index.byRef.First(q.r, ref)
	return object != nil && len(object.Metadata().Flaws) == 0
}

// Mesh returns the mesh-wide settings, or nil.
func (q *Inquiry) Mesh() *meshv1.MeshConfig { return q.c.index.mesh(q.r) }

// Settings returns what the mesh-wide settings come to for a proxy.
func (q *Inquiry) Settings() *planv1.Settings { return settings(q.Mesh()) }

// Routes is a VirtualService in the plan's terms, with its delegates merged in.
type Routes struct {
	Hosts []hostname.Name
	// Gateways are [plan.MeshGateway] or "namespace/name".
	Gateways []string
	HTTP     []*planv1.HTTPRule
	TCP, TLS []*planv1.StreamRule
	// Dropped tells of the rules that are not among these.
	Dropped []Note
}

// Routes compiles a VirtualService.
func (q *Inquiry) Routes(vs *config.VirtualService) Routes {
	compiled := q.c.routes.Get(q.r, vs)
	return Routes{routedHosts(vs), boundGateways(vs), compiled.http, compiled.tcp, compiled.tls, compiled.dropped}
}

// SidecarViews returns a host as each kind of sidecar that can use a VirtualService sees it: those of its
// own namespace, of each that it is exported to, and of any other.
func (q *Inquiry) SidecarViews(vs *config.VirtualService, host hostname.Name) (views []*planv1.Host) {
	for _, namespace := range append(audienceOf(vs), "") {
		if !q.IsVisible(vs, namespace) {
			continue
		}
		s := scope{}
		if namespace != "" {
			usual := &config.Workload{Meta: config.Meta{Ref: config.Ref{Namespace: namespace}}, Spec: &config.WorkloadSpec{Proxy: config.SidecarProxy}}
			s = scopeOf(usual, q.c.sidecarOf(q.r, usual))
		}
		if view := q.c.compileHost(q.r, scoped[hostname.Name]{s, host}); view != nil {
			views = append(views, view)
		}
	}
	return views
}

// IsVisible reports whether a namespace can see a VirtualService. "" stands for any that nothing names.
func (q *Inquiry) IsVisible(vs *config.VirtualService, viewer string) bool {
	return q.c.routeVisibility(q.r, viewer)(vs) != hidden
}

// RoutesFor returns the VirtualServices for sidecars that name a host exactly, oldest first.
func (q *Inquiry) RoutesFor(host hostname.Name) []*config.VirtualService {
	return filter(q.c.index.virtualServices.Get(q.r, host), isForSidecars)
}

// Defined reports whether any Service or ServiceEntry defines a host, whoever can see it.
func (q *Inquiry) Defined(host hostname.Name) bool {
	return q.c.index.Defines(q.r, host)
}

// Covered returns the known hosts that a wildcard covers.
func (q *Inquiry) Covered(wildcard hostname.Name) []hostname.Name {
	return q.c.index.covered(q.r, wildcard)
}

// Service returns a host's service and ports as the callers of a namespace see them, without routes, or nil.
func (q *Inquiry) Service(viewer string, host hostname.Name) *planv1.Host {
	o := q.c.offer.Get(q.r, scoped[hostname.Name]{scope{namespace: viewer}, host})
	if o == nil {
		return nil
	}
	return o.host()
}

// Destination returns a host as the proxies of a namespace send to it, or nil.
func (q *Inquiry) Destination(viewer string, host hostname.Name) *planv1.Destination {
	return q.destinations.get(q.c, q.r, viewer, host)
}

// Endpoints returns what stands behind a destination.
func (q *Inquiry) Endpoints(d *planv1.Destination) *planv1.Endpoints {
	return q.c.endpoints.Get(q.r, serviceKey{d.Service.Namespace, hostname.Name(d.Host)})
}

// Backends returns the workloads behind a destination. It costs less than [Inquiry.Endpoints].
func (q *Inquiry) Backends(d *planv1.Destination) (workloads []*config.Workload) {
	for _, s := range q.c.index.services.Get(q.r, hostname.Name(d.Host)) {
		if s.meta().Namespace == d.Service.Namespace {
			for _, b := range q.c.backends(q.r, s) {
				workloads = append(workloads, b.Workload)
			}
		}
	}
	return workloads
}

// Selected returns the workloads of a namespace that a selector takes. An empty one takes all.
func (q *Inquiry) Selected(namespace string, selector map[string]string) []*config.Workload {
	return q.c.index.Selected(q.r, namespace, selector)
}

// ServedPort is a port of a service, and where it leads on one workload.
type ServedPort struct {
	Service        config.Ref
	Host           hostname.Name
	Number, Target uint32
	Protocol       planv1.Protocol
}

// ServedPorts returns those of the services that select a workload. Of those with one target, the
// first says how its sidecar treats that.
func (q *Inquiry) ServedPorts(w *config.Workload) (ports []ServedPort) {
	for _, s := range q.c.index.servicesOf(q.r, w) {
		for _, port := range s.ports() {
			ports = append(ports, ServedPort{s.meta().Ref, s.host, port.number, port.target(w), port.protocol})
		}
	}
	return ports
}

// Inbound returns the ports of a sidecar's app, and how any other is treated.
func (q *Inquiry) Inbound(w *config.Workload) (ports []*planv1.InboundPort, others *planv1.InboundPort) {
	var out planv1.Workload
	q.c.addInbound(q.r, w, q.c.sidecarOf(q.r, w), &out)
	return out.Inbound, out.DefaultInbound
}

// Guards returns the AuthorizationPolicies of a workload's proxy, and its rules for tokens.
func (q *Inquiry) Guards(w *config.Workload) ([]*planv1.Policy, []*planv1.TokenRule) {
	var out planv1.Workload
	q.c.addSecurity(q.r, w, &out)
	return out.Policies, out.Tokens
}

// Policy compiles an AuthorizationPolicy.
func (q *Inquiry) Policy(policy *config.AuthorizationPolicy) *planv1.Policy {
	return q.c.policy.Get(q.r, policy)
}

// References tells of what an object names and the configuration lacks, as its status conditions would.
func (q *Inquiry) References(ref config.Ref) []Reference {
	check := referenceCheck{Compiler: q.c, r: q.r, object: ref, destinations: q.destinations}
	return check.run()
}

// ProxyFindings returns those that come of compiling a workload's own layer, but for its [Inquiry.Gateway].
func (q *Inquiry) ProxyFindings(w *config.Workload) []config.Finding {
	if w.Spec.Proxy == config.NoProxy {
		return nil
	}
	var out planv1.Workload
	_, findings := q.c.clientCredentials(q.r, w)
	if len(q.Mesh().GetExtensionProviders()) > 0 {
		findings = slices.Concat(findings, q.c.addSecurity(q.r, w, &out), q.c.addTelemetry(q.r, w, &out))
	}
	if sidecar := q.c.sidecarOf(q.r, w); sidecar != nil && len(sidecar.Spec.Ingress) > 0 {
		findings = append(findings, q.c.addInbound(q.r, w, sidecar, &out)...)
	}
	return findings
}
