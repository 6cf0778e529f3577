package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/printable"
)

type tapFlags struct {
	liveFlags
	filter   live.Filter
	headers  bool
	count    uint
	duration time.Duration
}

func tapCommand() *cobra.Command {
	var flags tapFlags
	cmd := &cobra.Command{
		Use:   "tap [[NAMESPACE/]WORKLOAD]",
		Short: "Print live requests, each with why it went where it did",
		Long: `Print the requests that a workload or a pod sends and receives, as they end,
each with why it went where it did. With no workload, those of all.

It watches the cluster or, with --up or where no cluster is configured, a
running clew up. Credentials and cookies never leave the proxy.`,
		Example: `  # All that one workload sends and receives
  clew tap shop/reviews-v2

  # What fails in a namespace
  clew tap -n shop --status error

  # The mesh of clew up, with headers
  clew tap --up --path /reviews --headers

  # The next ten server errors, for a script
  clew tap --status 5xx --count 10 -o json`,
		Args:              flags.checkArgs(oneAtMost("workload")),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	set := cmd.Flags()
	set.StringVar(&flags.filter.Service, "service", "", "only calls to this `host`, such as reviews.shop")
	set.StringVar(&flags.filter.Path, "path", "", "only paths with this `prefix`")
	set.StringVar(&flags.filter.Status, "status", "", "only this `status`: a code such as 503, a class such as 5xx, or error")
	set.StringVar((*string)(&flags.filter.Reporter), "reporter", "", "only one `end` of each request: source or destination")
	set.BoolVar(&flags.headers, "headers", false, "print each request's headers, which -o json always has")
	set.UintVar(&flags.count, "count", 0, "stop after this `number` of requests")
	set.DurationVar(&flags.duration, "for", 0, "stop after this `time`, such as 30s")
	complete(cmd, "status", cobra.FixedCompletions([]string{live.StatusError, "2xx", "3xx", "4xx", "5xx"}, cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "reporter", cobra.FixedCompletions([]string{string(live.BySource), string(live.ByDestination)}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *tapFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.settle(args); err != nil {
		return usageError(cmd, err)
	}
	return f.watch(cmd, func(ctx context.Context, source live.Source) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var timer *time.Timer
		ctx = live.WithCoverage(ctx, func(c live.Coverage) {
			if f.sayCoverage(cmd, c); timer == nil && f.duration > 0 {
				timer = time.AfterFunc(f.duration, cancel)
			}
		})
		var printed uint
		for event, err := range source.Tap(ctx, f.filter) {
			if err == nil {
				err = f.print(cmd, event)
			}
			if printed++; err != nil || printed == f.count {
				return err
			}
		}
		return nil
	})
}

// settle completes the filter, and checks it.
func (f *tapFlags) settle(args []string) error {
	f.filter.Namespace = f.namespace
	for _, arg := range args {
		namespace, name, qualified := strings.Cut(arg, "/")
		switch {
		case !qualified:
			f.filter.Workload = arg
		case namespace == "" || name == "" || strings.Contains(name, "/"):
			return fmt.Errorf("%q is not of the form NAMESPACE/WORKLOAD", arg)
		case f.namespace != "" && f.namespace != namespace:
			return fmt.Errorf("%s is not in the namespace %s of -n; what comes before a slash is a namespace, not a kind", arg, f.namespace)
		default:
			f.filter.Namespace, f.filter.Workload = namespace, name
		}
	}
	if f.duration < 0 {
		return errors.New("--for must not be negative")
	}
	return f.filter.Check()
}

func (f *tapFlags) sayCoverage(cmd *cobra.Command, c live.Coverage) {
	var which string
	if f.filter.Workload != "" {
		which = " of a workload or pod named " + f.filter.Workload
	}
	if f.filter.Namespace != "" {
		which += " in the namespace " + f.filter.Namespace
	}
	if c.Proxies == 0 {
		sayf(cmd, "No proxy%s is connected. Waiting for one.", which)
	} else {
		sayf(cmd, "Tapping %s.", countProxies(c.Proxies))
	}
	if len(c.Unheard) > 0 {
		sayf(cmd, "%s", unheardNote(c.Unheard))
	}
}

func (f *tapFlags) print(cmd *cobra.Command, event live.Event) error {
	out := cmd.OutOrStdout()
	if f.format.chosen == jsonFormat {
		return printJSON(out, event, "")
	}
	lines := []string{eventLine(event, textTo(out).Color)}
	if f.headers {
		for _, header := range event.Headers {
			lines = append(lines, "    "+printable.Line(header.Name+": "+header.Value))
		}
	}
	_, err := io.WriteString(out, strings.Join(lines, "\n")+"\n")
	if event.Missed > 0 {
		sayf(cmd, "(%d more were missed, since they came too fast. A narrower filter misses fewer.)", event.Missed)
	}
	return err
}

// eventLine keeps to one line, for grep.
func eventLine(e live.Event, color bool) string {
	paint := func(code, text string) string {
		if text = printable.Line(text); color && code != "" {
			return "\x1b[" + code + "m" + text + "\x1b[0m"
		}
		return text
	}
	way, from, to := "out", partyName(e.From), partyName(e.To)
	if e.Reporter == live.ByDestination {
		way, from = "in ", cmp.Or(from, e.PeerAddress, "?")
	} else {
		to = cmp.Or(to, e.PeerAddress, "nobody")
	}
	what, outcome := strings.TrimSpace("TCP "+shortHost(e.Service)), "closed"
	if e.Method != "" {
		what, outcome = strings.TrimSpace(e.Method+" "+e.Authority+e.Path+e.Query), "no answer"
	}
	if e.Status != 0 {
		outcome = strconv.Itoa(e.Status)
	}
	var shade, security string
	if e.Failed {
		shade = "1;31"
	} else if e.Status >= 400 {
		shade = "1;33"
	}
	if e.MTLS {
		security = " mTLS"
	}
	return strings.Join([]string{
		paint("2", e.Start.Local().Format("15:04:05.000")), way, paint("", from+" -> "+to), paint("1", what),
		paint(shade, strings.Join(strings.Fields(outcome+" "+e.GRPCStatus+" "+e.Flags), " ")), formatMillis(e.Millis) + security, paint("2", e.Why),
	}, "  ")
}
