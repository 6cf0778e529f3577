package inspect

import (
	"cmp"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/decide"
)

// Destination is one share of the traffic.
type Destination struct {
	Host      string     `json:"host"`
	Port      uint32     `json:"port"`
	Subset    string     `json:"subset"`
	Percent   float64    `json:"percent"`
	Workloads []Receiver `json:"workloads"`
	// Authority is set where it gets another than the first destination that is not missing does.
	Authority string `json:"authority,omitempty"`
	// Addresses lists the endpoints that are not workloads.
	Addresses []string `json:"addresses,omitempty"`
	// Missing is set where there is no such host, port or subset, or a route may not use it. Status is then what
	// its share of HTTP requests gets, and Reason says why a route's backend is refused. Both are also set where
	// a waypoint refuses a share that has no workloads.
	Missing bool   `json:"missing,omitempty"`
	Status  int    `json:"status,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Policy is nil unless a DestinationRule sets one of its parts.
	Policy *TrafficPolicy `json:"policy,omitempty"`
}

// describe returns one share of a decision, as yet without its receivers.
func (q *inquiry) describe(d *decide.Decision, target *decide.Target) Destination {
	out := Destination{
		Host: target.Host, Port: target.Port, Subset: target.Subset, Missing: target.Cluster == nil,
		Percent: 100 * float64(target.Weight) / float64(d.TotalWeight()),
		Policy:  trafficPolicyOf(target.Cluster),
	}
	if out.Missing && q.answer.Protocol == HTTP {
		out.Status = target.Refusal().Status
	}
	if unusable := target.GetUnusable(); unusable != nil {
		route, field := compile.Source(target.Origin)
		host, port := gatewayapi.NamedBackend(q.cluster.Objects[route], field)
		out.Host, out.Port, out.Reason = string(host), port, unusable.Why
	}
	return out
}

func (q *inquiry) noteCluster(cluster *decide.Cluster) {
	switch {
	case cluster == nil || cluster.IsPod():
		return
	case cluster.Policy.GetBalancing().GetMethod() == planv1.Balancing_PASSTHROUGH && cluster.KeepsAddress:
	case cluster.KeepsAddress:
		q.trace.Add(cluster.Service, "%s keeps the address that the caller dialled", decide.Resource(cluster.Service))
	case len(cluster.Endpoints) == 0 && len(cluster.Localities.GetDistribute()) > 0:
		q.trace.Add(cluster.Localities.Origin, "no workload stands behind this destination in the localities that get this caller's traffic")
	case len(cluster.Endpoints) == 0:
		q.trace.Add(cmp.Or(cluster.Subset.Origin, cluster.Service), "no workload stands behind this destination")
	}
	if tls := cluster.TLS; tls != nil {
		q.trace.Add(tls.Origin, "%s %s", decide.Resource(tls.Origin), map[planv1.ClientTLS_Mode]string{
			planv1.ClientTLS_AUTO_EAGER:   "has an entry for this port with no tls, so mutual TLS is used only where a sidecar takes it",
			planv1.ClientTLS_AUTO_IF_KEPT: "has an entry for this port with no tls, so it uses plain text, unless the Service is headless",
			planv1.ClientTLS_PLAIN:        "turns TLS off",
			planv1.ClientTLS_MESH:         "demands mutual TLS",
			planv1.ClientTLS_SIMPLE:       "has the proxy start TLS",
			planv1.ClientTLS_REFUSE:       "asks for TLS settings that Clew does not act on, so nothing is sent",
		}[tls.Mode])
		q.noteClientCredential(cluster)
	}
	q.noteTrafficPolicy(cluster)
}

func (q *inquiry) endpoints(engine *decide.Engine, cluster *decide.Cluster) (endpoints []decide.Endpoint) {
	switch {
	case cluster == nil:
		return nil
	case !cluster.KeepsAddress:
		return cluster.Endpoints
	}
	for _, address := range q.dialled {
		if cluster.IsPod() {
			endpoints = append(endpoints, engine.PodAt(address))
		} else if address.Addr() != outsideServer {
			endpoints = append(endpoints, cluster.Dialled(address))
		}
	}
	return endpoints
}
