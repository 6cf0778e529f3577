package tap

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

// mishaps say what a response flag stands for, where it tells of what came after the decision.
var mishaps = map[decide.Flags]string{
	decide.Delayed:          "an injected fault delayed it",
	decide.NoEndpoint:       "no endpoint is healthy",
	decide.ConnectFailure:   "no connection could be made",
	decide.Overflow:         "a limit of the connection pool is reached",
	decide.Terminated:       "the receiver closed the connection",
	decide.BadResponse:      "the response is malformed",
	decide.TimedOut:         "the time for it ran out",
	decide.RetriesExhausted: "its retries are used up",
	decide.ClientGone:       "the caller hung up",
	decide.BadRequest:       "the request is malformed",
}

// why says in a sentence what was decided and by which rule, and then what went wrong on the way.
func why(r *telemetry.Record) string {
	var clauses []string
	if r.Outcome == decide.Reject {
		clauses = append(clauses, whyRefused(r))
	} else {
		clauses = append(clauses, whyRouted(r), whyAdmitted(r))
	}
	for flag := range r.Flags.All() {
		if flag != decide.BadRequest || r.Outcome != decide.Reject {
			clauses = append(clauses, mishaps[flag])
		}
	}
	if r.Attempts > 1 {
		clauses = append(clauses, "it was tried "+strconv.Itoa(r.Attempts)+" times")
	}
	sentence := strings.Join(slices.DeleteFunc(append(clauses, r.Clearance.Remarks()), func(clause string) bool { return clause == "" }), "; ")
	if cause := causeOf(r); cause != "" {
		sentence += " (" + hideTokens(cause) + ")"
	}
	return sentence
}

func causeOf(r *telemetry.Record) string {
	if r.Err != nil && r.Clearance.Reason == "" {
		return r.Err.Error()
	}
	return r.Clearance.Reason
}

func whyRouted(r *telemetry.Record) string {
	rule := ruleOf(r)
	switch {
	case r.Hop.Side == decide.Arriving:
		return ""
	case r.Outcome == decide.Passthrough:
		return "the mesh does not know the destination, so it goes on unchanged"
	case r.Outcome == decide.Redirect:
		return cmp.Or(rule, "the gateway") + " redirects it"
	case r.Outcome == decide.Respond:
		return cmp.Or(rule, "the proxy") + " answers it directly"
	}
	destination := r.Service
	if r.Cluster != nil && r.Cluster.Subset.GetName() != "" {
		destination += ", subset " + r.Cluster.Subset.GetName()
	}
	if r.Flags.Has(decide.NoCluster) {
		destination += ", but there is no such host, port or subset"
	}
	return cmp.Or(rule, "the default route") + " sends it to " + destination
}

func whyAdmitted(r *telemetry.Record) string {
	switch {
	case r.Policy != nil:
		return part(r.Policy) + " admits it"
	case r.Hop.Side == decide.Arriving:
		return "no ALLOW policy applies and no DENY matches, so it is admitted"
	}
	return ""
}

func whyRefused(r *telemetry.Record) string {
	rule := cmp.Or(ruleOf(r), "the default route")
	switch {
	case r.Flags.Has(decide.Aborted):
		return rule + " aborts it with an injected fault"
	case r.Flags.Has(decide.RateLimited):
		return "a rate limit refuses it"
	case r.Flags.Has(decide.NoCluster):
		return rule + " sends it to " + cmp.Or(r.Service, "a destination") + ", but there is no such host, port or subset"
	case r.Flags.Has(decide.NoRoute):
		return "no route matches it"
	case r.Flags.Has(decide.BadRequest):
		return "the request is malformed, or its path is not allowed"
	case r.Policy.GetKind() == "PeerAuthentication":
		return part(r.Policy) + " refuses the connection for its use or lack of mutual TLS"
	case r.Policy != nil:
		return part(r.Policy) + " refuses it"
	case r.Err != nil:
		return "the connection could not be taken"
	case r.Status == http.StatusUnauthorized:
		return "its token is refused"
	case r.Hop.Side == decide.Leaving && r.Self.GetRegistryOnly() != nil && r.Status != http.StatusForbidden:
		return decide.Resource(r.Self.RegistryOnly) + " sets REGISTRY_ONLY, and the mesh does not know the destination"
	case r.Hop.Side != decide.Leaving && slices.ContainsFunc(r.Self.GetPolicies(), isEnforcedAllow):
		return "an ALLOW policy applies, and none of its rules matches"
	}
	return "no route or listener takes it"
}

func isEnforcedAllow(p *planv1.Policy) bool { return p.Action == planv1.Policy_ALLOW && !p.DryRun }

// ruleOf names the route's rule, or returns "" for a default route.
func ruleOf(r *telemetry.Record) string {
	if r.RuleName != "" {
		return part(r.Rule) + " (" + r.RuleName + ")"
	}
	return part(r.Rule)
}

func part(o *planv1.Origin) string {
	return strings.TrimSpace(decide.Resource(o) + " " + decide.Field(o))
}
