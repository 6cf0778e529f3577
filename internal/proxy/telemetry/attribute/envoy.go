package attribute

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

// flagDetails are what Envoy says besides a flag's letters. People's queries and filters look for these words.
var flagDetails = map[decide.Flags]string{
	decide.NoEndpoint:        "no_healthy_upstream",
	decide.TimedOut:          "response_timeout",
	decide.ConnectFailure:    earlyReset + "{remote_connection_failure}",
	decide.Terminated:        earlyReset + "{connection_termination}",
	decide.Overflow:          earlyReset + "{overflow}",
	decide.NoRoute:           "route_not_found",
	decide.Aborted:           "fault_filter_abort",
	decide.RateLimited:       "local_rate_limited",
	decide.AuthorizerRefused: "ext_authz_denied",
	decide.ClientGone:        "downstream_remote_disconnect",
	decide.BadRequest:        "http.protocol_error",
	decide.BadResponse:       earlyReset + "{protocol_error}",
	decide.NoCluster:         "cluster_not_found",
}

const earlyReset = "upstream_reset_before_response_started"

// flagsOf adds the flag by which people know a caller without mutual TLS, for which Envoy finds no route.
func flagsOf(r *telemetry.Record) decide.Flags {
	if isInWrongMode(r) {
		return decide.NoRoute
	}
	return r.Flags
}

// details says who made a response, and why.
func details(r *telemetry.Record) Value {
	switch {
	case r.Method == "":
		return found("filter_chain_not_found", isInWrongMode(r))
	case r.Flags == decide.BadRequest && r.Outcome == decide.Reject && r.Request != nil:
		return text("path_normalization_failed")
	case errors.Is(r.Err, message.ErrTryTimeout):
		return text("upstream_per_try_timeout")
	}
	for flag := range r.Flags.All() {
		switch words := flagDetails[flag]; {
		case words == "":
		case r.Answered > 0 && strings.HasPrefix(words, earlyReset):
			return text("upstream_reset_after_response_started")
		default:
			return text(words)
		}
	}
	switch {
	case r.Answered > 0:
		return text("via_upstream")
	case r.Outcome == decide.Redirect, r.Outcome == decide.Respond, isBlocked(r):
		return text("direct_response")
	case r.Policy.GetKind() == "RequestAuthentication":
		return text("jwt_authn_access_denied")
	case r.Status == http.StatusRequestEntityTooLarge:
		return text("request_payload_too_large")
	case r.Status == http.StatusForbidden && r.Refusal.Body == "":
		return text("upgrade_failed")
	}
	return denial(r)
}

// terminationDetails says why a connection was not carried, other than for its upstream.
func terminationDetails(r *telemetry.Record) Value {
	switch {
	case isInWrongMode(r):
		return Value{}
	case r.Err != nil && r.Attempts == 0:
		return oneWord(r.Err)
	}
	return denial(r)
}

// denial names the rule of an AuthorizationPolicy as Istio does, or says none for the lack of an ALLOW.
func denial(r *telemetry.Record) Value {
	return composed(r, func(out []byte, r *telemetry.Record) []byte {
		out = append(out, "rbac_access_denied_matched_policy["...)
		if r.Policy == nil {
			return append(out, "none]"...)
		}
		out = appendAll(out, "ns[", r.Policy.Namespace, "]-policy[", r.Policy.Name, "]")
		if index, ok := strings.CutPrefix(r.Policy.Field, "spec.rules"); ok {
			out = appendAll(out, "-rule", index)
		}
		return append(out, ']')
	}).when(r.Outcome == decide.Reject && r.Flags == 0 && r.Hop.Side != decide.Leaving)
}

// isInWrongMode reports whether a connection was refused for lacking mutual TLS, or for having it.
func isInWrongMode(r *telemetry.Record) bool { return r.Policy.GetKind() == "PeerAuthentication" }

// isBlocked reports whether a sidecar has refused a destination because the mesh does not know it.
func isBlocked(r *telemetry.Record) bool {
	return r.Hop.Side == decide.Leaving && r.Outcome == decide.Reject && r.Flags == 0 && (r.Method == "" || r.Status == http.StatusBadGateway)
}

func clusterName(r *telemetry.Record) Value {
	switch {
	case r.Hop.Side == decide.Arriving:
		return composed(r, func(out []byte, r *telemetry.Record) []byte {
			return append(strconv.AppendUint(append(out, "inbound|"...), uint64(r.Hop.Destination.Port()), 10), "||"...)
		})
	case r.Cluster != nil:
		return composed(r, func(out []byte, r *telemetry.Record) []byte {
			out = strconv.AppendUint(append(out, "outbound|"...), uint64(r.Cluster.Port), 10)
			return appendAll(out, "|", r.Cluster.Subset.GetName(), "|", r.Cluster.Host)
		})
	case r.Outcome == decide.Passthrough:
		return text("PassthroughCluster")
	}
	return found("BlackHoleCluster", isBlocked(r))
}

// routeName is the name that a rule's author gave it, or Istio's for a route that nobody wrote.
func routeName(r *telemetry.Record) Value {
	switch {
	case r.RuleName != "":
		return text(r.RuleName)
	case r.Hop.Side == decide.Arriving:
		return text("default")
	case r.Outcome == decide.Passthrough:
		return text("allow_any")
	case isBlocked(r):
		return text("block_all")
	case r.Rule == nil:
		return found("default", r.Outcome == decide.Forward)
	}
	return text("")
}
