package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/inspect"
)

// These put the parts of a treatment into words, and return "" for one that does nothing.

func duration(seconds inspect.Seconds) string {
	if seconds == 0 {
		return ""
	}
	return seconds.Duration().String()
}

func retries(r *inspect.Retries) string {
	if r == nil || r.Attempts == 0 && r.PerTryTimeoutSeconds == 0 {
		return ""
	}
	text := fmt.Sprintf("%d on %s", r.Attempts, strings.Join(slices.Compact(slices.Sorted(slices.Values(r.On))), ","))
	if r.PerTryTimeoutSeconds > 0 {
		text += ", " + duration(r.PerTryTimeoutSeconds) + " a try"
	}
	if r.BackoffSeconds > 0 {
		text += ", backoff " + duration(r.BackoffSeconds)
	}
	return text
}

func mirrors(all []inspect.Mirror) string {
	var parts []string
	for _, m := range all {
		parts = append(parts, portion(m.Percent, place(m.Host, m.Port, m.Subset), m.Missing))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func headerEdits(a *inspect.Answer) string {
	// Only among the edits of one header, for the same destinations, does the order count.
	type worded struct{ header, text string }
	var parts []worded
	for _, edit := range a.HeaderEdits {
		scope := ""
		if edit.Destination != nil && len(a.Destinations) > 1 {
			scope = " for " + share(a.Destinations[*edit.Destination])
		}
		parts = append(parts, worded{string(edit.Of) + " " + strings.ToLower(edit.Name) + scope, edit.String() + scope})
	}
	slices.SortStableFunc(parts, func(a, b worded) int { return cmp.Compare(a.header, b.header) })
	var texts []string
	for _, part := range parts {
		texts = append(texts, part.text)
	}
	return strings.Join(texts, ", ")
}
