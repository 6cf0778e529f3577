package check

import (
	"regexp"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
)

// saysSo takes the names that people give to a policy which is meant to refuse everything.
var saysSo = regexp.MustCompile(`deny|nothing|none|block|lockdown|default`)

// checkShutOut tells of a policy that refuses everything. To allow nothing and then open up with other
// policies is the usual way, and gets no finding.
func (c *checker) checkShutOut(g guard) {
	ref, meant := g.object.Ref, saysSo.MatchString(g.object.Name)
	opens := func(p *planv1.Policy) bool { return allows(p) && len(p.Rules) > 0 }
	switch {
	case len(g.Rules) == 0 && g.Action == planv1.Policy_ALLOW:
		if i := slices.IndexFunc(g.posts, func(p *post) bool { return !slices.ContainsFunc(p.policies, opens) }); i >= 0 {
			c.report(place{ref, config.Spec}, problemf(config.DeniesEveryone, "with no rules it allows nothing, and no other policy lets anyone into %s", g.posts[i].name).
				mendf("add an ALLOW policy for its callers; rules: [{}] allows everyone").minorIf(meant || isForAll(g.object)))
		}
	case g.Action == planv1.Policy_DENY:
		for _, rule := range g.Rules {
			if !holds(rule, takesAnything) {
				continue
			}
			p := problemf(config.DeniesEveryone, "matches every request, so everyone is refused").
				mendf("give the rule a from or a to; to refuse by default, use an ALLOW policy with no rules").minorIf(meant)
			for _, enforcer := range g.posts {
				if i := slices.IndexFunc(enforcer.policies, opens); i >= 0 {
					p.message, p.severity = p.message+", even those whom an ALLOW policy names", config.Warning
					p = p.see(placeOf(enforcer.policies[i].Origin).related("a DENY wins over this"))
					break
				}
			}
			c.report(placeOf(rule.Origin), p)
		}
	}
}

// takesAnything reports whether a condition holds of every request.
func takesAnything(c *planv1.Condition) bool {
	alwaysThere := c.Attribute == planv1.Condition_PATH || c.Attribute == planv1.Condition_METHOD || c.Attribute == planv1.Condition_HOST
	return alwaysThere && !c.Negated && slices.ContainsFunc(c.Strings, func(m *planv1.StringMatch) bool {
		return m.Kind == planv1.StringMatch_PRESENT || c.Attribute == planv1.Condition_PATH && m.Kind == planv1.StringMatch_PREFIX && m.Value == "/"
	})
}

// checkClosedPorts tells of rules that ask for what a port cannot show: HTTP on TCP, or an identity without mutual TLS.
func (c *checker) checkClosedPorts(p *post, ports []*planv1.InboundPort) {
	for _, port := range ports {
		isTCP := port.Protocol == planv1.Protocol_PROTOCOL_TCP || port.Protocol == planv1.Protocol_PROTOCOL_TLS
		if isTCP {
			c.checkDenialsOnTCP(p, port.Number)
		}
		if isTCP || port.Mode == planv1.InboundPort_DISABLE {
			c.checkAdmissions(p, port, isTCP)
		}
	}
}

// mayHoldOn judges only conditions on the port.
func mayHoldOn(port uint32) func(*planv1.Condition) bool {
	return func(c *planv1.Condition) bool {
		return c.Attribute != planv1.Condition_DESTINATION_PORT || slices.Contains(c.Ports, port) != c.Negated
	}
}

func (c *checker) checkDenialsOnTCP(p *post, port uint32) {
	for _, policy := range p.policies {
		for _, rule := range policy.Rules {
			dropped := findCondition(rule, needsHTTP)
			if !isEnforced(policy) || policy.Action != planv1.Policy_DENY || dropped == nil || !holds(rule, mayHoldOn(port)) {
				continue
			}
			reason, whom := config.Ineffective, "every connection of the callers that it names"
			if holds(rule, func(c *planv1.Condition) bool {
				return needsHTTP(c) || c.Attribute == planv1.Condition_DESTINATION_PORT && mayHoldOn(port)(c)
			}) {
				reason, whom = config.DeniesEveryone, "every connection"
			}
			c.report(place{placeOf(rule.Origin).object, config.Path(dropped.Field)},
				problemf(reason, "port %d of %s is not HTTP, so the rule holds there without this field and refuses %s", port, p.name, whom).
					mendf("limit the rule to the HTTP ports with operation.ports"))
		}
	}
}

// checkAdmissions tells of a port that no ALLOW rule can open, though one is meant to.
func (c *checker) checkAdmissions(p *post, port *planv1.InboundPort, isTCP bool) {
	var where place
	var why problem
	needsIdentity := func(c *planv1.Condition) bool {
		return port.Mode == planv1.InboundPort_DISABLE && readsCertificate(c) && !c.Negated
	}
	for _, policy := range p.policies {
		for _, rule := range policy.Rules {
			if !allows(policy) || !holds(rule, mayHoldOn(port.Number)) {
				continue
			}
			where.object = placeOf(rule.Origin).object
			if field := findCondition(rule, needsHTTP); isTCP && field != nil {
				where.field = config.Path(field.Field)
				why = problemf(config.DeniesEveryone, "port %d of %s is not HTTP, so this rule is dropped there, and no other lets anyone in", port.Number, p.name).
					mendf("add a rule for that port with no HTTP fields")
			} else if !holds(rule, func(c *planv1.Condition) bool { return !needsIdentity(c) }) {
				where.field = config.Path(findCondition(rule, needsIdentity).Field)
				why = problemf(config.DeniesEveryone, "mutual TLS is disabled on port %d of %s, so no caller has an identity, and no other rule lets anyone in", port.Number, p.name).
					mendf("turn mutual TLS on, or add a rule for that port").see(placeOf(port.ModeOrigin).related("it is disabled here"))
			} else {
				return
			}
		}
	}
	if why.reason != "" {
		c.report(where, why)
	}
}

// isForAll reports whether a policy binds its whole namespace, or the whole mesh.
func isForAll(policy *config.AuthorizationPolicy) bool {
	return policy.Spec.Selector == nil && policy.Spec.TargetRef == nil && len(policy.Spec.TargetRefs) == 0
}
