package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/dashboard"
	"github.com/clewmesh/clew/internal/live/remote"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/printable"
)

const (
	// usualDashboardPort is that of clew up, where clew tap and clew top look for it.
	usualDashboardPort = 15080
	// usualStandalonePort is that of clew dashboard, which must not be taken for a mesh that runs here.
	usualStandalonePort = 15081
)

// dashboardPortFlag is the port of a command's dashboard. It has a usual one, so that links and open pages
// outlive a restart.
type dashboardPortFlag struct {
	name string
	port uint16
}

func (f *dashboardPortFlag) register(cmd *cobra.Command, name string, usual uint16) {
	f.name = name
	cmd.Flags().Uint16Var(&f.port, name, usual, "local `port` of the dashboard; 0 takes any free one, as does the default if it is taken")
}

func (f *dashboardPortFlag) start(cmd *cobra.Command, mesh files.Result, config dashboard.Config) (*dashboard.Dashboard, error) {
	board, err := dashboard.Start(f.port, mesh, config)
	if err != nil && !cmd.Flags().Changed(f.name) {
		board, err = dashboard.Start(0, mesh, config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on port %d of 127.0.0.1 for the dashboard: %w; choose another with --%s", f.port, err, f.name)
	}
	return board, nil
}

type dashboardFlags struct {
	meshFlags
	format formatFlag
	port   dashboardPortFlag
}

func dashboardCommand() *cobra.Command {
	var flags dashboardFlags
	cmd := &cobra.Command{
		Use:   "dashboard [-f PATH]",
		Short: "Serve a page that shows the mesh and its traffic",
		Long: `Serve a page that shows the mesh: who calls whom, each service's routes,
policies and findings, live requests, and why a request goes where it goes.
It listens on 127.0.0.1 only, and needs nothing else installed.

Without -f, the mesh is that of the cluster, and -n shows only the traffic of
one namespace. With -f there is no traffic; clew up serves the same page with it.`,
		Example: `  # The cluster's mesh
  clew dashboard

  # With permission to see the traffic of only one namespace
  clew dashboard -n shop

  # Files alone; saving one shows at once
  clew dashboard -f examples/shop`,
		Args:              noArguments("-f"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd)
	flags.port.register(cmd, "port", usualStandalonePort)
	return cmd
}

func (f *dashboardFlags) run(cmd *cobra.Command, _ []string) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cmd.SetContext(ctx)
	if len(f.Paths) > 0 {
		return f.showFiles(cmd)
	}
	switch err := f.showCluster(cmd); {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, errNoCluster):
		return usageError(cmd, fmt.Errorf("name the mesh's files with -f, since %w", err))
	default:
		return err
	}
}

func (f *dashboardFlags) showFiles(cmd *cobra.Command) error {
	input, _ := f.input(cmd) // it has paths
	inputs := local.NewFiles(input)
	read, err := inputs.Load()
	if err != nil {
		return err
	}
	board, err := f.port.start(cmd, read, dashboard.Config{Subject: strings.Join(f.Paths, ", ")})
	if err != nil {
		return err
	}
	defer board.Close()
	if err := f.announce(cmd, board, "It shows the files alone. For traffic, run them with clew up --traffic.\n"); err != nil {
		return err
	}
	for read, err := range inputs.Saves(cmd.Context()) {
		if err != nil {
			printError(cmd.ErrOrStderr(), err)
			board.Warn(err)
		} else {
			board.Show(read)
		}
	}
	return nil
}

func (f *dashboardFlags) showCluster(cmd *cobra.Command) error {
	cluster, installation, err := f.cluster.find(cmd.Context())
	if err != nil {
		return err
	}
	traffic, err := remote.New(cluster, installation)
	if err != nil {
		return err
	}
	shown := dashboard.Config{
		Subject: cluster.Config.Host, Traffic: traffic,
		ReadCluster: func(ctx context.Context) (config.Set, error) { return f.readFrom(ctx, cluster, installation) },
	}
	if kubeconfig, err := f.cluster.loader().RawConfig(); err == nil {
		shown.Subject = cmp.Or(f.cluster.overrides.CurrentContext, kubeconfig.CurrentContext, shown.Subject)
	}
	if cmd.Flags().Changed("namespace") {
		shown.Namespace = f.Namespace
	}
	objects, err := shown.ReadCluster(cmd.Context())
	if err != nil {
		return err
	}
	board, err := f.port.start(cmd, files.Result{Objects: objects}, shown)
	if err != nil {
		return err
	}
	defer board.Close()
	if err := f.announce(cmd, board, "It shows the cluster "+printable.Line(shown.Subject)+" with your permissions, to any program on this machine.\n"); err != nil {
		return err
	}
	<-cmd.Context().Done()
	return nil
}

func (f *dashboardFlags) announce(cmd *cobra.Command, board *dashboard.Dashboard, note string) error {
	if f.format.chosen == jsonFormat {
		return printJSON(cmd.OutOrStdout(), map[string]netip.AddrPort{"dashboard": board.Address()}, "")
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "Dashboard: %s\n%sCtrl-C stops it.\n", board.URL(), note)
	return err
}
