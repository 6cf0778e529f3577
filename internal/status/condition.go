// Package status tells users how their resources and their proxies fare: as conditions, as Events,
// and as the list that clew status prints.
package status

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/printable"
)

// ConditionType names a condition. One that is all well has its type as its reason.
type ConditionType string

// The conditions that Clew writes.
const (
	// Accepted is whether Clew acts on the resource.
	Accepted ConditionType = "Accepted"
	// ResolvedRefs is whether all that it names exists.
	ResolvedRefs ConditionType = "ResolvedRefs"
	// Programmed is whether every proxy that needs it has acknowledged it.
	Programmed ConditionType = "Programmed"
)

// The reasons that are not those of findings.
const (
	// NotAccepted is for a condition that means nothing while the resource is not accepted.
	NotAccepted config.Reason = "NotAccepted"
	// Pending is for a resource that some proxy has yet to acknowledge.
	Pending config.Reason = "Pending"
	// Rejected is for one that some proxy cannot act on.
	Rejected config.Reason = "Rejected"
)

// Kubernetes' limits for a condition.
const (
	maxReason  = 1024
	maxMessage = 32768
)

// separator stands between findings. A new line would break the layout of kubectl describe, and
// findings have semicolons of their own.
const separator = " | "

// condition is one as it is stored. Istio's schema lets the generation be a number or a string.
type condition struct {
	Type               ConditionType          `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Reason             config.Reason          `json:"reason"`
	Message            string                 `json:"message"`
	ObservedGeneration intstr.IntOrString     `json:"observedGeneration"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
}

func newCondition(of ConditionType, status metav1.ConditionStatus, reason config.Reason, message string) condition {
	return condition{Type: of, Status: status, Reason: config.Reason(printable.Cut(string(reason), maxReason)), Message: printable.Cut(message, maxMessage)}
}

func allWell(of ConditionType, message string) condition {
	return newCondition(of, metav1.ConditionTrue, config.Reason(of), message)
}

// fromFindings takes its reason from the first finding, and names the field of each.
func fromFindings(of ConditionType, status metav1.ConditionStatus, findings []config.Finding) condition {
	parts := make([]string, len(findings))
	for i, finding := range findings {
		if parts[i] = finding.Message; finding.Field != "" {
			parts[i] = string(finding.Field) + ": " + finding.Message
		}
	}
	return newCondition(of, status, findings[0].Reason, strings.Join(parts, separator))
}

// judge returns the conditions that follow from a resource's findings alone.
func judge(findings []config.Finding) (accepted, resolved condition) {
	var refusals, caveats, references []config.Finding
	for _, finding := range findings {
		switch wholeKind := finding.Reason == config.Unsupported && finding.Field == ""; {
		case finding.Severity == config.Error || wholeKind:
			refusals = append(refusals, finding)
		case finding.Reason.IsReference():
			references = append(references, finding)
		default:
			caveats = append(caveats, finding)
		}
	}
	if len(refusals) > 0 {
		return fromFindings(Accepted, metav1.ConditionFalse, refusals),
			newCondition(ResolvedRefs, metav1.ConditionUnknown, NotAccepted, "what it names is not looked up until it is accepted")
	}
	accepted, resolved = allWell(Accepted, "Clew acts on all of it"), allWell(ResolvedRefs, "all that it names exists")
	if len(caveats) > 0 {
		accepted = fromFindings(Accepted, metav1.ConditionTrue, caveats)
	}
	if len(references) > 0 {
		resolved = fromFindings(ResolvedRefs, metav1.ConditionFalse, references)
	}
	return accepted, resolved
}

// badness orders conditions. One that only follows from another counts for nothing.
func (c condition) badness() int {
	switch {
	case c.Reason == "" || c.Reason == config.Reason(c.Type) || c.Reason == NotAccepted:
		return 0
	case c.Status == metav1.ConditionTrue:
		return 1
	}
	return 2
}

// find returns a stored condition and its index, or -1. One that cannot be read is found by its type.
func find(stored []json.RawMessage, of ConditionType) (condition, int) {
	for i, text := range stored {
		var head struct{ Type ConditionType }
		if json.Unmarshal(text, &head) == nil && head.Type == of {
			var found condition
			if json.Unmarshal(text, &found) != nil {
				found = condition{}
			}
			return found, i
		}
	}
	return condition{}, -1
}

// isProgrammed reports whether the stored conditions say so of the given generation.
func isProgrammed(stored []json.RawMessage, generation int64) bool {
	c, _ := find(stored, Programmed)
	return c.Status == metav1.ConditionTrue && int64(c.ObservedGeneration.IntValue()) == generation
}

// merge returns the stored conditions with the wanted ones in their places, or nil if they are there
// already. It also returns those that are a change for the worse.
func merge(stored []json.RawMessage, wanted []condition, generation int64, now time.Time) (merged []json.RawMessage, worse []condition, err error) {
	merged = slices.Clone(stored)
	changed := false
	for _, next := range wanted {
		last, i := find(stored, next.Type)
		next.ObservedGeneration, next.LastTransitionTime = intstr.FromInt(int(generation)), metav1.NewTime(now)
		if next.Status == last.Status && !last.LastTransitionTime.IsZero() {
			next.LastTransitionTime = last.LastTransitionTime
		}
		if last.ObservedGeneration = intstr.FromInt(last.ObservedGeneration.IntValue()); next == last {
			continue
		}
		if next.badness() > 0 && next.badness() >= last.badness() && next.Reason != last.Reason {
			worse = append(worse, next)
		}
		text, err := json.Marshal(next)
		if err != nil {
			return nil, nil, err
		}
		if changed = true; i < 0 {
			merged = append(merged, text)
		} else {
			merged[i] = text
		}
	}
	if !changed {
		return nil, nil, nil
	}
	return merged, worse, nil
}
