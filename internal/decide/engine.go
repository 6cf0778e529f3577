// Package decide says what the plan does with a connection or a request. It does no I/O. Proxies and
// explanations call the same code, so an explanation cannot drift from what happens.
package decide

import (
	"slices"
	"sync/atomic"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Engine decides for one workload's proxy, by one version of the plan. It is safe for concurrent
// use. Once a host has been used, forwarding a request to it unchanged allocates nothing.
type Engine struct {
	id     plan.WorkloadID
	set    plan.Set
	own    *resource
	layers []plan.Layer

	proxyless, usesWaypoints bool
	lookedUp                 func(plan.Key)

	named      cache[hostQuery, *namedHost]
	targets    cache[targetsQuery, []Target]
	clusters   cache[clusterQuery, *Cluster]
	callees    cache[Callee, *Target]
	waypoints  cache[Service, *waypoint]
	departures cache[string, *waypoint]
}

// New returns the engine of a workload, or nil if the plan has no proxy by that name.
func New(set plan.Set, id plan.WorkloadID) *Engine {
	own := plan.Prepare(set.Get(plan.Name{Layer: id.Layer(), Key: plan.WorkloadKey}), prepare)
	if own == nil || own.GetWorkload() == nil {
		return nil
	}
	e := &Engine{id: id, set: set, own: own, layers: []plan.Layer{id.Layer()}}
	for _, layer := range own.GetWorkload().Layers {
		e.layers = append(e.layers, plan.Layer(layer))
	}
	e.usesWaypoints = slices.Contains(e.layers, plan.WaypointsLayer)
	if e.Workload().Role == planv1.Workload_PROXYLESS {
		e.proxyless, e.own = true, own.forGRPC().resource
	}
	return e
}

// Workload returns what the plan says of the engine's own workload.
func (e *Engine) Workload() *planv1.Workload { return e.own.GetWorkload() }

// ID returns the workload's name in the plan.
func (e *Engine) ID() plan.WorkloadID { return e.id }

// IsGateway reports whether the workload is a gateway rather than an app with a sidecar.
func (e *Engine) IsGateway() bool { return e.Workload().Role == planv1.Workload_GATEWAY }

func (e *Engine) call(gateway string, port uint32) plan.Call {
	return plan.Call{Namespace: e.Workload().Namespace, Labels: e.Workload().Labels, Gateway: gateway, Port: port}
}

// resource is a part of the plan, made ready for use. It is shared by every engine that sees it.
type resource struct {
	*planv1.Resource
	tables   []*table
	policies policySet
	tokens   []*tokenRule
	reduced  atomic.Pointer[reduction]
}

// absent stands for every key that the plan lacks.
var absent = &resource{}

func prepare(r *planv1.Resource) *resource {
	prepared := &resource{Resource: r}
	for _, t := range append(r.GetHost().GetTables(), r.GetVirtualHost().GetTables()...) {
		prepared.tables = append(prepared.tables, newTable(t))
	}
	prepared.prepareGuards(r.GetWorkload().GetPolicies(), r.GetWorkload().GetTokens())
	return prepared
}

func (r *resource) prepareGuards(policies []*planv1.Policy, tokens []*planv1.TokenRule) {
	r.policies = newPolicySet(policies)
	for _, rule := range tokens {
		r.tokens = append(r.tokens, newTokenRule(rule))
	}
}

// get looks a key up in the workload's view. It never returns nil.
func (e *Engine) get(key plan.Key) *resource {
	if e.proxyless {
		return e.getForGRPC(key).resource
	}
	return e.find(key)
}

func (e *Engine) find(key plan.Key) *resource {
	for _, layer := range e.layers {
		if found := plan.Prepare(e.set.Get(plan.Name{Layer: layer, Key: key}), prepare); found != nil {
			return found
		}
	}
	return absent
}

func (e *Engine) host(name string) *resource { return e.get(plan.HostKey(hostname.Name(name))) }
