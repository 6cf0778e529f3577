package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/check"
	"github.com/clewmesh/clew/internal/check/render"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/version"
)

const (
	sarifFormat  outputFormat = "sarif"
	githubFormat outputFormat = "github"
)

type checkFlags struct {
	meshFlags
	format   formatFlag
	failOn   string
	suppress []string
}

// thresholds are the values of --fail-on.
var thresholds = []string{string(config.Error), string(config.Warning), string(config.Info), "never"}

func checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check [-f PATH]",
		Short: "Find what is wrong with a configuration, or unlikely to be meant",
		Long: `Find what is wrong with a configuration, or unlikely to be meant.
Without -f, it is that of the cluster: all of it, or the namespace of -n.

The exit status is 1 if there is an error, and 2 if some input cannot be read;
the rest is checked all the same. To accept a finding, name its reason in the
object's annotation clew/suppress.`,
		Example: `  # Check a folder
  clew check -f examples/shop

  # Check a chart, and take warnings as seriously as errors
  helm template shop ./chart | clew check -f - --fail-on warning

  # Annotate a pull request from GitHub Actions
  clew check -f deploy -o github`,
		Args:              noArguments("-f"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd, sarifFormat, githubFormat)
	cmd.Flags().StringVar(&flags.failOn, "fail-on", string(config.Error), "the least `severity` that makes the exit status 1: error, warning, info or never")
	cmd.Flags().StringSliceVar(&flags.suppress, "suppress", nil, "`reasons` to leave out for every object, such as HostNotFound")
	complete(cmd, "fail-on", cobra.FixedCompletions(thresholds, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *checkFlags) filter(cmd *cobra.Command) (check.Filter, error) {
	filter := check.Filter{Suppressed: check.Reasons{}}
	if !slices.Contains(thresholds, f.failOn) {
		return filter, fmt.Errorf("--fail-on must be error, warning, info or never, not %q", f.failOn)
	}
	for _, reason := range f.suppress {
		if errs := filter.Suppressed.Add(reason); len(errs) > 0 {
			return filter, fmt.Errorf("--suppress: %w", errs[0])
		}
	}
	if len(f.Paths) == 0 && cmd.Flags().Changed("namespace") {
		filter.Namespace = f.Namespace
	}
	return filter, nil
}

func (f *checkFlags) run(cmd *cobra.Command, _ []string) error {
	filter, err := f.filter(cmd)
	if err != nil {
		return usageError(cmd, err)
	}
	mesh, read, unreadable := f.load(cmd)
	if unreadable != nil {
		if len(f.Paths) == 0 {
			return unreadable
		}
		mesh = inspect.New(read.Objects)
	}
	findings, err := check.Run(mesh)
	if err != nil {
		return err
	}
	report := check.NewReport(read.Objects, slices.Concat(read.Findings, findings), filter)
	report.Unreadable = files.Failures(unreadable)
	switch err := f.print(cmd, report); {
	case err != nil:
		return err
	case unreadable != nil:
		return errors.New("some of the input could not be read, and was not checked")
	case report.Reaches(config.Severity(f.failOn)):
		return errAnswerIsNo
	}
	return nil
}

func (f *checkFlags) print(cmd *cobra.Command, report check.Report) error {
	out := cmd.OutOrStdout()
	if f.format.chosen == githubFormat {
		return render.GitHub(out, report)
	}
	textTo(cmd.ErrOrStderr()).Unreadable(report)
	switch {
	case f.format.chosen == jsonFormat:
		return printJSON(out, render.NewJSON(report), "  ")
	case f.format.chosen == sarifFormat:
		return printJSON(out, render.NewSARIF(report, version.Get().Version), "  ")
	case report.Objects == 0 && len(report.Unreadable) > 0:
		return nil
	}
	return textTo(out).Findings(report)
}
