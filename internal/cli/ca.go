package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/rotation"
)

func caCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ca",
		Short:   "Show a cluster's certificate authority, or change its root",
		Example: "  clew ca status\n  clew ca rotate",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(caStatusCommand(), caRotateCommand())
	return cmd
}

type rotateFlags struct {
	installationFlags
	from               string
	skip               []string
	abort, dryRun, yes bool
	timeout            time.Duration
}

func caRotateCommand() *cobra.Command {
	var flags rotateFlags
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Change the root of trust, with no restart and no failed request",
		Long: `Change the root of trust in three stages: everybody trusts both roots, every
certificate is issued anew, and the old root is dropped. Each stage waits for
every proxy.

The state is kept in the cluster. If this command is interrupted the mesh goes on
working, and the same command goes on from there.`,
		Example: `  # A new root of Clew's own
  clew ca rotate

  # Your own CA: ca-cert.pem, ca-key.pem, root-cert.pem and cert-chain.pem
  clew ca rotate --from certs/2027`,
		Args:              noArguments("--from"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	set := cmd.Flags()
	set.StringVar(&flags.from, "from", "", "`folder` with the new CA's files, named as the keys of the Secret cacerts")
	set.StringArrayVar(&flags.skip, "skip", nil, "do not wait for this `namespace/pod`, whose traffic may then fail; * stands for any text (repeatable)")
	set.BoolVar(&flags.abort, "abort", false, "give up a rotation that is still at its first stage")
	set.BoolVar(&flags.dryRun, "dry-run", false, "check that a rotation can start, and change nothing")
	set.BoolVarP(&flags.yes, "skip-confirmation", "y", false, "do not ask before changing the cluster")
	set.DurationVar(&flags.timeout, "timeout", 10*time.Minute, "how long each wait may take")
	for _, other := range []string{"from", "skip", "dry-run"} {
		cmd.MarkFlagsMutuallyExclusive("abort", other)
	}
	complete(cmd, "from", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
	return cmd
}

// rotator reads the flags and the files before it goes near the cluster.
func (f *rotateFlags) rotator(cmd *cobra.Command) (_ *rotation.Rotator, err error) {
	if f.timeout <= 0 {
		return nil, usageError(cmd, errors.New("--timeout must be more than 0"))
	}
	patterns := make([]rotation.Pattern, len(f.skip))
	for i, text := range f.skip {
		if patterns[i], err = rotation.ParsePattern(text); err != nil {
			return nil, usageError(cmd, fmt.Errorf("--skip: %w", err))
		}
	}
	var successor *identity.CA
	if cmd.Flags().Changed("from") {
		if successor, err = rotation.ReadFolder(f.from); err != nil {
			return nil, err
		}
	}
	cluster, installation, err := f.find(cmd.Context())
	if err != nil {
		return nil, err
	}
	r := rotation.NewRotator(cluster, installation)
	r.New, r.Skip, r.Timeout, r.Progress = successor, patterns, f.timeout, func(line string) { sayf(cmd, "%s", line) }
	return r, nil
}

func (f *rotateFlags) run(cmd *cobra.Command, _ []string) error {
	rotator, err := f.rotator(cmd)
	if err != nil {
		return err
	}
	if f.abort {
		if err = rotator.Abort(cmd.Context()); err == nil {
			sayf(cmd, "The rotation is given up, and the old CA stays.")
		}
		return err
	}
	plan, err := rotator.Plan(cmd.Context())
	if errors.Is(err, rotation.ErrInUse) {
		sayf(cmd, "The CA in %s is in use already.", f.from)
		return nil
	} else if err != nil {
		return fmt.Errorf("%w\n%s", err, unchanged)
	}
	describeRotation(cmd, rotator, plan)
	if f.dryRun {
		return nil
	}
	return carryOut(cmd, f.yes, func(ctx context.Context) error {
		ca, err := rotator.Run(ctx)
		if err == nil {
			sayf(cmd, "The root is now %s, and the CA is in the Secret %s.", describeRoot(ca.Root()), plan.Target)
		}
		return err
	})
}

func describeRotation(cmd *cobra.Command, rotator *rotation.Rotator, plan rotation.Plan) {
	verb, successor := "Changing", describeRoot(plan.New.Root())
	if plan.Resumed {
		verb = "Resuming the change of"
	} else if plan.Target == kube.OwnCASecret {
		successor = "a new one of Clew's own"
	}
	sayf(cmd, "%s the root in namespace %s of %s", verb, rotator.Installation.Namespace, rotator.Cluster.Config.Host)
	sayf(cmd, "  from: %s", describeRoot(plan.OldRoots[0]))
	sayf(cmd, "  to:   %s", successor)
	if plan.New.Trusts(plan.OldRoots[0]) {
		warnf(cmd, "the new CA lists the old root among its own, so that stays trusted")
	}
}

func describeRoot(root *x509.Certificate) string {
	return fmt.Sprintf("%s (%s, until %s)", identity.FingerprintOf(root), root.Subject, root.NotAfter.Format(time.DateOnly))
}
