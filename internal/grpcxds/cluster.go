package grpcxds

import (
	"fmt"
	"math"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	leastv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/least_request/v3"
	robinv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/round_robin/v3"
	localityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/wrr_locality/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

// nowhere is a cluster with no endpoints, for calls that must fail. If a route named one that does not
// exist, gRPC would hold back all of the channel's routes while it waited for that.
const nowhere = "no-destination"

// clusterName is in Istio's form. cluster may be nil.
func clusterName(cluster *decide.Cluster) string {
	if cluster == nil || cluster.TLS.GetMode() == planv1.ClientTLS_REFUSE {
		return nowhere
	}
	return fmt.Sprintf("outbound|%d|%s|%s", cluster.Port, cluster.Subset.Name, cluster.Host)
}

// find reverses clusterName.
func (t *translation) find(name string) (_ *decide.Cluster, found bool) {
	if name == nowhere {
		return new(decide.Cluster), true
	}
	parts := strings.Split(name, "|")
	if len(parts) != 4 {
		return nil, false
	}
	port, _ := parsePort(parts[1]) // then the name comes out as another
	cluster := t.engine.Cluster(parts[3], parts[2], uint32(port))
	return cluster, clusterName(cluster) == name
}

func (t *translation) cluster(name string) *clusterv3.Cluster {
	cluster, found := t.find(name)
	if !found {
		return nil
	}
	out := &clusterv3.Cluster{
		Name:                 name,
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: sameStream(), ServiceName: name},
		OutlierDetection:     outlierDetection(cluster.Policy.GetOutliers()),
	}
	if len(cluster.Endpoints) == 1 && !cluster.Endpoints[0].IP.IsValid() && t.addresses == nil {
		out.ClusterDiscoveryType, out.EdsClusterConfig = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_LOGICAL_DNS}, nil
		out.LoadAssignment = t.endpoints(name)
	}
	switch {
	case len(cluster.Endpoints) > 0 && cluster.Endpoints[0].Security == planv1.ClientTLS_MESH:
		out.TransportSocket = t.clientTLS(cluster.Endpoints[0].Identities)
	case len(cluster.Endpoints) == 0:
		// Whether the last endpoints or the next take mutual TLS is not known, and their list travels apart
		// from this. In between, nothing may go to them in plain text, nor to a server that is not verified.
		out.TransportSocket = t.clientTLS(nowhere)
	}
	// gRPC's own default is 1,024, where a sidecar has none.
	limit := uint32(math.MaxUint32)
	if requests := cluster.Policy.GetLimits().GetRequests(); requests > 0 {
		limit = requests
	}
	out.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{MaxRequests: wrapperspb.UInt32(limit)}}}
	t.balance(out, cluster.Policy.GetBalancing())
	return out
}

// balance leaves gRPC to take the endpoints in turn, as Istio does, unless a DestinationRule says how to balance.
func (t *translation) balance(out *clusterv3.Cluster, balancing *planv1.Balancing) {
	switch method := balancing.GetMethod(); {
	case balancing == nil:
	case method == planv1.Balancing_RING:
		out.LbPolicy = clusterv3.Cluster_RING_HASH
		out.LbConfig = &clusterv3.Cluster_RingHashLbConfig_{RingHashLbConfig: &clusterv3.Cluster_RingHashLbConfig{
			MinimumRingSize: wrapperspb.UInt64(uint64(balancing.TableSize)),
		}}
	case method == planv1.Balancing_LEAST_REQUEST:
		// A library takes the first that it knows, where it would reject an lb_policy that it does not.
		out.LoadBalancingPolicy = t.firstKnown(&localityv3.WrrLocality{EndpointPickingPolicy: t.firstKnown(&leastv3.LeastRequest{}, &robinv3.RoundRobin{})})
	}
}

func (t *translation) firstKnown(policies ...proto.Message) *clusterv3.LoadBalancingPolicy {
	out := new(clusterv3.LoadBalancingPolicy)
	for _, policy := range policies {
		out.Policies = append(out.Policies, &clusterv3.LoadBalancingPolicy_Policy{
			TypedExtensionConfig: &core.TypedExtensionConfig{Name: string(proto.MessageName(policy)), TypedConfig: t.pack(policy)},
		})
	}
	return out
}

func outlierDetection(outliers *planv1.Outliers) *clusterv3.OutlierDetection {
	if outliers.GetFailurePercent() == 0 {
		return nil
	}
	return &clusterv3.OutlierDetection{
		Interval: outliers.Interval, BaseEjectionTime: outliers.BaseEjection, MaxEjectionPercent: wrapperspb.UInt32(min(outliers.MaxEjectedPercent, 100)),
		FailurePercentageThreshold: wrapperspb.UInt32(min(outliers.FailurePercent, 100)), EnforcingFailurePercentage: wrapperspb.UInt32(100),
		EnforcingSuccessRate: wrapperspb.UInt32(0),
	}
}
