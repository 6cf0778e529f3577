// Clew-proxy is what Clew runs in a pod: the sidecar or gateway, the step that captures traffic for it,
// and its lifecycle hooks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/clewmesh/clew/internal/ambient"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/governor"
	"github.com/clewmesh/clew/internal/sidecar"
	"github.com/clewmesh/clew/internal/spool"
	"github.com/clewmesh/clew/internal/version"
)

const usage = `Usage: clew-proxy COMMAND

  proxy sidecar         run as a sidecar
  proxy router          run as a gateway
  proxy node            run as the proxy of a node's ambient pods
  capture               send the pod's connections through its sidecar
  await-capture         wait until the node agent has done that
  wait [--timeout 2m]   wait until the proxy in this pod can serve
  drain                 have the proxy in this pod ask its callers to move on
  version               print the version

Settings come from the environment, which injection fills in.
`

const (
	defaultWait = 2 * time.Minute
	logBacklog  = 256 << 10
)

var errUsage = errors.New("usage")

func main() {
	switch err := run(context.Background(), os.Args[1:]); {
	case errors.Is(err, errUsage):
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "clew-proxy:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	switch command, args := args[0], args[1:]; {
	case command == "proxy" && len(args) > 0:
		return runProxy(ctx, sidecar.Role(args[0]), args[1:])
	case command == "wait":
		return runWait(ctx, args)
	case len(args) > 0:
		return errUsage
	case command == "capture":
		return runCapture()
	case command == "await-capture":
		return runAwaitCapture(ctx)
	case command == "drain":
		return sidecar.Drain(ctx)
	case command == "version":
		fmt.Println(version.Get().Version)
	case command == "help" || command == "--help" || command == "-h":
		fmt.Print(usage)
	default:
		return errUsage
	}
	return nil
}

func runProxy(ctx context.Context, role sidecar.Role, extra []string) error {
	if role != sidecar.Sidecar && role != sidecar.Gateway && role != sidecar.Node {
		return errUsage
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Signals stay caught to the very end, so that a second one cannot turn into an exit status.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		<-signals
		cancel()
	}()

	config, err := sidecar.ReadConfig(role, os.Getenv)
	if err != nil {
		return err
	}
	// It outlasts ctx, as the traffic does.
	go governor.Run(context.Background(), governor.Limits{Threads: config.Threads(runtime.GOMAXPROCS(0), os.DirFS("/sys/fs/cgroup")), KeepGOGC: os.Getenv("GOGC") != ""})
	// A reader of the logs that stalls, or goes away, must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)
	stderr := spool.New(os.Stderr, logBacklog)
	defer stderr.Sync()
	log := sidecar.NewLog(stderr, config.LogLevel)
	if len(extra) > 0 {
		// A manifest written for Istio may bring the flags of its agent.
		log.Warn("these arguments are not acted on", "arguments", extra)
	}
	if role == sidecar.Node {
		return ambient.Run(ctx, config, os.Getenv, log)
	}
	return sidecar.Run(ctx, config, log)
}

func runCapture() error {
	// It takes milliseconds, and a Job's podFailurePolicy looks at this container's exit status too.
	signal.Ignore(syscall.SIGTERM)
	settings, err := sidecar.ReadCapture(os.Getenv)
	if err != nil {
		return err
	}
	return capture.Apply(capture.Own, settings)
}

// runAwaitCapture fails when it is stopped, since success would let the next container start.
func runAwaitCapture(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	return capture.Await(ctx, func() {
		fmt.Println("This pod's traffic is not captured yet, so its containers are held back. They start as soon as the")
		fmt.Println("clew-node pod of this node has set up capture. If they do not, run clew doctor.")
	})
}

func runWait(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("wait", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	timeout := flags.Duration("timeout", defaultWait, "")
	if flags.Parse(args) != nil || flags.NArg() > 0 {
		return errUsage
	}
	return sidecar.Wait(ctx, *timeout)
}
