package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/clewmesh/clew/internal/doctor"
	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/version"
)

type doctorFlags struct {
	installationFlags
	format             formatFlag
	files, assignments []string
	namespace          string
	all                bool
	timeout            time.Duration
}

func doctorCommand() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong in a cluster, before or after installing, and how to mend it",
		Long: `Find what keeps Clew from being installed in a cluster or from working there, and
print the commands that mend it. It changes nothing.

The exit status is 1 if a check failed, and otherwise 2 if one could not be made.`,
		Example: `  # Before installing, with the settings that clew install will get
  clew doctor --set components.cni.enabled=true

  # Afterwards
  clew doctor
  clew doctor -n shop -o json`,
		Args:              noArguments(""),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd)
	cmd.Flags().StringArrayVarP(&flags.files, "filename", "f", nil, "before installing: an IstioOperator `file`, as for clew install (repeatable)")
	cmd.Flags().StringArrayVar(&flags.assignments, "set", nil, "before installing: a setting, as `path=value` (repeatable)")
	cmd.Flags().StringVarP(&flags.namespace, "namespace", "n", "", "look only at the pods of this `namespace`")
	cmd.Flags().BoolVar(&flags.all, "all", false, "print every finding, not only the first ten of each check")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", time.Minute, "how long the checks may take")
	complete(cmd, "filename", completeManifests)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, _ []string) error {
	if f.timeout <= 0 {
		return usageError(cmd, errors.New("--timeout must be more than 0"))
	}
	cluster, err := f.connect(cmd.Context())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	report, err := doctor.Examine(ctx, cluster, f.options(cmd))
	if err != nil {
		return err
	}
	if report.Installed && len(f.files)+len(f.assignments) > 0 {
		warnf(cmd, "Clew is installed, so its stored settings are checked, and not those of -f and --set")
	}
	if f.format.chosen == jsonFormat {
		err = printJSON(cmd.OutOrStdout(), report, "  ")
	} else {
		err = printReport(cmd.OutOrStdout(), report, textTo(cmd.OutOrStdout()).Color)
	}
	switch {
	case err == nil && report.Result == doctor.Failed:
		return errAnswerIsNo
	case err == nil && report.Result == doctor.Unknown:
		return errors.New("some checks could not be made")
	}
	return err
}

func (f *doctorFlags) options(cmd *cobra.Command) doctor.Options {
	options := doctor.Options{
		Wanted: f.wanted, Namespace: f.namespace, All: f.all, Context: f.overrides.CurrentContext,
		Request: install.Request{Files: f.files, Stdin: cmd.InOrStdin(), Assignments: f.assignments, Revision: f.wanted.Revision, Release: version.Get()},
	}
	if config, err := f.loader().RawConfig(); err == nil && options.Context == "" {
		options.Context = config.CurrentContext
	}
	// A command that is pasted must reach the same cluster. Credentials are not for printing.
	for _, name := range []string{clientcmd.RecommendedConfigPathFlag, clientcmd.FlagContext, clientcmd.FlagClusterName, clientcmd.FlagAuthInfoName, clientcmd.FlagAPIServer} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			options.ClusterFlags = append(options.ClusterFlags, "--"+name+"="+flag.Value.String())
		}
	}
	return options
}
