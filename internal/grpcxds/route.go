package grpcxds

import (
	"math"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	commonfaultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// routeConfiguration takes any authority, since the listener's name has settled the host.
func routeConfiguration(name string, routes ...*routev3.Route) *routev3.RouteConfiguration {
	return &routev3.RouteConfiguration{Name: name, VirtualHosts: []*routev3.VirtualHost{{Name: name, Domains: []string{"*"}, Routes: routes}}}
}

func (t *translation) routes(name string) *routev3.RouteConfiguration {
	channel := t.channel(name)
	if channel == nil {
		return nil
	}
	var routes []*routev3.Route
	var standby []decide.Target
	for _, route := range channel.Routes() {
		standby = append(standby, t.siblings(route.Targets)...)
		action := &routev3.Route_Route{Route: routeAction(route)}
		var filters map[string]*anypb.Any
		if fault := route.Forward.GetFault(); fault != nil {
			filters = map[string]*anypb.Any{faultFilter: t.pack(httpFault(fault))}
		}
		for _, match := range route.Matches {
			for _, one := range routeMatches(match) {
				routes = append(routes, &routev3.Route{Match: one, Action: action, TypedPerFilterConfig: filters})
			}
		}
	}
	if len(standby) > 0 {
		noMethod := &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{}}
		routes = append(routes, &routev3.Route{Name: "standby", Match: noMethod, Action: &routev3.Route_Route{Route: routeAction(decide.Route{Targets: standby})}})
	}
	return routeConfiguration(name, routes...)
}

// siblings returns the subsets to which a change of weights may next send calls. grpc-go fails some calls
// at the moment that a route first names a cluster, so a route that no call matches names them early.
func (t *translation) siblings(targets []decide.Target) (siblings []decide.Target) {
	for _, target := range targets {
		if target.Cluster != nil && target.Subset != "" {
			for _, cluster := range t.engine.Subsets(target.Cluster) {
				siblings = append(siblings, decide.Target{Target: &planv1.Target{Weight: 1}, Cluster: cluster})
			}
		}
	}
	return siblings
}

func routeAction(route decide.Route) *routev3.RouteAction {
	action := &routev3.RouteAction{
		ClusterSpecifier: &routev3.RouteAction_WeightedClusters{WeightedClusters: weightedClusters(route.Targets)},
		RetryPolicy:      retryPolicy(route.Retry),
	}
	if timeout := route.Forward.GetTimeout(); timeout.AsDuration() > 0 {
		action.MaxStreamDuration = &routev3.RouteAction_MaxStreamDuration{MaxStreamDuration: timeout}
	}
	for _, target := range route.Targets {
		policy := hashPolicy(target.Cluster)
		if policy != nil && !slices.ContainsFunc(action.HashPolicy, func(other *routev3.RouteAction_HashPolicy) bool { return proto.Equal(policy, other) }) {
			action.HashPolicy = append(action.HashPolicy, policy)
		}
	}
	return action
}

// weightedClusters names each cluster once, since gRPC counts a second entry in place of the first.
func weightedClusters(targets []decide.Target) *routev3.WeightedCluster {
	var names []string
	var weights []uint64
	for _, target := range targets {
		if i := slices.Index(names, clusterName(target.Cluster)); i >= 0 {
			weights[i] += uint64(target.Weight)
		} else {
			names, weights = append(names, clusterName(target.Cluster)), append(weights, uint64(target.Weight))
		}
	}
	if len(targets) == 0 {
		names, weights = []string{nowhere}, []uint64{1}
	}
	out := new(routev3.WeightedCluster)
	for i, weight := range fitWeights(weights) {
		out.Clusters = append(out.Clusters, &routev3.WeightedCluster_ClusterWeight{Name: names[i], Weight: weight})
	}
	return out
}

// fitWeights scales weights down until their sum fits in 32 bits, and makes none 0. gRPC rejects either.
func fitWeights(weights []uint64) (fitted []*wrapperspb.UInt32Value) {
	var total uint64
	for _, weight := range weights {
		total += weight
	}
	for _, weight := range weights {
		fitted = append(fitted, wrapperspb.UInt32(uint32(max(1, weight/(total/math.MaxInt32+1)))))
	}
	return fitted
}

func retryPolicy(retry *planv1.Retry) *routev3.RetryPolicy {
	if retry.GetAttempts() == 0 {
		return nil
	}
	var conditions []string
	for _, condition := range retry.On {
		conditions = append(conditions, plan.RetryConditionName(condition))
	}
	policy := &routev3.RetryPolicy{RetryOn: strings.Join(conditions, ","), NumRetries: wrapperspb.UInt32(retry.Attempts)}
	if retry.Backoff != nil {
		policy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(decide.Retry{Retry: retry}.BaseWait())}
	}
	return policy
}

// hashPolicy returns nil unless there is a cluster that hashes. With one connection to each endpoint,
// a channel stands for the source.
func hashPolicy(cluster *decide.Cluster) *routev3.RouteAction_HashPolicy {
	if cluster == nil {
		return nil
	}
	switch key := cluster.Policy.GetBalancing().GetKey().(type) {
	case *planv1.Balancing_Header:
		return &routev3.RouteAction_HashPolicy{PolicySpecifier: &routev3.RouteAction_HashPolicy_Header_{
			Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: key.Header},
		}}
	case *planv1.Balancing_SourceAddress:
		return &routev3.RouteAction_HashPolicy{PolicySpecifier: &routev3.RouteAction_HashPolicy_FilterState_{
			FilterState: &routev3.RouteAction_HashPolicy_FilterState{Key: "io.grpc.channel_id"},
		}}
	}
	return nil
}

func httpFault(fault *planv1.Fault) *faultv3.HTTPFault {
	share := func(millionths uint32) *typev3.FractionalPercent {
		return &typev3.FractionalPercent{Numerator: millionths, Denominator: typev3.FractionalPercent_MILLION}
	}
	out := new(faultv3.HTTPFault)
	if fault.DelayShare > 0 {
		out.Delay = &commonfaultv3.FaultDelay{FaultDelaySecifier: &commonfaultv3.FaultDelay_FixedDelay{FixedDelay: fault.Delay}, Percentage: share(fault.DelayShare)}
	}
	switch abort := fault.Abort.(type) {
	case *planv1.Fault_HttpStatus:
		out.Abort = &faultv3.FaultAbort{ErrorType: &faultv3.FaultAbort_HttpStatus{HttpStatus: abort.HttpStatus}, Percentage: share(fault.AbortShare)}
	case *planv1.Fault_GrpcStatus:
		out.Abort = &faultv3.FaultAbort{ErrorType: &faultv3.FaultAbort_GrpcStatus{GrpcStatus: abort.GrpcStatus}, Percentage: share(fault.AbortShare)}
	}
	return out
}
