// Package suggest finds what a mistyped name was meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the candidate that is nearest to typed, if any is near enough to be a slip.
func Closest(typed string, candidates []string) (string, bool) {
	best, limit := "", min(1+len(typed)/4, 3)+1
	for _, candidate := range candidates {
		if gap := len(candidate) - len(typed); gap >= limit || -gap >= limit {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(candidate)); distance < limit {
			best, limit = candidate, distance
		}
	}
	return best, best != ""
}

// Hint returns `; did you mean "x"?` to end a message with, or nothing.
func Hint(typed string, candidates []string) string {
	if best, ok := Closest(typed, candidates); ok {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}
