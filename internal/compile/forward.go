package compile

import (
	"cmp"
	"strconv"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
)

// Istio's defaults.
const (
	defaultRetries        = 2
	defaultRetryOn        = "connect-failure,refused-stream,unavailable,cancelled"
	defaultInboundRetryOn = "reset-before-request"
)

// meshRetry returns one of the mesh's default policies, or Istio's own if it sets none.
func meshRetry(in *networking.HTTPRetry, path config.Path, defaultOn string) *planv1.Retry {
	if in == nil {
		return retry(&networking.HTTPRetry{Attempts: defaultRetries}, nil, defaultOn)
	}
	return retry(in, origin(config.MeshRef(), path), defaultOn)
}

func retry(in *networking.HTTPRetry, from *planv1.Origin, defaultOn string) *planv1.Retry {
	switch {
	case in == nil:
		return nil
	case in.Attempts <= 0:
		return &planv1.Retry{Origin: from}
	}
	on := config.ParseRetryOn(cmp.Or(in.RetryOn, defaultOn))
	out := &planv1.Retry{
		Origin: from, Attempts: uint32(in.Attempts), PerTryTimeout: in.PerTryTimeout, Statuses: on.Statuses, Backoff: in.Backoff,
		SameEndpoint:    in.RetryIgnorePreviousHosts != nil && !in.RetryIgnorePreviousHosts.Value,
		OtherLocalities: in.RetryRemoteLocalities.GetValue(),
	}
	for _, name := range on.Conditions {
		// Those that are left over need settings that Istio never makes, and so mean nothing in Envoy either.
		if condition, ok := plan.RetryCondition(name); ok {
			out.On = append(out.On, condition)
		}
	}
	return out
}

// fault leaves out a part with no percentage, which no request gets.
func fault(rule httpRule) *planv1.Fault {
	in := rule.value.Fault
	out := &planv1.Fault{Origin: origin(rule.owner, rule.path.Field("fault"))}
	if delay := in.GetDelay(); delay.GetFixedDelay() != nil {
		out.Delay, out.DelayShare = delay.GetFixedDelay(), planpart.Share(float64(delay.Percent)) //nolint:staticcheck // deprecated, and still obeyed
		if delay.Percentage != nil {
			out.DelayShare = planpart.Share(delay.Percentage.Value)
		}
	}
	switch abort := in.GetAbort().GetErrorType().(type) {
	case *networking.HTTPFaultInjection_Abort_HttpStatus:
		out.Abort = &planv1.Fault_HttpStatus{HttpStatus: uint32(abort.HttpStatus)}
	case *networking.HTTPFaultInjection_Abort_GrpcStatus:
		code, _ := config.GRPCCode(abort.GrpcStatus) // it has been validated
		out.Abort = &planv1.Fault_GrpcStatus{GrpcStatus: code}
	}
	if out.Abort != nil {
		out.AbortShare = planpart.Share(in.Abort.Percentage.GetValue())
	}
	if out.DelayShare+out.AbortShare == 0 {
		return nil
	}
	return out
}

// mirror is a destination that gets copies.
type mirror struct {
	written[*networking.Destination]
	share uint32
}

func mirrorsOf(rule httpRule) (mirrors []mirror) {
	add := func(destination *networking.Destination, path config.Path, percent *networking.Percent) {
		m := mirror{written[*networking.Destination]{destination, rule.owner, path}, plan.Million}
		if percent != nil {
			m.share = planpart.Share(percent.Value)
		}
		if destination != nil && m.share > 0 {
			mirrors = append(mirrors, m)
		}
	}
	in, percent := rule.value, rule.value.MirrorPercentage
	if old := in.MirrorPercent; percent == nil && old != nil { //nolint:staticcheck // deprecated, and still obeyed
		percent = &networking.Percent{Value: float64(old.Value)}
	}
	add(in.Mirror, rule.path.Field("mirror"), percent)
	for i, m := range in.Mirrors {
		add(m.Destination, rule.path.Field("mirrors").Index(i).Field("destination"), m.Percentage)
	}
	return mirrors
}

func mirrorTargets(rule httpRule) (out []*planv1.Target) {
	for _, m := range mirrorsOf(rule) {
		out = append(out, &planv1.Target{
			Origin: m.origin(), Host: string(config.FullHost(m.value.Host, m.owner.Namespace)), Port: m.value.Port.GetNumber(), Subset: m.value.Subset, Weight: m.share,
		})
	}
	return out
}

func cors(rule httpRule) *planv1.Cors {
	in := rule.value.CorsPolicy
	if in == nil {
		return nil
	}
	out := &planv1.Cors{
		Origin:  origin(rule.owner, rule.path.Field("corsPolicy")),
		Methods: strings.Join(in.AllowMethods, ","), Headers: strings.Join(in.AllowHeaders, ","), ExposeHeaders: strings.Join(in.ExposeHeaders, ","),
		Credentials: in.AllowCredentials.GetValue(), AnswerUnmatched: in.UnmatchedPreflights == networking.CorsPolicy_IGNORE,
	}
	if in.MaxAge != nil {
		out.MaxAge = strconv.FormatInt(in.MaxAge.Seconds, 10)
	}
	for _, match := range in.AllowOrigins {
		if match.GetMatchType() != nil {
			out.Origins = append(out.Origins, stringMatch(match))
		}
	}
	if len(in.AllowOrigins) == 0 {
		for _, exact := range in.AllowOrigin { //nolint:staticcheck // deprecated, and still obeyed
			out.Origins = append(out.Origins, &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: exact})
		}
	}
	return out
}
