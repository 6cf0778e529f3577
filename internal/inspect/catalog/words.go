package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// alternatives describes some matches, or returns nil if one of them takes everything.
func alternatives[M planv1.HTTPMatch | planv1.StreamMatch](matches []*M, describe func(*M) []string) (texts []string) {
	for _, match := range matches {
		parts := describe(match)
		if len(parts) == 0 {
			return nil
		}
		texts = append(texts, strings.Join(parts, " and "))
	}
	return texts
}

func describeMatch(match *planv1.StringMatch) string {
	verb := map[planv1.StringMatch_Kind]string{
		planv1.StringMatch_EXACT: "is ", planv1.StringMatch_PREFIX: "starts with ", planv1.StringMatch_SEGMENTS: "is at or below ",
		planv1.StringMatch_SUFFIX: "ends with ", planv1.StringMatch_REGEX: "matches ",
	}[match.GetKind()]
	if verb == "" {
		return "is present"
	}
	return verb + cmp.Or(match.Value, `""`)
}

func describeHTTPMatch(match *planv1.HTTPMatch) (parts []string) {
	if match.Path != nil {
		parts = append(parts, "path "+describeMatch(match.Path))
	}
	for _, header := range match.Headers {
		subject, isPseudo := strings.CutPrefix(header.Name, ":")
		if !isPseudo {
			subject = "header " + subject
		}
		parts = append(parts, subject+" "+describeMatch(header.Match))
	}
	for _, header := range match.WithoutHeaders {
		parts = append(parts, "not (header "+header.Name+" "+describeMatch(header.Match)+")")
	}
	for _, parameter := range match.Query {
		parts = append(parts, "query "+parameter.Name+" "+describeMatch(parameter.Match))
	}
	return append(parts, describeCaller(match.Caller)...)
}

func describeStreamMatch(match *planv1.StreamMatch) (parts []string) {
	if len(match.SniHosts) > 0 {
		parts = append(parts, "SNI is "+strings.Join(match.SniHosts, " or "))
	}
	if len(match.Subnets) > 0 {
		parts = append(parts, "address is in "+strings.Join(match.Subnets, " or "))
	}
	return append(parts, describeCaller(match.Caller)...)
}

func describeCaller(caller *planv1.Caller) (parts []string) {
	if len(caller.GetLabels()) > 0 {
		parts = append(parts, "caller has "+describeLabels(caller.Labels))
	}
	if caller.GetNamespace() != "" {
		parts = append(parts, "caller is in "+caller.Namespace)
	}
	if len(caller.GetGateways()) > 0 {
		parts = append(parts, "it comes by "+strings.Join(caller.Gateways, " or "))
	}
	if caller.GetPort() != 0 {
		parts = append(parts, fmt.Sprint("port is ", caller.Port))
	}
	return parts
}

// describeAction tells all that a rule does but for where it forwards to.
func describeAction(rule *planv1.HTTPRule) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	percent := func(share uint32) float64 { return 100 * float64(share) / plan.Million }
	redirect, forward := rule.GetRedirect(), rule.GetForward()
	fault := forward.GetFault()
	note(redirect != nil, "redirects with %d", redirect.GetStatus())
	note(rule.GetRespond() != nil, "answers with %d", rule.GetRespond().GetStatus())
	note(forward.GetRewritePrefix() != "", "rewrites to %s", forward.GetRewritePrefix())
	note(forward.GetRewriteRegex() != nil, "rewrites %s", forward.GetRewriteRegex().GetPattern())
	note(forward.GetRewriteAuthority() != "", "host becomes %s", forward.GetRewriteAuthority())
	note(forward.GetTimeout().AsDuration() > 0, "timeout %s", forward.GetTimeout().AsDuration())
	note(forward.GetRetry() != nil, "retries: %d", forward.GetRetry().GetAttempts())
	note(fault.GetDelayShare() > 0, "delays %g%% by %s", percent(fault.GetDelayShare()), fault.GetDelay().AsDuration())
	note(fault.GetAbortShare() > 0, "aborts %g%%", percent(fault.GetAbortShare()))
	for _, mirror := range forward.GetMirrors() {
		note(true, "mirrors %g%% to %s", percent(mirror.Weight), mirror.Host)
	}
	note(forward.GetCors() != nil, "CORS")
	note(rule.RequestHeaders != nil || rule.ResponseHeaders != nil, "edits headers")
	note(rule.RateLimit != nil, "at most %d in %s", rule.RateLimit.GetRequests(), rule.RateLimit.GetPeriod().AsDuration())
	return notes
}

func describePolicyRule(rule *planv1.PolicyRule) string {
	var groups []string
	for _, group := range rule.Groups {
		var options []string
		for _, alternative := range group.Alternatives {
			var conditions []string
			for _, condition := range alternative.Conditions {
				conditions = append(conditions, describeCondition(condition))
			}
			options = append(options, cmp.Or(strings.Join(conditions, " and "), "anything"))
		}
		if len(options) > 1 {
			options = []string{"(" + strings.Join(options, ") or (") + ")"}
		}
		groups = append(groups, options...)
	}
	return cmp.Or(strings.Join(groups, "; and "), "every request")
}

func describeCondition(condition *planv1.Condition) string {
	subject := strings.ReplaceAll(strings.ToLower(condition.Attribute.String()), "_", " ")
	switch condition.Attribute {
	case planv1.Condition_UNKNOWN:
		return "a condition that cannot be judged"
	case planv1.Condition_HEADER, planv1.Condition_CLAIM:
		subject += " " + cmp.Or(strings.Join(condition.Claim, "."), condition.Key)
	default:
	}
	values := slices.Clone(condition.Subnets)
	for _, port := range condition.Ports {
		values = append(values, fmt.Sprint(port))
	}
	for _, match := range condition.Strings {
		if match.Kind == planv1.StringMatch_REGEX {
			values = append(values, "like "+match.Value)
		} else {
			values = append(values, plan.AsWritten(match))
		}
	}
	if condition.Negated {
		return subject + " is not " + strings.Join(values, " nor ")
	}
	return subject + " is " + strings.Join(values, " or ")
}
