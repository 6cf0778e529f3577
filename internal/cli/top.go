package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/printable"
)

// topOrders give the figure by which rows are sorted, the largest first. Ties stay in the order of their names.
var topOrders = map[string]func(live.Figures) float64{
	"name":    func(live.Figures) float64 { return 0 },
	"rate":    func(f live.Figures) float64 { return f.PerSecond },
	"errors":  func(f live.Figures) float64 { return f.Errors },
	"latency": func(f live.Figures) float64 { return f.P99 },
}

type topFlags struct {
	liveFlags
	flows    bool
	order    string
	duration time.Duration
}

func topCommand() *cobra.Command {
	var flags topFlags
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the rate, errors and latency of each service",
		Long: `Show the rate, errors and latency of each service. On a terminal the table
follows the last 15 seconds. Otherwise, or with --for, it is printed once.

It watches the cluster or, with --up or where no cluster is configured, a
running clew up.`,
		Example: `  clew top -n shop

  # Who calls whom in the mesh of clew up, the worst first
  clew top --up --flows --sort errors

  # Measure for ten seconds, for a script
  clew top --for 10s -o json`,
		Args:              flags.checkArgs(noArguments("-n")),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.flows, "flows", false, "have a row for each caller and receiver, and not for each service")
	cmd.Flags().StringVar(&flags.order, "sort", "rate", "the `column` to sort by: rate, errors, latency or name")
	cmd.Flags().DurationVar(&flags.duration, "for", 3*time.Second, "measure for this `time`, up to 15s, and print once")
	complete(cmd, "sort", cobra.FixedCompletions(slices.Sorted(maps.Keys(topOrders)), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *topFlags) run(cmd *cobra.Command, _ []string) error {
	switch {
	case topOrders[f.order] == nil:
		return usageError(cmd, fmt.Errorf("--sort %q is not rate, errors, latency or name", f.order))
	case f.duration < time.Second || f.duration > live.Window:
		return usageError(cmd, fmt.Errorf("--for %s is not between 1s and %s", f.duration, live.Window))
	}
	out := cmd.OutOrStdout()
	screen := terminalOf(out)
	if f.format.chosen == jsonFormat || cmd.Flags().Changed("for") {
		screen = nil
	}
	return f.watch(cmd, func(ctx context.Context, source live.Source) error {
		drawn := 0
		for snapshot, err := range source.Flows(ctx, f.namespace) {
			switch {
			case err != nil:
				return err
			case screen != nil:
				drawn = redraw(screen, drawn, f.heading(snapshot)+"\n\n"+f.table(snapshot))
			case snapshot.Seconds >= f.duration.Seconds():
				return f.printOnce(cmd, snapshot)
			}
		}
		return nil
	})
}

func (f *topFlags) printOnce(cmd *cobra.Command, snapshot live.Snapshot) error {
	if f.format.chosen == jsonFormat {
		return printJSON(cmd.OutOrStdout(), snapshot, "  ")
	}
	sayf(cmd, "%s", f.heading(snapshot))
	_, err := io.WriteString(cmd.OutOrStdout(), f.table(snapshot))
	return err
}

func (f *topFlags) heading(s live.Snapshot) string {
	where := "the mesh"
	if f.namespace != "" {
		where = "the namespace " + f.namespace
	}
	text := fmt.Sprintf("The last %.0fs of %s, from %s.", s.Seconds, where, countProxies(s.Proxies))
	switch {
	case s.Proxies == 0:
		text = "No proxy in " + where + " is connected."
	case s.Seconds == 0:
		text = "Measuring " + where + ", at " + countProxies(s.Proxies) + "."
	case len(s.Flows) == 0:
		text += " There was no traffic."
	case !f.flows && slices.ContainsFunc(s.Flows, func(flow live.Flow) bool { return flow.Service == "" }):
		text += " --flows also shows what went to no service."
	}
	if len(s.Unheard) > 0 {
		text += " " + unheardNote(s.Unheard)
	}
	return printable.Line(text)
}

// table is "" for no rows.
func (f *topFlags) table(s live.Snapshot) string {
	type row struct {
		names []string
		live.Figures
	}
	heading, rows := "SERVICE", []row{}
	if f.flows {
		heading = "FROM\tTO\tSERVICE\tPROTOCOL"
		for _, flow := range s.Flows {
			rows = append(rows, row{[]string{partyName(flow.From), partyName(flow.To), shortHost(flow.Service), flow.Protocol}, flow.Figures})
		}
	} else {
		for _, service := range s.Services {
			rows = append(rows, row{[]string{shortHost(service.Service)}, service.Figures})
		}
	}
	if len(rows) == 0 {
		return ""
	}
	figure := topOrders[f.order]
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(figure(b.Figures), figure(a.Figures)) })

	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, heading+"\tRATE\tERRORS\tREFUSED\tP50\tP90\tP99\tMTLS\tOPEN TCP")
	for _, r := range rows {
		for _, name := range r.names {
			fmt.Fprint(w, printable.Line(cmp.Or(name, "-")), "\t")
		}
		fmt.Fprintf(w, "%.1f/s\t%s\t%s\t", r.PerSecond, formatShare(r.Errors), formatShare(r.Refused))
		for _, millis := range []float64{r.P50, r.P90, r.P99} {
			if millis == 0 {
				fmt.Fprint(w, "-\t")
			} else {
				fmt.Fprint(w, formatMillis(millis), "\t")
			}
		}
		fmt.Fprintf(w, "%s\t%d\n", formatShare(r.MTLS), r.Open)
	}
	_ = w.Flush() // a builder takes everything
	return table.String()
}

// formatShare says 0% and 100% only of none and of all.
func formatShare(share float64) string {
	if share <= 0 || share >= 1 {
		return fmt.Sprintf("%.0f%%", 100*share)
	}
	return fmt.Sprintf("%.1f%%", min(max(100*share, 0.1), 99.9))
}
