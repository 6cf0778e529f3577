package decide

import (
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Clearance is what judging a request or a connection has to tell, beside its verdict.
type Clearance struct {
	// Provider names the outside authorizer that has a say. Several are joined by commas.
	Provider string
	// Reason says why a token or an authorizer led to a refusal, or why an authorizer was passed over.
	Reason string
	// Audit is the first AUDIT rule that matches, if any does.
	Audit  *planv1.Origin
	DryRun DryRun
}

// DryRun is what the dry-run policies would do, if they were the only ones.
type DryRun struct {
	Result DryRunResult
	// Rule is the one that would decide or, for the lack of a match, an ALLOW policy. It may be nil.
	Rule *planv1.Origin
}

// DryRunResult is empty where no dry-run policy applies.
type DryRunResult string

// The results.
const (
	WouldAdmit  DryRunResult = "admit"
	WouldRefuse DryRunResult = "refuse"
	// WouldRefer is for a CUSTOM policy, whose authorizer a dry run does not ask.
	WouldRefer DryRunResult = "refer"
)

// Remarks returns what AUDIT and dry-run policies have to say, in words for a log, or "".
func (c *Clearance) Remarks() string {
	var remarks []string
	name := func(rule *planv1.Origin) string { return strings.TrimSpace(Resource(rule) + " " + Field(rule)) }
	if c.Audit != nil {
		remarks = append(remarks, "audited by "+name(c.Audit))
	}
	if run := c.DryRun; run.Rule != nil {
		remarks = append(remarks, "dry run: "+name(run.Rule)+" would "+string(run.Result)+" it")
	} else if run.Result != "" {
		remarks = append(remarks, "dry run: no policy would refuse it")
	}
	return strings.Join(remarks, "; ")
}

// observe runs the policies that change no verdict.
func (e *Engine) observe(facts evidence, trace *Trace) (c Clearance) {
	set := &e.own.policies
	if _, c.Audit = set.audit.firstMatch(facts, nil); c.Audit != nil && trace != nil {
		trace.Add(c.Audit, "%s of %s matches and is logged, but AUDIT and dry runs change no verdict", Field(c.Audit), Resource(c.Audit))
	}
	if set.dryRun.empty() {
		return c
	}
	c.DryRun = set.dryRun.rehearse(facts)
	if rule := c.DryRun.Rule; rule != nil && trace != nil {
		trace.Add(rule, "%s would %s it, which is logged, but AUDIT and dry runs change no verdict", Resource(rule), c.DryRun.Result)
	}
	return c
}

func (a *actions) rehearse(facts evidence) DryRun {
	if _, rule := a.deny.firstMatch(facts, nil); rule != nil {
		return DryRun{WouldRefuse, rule}
	}
	_, admitting := a.allow.firstMatch(facts, nil)
	if admitting == nil && len(a.allow.all) > 0 {
		return DryRun{WouldRefuse, a.allow.all[0].Origin}
	}
	if _, rule := a.custom.firstMatch(facts, nil); rule != nil {
		return DryRun{WouldRefer, rule}
	}
	return DryRun{WouldAdmit, admitting}
}
