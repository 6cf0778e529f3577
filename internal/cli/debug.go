package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/debug"
	"github.com/clewmesh/clew/internal/printable"
)

type debugFlags struct {
	clusterFlags
	debug.Request
	timeout time.Duration
	quiet   bool
}

func debugCommand() *cobra.Command {
	var f debugFlags
	cmd := &cobra.Command{
		Use:   "debug POD [-- COMMAND [ARG]...]",
		Short: "Open a shell in a pod, or run a command there, with the app's place in the mesh",
		Long: `Open a shell in a pod, or run a command there, with the app's place in the mesh.

It adds an ephemeral container from the debug image, whose traffic passes the
proxy as the app's does. The container ends with the command, and stays listed
in the pod. The exit status is the command's, or 2 if it could not be run.`,
		Example: `  # Open a shell
  clew debug -n shop web-f94689cb5-t8gcm

  # Send a request as the app would
  clew debug shop/web-f94689cb5-t8gcm -- wget -qO- http://reviews:9080/`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.Pod.Namespace, "namespace", "n", "", "the pod's `namespace`, if not the kubeconfig's")
	flags.StringVar(&f.Image, "image", "", "an `image` with a shell, in place of the installation's clew-debug")
	flags.StringVar(&f.Target, "target", "", "a `container` whose processes to see")
	flags.StringVar(&f.ControlNamespace, "istio-namespace", config.SystemNamespace, "the control plane's `namespace`, whose settings name the image for an ambient pod")
	flags.DurationVar(&f.timeout, "timeout", 2*time.Minute, "how long to wait for the container to start")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print only what the command does")
	// Hands that know kubectl type -it. Input and a terminal are passed on without.
	for name, letter := range map[string]string{"stdin": "i", "tty": "t"} {
		flags.BoolP(name, letter, false, "")
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

// readPod takes NAME, pod/NAME, or NAMESPACE/NAME as clew status prints it.
func (f *debugFlags) readPod(text string) error {
	namespace, name, qualified := strings.Cut(strings.TrimPrefix(text, "pod/"), "/")
	switch {
	case namespace == "" || qualified && (name == "" || strings.Contains(name, "/")):
		return fmt.Errorf("%q is not a pod's NAME or NAMESPACE/NAME", text)
	case !qualified:
		f.Pod.Name = namespace
	case f.Pod.Namespace != "" && f.Pod.Namespace != namespace:
		return fmt.Errorf("%q is not a pod's name in the namespace %s", text, f.Pod.Namespace)
	default:
		f.Pod.Namespace, f.Pod.Name = namespace, name
	}
	return nil
}

func (f *debugFlags) run(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash >= 0 || len(args) != 1) {
		return usageError(cmd, errors.New("name one pod, and put -- before a command"))
	}
	if err := f.readPod(args[0]); err != nil {
		return usageError(cmd, err)
	}
	ctx := cmd.Context()
	cluster, err := f.connect(ctx)
	if err != nil {
		return err
	}
	if f.Pod.Namespace == "" {
		if f.Pod.Namespace, _, err = f.loader().Namespace(); err != nil {
			return fmt.Errorf("reading the kubeconfig: %w", err)
		}
	}
	container, err := debug.Prepare(ctx, cluster, f.Request)
	if err != nil {
		return err
	}
	if !f.quiet {
		fmt.Fprintf(cmd.ErrOrStderr(), "Adding the container %s to %s, from %s.\n", container.Spec.Name, f.Pod, printable.Line(container.Spec.Image))
		if container.InGateway {
			fmt.Fprintln(cmd.ErrOrStderr(), "This is a gateway, which captures nothing: only what you send to its own ports passes the proxy.")
		}
	}
	if err := container.Start(ctx, f.timeout); err != nil {
		return err
	}
	status, err := container.Run(ctx, args[1:], debug.Streams{In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()})
	if status != 0 {
		return exitStatus(status)
	}
	return err
}
