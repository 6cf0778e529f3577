package suite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clewmesh/clew/internal/inspect"
)

// treatment is what the caller's proxy is expected to do besides routing.
type treatment struct {
	retries *retries
	// fault and headerEdits are in words, which are the same only for the same.
	fault, headerEdits string
}

// retries has nil for what is not looked at.
type retries struct {
	attempts int
	perTry   *time.Duration
	on       []string
}

func (r *retries) String() string {
	text := fmt.Sprint(r.attempts, " attempts")
	if r.on != nil {
		text += " on " + cmp.Or(strings.Join(slices.Compact(slices.Sorted(slices.Values(r.on))), ","), "nothing")
	}
	if r.perTry != nil {
		text += ", perTryTimeout " + describeTimeout(*r.perTry)
	}
	return text
}

// retriesOf returns an answer's in as much detail as the expected ones have.
func retriesOf(a *inspect.Answer, expected *retries) string {
	if a.Retries == nil {
		return "it is not forwarded as HTTP: " + fate(a)
	}
	actual := retries{attempts: int(a.Retries.Attempts)}
	if expected.on != nil {
		actual.on = a.Retries.On
	}
	if expected.perTry != nil {
		actual.perTry = new(a.Retries.PerTryTimeoutSeconds.Duration())
	}
	return actual.String()
}

// unrouted says why no HTTP route treats a request, or returns "". Nothing holds of such a one, not even none.
func unrouted(a *inspect.Answer) string {
	if a.Protocol != inspect.HTTP || a.Outcome == inspect.Passthrough || a.Outcome == inspect.Reject {
		return "no route treats it: " + fate(a)
	}
	return ""
}

func faultOf(a *inspect.Answer) string { return cmp.Or(unrouted(a), a.Fault.String(), none) }

// headerEditsOf returns the edits that every destination gets, or else says how they differ.
func headerEditsOf(a *inspect.Answer) string {
	var values, places []string
	for i, d := range a.Destinations {
		forOthers := func(e inspect.HeaderEdit) bool { return e.Destination != nil && *e.Destination != i }
		value := describeEdits(slices.DeleteFunc(slices.Clone(a.HeaderEdits), forOthers))
		values, places = append(values, value), append(places, value+" for "+exactDestination(d).String())
	}
	if len(slices.Compact(values)) > 1 {
		return strings.Join(places, "; ")
	}
	return cmp.Or(unrouted(a), describeEdits(a.HeaderEdits))
}

func describeEdits(edits []inspect.HeaderEdit) string {
	var parts []string
	for _, e := range edits {
		parts = append(parts, e.String())
	}
	slices.Sort(parts)
	return cmp.Or(strings.Join(slices.Compact(parts), ", "), none)
}
