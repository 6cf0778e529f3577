package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/kube"
)

type uninstallFlags struct {
	installerFlags
	namespace string
	purge     bool
}

func uninstallCommand() *cobra.Command {
	var flags uninstallFlags
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Clew from a cluster",
		Long: `Remove one revision of Clew from a cluster: its webhook, control plane and gateways.

Your Istio resources, their CRDs, the CA and the namespace stay, so that a later
install carries on where this one left off. --purge removes them too.`,
		Example: `  clew uninstall
  clew uninstall --revision canary
  clew uninstall --purge --dry-run`,
		Args: noArguments(""),
		RunE: flags.uninstall,
	}
	cmd.Flags().BoolVar(&flags.purge, "purge", false, "also remove the CA, and the namespaces and CRDs that Clew made, with all that is in them")
	cmd.Flags().StringVarP(&flags.namespace, "namespace", "n", config.SystemNamespace, "`namespace` of the CA, for a --purge after the revision is gone")
	flags.register(cmd, "list what would be removed, and change nothing")
	return cmd
}

func (f *uninstallFlags) uninstall(cmd *cobra.Command, _ []string) error {
	if f.purge && !f.yes && !f.dryRun && !isInteractive(cmd) {
		return errors.New("--purge cannot be undone, and there is no terminal to ask at; add -y")
	}
	if err := f.connect(cmd); err != nil {
		return err
	}
	removal, err := f.installer.PlanRemoval(cmd.Context(), kube.Installation{Namespace: f.namespace, Revision: kube.Revision(f.revision)}, f.purge)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, unchanged)
	}
	if f.purge && removal.Neighbour != "" {
		warnf(cmd, "the CA, the CRDs and the namespace stay, since %s needs them", removal.Neighbour)
	}
	for _, namespace := range removal.Spared {
		warnf(cmd, "namespace %s stays, since pods that are not Clew's run in it", namespace)
	}
	switch {
	case removal.IsEmpty():
		sayf(cmd, "There is nothing of revision %s to remove.", removal.Installation.Revision)
	case f.dryRun:
		for _, ref := range slices.Concat(removal.Owned, removal.Roots, removal.Purged) {
			fmt.Fprintln(cmd.OutOrStdout(), ref)
		}
	default:
		f.describe(cmd, removal)
		if err := carryOut(cmd, f.yes, func(ctx context.Context) error { return f.installer.Remove(ctx, removal) }); err != nil {
			return err
		}
		sayf(cmd, "Revision %s is uninstalled.", removal.Installation.Revision)
		if !f.purge && removal.Neighbour == "" {
			sayf(cmd, "Your Istio resources, their CRDs, the CA and the namespace stay; clew uninstall --purge removes them.")
		}
	}
	reportSidecars(cmd, removal.Sidecars)
	return nil
}

func (f *uninstallFlags) describe(cmd *cobra.Command, removal *install.Removal) {
	sayf(cmd, "Uninstalling revision %s from namespace %s of %s", removal.Installation.Revision, removal.Installation.Namespace, f.target.Config.Host)
	if count := len(removal.Sidecars); count > 0 {
		sayf(cmd, "  pods that it serves: %d", count)
	}
	if removal.AmbientPods > 0 {
		sayf(cmd, "  ambient pods, which go on in plain text and under no policy: %d", removal.AmbientPods)
	}
	for _, ref := range removal.Purged {
		sayf(cmd, "  to be purged, with all that it holds: %s", ref)
	}
}

func reportSidecars(cmd *cobra.Command, pods []string) {
	if len(pods) == 0 {
		return
	}
	const most = 20
	warnf(cmd, "these pods still run a proxy of this revision, which without it can renew neither its plan nor its certificate; restart them:")
	for _, pod := range pods[:min(len(pods), most)] {
		sayf(cmd, "  %s", pod)
	}
	if len(pods) > most {
		sayf(cmd, "  and %d more", len(pods)-most)
	}
}
