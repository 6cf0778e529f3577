package proxyless

import (
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// maxWithoutHeaders bounds those of one match. xDS cannot say "absent or different", so each doubles its routes.
const maxWithoutHeaders = 4

func (r *reduction) host(host *planv1.Host) {
	for _, table := range host.Tables {
		for _, rule := range table.Http {
			if rule.Matches = slices.DeleteFunc(rule.Matches, func(m *planv1.HTTPMatch) bool { return !r.match(rule, m) }); len(rule.Matches) > 0 {
				r.rule(rule)
			}
		}
	}
}

// match reports whether a call can match.
func (r *reduction) match(rule *planv1.HTTPRule, match *planv1.HTTPMatch) bool {
	why := whyUnmatched(match)
	if why != "" {
		at := match.Origin
		if at == nil {
			at = rule.Origin
		}
		r.callers = []*planv1.Caller{match.Caller}
		r.note(at, Unmatched, "no call of a proxyless gRPC client matches: "+why)
	}
	return why == ""
}

func whyUnmatched(match *planv1.HTTPMatch) string {
	for _, header := range slices.Concat(match.Headers, match.WithoutHeaders) {
		// gRPC adds its user-agent only once it has chosen a route.
		if !isMetadata(header.Name) || header.Name == "user-agent" {
			return fmt.Sprintf("it routes by the path and by metadata that is text, which %q is not", header.Name)
		} else if !testsStrings(header.Match) {
			return fmt.Sprintf("it cannot test %q in this way", header.Name)
		}
	}
	switch unknown := keepOnly(match, "caller", "path", "headers", "without_headers", "query", "stat_prefix"); {
	case len(unknown) > 0:
		return "it cannot test the " + unknown[0]
	case len(match.Query) > 0:
		return "it has no query"
	case !testsStrings(match.Path):
		return "it cannot test the path in this way"
	case len(match.WithoutHeaders) > maxWithoutHeaders:
		return fmt.Sprintf("the limit is %d withoutHeaders in a match", maxWithoutHeaders)
	}
	return ""
}

// rule leaves one that does not forward with no action.
func (r *reduction) rule(rule *planv1.HTTPRule) {
	r.callers = nil
	for _, match := range rule.Matches {
		r.callers = append(r.callers, match.Caller)
	}
	forward, dropped := rule.GetForward(), keepOnly(rule, "name", "matches", "forward")
	if forward == nil {
		r.note(rule.Origin, Fails, "a proxyless gRPC client can only forward, so the calls that this rule takes fail with UNAVAILABLE")
		return
	}
	dropped = append(dropped, keepOnly(forward, "targets", "timeout", "retry", "fault", "grpc")...)
	dropped = append(dropped, keepOnly(forward.Fault, "delay", "delay_share", "http_status", "grpc_status", "abort_share")...)
	for _, target := range forward.Targets {
		dropped = append(dropped, r.target(target)...)
	}
	r.ignore(rule.Origin, dropped...)
	r.retry(forward.Retry)
}

// target leaves one that it does not understand with no host. Its share then fails, and goes to no other.
func (r *reduction) target(target *planv1.Target) (dropped []string) {
	if unknown := keepOnly(target, "host", "port", "subset", "weight", "unusable", "rewrite_authority", "request_headers", "response_headers"); len(unknown) > 0 {
		target.Host = ""
		r.note(target.Origin, Fails, "proxyless gRPC cannot act on the "+unknown[0]+", so this share of the calls fails with UNAVAILABLE")
	}
	return keepOnly(target, "host", "port", "subset", "weight", "unusable")
}

// retry keeps the conditions that are statuses of gRPC's. policy may be nil.
func (r *reduction) retry(policy *planv1.Retry) {
	if policy == nil {
		return
	}
	dropped := keepOnly(policy, "attempts", "on", "backoff")
	policy.On = slices.DeleteFunc(policy.On, func(condition planv1.Retry_Condition) bool {
		switch condition {
		case planv1.Retry_CANCELLED, planv1.Retry_DEADLINE_EXCEEDED, planv1.Retry_INTERNAL, planv1.Retry_RESOURCE_EXHAUSTED, planv1.Retry_UNAVAILABLE:
			return false
		case planv1.Retry_CONNECT_FAILURE, planv1.Retry_REFUSED_STREAM:
			// By itself, gRPC picks only endpoints that it has reached, and sends a refused stream again.
		default:
			dropped = append(dropped, "retryOn "+plan.RetryConditionName(condition))
		}
		return true
	})
	if r.ignore(policy.Origin, dropped...); len(policy.On) == 0 {
		policy.Attempts = 0
	}
}
