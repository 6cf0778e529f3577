package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect/diff"
	"github.com/clewmesh/clew/internal/inspect/survey"
)

// shownPerGroup keeps a change to a whole mesh readable.
const shownPerGroup = 8

const (
	silentTitle = "Edits that change no answer"
	silentNote  = "They make up for each other, bind no workload here, or concern what an answer does not show, such as keys and the settings of connections."
	gapsTitle   = "The search was not exhaustive"
)

func kindTitle(kind diff.Kind) string {
	return map[diff.Kind]string{
		diff.NewlyAllowed: "Newly allowed", diff.NewlyRefused: "Newly refused", diff.Rerouted: "Routed differently", diff.Altered: "Treated differently",
	}[kind]
}

// changeGroup is the changes of one kind and cause, as far as they are shown.
type changeGroup struct {
	shown  []*diff.Change
	hidden int
}

func groupChanges(report *diff.Report, all bool) (groups []changeGroup) {
	changes := slices.Concat(report.Changes, report.Unpaired)
	slices.SortStableFunc(changes, diff.ByGroup)
	for i, change := range changes {
		if i == 0 || diff.ByGroup(change, changes[i-1]) != 0 {
			groups = append(groups, changeGroup{})
		}
		if g := &groups[len(groups)-1]; all || len(g.shown) < shownPerGroup {
			g.shown = append(g.shown, change)
		} else {
			g.hidden++
		}
	}
	return groups
}

func summarize(report *diff.Report) string {
	counts := map[diff.Kind]int{}
	for _, change := range slices.Concat(report.Changes, report.Unpaired) {
		counts[change.Kind]++
	}
	var parts []string
	for _, kind := range diff.Kinds() {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprint(counts[kind], " ", strings.ToLower(kindTitle(kind))))
		}
	}
	switch {
	case len(parts) > 0:
		return "Kinds of request that change: " + strings.Join(parts, ", ") + "." + pairHint(report.Unpaired)
	case len(report.Gaps) > 0:
		return "No request that was tried changes."
	}
	return "No request changes."
}

// pairHint is for a report in which one gateway goes and another comes.
func pairHint(unpaired []*diff.Change) string {
	gone := slices.IndexFunc(unpaired, func(c *diff.Change) bool { return c.New == nil })
	come := slices.IndexFunc(unpaired, func(c *diff.Change) bool { return c.Old == nil })
	if gone < 0 || come < 0 {
		return ""
	}
	return fmt.Sprintf(" If one gateway replaces the other, add --pair %s=%s.", unpaired[gone].From, unpaired[come].From)
}

func describeEdit(e diff.Edit) string {
	text := fmt.Sprintf("%s %s", e.Ref(), e.How)
	if e.Field != "" {
		text += " at " + e.Field.InSpec()
	}
	if e.At != "" {
		text += " (" + e.At + ")"
	}
	return text
}

func describeRequest(c *diff.Change) string {
	q := c.Question
	q.Method, q.URL = c.Method, strings.Replace(q.URL, config.ServiceSuffix, "", 1)
	if strings.Contains(q.URL, "://"+survey.UnknownHost) {
		return describeQuestion(q) + " (any other host)"
	}
	return describeQuestion(q)
}

func describeCallers(c *diff.Change) string {
	const named = 3
	if c.OldFrom != "" {
		return fmt.Sprintf("%s → %s", c.OldFrom, c.From)
	}
	var names []string
	for _, caller := range c.Callers {
		if names = append(names, string(caller)); len(names) == named-1 && len(c.Callers) > named {
			return fmt.Sprintf("%s and %d others", strings.Join(names, ", "), len(c.Callers)-len(names))
		}
	}
	return strings.Join(names, ", ")
}

// describeDifferences has a line for each, and one for all receivers that change alike.
func describeDifferences(differences []diff.Difference) (lines []string) {
	for i := 0; i < len(differences); i++ {
		d := differences[i]
		for ; i+1 < len(differences) && differences[i+1].Old == d.Old && differences[i+1].New == d.New && strings.HasPrefix(d.What, "at "); i++ {
			d.What += "," + strings.TrimPrefix(differences[i+1].What, "at")
		}
		lines = append(lines, strings.ReplaceAll(d.What+": "+d.Old+" → "+d.New, config.ServiceSuffix+":", ":"))
	}
	return lines
}

func describeGap(gap diff.Gap) string { return strings.TrimPrefix(gap.At+": "+gap.Message, ": ") }
