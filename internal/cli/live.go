package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/live/remote"
)

// liveFlags choose a running mesh to watch: a cluster's, or that of clew up.
type liveFlags struct {
	installationFlags
	up        string
	namespace string
	format    formatFlag
}

func (f *liveFlags) register(cmd *cobra.Command) {
	f.installationFlags.register(cmd)
	f.format.register(cmd)
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "watch only the workloads of this `namespace`")
	cmd.Flags().StringVar(&f.up, "up", "", "watch a running clew up, and not a cluster; the `port` is that of its dashboard")
	cmd.Flags().Lookup("up").NoOptDefVal = strconv.Itoa(usualDashboardPort)
}

// checkArgs catches the port of --up where a space has made it an argument.
func (f *liveFlags) checkArgs(then cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if _, err := upAddress(arg); f.up != "" && err == nil {
				return fmt.Errorf("did you mean --up=%s?", arg)
			}
		}
		return then(cmd, args)
	}
}

// upAddress takes a port, or the dashboard's address as clew up prints it.
func upAddress(text string) (string, error) {
	host, port := "127.0.0.1", strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	if givenHost, givenPort, err := net.SplitHostPort(port); err == nil && givenHost != "" {
		host, port = givenHost, givenPort
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("--up=%s is neither a port nor the address of clew up's dashboard", text)
	}
	return net.JoinHostPort(host, port), nil
}

// watch runs show until it returns or the user interrupts it, which is no failure.
func (f *liveFlags) watch(cmd *cobra.Command, show func(context.Context, live.Source) error) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	source, err := f.source(ctx, cmd)
	if err == nil {
		err = show(ctx, source)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *liveFlags) source(ctx context.Context, cmd *cobra.Command) (live.Source, error) {
	if f.up != "" {
		address, err := upAddress(f.up)
		if err != nil {
			return nil, usageError(cmd, err)
		}
		return newUpSource(address, "give the port of its dashboard, as in --up=PORT"), nil
	}
	switch cluster, installation, err := f.find(ctx); {
	case errors.Is(err, errNoCluster):
		address, _ := upAddress(strconv.Itoa(usualDashboardPort))
		return newUpSource(address, "and "+err.Error()), nil
	case err != nil:
		return nil, fmt.Errorf("%w; to watch a running clew up, add --up", err)
	default:
		return remote.New(cluster, installation)
	}
}

// upSource words the failures of a connection to clew up.
type upSource struct {
	client live.Client
	// advice is for when nothing listens.
	advice string
}

func newUpSource(address, advice string) upSource {
	// With no Proxy: in a command that clew up runs, $HTTP_PROXY leads into the mesh.
	return upSource{live.Client{URL: "http://" + address, HTTP: &http.Client{Transport: new(http.Transport)}}, advice}
}

func (s upSource) Tap(ctx context.Context, filter live.Filter) iter.Seq2[live.Event, error] {
	return worded(s, s.client.Tap(ctx, filter))
}

func (s upSource) Flows(ctx context.Context, namespace string) iter.Seq2[live.Snapshot, error] {
	return worded(s, s.client.Flows(ctx, namespace))
}

func worded[T any](s upSource, values iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for value, err := range values {
			if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
				err = fmt.Errorf("no clew up is running at %s; %s", s.client.URL, s.advice)
			} else if errors.Is(err, live.ErrEnded) {
				err = errors.New("clew up has stopped")
			} else if _, refused := errors.AsType[*live.RefusedError](err); refused {
				err = fmt.Errorf("%s answers %w", s.client.URL, err)
			}
			if !yield(value, err) {
				return
			}
		}
	}
}

func partyName(p live.Party) string {
	if p.Name == "" {
		return ""
	}
	return p.Namespace + "/" + p.Name
}

// shortHost leaves out what all of Kubernetes' hosts end in.
func shortHost(host string) string { return strings.TrimSuffix(host, ".svc."+config.ClusterDomain) }

// formatMillis keeps two or three digits.
func formatMillis(millis float64) string {
	switch {
	case millis < 1:
		return fmt.Sprintf("%.2fms", millis)
	case millis < 100:
		return fmt.Sprintf("%.1fms", millis)
	case millis < 1000:
		return fmt.Sprintf("%.0fms", millis)
	}
	return fmt.Sprintf("%.1fs", millis/1000)
}

func countProxies(n int) string {
	if n == 1 {
		return "1 proxy"
	}
	return strconv.Itoa(n) + " proxies"
}

func unheardNote(replicas []string) string {
	return "Some proxies are missing, since the control plane does not answer at " + strings.Join(replicas, ", ") + "."
}
