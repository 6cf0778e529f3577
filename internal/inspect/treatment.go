package inspect

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// Treatment is what the caller's proxy does with a request besides choosing where it goes.
type Treatment struct {
	Retries     *Retries     `json:"retries,omitempty"`
	Fault       *Fault       `json:"fault,omitempty"`
	Mirrors     []Mirror     `json:"mirrors,omitempty"`
	HeaderEdits []HeaderEdit `json:"headerEdits,omitempty"`
	// CORS has the headers that give the request's origin permission.
	CORS      map[string]string `json:"cors,omitempty"`
	RateLimit *RateLimit        `json:"rateLimit,omitempty"`
}

// Retries is the policy that applies, which may be the mesh's default.
type Retries struct {
	Attempts             uint32   `json:"attempts"`
	On                   []string `json:"on"`
	PerTryTimeoutSeconds Seconds  `json:"perTryTimeoutSeconds"`
	BackoffSeconds       Seconds  `json:"backoffSeconds,omitempty"`
}

// Fault is what is injected. The rest of an answer is for the requests that are not aborted.
type Fault struct {
	DelaySeconds Seconds `json:"delaySeconds,omitempty"`
	DelayPercent float64 `json:"delayPercent,omitempty"`
	AbortStatus  uint32  `json:"abortStatus,omitempty"`
	// AbortGRPCStatus is nil unless the fault gives one.
	AbortGRPCStatus *uint32 `json:"abortGrpcStatus,omitempty"`
	AbortPercent    float64 `json:"abortPercent,omitempty"`
}

// String is the same only for faults that do the same. It is empty for one that does nothing, or for nil.
func (f *Fault) String() string {
	var parts []string
	if f = cmp.Or(f, new(Fault)); f.DelayPercent > 0 {
		parts = append(parts, fmt.Sprintf("%.6g%% delayed by %s", f.DelayPercent, f.DelaySeconds.Duration()))
	}
	if f.AbortGRPCStatus != nil {
		parts = append(parts, fmt.Sprintf("%.6g%% aborted with gRPC status %d", f.AbortPercent, *f.AbortGRPCStatus))
	} else if f.AbortPercent > 0 {
		parts = append(parts, fmt.Sprintf("%.6g%% aborted with %d", f.AbortPercent, f.AbortStatus))
	}
	return strings.Join(parts, ", ")
}

// AbortsAll reports whether it leaves no request for the rest of an answer to be about. It takes nil too.
func (f *Fault) AbortsAll() bool { return f != nil && f.AbortPercent >= 100 }

// Mirror is a destination that gets copies.
type Mirror struct {
	Host    string  `json:"host"`
	Port    uint32  `json:"port"`
	Subset  string  `json:"subset"`
	Percent float64 `json:"percent"`
	// Missing is set where there is no such host, port or subset.
	Missing bool `json:"missing,omitempty"`
}

// HeaderEdit is one change to the request or the response.
type HeaderEdit struct {
	Of     Message `json:"of"`
	Action Action  `json:"action"`
	Name   string  `json:"name"`
	Value  string  `json:"value,omitempty"`
	// Destination is an index into the answer's, for an edit that is not for all.
	Destination *int `json:"destination,omitempty"`
}

// Message is one of the two that an edit may be of.
type Message string

// The messages.
const (
	Request  Message = "request"
	Response Message = "response"
)

// Action is what an edit does to a header.
type Action string

// The actions, in the order in which they are carried out.
const (
	Remove Action = "remove"
	Set    Action = "set"
	Add    Action = "add"
)

// String is the same only for edits that do the same, to whichever destination.
func (e HeaderEdit) String() string {
	text := fmt.Sprintf("%s %s header %s", e.Action, e.Of, strings.ToLower(e.Name))
	if e.Action != Remove {
		text += fmt.Sprintf(" %q", e.Value)
	}
	return text
}

// RateLimit is the rule's.
type RateLimit struct {
	Requests      uint32  `json:"requests"`
	PeriodSeconds Seconds `json:"periodSeconds"`
	Burst         uint32  `json:"burst"`
	// By is "caller", "header:NAME", or empty for one bucket.
	By string `json:"by,omitempty"`
}

func percent(share uint32) float64 { return 100 * float64(share) / plan.Million }

