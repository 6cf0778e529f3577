package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/kube"
)

const unchanged = "Nothing in the cluster was changed"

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

// carryOut makes a change that has been described, once a user at a terminal has agreed to it.
func (f *installerFlags) carryOut(cmd *cobra.Command, change func(context.Context) error) error {
	if !f.yes && isInteractive(cmd) {
		fmt.Fprint(cmd.ErrOrStderr(), "Go on? [y/N] ")
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return errors.New("cancelled\n" + unchanged)
		}
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := change(ctx); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return fmt.Errorf("%w\nThe same command, run again, goes on from here", err)
	}
	return nil
}

func isInteractive(cmd *cobra.Command) bool {
	file, ok := cmd.InOrStdin().(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
