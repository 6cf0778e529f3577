package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/replica"
	"github.com/clewmesh/clew/internal/signer"
	"github.com/clewmesh/clew/internal/version"
)

type controlFlags struct {
	clusterFlags
	revision string
	lifetime time.Duration
	level    slog.Level
}

func controlCommand() *cobra.Command {
	var flags controlFlags
	cmd := &cobra.Command{
		Use:   "control",
		Short: "Run the control plane; clew install sets this up",
		Long: `Run one replica of the control plane. It is meant for the pods that clew install
creates, and takes their name and namespace from POD_NAME and POD_NAMESPACE.`,
		Example:           "  clew control --revision canary --log-level debug",
		Args:              noArguments(""),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&flags.revision, "revision", string(kube.DefaultRevision), "the `revision` that this control plane is")
	cmd.Flags().DurationVar(&flags.lifetime, "certificate-lifetime", 24*time.Hour, "how long a workload's certificate lasts")
	cmd.Flags().TextVar(&flags.level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	return cmd
}

func (f *controlFlags) run(cmd *cobra.Command, _ []string) error {
	name := os.Getenv(bootstrap.PodNameVariable)
	if name == "" {
		return usageError(cmd, errors.New(bootstrap.PodNameVariable+" is not set: this command runs in a cluster, and clew up on a laptop"))
	}
	if f.lifetime < time.Minute {
		return usageError(cmd, errors.New("--certificate-lifetime must be at least 1m"))
	}
	outside, err := signer.ReadSettings(os.Getenv)
	if err != nil {
		return err
	}
	deploys, err := kube.DeploysGateways(os.Getenv(kube.DeployVariable))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: f.level}))
	klog.SetSlogLogger(log)
	cluster, err := f.connect(ctx)
	if err != nil {
		return err
	}
	log.Info("starting", "version", version.Get().Version, "kubernetes", cluster.Version.GitVersion)
	return replica.Run(ctx, replica.Config{
		Cluster: cluster, Name: name, CertificateLifetime: f.lifetime, Signer: outside, DeployGateways: deploys, Log: log,
		Installation: kube.Installation{Namespace: cmp.Or(os.Getenv(bootstrap.PodNamespaceVariable), config.SystemNamespace), Revision: kube.Revision(f.revision)},
	})
}
