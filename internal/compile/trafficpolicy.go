package compile

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
)

// Istio's defaults, or Envoy's where it sets none.
const (
	defaultFailuresInARow    = 5
	defaultEjectionInterval  = 10 * time.Second
	defaultEjectionTime      = 30 * time.Second
	defaultMaxEjectedPercent = 10
	defaultBudgetPercent     = 20
	defaultBudgetMinimum     = 3
)

// portPolicy settles what a rule and one of its subsets say of a port.
func portPolicy(rule, subset trafficPolicy, port servicePort, mesh *meshv1.MeshConfig) *planv1.PortPolicy {
	ruleHere, _ := onPort(rule, port.number)
	subsetHere, hasEntry := onPort(subset, port.number)
	// A subset's entry for a port inherits none of the settings that such an entry can have.
	inherited := ruleHere
	if hasEntry {
		inherited = trafficPolicy{}
	}
	defaults := mesh.GetDefaultTrafficPolicy()
	baseline := trafficPolicy{
		&networking.TrafficPolicy{ConnectionPool: defaults.GetConnectionPool(), OutlierDetection: defaults.GetOutlierDetection()}, config.MeshRef(), "defaultTrafficPolicy",
	}
	pool := firstSet("connectionPool", (*networking.TrafficPolicy).GetConnectionPool, subsetHere, inherited, baseline)
	return &planv1.PortPolicy{
		Tls:         clientTLS(rule, subset, port.number),
		Carriage:    carriage(port.declared, pool.value, mesh, false),
		Limits:      translateLimits(pool),
		Sockets:     translateSockets(pool),
		Balancing:   translateBalancing(firstSet("loadBalancer", (*networking.TrafficPolicy).GetLoadBalancer, subsetHere, inherited)),
		Outliers:    translateOutliers(firstSet("outlierDetection", (*networking.TrafficPolicy).GetOutlierDetection, subsetHere, inherited, baseline)),
		RetryBudget: translateBudget(firstSet("retryBudget", (*networking.TrafficPolicy).GetRetryBudget, subsetHere, ruleHere)),
		ProxyHeader: translateProxyHeader(firstSet("proxyProtocol", (*networking.TrafficPolicy).GetProxyProtocol, subsetHere, ruleHere)),
		Tunnel:      translateTunnel(firstSet("tunnel", (*networking.TrafficPolicy).GetTunnel, subset, rule)),
	}
}

// onPort returns a policy's entry for a port, which takes the place of all of it, or else the policy.
func onPort(policy trafficPolicy, port uint32) (_ trafficPolicy, hasEntry bool) {
	for i, entry := range policy.value.GetPortLevelSettings() {
		if entry.Port.GetNumber() == port {
			value := &networking.TrafficPolicy{LoadBalancer: entry.LoadBalancer, ConnectionPool: entry.ConnectionPool, OutlierDetection: entry.OutlierDetection}
			return trafficPolicy{value, policy.owner, policy.path.Field("portLevelSettings").Index(i)}, true
		}
	}
	return policy, false
}

// firstSet returns a field of the first policy that sets it.
func firstSet[T any](field string, get func(*networking.TrafficPolicy) *T, policies ...trafficPolicy) written[*T] {
	for _, policy := range policies {
		if value := get(policy.value); value != nil {
			return written[*T]{value, policy.owner, policy.path.Field(field)}
		}
	}
	return written[*T]{}
}

func translateOutliers(settings written[*networking.OutlierDetection]) *planv1.Outliers {
	in := settings.value
	if in == nil {
		return nil
	}
	out := &planv1.Outliers{
		Origin:            settings.origin(),
		Errors:            cmp.Or(in.Consecutive_5XxErrors, wrapperspb.UInt32(defaultFailuresInARow)).Value,
		GatewayErrors:     in.ConsecutiveGatewayErrors.GetValue(),
		Split:             in.SplitExternalLocalOriginErrors,
		FailurePercent:    in.FailurePercentageThreshold.GetValue(),
		Statuses:          in.OutlierDetectionHttpErrorCodes,
		Interval:          cmp.Or(in.Interval, durationpb.New(defaultEjectionInterval)),
		BaseEjection:      cmp.Or(in.BaseEjectionTime, durationpb.New(defaultEjectionTime)),
		MaxEjectedPercent: uint32(cmp.Or(in.MaxEjectionPercent, defaultMaxEjectedPercent)),
		MinHealthyPercent: uint32(in.MinHealthPercent),
	}
	if out.Split {
		out.LocalFailures = cmp.Or(in.ConsecutiveLocalOriginFailures.GetValue(), defaultFailuresInARow)
	}
	return out
}

func translateLimits(pool written[*networking.ConnectionPoolSettings]) *planv1.Limits {
	tcp, http := pool.value.GetTcp(), pool.value.GetHttp()
	if cmp.Or(tcp.GetMaxConnections(), http.GetHttp1MaxPendingRequests(), http.GetHttp2MaxRequests(), http.GetMaxRetries()) == 0 {
		return nil
	}
	return &planv1.Limits{
		Origin: pool.origin(), Connections: uint32(tcp.GetMaxConnections()), Pending: uint32(http.GetHttp1MaxPendingRequests()),
		Requests: uint32(http.GetHttp2MaxRequests()), Retries: uint32(http.GetMaxRetries()),
	}
}

func translateSockets(pool written[*networking.ConnectionPoolSettings]) *planv1.Sockets {
	tcp := pool.value.GetTcp()
	if cmp.Or(tcp.GetConnectTimeout(), tcp.GetIdleTimeout(), tcp.GetMaxConnectionDuration()) == nil && tcp.GetTcpKeepalive() == nil {
		return nil
	}
	return &planv1.Sockets{
		Origin: origin(pool.owner, pool.path.Field("tcp")), ConnectTimeout: tcp.ConnectTimeout, Probes: translateProbes(tcp.TcpKeepalive),
		IdleTimeout: tcp.IdleTimeout, Lifetime: tcp.MaxConnectionDuration,
	}
}

func translateProbes(in *networking.ConnectionPoolSettings_TCPSettings_TcpKeepalive) *planv1.TCPProbes {
	if in == nil {
		return nil
	}
	return &planv1.TCPProbes{Count: in.Probes, Idle: in.Time, Interval: in.Interval}
}

func translateBudget(budget written[*networking.TrafficPolicy_RetryBudget]) *planv1.RetryBudget {
	in := budget.value
	if in == nil {
		return nil
	}
	return &planv1.RetryBudget{
		Origin: budget.origin(), Percent: cmp.Or(in.Percent, wrapperspb.Double(defaultBudgetPercent)).Value,
		Minimum: cmp.Or(in.MinRetryConcurrency, defaultBudgetMinimum), Interval: in.BudgetInterval,
	}
}

func translateProxyHeader(header written[*networking.TrafficPolicy_ProxyProtocol]) *planv1.ProxyHeader {
	switch {
	case header.value == nil:
		return nil
	case header.value.Version == networking.TrafficPolicy_ProxyProtocol_V2:
		return &planv1.ProxyHeader{Origin: header.origin(), Version: 2}
	}
	return &planv1.ProxyHeader{Origin: header.origin(), Version: 1}
}

func translateTunnel(tunnel written[*networking.TrafficPolicy_TunnelSettings]) *planv1.Tunnel {
	in := tunnel.value
	if in == nil {
		return nil
	}
	host := in.TargetHost
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return &planv1.Tunnel{Origin: tunnel.origin(), Target: fmt.Sprintf("%s:%d", host, in.TargetPort), Post: in.Protocol == "POST"}
}
