package compile

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Istio's defaults, or Envoy's where it sets none.
const (
	defaultRingSize       = 1024
	defaultMaglevSize     = 65537
	defaultWarmupPercent  = 10
	defaultZoneAwareFrom  = 6
	defaultReportSettling = 10 * time.Second
	defaultReportExpiry   = 3 * time.Minute
	defaultReportPeriod   = time.Second
	minReportPeriod       = 100 * time.Millisecond

	// maxHashTable keeps one rule from taking much memory in every caller's proxy. It is prime, as Maglev needs.
	maxHashTable = 131071
)

func translateBalancing(settings written[*networking.LoadBalancerSettings]) *planv1.Balancing {
	in := settings.value
	if in == nil {
		return nil
	}
	out := &planv1.Balancing{
		Origin: settings.origin(),
		Localities: cmp.Or(translateZoneAware(in.ZoneAwareLbSetting, origin(settings.owner, settings.path.Field("zoneAwareLbSetting"))),
			translateLocalities(in.LocalityLbSetting, origin(settings.owner, settings.path.Field("localityLbSetting")))),
	}
	switch simple := in.GetSimple(); {
	case in.GetConsistentHash() != nil:
		setHashing(out, in.GetConsistentHash())
	case in.GetBackendUtilization() != nil:
		out.Method, out.LoadReports = planv1.Balancing_UTILIZATION, translateLoadReports(in.GetBackendUtilization())
	case simple == networking.LoadBalancerSettings_RANDOM:
		out.Method = planv1.Balancing_RANDOM
	case simple == networking.LoadBalancerSettings_PASSTHROUGH:
		out.Method = planv1.Balancing_PASSTHROUGH
	case simple == networking.LoadBalancerSettings_ROUND_ROBIN:
		out.Method, out.Warmup = planv1.Balancing_ROUND_ROBIN, translateWarmup(in)
	default:
		out.Warmup = translateWarmup(in)
	}
	return out
}

func translateWarmup(in *networking.LoadBalancerSettings) *planv1.Warmup {
	duration := cmp.Or(in.Warmup.GetDuration(), in.WarmupDurationSecs) //nolint:staticcheck // deprecated, and still obeyed
	if duration.AsDuration() <= 0 {
		return nil
	}
	return &planv1.Warmup{
		Duration:   duration,
		Floor:      cmp.Or(in.Warmup.GetMinimumPercent(), wrapperspb.Double(defaultWarmupPercent)).Value / 100,
		Aggression: cmp.Or(in.Warmup.GetAggression().GetValue(), 1),
	}
}

func translateLoadReports(in *networking.LoadBalancerSettings_BackendUtilizationLB) *planv1.LoadReports {
	return &planv1.LoadReports{
		Settling:     cmp.Or(in.WeightStabilizationPeriod, durationpb.New(defaultReportSettling)),
		Expiry:       cmp.Or(in.WeightExpirationPeriod, durationpb.New(defaultReportExpiry)),
		Period:       durationpb.New(max(cmp.Or(in.WeightUpdatePeriod.AsDuration(), defaultReportPeriod), minReportPeriod)),
		ErrorPenalty: float64(in.ErrorUtilizationPenaltyPercent) / 100,
		Metrics:      in.MetricNamesForComputingUtilization,
	}
}

func setHashing(out *planv1.Balancing, in *networking.LoadBalancerSettings_ConsistentHashLB) {
	method, size := planv1.Balancing_RING, cmp.Or(in.GetRingHash().GetMinimumRingSize(), in.MinimumRingSize, defaultRingSize) //nolint:staticcheck // deprecated, and still obeyed
	if maglev := in.GetMaglev(); maglev != nil {
		method, size = planv1.Balancing_MAGLEV, cmp.Or(maglev.TableSize, defaultMaglevSize)
	}
	out.Method, out.TableSize = method, uint32(min(size, maxHashTable))
	switch {
	case in.GetHttpHeaderName() != "":
		out.Key = &planv1.Balancing_Header{Header: strings.ToLower(in.GetHttpHeaderName())}
	case in.GetHttpCookie() != nil:
		out.Key = &planv1.Balancing_Cookie{Cookie: translateCookie(in.GetHttpCookie())}
	case in.GetHttpQueryParameterName() != "":
		out.Key = &planv1.Balancing_Query{Query: in.GetHttpQueryParameterName()}
	case in.GetUseSourceIp():
		out.Key = &planv1.Balancing_SourceAddress{SourceAddress: true}
	}
}

func translateCookie(in *networking.LoadBalancerSettings_ConsistentHashLB_HTTPCookie) *planv1.AffinityCookie {
	var attributes strings.Builder
	if seconds := in.Ttl.GetSeconds(); seconds > 0 {
		fmt.Fprintf(&attributes, "; Max-Age=%d", seconds)
	}
	if in.Path != "" {
		attributes.WriteString("; Path=" + in.Path)
	}
	for _, attribute := range in.Attributes {
		if attributes.WriteString("; " + attribute.Name); attribute.Value != "" {
			attributes.WriteString("=" + attribute.Value)
		}
	}
	return &planv1.AffinityCookie{Name: in.Name, Make: in.Ttl != nil, Attributes: attributes.String() + "; HttpOnly"}
}

func translateLocalities(in *networking.LocalityLoadBalancerSetting, from *planv1.Origin) *planv1.Localities {
	if in == nil {
		return nil
	}
	out := &planv1.Localities{Origin: from, Disabled: in.Enabled != nil && !in.Enabled.Value, Priority: in.FailoverPriority, Failover: map[string]string{}}
	for _, distribute := range in.Distribute {
		out.Distribute = append(out.Distribute, &planv1.Distribution{From: distribute.GetFrom(), To: distribute.GetTo()})
	}
	for _, failover := range in.Failover {
		if _, taken := out.Failover[failover.GetFrom()]; !taken {
			out.Failover[failover.GetFrom()] = failover.GetTo()
		}
	}
	return out
}

func translateZoneAware(in *networking.ZoneAwareLoadBalancerSetting, from *planv1.Origin) *planv1.Localities {
	if in == nil {
		return nil
	}
	alike := &networking.LocalityLoadBalancerSetting{Enabled: in.Enabled, FailoverPriority: in.FailoverPriority}
	for _, failover := range in.Failover {
		alike.Failover = append(alike.Failover, &networking.LocalityLoadBalancerSetting_Failover{From: failover.GetFrom(), To: failover.GetTo()})
	}
	out := translateLocalities(alike, from)
	out.ZoneAware, out.ZoneAwareFrom = true, cmp.Or(in.MinClusterSize.GetValue(), defaultZoneAwareFrom)
	return out
}
