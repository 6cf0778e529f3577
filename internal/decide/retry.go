package decide

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// Envoy's defaults.
const (
	defaultBackoff = 25 * time.Millisecond
	maxBackoffs    = 10
)

// Retry is a policy for sending a request again. The zero value never does.
type Retry struct {
	*planv1.Retry
}

// Failure is how an attempt ended without a response.
type Failure uint8

// The failures.
const (
	// Final is one that is never tried again, such as the client's leaving.
	Final Failure = iota
	// Unconnected and StreamRefused leave no doubt that the request was not acted on.
	Unconnected
	StreamRefused
	// Broken is a reset, a malformed response or an attempt's own timeout.
	Broken
)

// RetryOf returns the policy for a request that is being sent on. What the mesh does not know has none.
func (e *Engine) RetryOf(side Side, d *Decision) Retry {
	switch own := d.rule.GetForward().GetRetry(); {
	case side == Arriving:
		return Retry{e.Workload().Settings.GetInboundRetry()}
	case d.Outcome != Forward:
		return Retry{}
	case own != nil:
		return Retry{own}
	}
	return Retry{e.Workload().Settings.GetRetry()}
}

func (r Retry) on(condition planv1.Retry_Condition) bool {
	return slices.Contains(r.GetOn(), condition)
}

// AfterFailure reports whether the policy covers a failure.
func (r Retry) AfterFailure(failure Failure) bool {
	anyReset := r.on(planv1.Retry_SERVER_ERROR) || r.on(planv1.Retry_GATEWAY_ERROR) || r.on(planv1.Retry_RESET)
	switch failure {
	case Unconnected:
		return anyReset || r.on(planv1.Retry_CONNECT_FAILURE) || r.on(planv1.Retry_RESET_BEFORE_REQUEST)
	case StreamRefused:
		return anyReset || r.on(planv1.Retry_REFUSED_STREAM)
	case Broken:
		return anyReset
	default:
		return false
	}
}

// AfterResponse reports whether the policy covers a response. gRPC's status counts only in the head:
// by the time of trailers, the client has been answered.
func (r Retry) AfterResponse(response *message.Response) bool {
	status := response.Status
	code, hasCode := response.Header.GRPCStatus()
	if status == statusOK && !hasCode && len(r.GetStatuses()) == 0 {
		return false
	}
	if _, limited := response.Header.Get(RateLimitedHeader); limited {
		return r.on(planv1.Retry_ENVOY_RATELIMITED)
	}
	return slices.Contains(r.GetStatuses(), uint32(status)) ||
		status/100 == 5 && r.on(planv1.Retry_SERVER_ERROR) ||
		status >= 502 && status <= 504 && r.on(planv1.Retry_GATEWAY_ERROR) ||
		status == 409 && r.on(planv1.Retry_RETRIABLE_4XX) ||
		hasCode && r.afterCode(code)
}

// RateLimitedHeader marks a response that a rate limit has caused.
const RateLimitedHeader = "x-envoy-ratelimited"

func (r Retry) afterCode(code codes.Code) bool {
	switch code {
	case codes.Canceled:
		return r.on(planv1.Retry_CANCELLED)
	case codes.DeadlineExceeded:
		return r.on(planv1.Retry_DEADLINE_EXCEEDED)
	case codes.ResourceExhausted:
		return r.on(planv1.Retry_RESOURCE_EXHAUSTED)
	case codes.Internal:
		return r.on(planv1.Retry_INTERNAL)
	case codes.Unavailable:
		return r.on(planv1.Retry_UNAVAILABLE)
	default:
		return false
	}
}

// BaseWait returns what the waits before retries grow from.
func (r Retry) BaseWait() time.Duration {
	if r.GetBackoff() == nil {
		return defaultBackoff
	}
	return min(max(r.Backoff.AsDuration(), time.Millisecond), 24*time.Hour)
}

// Wait returns the wait before a retry, the first being 1, for a uniformly random number.
func (r Retry) Wait(retry int, random uint64) time.Duration {
	return time.Duration(random % uint64(r.BaseWait()*time.Duration(min(1<<min(retry, maxBackoffs)-1, maxBackoffs))))
}
