package diff

import (
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect/survey"
)

// unheeded returns a gap for each edit to what Clew does not act on. No answer can show what that was
// meant to do, or would do under Istio.
func (c *comparison) unheeded() (gaps []survey.Gap) {
	findings := slices.Concat(c.new.Findings(), slices.DeleteFunc(c.old.Findings(), func(f config.Finding) bool { return f.Reason != config.Unsupported }))
	slices.SortFunc(findings, config.CompareFindings)
	for _, f := range findings {
		switch _, edited := c.edits[f.Object]; {
		case !edited:
		case f.Reason == config.InvalidSpec:
			gaps = append(gaps, survey.Gap{Object: f.Object, Field: f.Field, Message: "it is invalid, so what this edit was meant to do is not shown"})
		case f.Reason == config.Unsupported && c.touches(f.Object, f.Field):
			gaps = append(gaps, survey.Gap{Object: f.Object, Field: f.Field, Message: "Clew does not act on this, so what its edit would do under Istio is not shown"})
		}
	}
	return slices.Compact(gaps)
}

// touches reports whether the edit of an object may concern a field.
func (c *comparison) touches(ref config.Ref, field config.Path) bool {
	before, after := c.old.Cluster().Given[ref], c.new.Cluster().Given[ref]
	if before == nil || after == nil {
		return true
	}
	steps := slices.Collect(field.Steps())
	overlaps := func(differing config.Path) bool {
		other := slices.Collect(differing.Steps())
		n := min(len(steps), len(other))
		return slices.Equal(steps[:n], other[:n])
	}
	fields, known := fieldsBetween(before, after)
	return !known || slices.ContainsFunc(fields, overlaps)
}
