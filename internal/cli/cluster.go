package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// clusterFlags are kubectl's flags for choosing a cluster and a user. -n is left to each command.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	flags, names := cmd.Flags(), clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.LongName = ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	known := flagNames(flags)
	clientcmd.BindOverrideFlags(&f.overrides, flags, names)
	// There are twenty, which would bury a command's own.
	for name := range flagNames(flags) {
		flags.Lookup(name).Hidden = !known[name] && name != clientcmd.FlagContext
	}
	flags.Lookup(clientcmd.FlagContext).Usage = "the kubeconfig's `context` to use; kubectl's other flags, such as --as, work too"
	flags.StringVar(&f.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "the kubeconfig `file`, in place of $KUBECONFIG and ~/.kube/config")
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// errNoCluster is for a machine with no kubeconfig at all.
var errNoCluster = errors.New("no cluster is configured: there is no --kubeconfig, $KUBECONFIG or ~/.kube/config")

func (f *clusterFlags) connect(ctx context.Context) (*kube.Cluster, error) {
	config, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return kube.Connect(ctx, config)
}

// installationFlags choose a cluster, and a control plane in it.
type installationFlags struct {
	clusterFlags
	wanted kube.Installation
}

func (f *installationFlags) register(cmd *cobra.Command) {
	f.clusterFlags.register(cmd)
	cmd.Flags().StringVarP(&f.wanted.Namespace, "istio-namespace", "i", config.SystemNamespace, "the control plane's `namespace`")
	cmd.Flags().StringVar((*string)(&f.wanted.Revision), "revision", "", "the control plane's `revision`, if there are several")
}

func (f *installationFlags) find(ctx context.Context) (*kube.Cluster, kube.Installation, error) {
	cluster, err := f.connect(ctx)
	if err != nil {
		return nil, f.wanted, err
	}
	installation, err := cluster.Find(ctx, f.wanted)
	return cluster, installation, err
}
