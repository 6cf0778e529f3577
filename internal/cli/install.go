package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/version"
)

type installFlags struct {
	installerFlags
	files, assignments []string
	takeGateways       bool
}

func installCommand() *cobra.Command {
	var flags installFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install Clew in a cluster",
		Long: `Install Clew in a cluster, or bring an installation in line with its settings.

Settings come from IstioOperator files and from --set. Nothing is changed until
all of them have been checked, and an install that was interrupted is finished
by running it again.`,
		Example: `  # The control plane and an ingress gateway, from images that make images has pushed
  clew install --set hub=registry.example/mesh --set tag=1.0

  # The mesh without sidecars
  clew install --set profile=ambient

  # From a file that was written for Istio, beside a running Istio
  clew install -f istio.yaml --revision clew --set profile=minimal

  # Print the manifests; this needs no cluster
  clew install --set profile=demo --dry-run`,
		RunE: flags.install,
	}
	flags.register(cmd)
	return cmd
}

func upgradeCommand() *cobra.Command {
	var flags installFlags
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Move an installation to this release, or change its settings",
		Long: `Move an installation to this release, or change its settings.

It keeps the settings that it was installed with, and --set changes them. With
-f, the files replace them. Images get this release's tag unless the settings
name one. Pods keep their sidecars until they are restarted.`,
		Example: `  # Keep every setting
  clew upgrade

  # Change one, and stop naming a tag
  clew upgrade --set meshConfig.outboundTrafficPolicy.mode=REGISTRY_ONLY --set tag=null`,
		RunE: flags.upgrade,
	}
	flags.register(cmd)
	return cmd
}

func (f *installFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "IstioOperator `file`, or - for standard input (repeatable; later ones win)")
	flags.StringArrayVar(&f.assignments, "set", nil, "a setting, as `path=value`, such as profile=demo (repeatable; wins over files)")
	flags.BoolVar(&f.takeGateways, "take-gateways", false, "move gateways from Clew's other revisions to this one")
	f.installerFlags.register(cmd, "print the manifests, and change nothing")
	complete(cmd, "filename", completeManifests)
	common := []string{"hub=", "tag="}
	for _, profile := range operator.Profiles() {
		common = append(common, "profile="+profile)
	}
	complete(cmd, "set", cobra.FixedCompletions(common, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return nil
		case strings.Contains(args[0], "="):
			return fmt.Errorf("%s takes no arguments; did you mean --set %s?", cmd.Name(), args[0])
		}
		return fmt.Errorf("%s takes no arguments; did you mean -f %s?", cmd.Name(), args[0])
	}
}

func (f *installFlags) request(cmd *cobra.Command) install.Request {
	return install.Request{Files: f.files, Stdin: cmd.InOrStdin(), Assignments: f.assignments, Revision: kube.Revision(f.revision), Release: version.Get()}
}

func (f *installFlags) install(cmd *cobra.Command, _ []string) error {
	m, err := f.request(cmd).Manifest()
	if err != nil {
		return err
	}
	return f.apply(cmd, m, false)
}

func (f *installFlags) upgrade(cmd *cobra.Command, _ []string) (err error) {
	var m *manifest.Manifest
	if len(f.files) > 0 {
		m, err = f.request(cmd).Manifest()
	} else if err = f.connect(cmd); err == nil {
		m, err = f.installer.Amend(cmd.Context(), f.request(cmd))
	}
	if err != nil {
		return err
	}
	return f.apply(cmd, m, true)
}

func (f *installFlags) apply(cmd *cobra.Command, m *manifest.Manifest, mustExist bool) error {
	for _, warning := range m.Warnings {
		warnf(cmd, "%s", warning)
	}
	if !f.dryRun {
		if err := f.connect(cmd); err != nil {
			return err
		}
	}
	m, err := f.fitToCluster(cmd, m)
	if err != nil {
		return err
	}
	if f.dryRun {
		return m.WriteYAML(cmd.OutOrStdout())
	}
	if mustExist {
		if _, err := f.installer.Find(cmd.Context(), m.Installation.Revision); err != nil {
			return err
		}
	}
	plan, err := f.installer.Plan(cmd.Context(), m, f.takeGateways)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, unchanged)
	}
	f.describe(cmd, plan)
	if err := carryOut(cmd, f.yes, func(ctx context.Context) error { return f.installer.Apply(ctx, plan) }); err != nil {
		return err
	}
	label := config.InjectionLabel + "=enabled"
	if revision := m.Installation.Revision; !revision.IsDefault() {
		label = kube.RevisionLabel + "=" + revision.String()
	}
	switch {
	case plan.Before != "":
		sayf(cmd, "Clew is up to date. Pods keep the sidecars that they have until they are restarted.")
	case plan.Ambient != nil:
		sayf(cmd, "Clew is installed. To add a namespace to the mesh, label it %s=%s; its pods need no restart.", bootstrap.DataplaneLabel, bootstrap.AmbientDataplane)
	default:
		sayf(cmd, "Clew is installed. To add a namespace to the mesh, label it %s and restart its pods.", label)
	}
	return nil
}

// fitToCluster returns the installation for the cluster's platform, on which only the node agent depends.
func (f *installFlags) fitToCluster(cmd *cobra.Command, m *manifest.Manifest) (*manifest.Manifest, error) {
	if m.Node == nil || m.Node.Platform != "" {
		return m, nil
	}
	if f.target == nil {
		sayf(cmd, "No cluster was asked for its platform. For GKE, k3s, k3d or MicroK8s, set values.global.platform.")
		return m, nil
	}
	detected, err := f.target.Platform(cmd.Context())
	if err != nil {
		return nil, fmt.Errorf("%w; name it with --set values.global.platform", err)
	}
	return m.On(detected)
}

func (f *installFlags) describe(cmd *cobra.Command, plan *install.Plan) {
	verb, image, tag := "Installing", plan.Image, "this release's tag"
	if plan.Before != "" {
		verb = "Updating"
	}
	if plan.Before != "" && plan.Before != image {
		image = plan.Before + " -> " + image
	}
	if plan.Pinned {
		tag = "the tag in the settings"
	}
	sayf(cmd, "%s revision %s in namespace %s of %s", verb, plan.Installation.Revision, plan.Installation.Namespace, f.target.Config.Host)
	sayf(cmd, "  image: %s (%s)", image, tag)
	if agent := plan.Node; agent != nil {
		sayf(cmd, "  node agent: in namespace %s, with %s and %s%s", agent.Namespace, agent.BinFolder, agent.ConfFolder, strings.TrimSuffix(", for "+string(agent.Platform), ", for "))
	}
	if plan.Ambient != nil {
		sayf(cmd, "  ambient mode: for pods and namespaces labelled istio.io/dataplane-mode=ambient")
	}
	for _, ref := range plan.Prune {
		sayf(cmd, "  to be removed: %s", ref)
	}
	for _, path := range plan.Dropped {
		warnf(cmd, "%s was set before, and goes back to its default", path)
	}
}
