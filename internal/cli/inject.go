package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/inject/manifest"
	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/version"
)

type injectFlags struct {
	inputFlags
	installation                        installationFlags
	hub, tag                            string
	remove, nativeSidecars, fromCluster bool
	nodeAgent                           bool
}

func injectCommand() *cobra.Command {
	var f injectFlags
	cmd := &cobra.Command{
		Use:   "inject -f PATH",
		Short: "Add the sidecar to the workloads in manifests",
		Long: `Print manifests with the sidecar added to each workload that takes one. Comments,
the order of keys and other objects stay as they were written.

A sidecar of Istio's is replaced, and one of Clew's is brought up to date. No
cluster is needed, unless --from-cluster is given.

A pod's RuntimeClass says how its traffic is captured. It is looked for among the
files and then, with --from-cluster, in the cluster.`,
		Example: `  # Inject as the installed control plane would
  clew inject -f examples/shop --from-cluster | kubectl apply -f -

  # With no cluster at hand
  clew inject -f app.yaml --hub registry.example/mesh --tag 1.0

  # Take out Clew's sidecar, or Istio's
  clew inject -f injected.yaml --remove`,
		Args:              noArguments("-f"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.remove, "remove", false, "take the sidecar out, and restore what injecting changed")
	flags.StringVar(&f.hub, "hub", version.DefaultHub, "the `registry` and path that hold Clew's images")
	flags.StringVar(&f.tag, "tag", version.Get().Tag(), "the `tag` of the proxy's image")
	flags.BoolVar(&f.nativeSidecars, "native-sidecars", true, "make the sidecar an init container that keeps running; =false for Kubernetes before 1.29")
	flags.BoolVar(&f.nodeAgent, "node-agent", false, "leave capture to the node agent, which the cluster must have")
	flags.BoolVar(&f.fromCluster, "from-cluster", false, "take the image and all other settings from the installed control plane")
	f.installation.register(cmd)
	return cmd
}

func (f *injectFlags) run(cmd *cobra.Command, _ []string) error {
	input, err := f.input(cmd)
	if err != nil {
		return err
	}
	output, err := f.rewrite(cmd, input)
	if err != nil {
		return err
	}
	for _, note := range output.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(note.String()))
	}
	_, err = io.WriteString(cmd.OutOrStdout(), output.Text)
	return err
}

func (f *injectFlags) rewrite(cmd *cobra.Command, input files.Input) (manifest.Output, error) {
	if f.remove {
		return manifest.Remove(input)
	}
	injector, err := f.injector(cmd)
	if err != nil {
		return manifest.Output{}, err
	}
	injector.NativeSidecars = f.nativeSidecars
	return manifest.Inject(input, injector)
}

func (f *injectFlags) injector(cmd *cobra.Command) (inject.Injector, error) {
	settings := inject.DefaultSettings(f.installation.wanted, f.hub, f.tag)
	settings.NodeAgent = f.nodeAgent
	switch err := settings.Check(); {
	case err != nil:
		return inject.Injector{}, usageError(cmd, err)
	case !f.fromCluster:
		return inject.Injector{Settings: settings}, nil
	case cmd.Flags().Changed("node-agent"):
		return inject.Injector{}, usageError(cmd, errors.New("--from-cluster finds out whether there is a node agent, so it does not go with --node-agent"))
	case cmd.Flags().Changed("hub") || cmd.Flags().Changed("tag"):
		return inject.Injector{}, usageError(cmd, errors.New("--from-cluster takes the installed image, so it does not go with --hub or --tag"))
	}
	cluster, installation, err := f.installation.find(cmd.Context())
	if err != nil {
		return inject.Injector{}, err
	}
	injector, err := inject.Installed(cmd.Context(), cluster.CoreV1(), installation)
	injector.Surroundings = inject.Live(cmd.Context(), cluster)
	return injector, err
}
