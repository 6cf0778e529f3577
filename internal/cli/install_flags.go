package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/kube"
)

// installerFlags are what install, upgrade and uninstall have in common.
type installerFlags struct {
	cluster     clusterFlags
	revision    string
	dryRun, yes bool
	timeout     time.Duration

	// installer and target are set by connect.
	installer *install.Installer
	target    *kube.Cluster
}

func (f *installerFlags) register(cmd *cobra.Command, dryRunUsage string) {
	flags := cmd.Flags()
	flags.StringVarP(&f.revision, "revision", "r", "", "`name` of the control plane, where several run side by side")
	flags.BoolVar(&f.dryRun, "dry-run", false, dryRunUsage)
	flags.BoolVarP(&f.yes, "skip-confirmation", "y", false, "do not ask before changing the cluster")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long to wait for each part")
	// istioctl's name for it.
	flags.DurationVar(&f.timeout, "readiness-timeout", f.timeout, "")
	flags.Lookup("readiness-timeout").Hidden = true
	f.cluster.register(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

func (f *installerFlags) connect(cmd *cobra.Command) error {
	if f.installer != nil {
		return nil
	}
	if f.timeout <= 0 {
		return usageError(cmd, errors.New("--timeout must be more than 0"))
	}
	cluster, err := f.cluster.connect(cmd.Context())
	if err != nil {
		return err
	}
	f.target = cluster
	f.installer, err = install.New(cluster.Config, install.Options{
		Timeout:  f.timeout,
		Progress: func(line string) { sayf(cmd, "%s", line) },
		Warn:     func(line string) { warnf(cmd, "%s", line) },
	})
	return err
}
