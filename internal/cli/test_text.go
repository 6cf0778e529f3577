package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/inspect/suite"
	"github.com/clewmesh/clew/internal/printable"
)

func describeTests(report *suite.Report, withCoverage bool) string {
	var text strings.Builder
	for _, result := range report.Results {
		if result.Failed > 0 {
			fmt.Fprintf(&text, "FAIL %s\n\n%s\n", printable.Line(fmt.Sprintf("%s (%s)", result.Name, result.At)), describeFailures(result))
		}
	}
	if withCoverage {
		text.WriteString(describeCoverage(report.Coverage))
	}
	tests, requests := counted(len(report.Results), "test"), counted(report.Requests(), "request")
	if failed := report.Failed(); failed > 0 {
		fmt.Fprintf(&text, "%d of %s failed (%s).\n", failed, tests, requests)
	} else {
		fmt.Fprintf(&text, "%s passed (%s).\n", tests, requests)
	}
	return text.String()
}

// describeFailures tells the story of the first. The others mostly have the same one.
func describeFailures(result suite.Result) string {
	var text strings.Builder
	line := func(indent int, words string) {
		text.WriteString(strings.TrimRight(strings.Repeat("  ", indent)+printable.Line(words), " ") + "\n")
	}
	for i, failure := range result.Failures {
		if i == 1 {
			line(0, "")
			line(1, fmt.Sprintf("%d of its %d requests fail. The others:", result.Failed, result.Requests))
		}
		if line(1+min(i, 1), describeQuestion(failure.Question)+"  from "+string(failure.Question.From)); i > 0 {
			for _, m := range failure.Mismatches {
				if !slices.Contains(result.Failures[0].Mismatches, m) {
					line(3, m.Key+": "+m.Actual)
				}
			}
			continue
		}
		for _, m := range failure.Mismatches {
			line(2, fmt.Sprintf("%s (%s)", m.Key, m.At))
			line(3, "expected: "+m.Expected)
			line(3, "actual:   "+m.Actual)
		}
		var story strings.Builder
		_ = printStory(&story, failure.Question, failure.Answer) // a Builder takes all
		for _, step := range strings.Split(strings.TrimSpace(story.String()), "\n")[1:] {
			line(2, step)
		}
	}
	if more := result.Failed - len(result.Failures); more > 0 {
		line(2, fmt.Sprintf("and %d more", more))
	}
	return text.String()
}

// describeQuestion names a request with the flags that explain takes.
func describeQuestion(q inspect.Question) string {
	text := q.URL
	if strings.HasPrefix(strings.ToLower(text), "http") {
		text = q.Method + " " + text
	}
	for _, field := range q.Header {
		text += " -H " + shellQuote(field.Name+": "+field.Value)
	}
	for _, claim := range q.Claims {
		text += " --claim " + shellQuote(claim)
	}
	if q.Client.IsValid() {
		text += " --client-ip " + q.Client.String()
	}
	return text
}

func describeCoverage(c suite.Coverage) string {
	var text strings.Builder
	if len(c.Unreached) > 0 {
		text.WriteString("No test reaches:\n")
	}
	for _, rule := range c.Unreached {
		name := rule.Field.InSpec()
		if rule.Name != "" {
			name += fmt.Sprintf(" %q", rule.Name)
		}
		fmt.Fprintf(&text, "  %s\n", printable.Line(strings.TrimPrefix(fmt.Sprintf("%s: %s of %s", rule.At, name, rule.Object), ": ")))
	}
	if len(c.Unreached) > 0 {
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "The tests reach %d of %s.\n", c.Rules-len(c.Unreached), counted(c.Rules, "rule"))
	return text.String()
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
