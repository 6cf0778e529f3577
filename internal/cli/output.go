package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/printable"
)

// outputFormat is the value of -o.
type outputFormat string

const (
	textFormat     outputFormat = "text"
	jsonFormat     outputFormat = "json"
	markdownFormat outputFormat = "markdown"
)

// formatFlag is -o.
type formatFlag struct {
	chosen  outputFormat
	choices []string
}

// register offers text, which is the default, JSON, and any others.
func (f *formatFlag) register(cmd *cobra.Command, others ...outputFormat) {
	f.chosen = textFormat
	for _, format := range append([]outputFormat{textFormat, jsonFormat}, others...) {
		f.choices = append(f.choices, string(format))
	}
	cmd.Flags().VarP(f, "output", "o", "`format` of the output: "+f.inWords())
	complete(cmd, "output", cobra.FixedCompletions(f.choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *formatFlag) inWords() string {
	last := len(f.choices) - 1
	return strings.Join(f.choices[:last], ", ") + " or " + f.choices[last]
}

func (f *formatFlag) String() string { return string(f.chosen) }

func (*formatFlag) Type() string { return "format" }

func (f *formatFlag) Set(value string) error {
	if f.chosen = outputFormat(value); !slices.Contains(f.choices, value) {
		return errors.New("must be " + f.inWords())
	}
	return nil
}

func printJSON[T any](w io.Writer, value T, indent string) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

func printFinding(w io.Writer, objects config.Set, finding config.Finding) {
	fmt.Fprintln(w, printable.Line(objects.Describe(finding)))
}

func printError(w io.Writer, err error) {
	fmt.Fprintln(w, "clew:", printable.Lines(strings.TrimSpace(strings.ReplaceAll(err.Error(), "\t", "  "))))
}

// printInvalid tells of the objects that are left out or fail closed, which may be why an answer is as it is.
func printInvalid(cmd *cobra.Command, objects config.Set, findings ...[]config.Finding) {
	for _, finding := range slices.Concat(findings...) {
		if finding.Severity == config.Error {
			printFinding(cmd.ErrOrStderr(), objects, finding)
		}
	}
}

// sayf prints a line on standard error. Much of what it is given comes from the cluster.
func sayf(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(fmt.Sprintf(format, args...)))
}

func warnf(cmd *cobra.Command, format string, args ...any) { sayf(cmd, "warning: "+format, args...) }
