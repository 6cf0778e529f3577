package cli

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/status"
)

type statusFlags struct {
	installationFlags
	format    formatFlag
	namespace string
}

func statusCommand() *cobra.Command {
	var flags statusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List a cluster's proxies: version, sync state, certificate expiry and what their pods reserve",
		Example: `  clew status
  clew status -n shop -o json`,
		Args:              noArguments("-n"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd)
	cmd.Flags().StringVarP(&flags.namespace, "namespace", "n", "", "list only the proxies of this `namespace`")
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command, _ []string) error {
	cluster, installation, err := f.find(cmd.Context())
	if err != nil {
		return err
	}
	listing, err := status.Fetch(cmd.Context(), cluster, installation, f.namespace)
	if err != nil {
		return err
	}
	for _, revision := range listing.SilentRevisions {
		fmt.Fprintf(cmd.ErrOrStderr(), "The control plane of the revision %s does not answer, so its proxies are missing.\n", printable.Line(revision.String()))
	}
	if err := listing.AddReservations(cmd.Context(), cluster.CoreV1(), f.namespace); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "What the pods reserve is missing:", printable.Line(err.Error()))
	}
	switch {
	case f.format.chosen == jsonFormat:
		return printJSON(cmd.OutOrStdout(), listing, "  ")
	case len(listing.Proxies) == 0:
		fmt.Fprintf(cmd.ErrOrStderr(), "No pod in %s has a proxy. Label a namespace istio-injection=enabled, and restart its pods.\n", cmp.Or(f.namespace, "the cluster"))
		return nil
	}
	return printProxies(cmd.OutOrStdout(), listing.Proxies, time.Now())
}

func printProxies(out io.Writer, proxies []status.Proxy, now time.Time) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "POD\tROLE\tSTATE\tVERSION\tCERTIFICATE\tCONTROL PLANE\tCPU (APP+SIDECAR+OVERHEAD)\tMEMORY")
	for _, p := range proxies {
		certificate := cmp.Or(timeLeft(p.CertificateExpiry, now), "-")
		cpu, memory := "-", "-"
		if p.Reserves != nil {
			cpu, memory = p.Reserves.CPU.String(), p.Reserves.Memory.String()
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", p.Name, p.Role, p.State, printable.Line(cmp.Or(p.Version, "-")), certificate, cmp.Or(p.Replica, "-"), cpu, memory)
	}
	for _, p := range proxies {
		if p.Message != "" {
			fmt.Fprintf(w, "\n%s: %s\n", p.Name, printable.Line(p.Message))
		}
	}
	return w.Flush()
}
