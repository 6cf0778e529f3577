package cli

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/dashboard"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/plan"
)

type upFlags struct {
	inputFlags
	format      formatFlag
	port        int
	run, attach []string
	traffic     bool
	dashboard   dashboardPortFlag
}

func upCommand() *cobra.Command {
	var flags upFlags
	cmd := &cobra.Command{
		Use:   "up -f PATH",
		Short: "Run the mesh of some files on this machine",
		Long: `Run the mesh of some files on this machine: every workload behind its own
sidecar, with mutual TLS, on 127.0.0.1 only. Saving a file applies it. A
dashboard shows its traffic.

A workload is the command that --run or its annotation clew/run names, the
server that --attach names, or else a stand-in that echoes each request.
A command listens on $PORT, and calls out through $HTTP_PROXY.`,
		Example: `  # Every workload is a stand-in
  clew up -f examples/shop

  # With sample requests, to have something to see on the dashboard
  clew up -f examples/shop --traffic

  # Run real code as one of them
  clew up -f examples/shop --run shop/web='python3 -m http.server -b 127.0.0.1 $PORT'

  # Use a server that is running already, and print addresses for a script
  clew up -f examples/shop --attach shop/payments=127.0.0.1:3000 --port 0 -o json`,
		Args:              noArguments("-f"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.up,
	}
	flags.register(cmd)
	flags.format.register(cmd)
	cmd.Flags().IntVar(&flags.port, "port", 8080, "local `port` of the ingress gateway's first server; 0 takes any free one")
	cmd.Flags().StringArrayVar(&flags.run, "run", nil, "run a shell command as a workload: `NS/NAME=COMMAND` (repeatable)")
	cmd.Flags().StringArrayVar(&flags.attach, "attach", nil, "use a running server as a workload: `NS/NAME=HOST:PORT` (repeatable)")
	cmd.Flags().BoolVar(&flags.traffic, "traffic", false, "send sample GET requests among the workloads, and never outside")
	flags.dashboard.register(cmd, "dashboard-port", usualDashboardPort)
	complete(cmd, "run", flags.completeWorkloads("="))
	complete(cmd, "attach", flags.completeWorkloads("="))
	return cmd
}

func (f *upFlags) options() (local.Options, error) {
	options := local.Options{Port: uint16(f.port), MakeSecrets: true, Traffic: f.traffic, Run: map[plan.WorkloadID]string{}, Attach: map[plan.WorkloadID]string{}}
	if int(options.Port) != f.port {
		return options, fmt.Errorf("--port %d is not between 0 and 65535", f.port)
	}
	for _, text := range f.run {
		name, command, _ := strings.Cut(text, "=")
		if name == "" || strings.TrimSpace(command) == "" {
			return options, fmt.Errorf("--run %q must be of the form NS/NAME=COMMAND", text)
		}
		options.Run[f.workloadID(name)] = command
	}
	for _, text := range f.attach {
		name, address, _ := strings.Cut(text, "=")
		_, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); name == "" || err != nil || number == 0 {
			return options, fmt.Errorf("--attach %q must be of the form NS/NAME=HOST:PORT", text)
		}
		options.Attach[f.workloadID(name)] = address
	}
	if len(options.Run)+len(options.Attach) < len(f.run)+len(f.attach) {
		return options, errors.New("a workload is named twice in --run or --attach")
	}
	return options, nil
}

func (f *upFlags) up(cmd *cobra.Command, _ []string) error {
	input, err := f.input(cmd)
	if err != nil {
		return err
	}
	options, err := f.options()
	if err != nil {
		return usageError(cmd, err)
	}
	inputs := local.NewFiles(input)
	read, err := inputs.Load()
	if err != nil {
		return err
	}
	// A reader of the log that goes away must not kill the mesh, and leave its commands running.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	stderr := &lockedWriter{Writer: cmd.ErrOrStderr()}
	options.Log = stderr
	mesh, err := local.Start(ctx, read, options)
	if ctx.Err() != nil && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer mesh.Close()
	board, err := f.dashboard.start(cmd, mesh.InForce(), dashboard.Config{Subject: strings.Join(f.Paths, ", "), Traffic: mesh.Live(), Sampled: f.traffic})
	if err != nil {
		return err
	}
	defer board.Close()

	shown := mesh.Addresses()
	if f.format.chosen == jsonFormat {
		err = printJSON(cmd.OutOrStdout(), upAddresses{shown, board.Address()}, "")
	} else {
		err = f.printWelcome(cmd.OutOrStdout(), mesh, board)
	}
	if err != nil {
		return err
	}
	mesh.Follow(ctx, inputs, func(problem error) {
		board.Show(mesh.InForce())
		board.Warn(problem)
		if now := mesh.Addresses(); !reflect.DeepEqual(now, shown) {
			shown = now
			fmt.Fprint(stderr, addressTable(shown))
		}
	})
	return nil
}

// upAddresses is the line of -o json.
type upAddresses struct {
	local.Addresses
	Dashboard netip.AddrPort `json:"dashboard"`
}

// lockedWriter lets the mesh's log and the command share a stream.
type lockedWriter struct {
	io.Writer
	mu sync.Mutex
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(p)
}
