package grpcxds

import (
	"cmp"
	"maps"
	"slices"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/clewmesh/clew/internal/decide"
)

// endpoints makes a locality of each tier, and a priority of each rank.
func (t *translation) endpoints(name string) *endpointv3.ClusterLoadAssignment {
	cluster, found := t.find(name)
	if !found {
		return nil
	}
	type place struct {
		host string
		port uint16
	}
	byTier, listed := map[decide.Tier][]decide.Endpoint{}, map[place]bool{}
	for _, endpoint := range cluster.Endpoints {
		// gRPC rejects a list that has an address twice.
		if at := (place{endpoint.Name, endpoint.Port}); !listed[at] {
			listed[at], byTier[endpoint.Tier] = true, append(byTier[endpoint.Tier], endpoint)
		}
	}
	tiers := slices.SortedFunc(maps.Keys(byTier), func(a, b decide.Tier) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Locality, b.Locality))
	})
	var shares []uint64
	for _, tier := range tiers {
		shares = append(shares, uint64(tier.Percent))
	}
	out, priority := &endpointv3.ClusterLoadAssignment{ClusterName: name}, uint32(0)
	for i, share := range fitWeights(shares) {
		if i > 0 && tiers[i].Rank != tiers[i-1].Rank {
			priority++
		}
		out.Endpoints = append(out.Endpoints, &endpointv3.LocalityLbEndpoints{
			Locality: &core.Locality{Region: tiers[i].Locality}, Priority: priority, LoadBalancingWeight: share, LbEndpoints: t.members(byTier[tiers[i]]),
		})
	}
	return out
}

func (t *translation) members(endpoints []decide.Endpoint) (members []*endpointv3.LbEndpoint) {
	var weights []uint64
	for _, endpoint := range endpoints {
		weights = append(weights, uint64(endpoint.Weight))
	}
	for i, weight := range fitWeights(weights) {
		members = append(members, &endpointv3.LbEndpoint{
			HostIdentifier:      &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: t.address(endpoints[i])}},
			LoadBalancingWeight: weight, HealthStatus: core.HealthStatus_HEALTHY,
		})
	}
	return members
}

func (t *translation) address(endpoint decide.Endpoint) *core.Address {
	if t.addresses == nil {
		return socketAddress(endpoint.Name, endpoint.Port)
	}
	address, err := t.addresses.Reach(t.engine.ID(), endpoint.Name, endpoint.Port)
	t.err = cmp.Or(t.err, err)
	return socketAddress(address.Addr().String(), address.Port())
}
