package sample

import (
	"net/url"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/predicate"
)

// requestID is drawn at random before a request is routed, so no rule that tests it can be foreseen.
var requestID = predicate.Subject{Part: predicate.Header, Name: message.RequestIDHeader}

// fence tells the requests that stay inside a mesh.
type fence struct {
	mesh *inspect.Mesh
	// inside has the hosts of Services behind which stand only the mesh's own apps.
	inside map[hostname.Name]bool
}

func newFence(mesh *inspect.Mesh, shunned map[plan.WorkloadID]bool) *fence {
	f := &fence{mesh: mesh, inside: map[hostname.Name]bool{}}
	cluster := mesh.Cluster()
	mesh.Compiler().Inquire(func(q *compile.Inquiry) {
		// A gateway or an outside authorizer would carry a request further.
		leadsOn := func(w *config.Workload) bool {
			if cluster.Objects[w.Ref] == nil || w.Kind == config.KindWorkloadEntry || w.Spec.Proxy == config.GatewayProxy || shunned[compile.PodID(w)] {
				return true
			}
			policies, _ := q.Guards(w)
			return asksOutside(policies) || asksOutside(q.PodWaypoint(w).GetPolicies())
		}
		for _, service := range config.All[*config.Service](cluster.Objects) {
			host := config.ServiceHost(service.Name, service.Namespace)
			if destination := q.Destination(service.Namespace, host); destination != nil && service.Spec.ExternalName == "" {
				backends := q.Backends(destination)
				f.inside[host] = len(backends) > 0 && !slices.ContainsFunc(backends, leadsOn) && !asksOutside(q.Waypoint(service.Namespace, host).GetPolicies())
			}
		}
	})
	// For some callers, a ServiceEntry may take a Service's host for itself.
	for _, entry := range config.All[*config.ServiceEntry](cluster.Objects) {
		for _, host := range entry.Spec.GetHosts() {
			delete(f.inside, cluster.Resolve("", host+".").Name)
		}
	}
	return f
}

func asksOutside(policies []*planv1.Policy) bool {
	return slices.ContainsFunc(policies, func(p *planv1.Policy) bool { return p.Action == planv1.Policy_CUSTOM })
}

// admit returns the URL of a request, if it and all of its copies stay inside.
func (f *fence) admit(question inspect.Question) (*url.URL, bool) {
	address, err := url.Parse(question.URL)
	if err != nil || address.String() != question.URL || message.UpgradeOf(question.Header) != "" {
		return nil, false
	}
	caller, err := f.mesh.Cluster().Workload(question.From)
	if err != nil {
		return nil, false
	}
	// An app's request may keep the address that it has dialled, whatever the route.
	if caller.Spec.Proxy == config.GatewayProxy {
		if address.Scheme != "http" && address.Scheme != "https" {
			return nil, false
		}
	} else if address.Scheme != "http" || !f.inside[hostname.Name(address.Hostname())] {
		return nil, false
	}
	answer, probe, err := f.mesh.Probe(question)
	if err != nil || answer.Protocol != inspect.HTTP || len(answer.Destinations) == 0 || answer.Authorizer != "" || answer.ClientCertificate == "required" {
		return nil, false
	}
	leaves := slices.ContainsFunc(probe.Tests, func(test predicate.Predicate) bool { return test.Asks(requestID) }) ||
		slices.ContainsFunc(answer.Destinations, func(d inspect.Destination) bool { return !f.inside[hostname.Name(d.Host)] }) ||
		slices.ContainsFunc(answer.Mirrors, func(m inspect.Mirror) bool { return !f.inside[hostname.Name(m.Host)] })
	return address, !leaves
}
