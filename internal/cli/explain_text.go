package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"text/tabwriter"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/printable"
)

// printStory tells an answer to a person: the steps at the caller, those at each receiver, the result.
func printStory(out io.Writer, question inspect.Question, answer *inspect.Answer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	request := question.URL
	if strings.HasPrefix(request, "http") {
		request = question.Method + " " + request
	}
	fmt.Fprintf(w, "%s from %s\n", printable.Line(request), question.From)

	var at plan.WorkloadID
	for i, step := range answer.Steps {
		if i == 0 || step.Receiver != at {
			at = step.Receiver
			fmt.Fprintf(w, "\nAt %s:\n", cmp.Or(at, question.From))
		}
		fmt.Fprintf(w, "  %s\t%s\n", printable.Line(step.At), printable.Line(step.Text))
	}

	fmt.Fprintf(w, "\n%s\n", printable.Line(result(answer)))
	for _, d := range answer.Destinations {
		share := fmt.Sprintf("%4g%%  %s:%d", math.Round(d.Percent*100)/100, d.Host, d.Port)
		if d.Subset != "" {
			share += " subset " + d.Subset
		}
		for _, receiver := range receivers(d) {
			fmt.Fprintf(w, " %s\t%s\n", printable.Line(share), printable.Line(receiver))
			share = ""
		}
	}
	return w.Flush()
}

func result(a *inspect.Answer) string {
	switch a.Outcome {
	case inspect.Redirect:
		return fmt.Sprintf("Redirected with %s to %s", statusLine(a.Status), a.Location)
	case inspect.Respond:
		return "Answered by the proxy with " + statusLine(a.Status)
	case inspect.Passthrough:
		return "Passed through to the address that was dialled"
	case inspect.Reject:
		return "Refused: " + refusal(a.Status)
	case inspect.Forward:
	}
	manner := "as TCP"
	if a.Protocol == inspect.HTTP {
		manner = "host " + a.Authority + ", path " + a.Path
	}
	if a.TimeoutSeconds > 0 {
		manner += fmt.Sprint(", timeout ", a.TimeoutSeconds.Duration())
	}
	return "Forwarded (" + manner + ") to:"
}

func receivers(d inspect.Destination) (lines []string) {
	for _, r := range d.Workloads {
		security, verdict := "no mutual TLS", "allowed"
		if r.MTLS {
			security = "mutual TLS"
		}
		if !r.Allowed {
			verdict = "REFUSED: " + refusal(r.Status)
		}
		lines = append(lines, fmt.Sprintf("%s (%s): %s", r.Name, security, verdict))
	}
	switch lines = append(lines, d.Addresses...); {
	case d.Reason != "":
		return []string{"REFUSED: " + refusal(d.Status) + ", since " + d.Reason}
	case d.Missing:
		return []string{"no such destination: this share fails"}
	case len(lines) == 0:
		return []string{"no known workload"}
	}
	return lines
}

func refusal(status int) string {
	if status == 0 {
		return "the connection is closed"
	}
	return statusLine(status)
}

func statusLine(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}
