package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/inspect"
)

type explainFlags struct {
	meshFlags
	format  formatFlag
	from    string
	method  string
	headers []string
	claims  []string
	client  string
}

func explainCommand() *cobra.Command {
	var flags explainFlags
	cmd := &cobra.Command{
		Use:   "explain [-f PATH] --from NAMESPACE/WORKLOAD URL",
		Short: "Say what the mesh does with one request, and why",
		Long: `Say what the mesh does with one request, and why. Nothing is sent.
Without -f, the mesh is that of the cluster.

URL is http://host[:port]/path, tls://sni:port for a client's own TLS, or
tcp://host:port. When --from names a gateway, the request is one that arrives
on that port of the gateway's Service; use https:// where the gateway ends TLS.`,
		Example: `  # Which rule wins, and who receives it?
  clew explain -f examples/shop --from shop/web -H 'x-beta: yes' http://reviews:9080/

  # Why is this caller refused?
  clew explain -f examples/shop --from shop/reviews-v1 -X POST http://payments/charge

  # A request from outside, through the gateway, as JSON
  clew explain -f examples/shop --from istio-system/istio-ingressgateway -o json http://shop.example/

  # In the cluster, from a Deployment or one of its pods
  clew explain --from shop/web http://reviews:9080/`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)

	flags.format.register(cmd)
	cmd.Flags().StringVar(&flags.from, "from", "", "the `workload` or gateway that sends the request, as NAMESPACE/NAME")
	cmd.Flags().StringVarP(&flags.method, "request", "X", "GET", "the request's `method`")
	cmd.Flags().StringArrayVarP(&flags.headers, "header", "H", nil, "a `header`, as 'name: value' (repeatable)")
	cmd.Flags().StringArrayVar(&flags.claims, "claim", nil, "a `claim` of the request's token, as name=value or a.b=value (repeatable)")
	cmd.Flags().StringVar(&flags.client, "client-ip", "", "the `address` from which a gateway is called (default 127.0.0.1)")
	complete(cmd, "from", flags.completeWorkloads(""))
	complete(cmd, "request", cobra.FixedCompletions(strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS"), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *explainFlags) question(args []string) (inspect.Question, error) {
	if len(args) != 1 {
		return inspect.Question{}, fmt.Errorf("give one URL to explain, not %d", len(args))
	}
	if f.from == "" {
		return inspect.Question{}, errors.New("name the caller with --from NAMESPACE/WORKLOAD")
	}
	question := inspect.Question{From: f.workloadID(f.from), Method: f.method, Claims: f.claims, URL: args[0]}
	if question.Client, _ = netip.ParseAddr(f.client); f.client != "" && !question.Client.IsValid() {
		return question, fmt.Errorf("--client-ip %q is not an IP address", f.client)
	}
	for _, header := range f.headers {
		field, err := inspect.ParseHeader(header)
		if err != nil {
			return question, fmt.Errorf("-H %w", err)
		}
		question.Header = append(question.Header, field)
	}
	return question, nil
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	if len(f.Paths) == 0 {
		f.takeNamespaceFromKubeconfig(cmd)
	}
	question, err := f.question(args)
	if err != nil {
		return usageError(cmd, err)
	}
	mesh, read, err := f.load(cmd)
	if err != nil {
		return err
	}
	answer, err := mesh.Explain(question)
	if err != nil {
		return err
	}
	for _, finding := range mesh.FindingsBehind(answer, read.Findings) {
		printFinding(cmd.ErrOrStderr(), read.Objects, finding)
	}
	if f.format.chosen == jsonFormat {
		return printJSON(cmd.OutOrStdout(), answer, "  ")
	}
	return printStory(cmd.OutOrStdout(), question, answer)
}
