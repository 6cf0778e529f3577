package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/live/remote"
)

// liveFlags choose a running mesh to watch: a cluster's, or that of clew up.
type liveFlags struct {
	installationFlags
	up        string
	namespace string
	format    formatFlag
}

func (f *liveFlags) register(cmd *cobra.Command) {
	f.installationFlags.register(cmd)
	f.format.register(cmd)
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "watch only the workloads of this `namespace`")
	cmd.Flags().StringVar(&f.up, "up", "", "watch a running clew up, and not a cluster; the `port` is that of its dashboard")
	cmd.Flags().Lookup("up").NoOptDefVal = strconv.Itoa(usualDashboardPort)
}

// checkArgs catches the port of --up where a space has made it an argument.
func (f *liveFlags) checkArgs(then cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if _, err := upAddress(arg); f.up != "" && err == nil {
				return fmt.Errorf("did you mean --up=%s?", arg)
			}
		}
		return then(cmd, args)
	}
}

// watch runs show until it returns or the user interrupts it, which is no failure.
func (f *liveFlags) watch(cmd *cobra.Command, show func(context.Context, live.Source) error) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	source, err := f.source(ctx, cmd)
	if err == nil {
		err = show(ctx, source)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *liveFlags) source(ctx context.Context, cmd *cobra.Command) (live.Source, error) {
	if f.up != "" {
		address, err := upAddress(f.up)
		if err != nil {
			return nil, usageError(cmd, err)
		}
		return newUpSource(address, "give the port of its dashboard, as in --up=PORT"), nil
	}
	switch cluster, installation, err := f.find(ctx); {
	case errors.Is(err, errNoCluster):
		address, _ := upAddress(strconv.Itoa(usualDashboardPort))
		return newUpSource(address, "and "+err.Error()), nil
	case err != nil:
		return nil, fmt.Errorf("%w; to watch a running clew up, add --up", err)
	default:
		return remote.New(cluster, installation)
	}
}
