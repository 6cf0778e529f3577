package decide

import (
	"cmp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxyless"
)

// IsProxyless reports whether the workload's gRPC library takes a sidecar's place. The engine then sees
// only as much of the plan as that acts on.
func (e *Engine) IsProxyless() bool { return e.proxyless }

// Watch has a proxyless workload's engine tell of each key that it looks up, found or not. It must be
// called before any other method.
func (e *Engine) Watch(lookedUp func(plan.Key)) { e.lookedUp = lookedUp }

// reduction is a resource as gRPC follows it.
type reduction struct {
	*resource
	gaps []proxyless.Gap
}

func (r *resource) forGRPC() *reduction {
	if reduced := r.reduced.Load(); reduced != nil {
		return reduced
	}
	body, gaps := proxyless.Reduce(r.Resource)
	reduced := &reduction{prepare(body), gaps}
	for i, t := range reduced.tables {
		// Which table a caller gets goes by all of its rules, be they none that a call can match.
		t.RouteTable = r.tables[i].RouteTable
	}
	r.reduced.CompareAndSwap(nil, reduced)
	return r.reduced.Load()
}

func (e *Engine) getForGRPC(key plan.Key) *reduction {
	if e.lookedUp != nil {
		e.lookedUp(key)
	}
	return e.find(key).forGRPC()
}

// Gaps returns what a proxyless workload does not follow of one resource.
func (e *Engine) Gaps(key plan.Key) []proxyless.Gap {
	return slices.DeleteFunc(slices.Clone(e.getForGRPC(key).gaps), func(gap proxyless.Gap) bool { return !gap.Concerns(e.Workload()) })
}

// unifyTLS gives all endpoints one kind of TLS and one list of identities, which is all that xDS lets gRPC have.
func (c *Cluster) unifyTLS() {
	if !slices.ContainsFunc(c.Endpoints, func(e Endpoint) bool { return e.Security == planv1.ClientTLS_MESH }) {
		return
	}
	var names []string
	for _, endpoint := range c.Endpoints {
		names = append(names, endpoint.Identities.List()...)
	}
	slices.Sort(names)
	identities := Identities(strings.Join(slices.Compact(names), " "))
	for i := range c.Endpoints {
		c.Endpoints[i].Security, c.Endpoints[i].Identities = planv1.ClientTLS_MESH, identities
	}
}

// Channel is what a proxyless client does with the calls to one name and port.
type Channel struct {
	// Host is the name in the plan that it leads to.
	Host   hostname.Name
	engine *Engine
	named  *namedHost
	port   uint32
}

// Channel returns that of xds:///name:port, or nil if there is no such thing.
func (e *Engine) Channel(name string, port uint32, trace *Trace) *Channel {
	host := e.hostFor(Routing{port: port}, name, trace)
	if host == nil {
		return nil
	}
	// A sidecar would keep the address of the pod that is named. gRPC would balance over all of them.
	_, parent, _ := strings.Cut(strings.ToLower(name), ".")
	if e.host(host.name).GetHost().GetHeadless() && slices.Contains(append(e.serviceNames(parent), parent), host.name) {
		return nil
	}
	return &Channel{hostname.Name(host.name), e, host, port}
}

// Call decides one. Unlike a proxy, gRPC takes its path and its metadata as they are.
func (c *Channel) Call(r *message.Request, trace *Trace) (d Decision) {
	if c.named.service != nil {
		c.engine.forward(&d, c.named.service, c.port, true, trace)
	} else {
		c.engine.routeByRule(&d, c.named, c.port, r, trace)
	}
	if d.Outcome != Forward {
		d.Outcome, d.Refusal = Reject, noCluster // whatever the cause, the app sees UNAVAILABLE
	}
	return d
}

// Route is a rule as one channel follows it.
type Route struct {
	// Matches are those that are for this caller. There is at least one.
	Matches []*planv1.HTTPMatch
	// Targets is empty for a rule that does not forward.
	Targets []Target
	// Forward is nil for a service's default route.
	Forward *planv1.Forward
	Retry   *planv1.Retry
}

// Routes returns all that Call chooses among, in the order in which it tries them.
func (c *Channel) Routes() (routes []Route) {
	e := c.engine
	add := func(matches []*planv1.HTTPMatch, forward *planv1.Forward, targets []*planv1.Target) {
		var d Decision
		e.forward(&d, targets, c.port, true, nil)
		routes = append(routes, Route{matches, d.Targets, forward, cmp.Or(forward.GetRetry(), e.Workload().Settings.GetRetry())})
	}
	if c.named.service != nil {
		add([]*planv1.HTTPMatch{{}}, nil, c.named.service)
	}
	for _, t := range c.named.tables {
		call := e.call(t.Gateway, c.port)
		for _, rule := range t.rules {
			matches := slices.DeleteFunc(slices.Clone(rule.Matches), func(m *planv1.HTTPMatch) bool { return !call.Fits(m.Caller) })
			if len(matches) > 0 {
				add(matches, rule.GetForward(), rule.GetForward().GetTargets())
			}
		}
	}
	return routes
}

// Cluster returns one subset of a service on one port, or nil if there is none.
func (e *Engine) Cluster(host, subset string, port uint32) *Cluster {
	return e.resolve(&planv1.Target{Host: host, Port: port, Subset: subset}, port, false, nil).Cluster
}

// Subsets returns all that are named of a cluster's service, on its port.
func (e *Engine) Subsets(of *Cluster) (clusters []*Cluster) {
	for _, variant := range e.destination(of.Host).GetVariants() {
		for _, subset := range variant.Subsets {
			if cluster := e.Cluster(of.Host, subset.Name, of.Port); subset.Name != "" && cluster != nil {
				clusters = append(clusters, cluster)
			}
		}
	}
	return clusters
}
