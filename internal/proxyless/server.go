package proxyless

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// ReadyLabel is its author's word, with the value "istio", that a proxyless server takes mutual TLS.
const ReadyLabel = "security.istio.io/tlsMode"

// Mode returns what a PeerAuthentication's mode comes to at a server with the given labels. gRPC cannot
// take both plain text and TLS on one port, so under PERMISSIVE it takes what sidecars will send.
func Mode(mode planv1.InboundPort_Mode, labels map[string]string) planv1.InboundPort_Mode {
	switch {
	case mode != planv1.InboundPort_PERMISSIVE:
		return mode
	case labels[ReadyLabel] == "istio":
		return planv1.InboundPort_STRICT
	}
	return planv1.InboundPort_DISABLE
}

func (r *reduction) workload(w *planv1.Workload) {
	for _, port := range append(slices.Clip(w.Inbound), w.DefaultInbound) {
		r.inbound(port, w)
	}
	r.retry(w.Settings.GetRetry())
	r.ignore(w.RateLimit.GetOrigin(), "rate limits")
	w.RateLimit, w.BoundPorts, w.CapturesDns = nil, nil, false

	w.Policies = slices.DeleteFunc(w.Policies, func(p *planv1.Policy) bool { return !r.policy(p, w.Tokens) })
	for _, rule := range w.Tokens {
		if !rule.Required {
			r.note(rule.Origin, Ignored, "a proxyless gRPC server verifies no token: a bad one passes, and its app cannot trust the headers that claims would go to")
			continue
		}
		const why = "a proxyless gRPC server cannot verify the token that is required"
		r.note(rule.Origin, FailsClosed, why+", so it refuses every call")
		w.Policies = append(w.Policies, &planv1.Policy{Origin: rule.Origin, FailsClosed: why, Rules: []*planv1.PolicyRule{{Origin: rule.Origin}}})
	}
	w.Tokens = nil
}

// inbound takes nil too.
func (r *reduction) inbound(port *planv1.InboundPort, w *planv1.Workload) {
	if port == nil {
		return
	}
	r.ignore(port.Listener, "ingress listeners")
	port.Listener, port.Tls, port.AppAddress, port.AppPort = nil, nil, "", 0
	asked := port.Mode
	if port.Mode = Mode(asked, w.Labels); port.Mode == asked || port.Service == "" || !MayBeGRPC(port) {
		return
	}
	takes := "only plain text"
	if port.Mode == planv1.InboundPort_STRICT {
		takes = "only mutual TLS, as its label " + ReadyLabel + " says"
	}
	r.note(port.ModeOrigin, NotPermissive, fmt.Sprintf("gRPC has no PERMISSIVE mode, so port %d of the proxyless %s/%s takes %s", port.Number, w.Namespace, w.Name, takes))
}

// MayBeGRPC reports whether a port is declared as gRPC or HTTP/2, or as nothing.
func MayBeGRPC(port *planv1.InboundPort) bool {
	return port.GetProtocol() == planv1.Protocol_PROTOCOL_SNIFF ||
		port.GetProtocol() == planv1.Protocol_PROTOCOL_HTTP && port.GetCarriage().GetVersion() != planv1.Carriage_HTTP1
}

// policy reports whether anything is left of one. A condition that gRPC cannot judge becomes UNKNOWN,
// which holds in a rule that refuses, and fails a rule that admits.
func (r *reduction) policy(p *planv1.Policy, tokens []*planv1.TokenRule) bool {
	switch {
	case p.DryRun || p.Action == planv1.Policy_AUDIT:
		r.note(p.Origin, Ignored, "a proxyless gRPC server logs no verdicts, so a policy that only reports does nothing there")
		return false
	case p.Action != planv1.Policy_ALLOW && p.Action != planv1.Policy_DENY:
		p.Action, p.Authorizer, p.FailsClosed = planv1.Policy_DENY, nil, "a proxyless gRPC server cannot ask an authorizer"
		r.note(p.Origin, FailsClosed, p.FailsClosed+", so it refuses the calls that the rules match")
	}
	outcome := "so this counts as met, and the rule refuses more than it says"
	if p.Action == planv1.Policy_ALLOW {
		outcome = "so the whole rule admits nobody"
	}
	for _, rule := range p.Rules {
		for condition := range plan.Conditions(rule) {
			if what := unjudgeable(condition, tokens); what != "" {
				at := cmp.Or(proto.CloneOf(rule.Origin), &planv1.Origin{})
				at.Field, condition.Attribute = condition.Field, planv1.Condition_UNKNOWN
				r.note(at, FailsClosed, "a proxyless gRPC server cannot judge "+what+", "+outcome)
			}
		}
	}
	return true
}

// unjudgeable names what a condition is about, unless gRPC can judge that.
func unjudgeable(c *planv1.Condition, tokens []*planv1.TokenRule) string {
	// An expression could reach beyond the part of an identity, or the value of a header, that it is for.
	hasRegex := slices.ContainsFunc(c.Strings, func(m *planv1.StringMatch) bool { return m.Kind == planv1.StringMatch_REGEX })
	if slices.ContainsFunc(c.Strings, func(m *planv1.StringMatch) bool { return !testsStrings(m) }) {
		return "this kind of value"
	}
	switch c.Attribute {
	case planv1.Condition_PRINCIPAL, planv1.Condition_NAMESPACE, planv1.Condition_SOURCE_IP,
		planv1.Condition_DESTINATION_IP, planv1.Condition_DESTINATION_PORT, planv1.Condition_HOST, planv1.Condition_METHOD, planv1.Condition_PATH:
	case planv1.Condition_TRUST_DOMAIN:
		if hasRegex {
			return "a wildcard within a trust domain"
		}
	case planv1.Condition_SERVICE_ACCOUNT:
		if slices.ContainsFunc(c.Strings, func(m *planv1.StringMatch) bool { return m.Kind != planv1.StringMatch_EXACT }) {
			return "a wildcard in a service account"
		}
	case planv1.Condition_HEADER:
		name := strings.ToLower(c.Key)
		seen := isMetadata(name) || slices.Contains([]string{"host", ":authority", ":method", ":path"}, name)
		if !seen || isVouchedFor(name, tokens) || hasRegex {
			return fmt.Sprintf("the header %q", c.Key)
		}
	case planv1.Condition_CLAIM, planv1.Condition_REQUEST_PRINCIPAL:
		return "a token"
	case planv1.Condition_REMOTE_IP:
		return "the original client's address"
	case planv1.Condition_SNI:
		return "the SNI"
	default:
		return "this field"
	}
	return ""
}

// isVouchedFor reports whether a sidecar would keep callers from forging a header. gRPC does not.
func isVouchedFor(name string, tokens []*planv1.TokenRule) bool {
	return name == message.ClientCertHeader || strings.HasPrefix(name, message.InternalPrefix) || slices.ContainsFunc(tokens, func(rule *planv1.TokenRule) bool {
		return strings.EqualFold(rule.PayloadHeader, name) ||
			slices.ContainsFunc(rule.ClaimHeaders, func(h *planv1.ClaimHeader) bool { return strings.EqualFold(h.Header, name) })
	})
}
