package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/rotation"
	"github.com/clewmesh/clew/internal/status"
)

type caStatusFlags struct {
	installationFlags
	format formatFlag
}

func caStatusCommand() *cobra.Command {
	var flags caStatusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the CA, its roots, any rotation, and what each proxy holds",
		Long: `Show the CA that the control plane uses, its chain and roots, any rotation with
what holds it up, and what each proxy holds.

The exit status is 1 if the control plane refuses a CA or a root that it was given.`,
		Example:           "  clew ca status\n  clew ca status -o json",
		Args:              noArguments(""),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd)
	return cmd
}

func (f *caStatusFlags) run(cmd *cobra.Command, _ []string) error {
	cluster, installation, err := f.find(cmd.Context())
	if err != nil {
		return err
	}
	report, err := rotation.NewRotator(cluster, installation).Report(cmd.Context())
	if err != nil {
		return err
	}
	if f.format.chosen == jsonFormat {
		err = printJSON(cmd.OutOrStdout(), report, "  ")
	} else {
		err = printCA(cmd.OutOrStdout(), report, time.Now())
	}
	if err == nil && len(report.Refusals()) > 0 {
		return errAnswerIsNo
	}
	return err
}

var caSources = map[string]string{
	kube.PluggedCASecret: "your own",
	kube.OwnCASecret:     "the cluster's own",
	kube.RotationSecret:  "that of a rotation",
	kube.LastCASecret:    "the last good one",
}

func printCA(out io.Writer, report rotation.Report, now time.Time) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = printable.Line(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	ca := report.CA
	row("CA:", caSources[ca.Secret]+", in the Secret "+ca.Secret)
	for _, signer := range ca.Signers {
		row("Signer:", signer.Name+", for workloads")
	}
	for _, refusal := range report.Refusals() {
		row("Refused:", refusal)
	}
	if ca.Stage == "" {
		row("Rotation:", "none")
	} else {
		row("Rotation:", fmt.Sprintf("to %s, at stage %s; clew ca rotate moves it on", ca.Successor, rotation.Stage(ca.Stage)))
	}
	for _, holdup := range report.WaitingFor {
		row("Waiting:", holdup.String())
	}

	certificates := func(use string, all []status.Certificate) {
		for _, c := range all {
			row(string(c.Fingerprint), use, c.Expiry.Format(time.DateOnly)+", "+timeLeft(c.Expiry, now), c.Subject)
		}
	}
	fmt.Fprintln(w, "\nCERTIFICATE\tUSE\tEXPIRY\tSUBJECT")
	certificates("signs", ca.Chain[:1])
	certificates("chain", ca.Chain[1:max(1, len(ca.Chain)-1)])
	certificates("root", ca.Roots)
	certificates("root in caCertificates", ca.MeshRoots)
	for _, signer := range ca.Signers {
		certificates("root of "+signer.Name, signer.Roots)
	}

	fmt.Fprintln(w, "\nREPLICA\tREVISION\tSIGNS WITH\tSTAGE")
	for _, replica := range report.Replicas {
		if replica.CA == nil {
			row(replica.Name, replica.Revision.String(), "(earlier release)", "")
		} else {
			row(replica.Name, replica.Revision.String(), string(replica.CA.Chain[0].Fingerprint), replica.CA.Stage)
		}
	}
	for _, name := range report.SilentReplicas {
		row(name, "", "(no answer)", "")
	}

	if len(report.Proxies) > 0 {
		fmt.Fprintln(w, "\nPOD\tSTATE\tCERTIFICATE\tROOT\tTRUSTS")
	}
	for _, proxy := range report.Proxies {
		var trusted []string
		for _, root := range proxy.Trusted {
			trusted = append(trusted, string(root))
		}
		row(string(proxy.Name), string(proxy.State), timeLeft(proxy.Expiry, now), string(proxy.Root), strings.Join(trusted, " "))
	}
	return w.Flush()
}

// timeLeft returns "" for the zero time.
func timeLeft(expiry, now time.Time) string {
	switch {
	case expiry.IsZero():
		return ""
	case expiry.After(now):
		return duration.HumanDuration(expiry.Sub(now)) + " left"
	default:
		return "EXPIRED"
	}
}