// treat writes a decision's treatment into the answer. Only what somebody has configured is a step.
func (q *inquiry) treat(engine *decide.Engine, d *decide.Decision) {
	if engine.IsGateway() {
		q.noteRateLimit(engine.Workload().RateLimit)
	}
	q.answer.RateLimit = q.noteRateLimit(d.RateLimit())
	q.noteFault(d.Fault())
	for _, field := range d.Permission() {
		if q.answer.CORS == nil {
			q.answer.CORS = map[string]string{}
		}
		q.answer.CORS[field.Name] = field.Value
	}
	rule := d.HTTPRule()
	q.noteEdits(rule.GetOrigin(), nil, rule.GetRequestHeaders(), rule.GetResponseHeaders())
	if d.Outcome != decide.Forward {
		return
	}
	for i, target := range d.Targets {
		q.noteEdits(target.Origin, &i, target.RequestHeaders, target.ResponseHeaders)
	}
	for _, target := range d.Mirrors {
		q.answer.Mirrors = append(q.answer.Mirrors, Mirror{target.Host, target.Port, target.Subset, percent(target.Weight), target.Cluster == nil})
		if target.Cluster != nil {
			q.trace.Add(target.Origin, "%g%% of requests are copied to %s, and those responses dropped",
				percent(target.Weight), strings.TrimSuffix(fmt.Sprintf("%s:%d subset %s", target.Host, target.Port, target.Subset), " subset "))
		}
	}
	q.noteRetries(engine.RetryOf(decide.Leaving, d))
}

func (q *inquiry) noteRetries(policy decide.Retry) {
	retries := &Retries{
		Attempts: policy.GetAttempts(), On: []string{},
		PerTryTimeoutSeconds: SecondsOf(policy.GetPerTryTimeout().AsDuration()), BackoffSeconds: SecondsOf(policy.GetBackoff().AsDuration()),
	}
	for _, condition := range policy.GetOn() {
		retries.On = append(retries.On, plan.RetryConditionName(condition))
	}
	for _, status := range policy.GetStatuses() {
		retries.On = append(retries.On, strconv.Itoa(int(status)))
	}
	q.answer.Retries = retries
	text := fmt.Sprintf("it is retried up to %d times, on %s", retries.Attempts, strings.Join(retries.On, ", "))
	if retries.Attempts == 0 {
		text = "it is never retried"
	} else if limit := policy.PerTryTimeout; limit != nil {
		text += fmt.Sprintf("; each try has %s to begin its response", limit.AsDuration())
	}
	if policy.GetOrigin() != nil {
		q.trace.Add(policy.Origin, "%s", text)
	}
}

func (q *inquiry) noteFault(fault *planv1.Fault) {
	if fault == nil {
		return
	}
	out := &Fault{DelayPercent: percent(fault.DelayShare), AbortPercent: percent(fault.AbortShare)}
	if q.answer.Fault = out; fault.DelayShare > 0 {
		out.DelaySeconds = SecondsOf(fault.Delay.AsDuration())
		q.trace.Add(fault.Origin, "a fault delays %g%% of requests by %s, which the timeout does not count", out.DelayPercent, fault.Delay.AsDuration())
	}
	switch code, isGRPC := fault.Abort.(*planv1.Fault_GrpcStatus); {
	case fault.AbortShare == 0:
	case isGRPC:
		out.AbortGRPCStatus = &code.GrpcStatus
		q.trace.Add(fault.Origin, "a fault aborts %g%% of requests with the gRPC status %d, and those are not retried", out.AbortPercent, code.GrpcStatus)
	default:
		out.AbortStatus = fault.GetHttpStatus()
		q.trace.Add(fault.Origin, "a fault aborts %g%% of requests with %d, and those are not retried", out.AbortPercent, out.AbortStatus)
	}
}

// noteRateLimit returns nil for nil.
func (q *inquiry) noteRateLimit(limit *planv1.RateLimit) *RateLimit {
	if limit == nil {
		return nil
	}
	out, whose := &RateLimit{Requests: limit.Requests, PeriodSeconds: SecondsOf(limit.Period.AsDuration()), Burst: limit.Burst}, ""
	if header := limit.GetByHeader(); header != "" {
		out.By, whose = "header:"+header, " for each value of "+header
	} else if limit.GetByCaller() {
		out.By, whose = "caller", " for each caller"
	}
	period := map[time.Duration]string{time.Second: "a second", time.Minute: "a minute", time.Hour: "an hour"}[limit.Period.AsDuration()]
	q.trace.Add(limit.Origin, "each proxy lets through %d requests %s%s, %d at once, and answers the rest with 429", limit.Requests, period, whose, limit.Burst)
	return out
}

func (q *inquiry) noteEdits(at *planv1.Origin, destination *int, request, response *planv1.HeaderEdits) {
	for i, edits := range []*planv1.HeaderEdits{request, response} {
		note := func(action Action, name, value string) {
			edit := HeaderEdit{[]Message{Request, Response}[i], action, name, value, destination}
			q.answer.HeaderEdits = append(q.answer.HeaderEdits, edit)
			if action == Remove {
				q.trace.Add(at, "the %s loses the header %s", edit.Of, name)
			} else {
				q.trace.Add(at, "the %s gets the header %s: %s", edit.Of, name, value)
			}
		}
		for _, name := range edits.GetRemove() {
			note(Remove, name, "")
		}
		for _, field := range edits.GetSet() {
			note(Set, field.Name, field.Value)
		}
		for _, field := range edits.GetAdd() {
			note(Add, field.Name, field.Value)
		}
	}
}
