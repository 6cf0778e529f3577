package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/message"
)

type explainFlags struct {
	inputFlags
	format  outputFormat
	from    string
	method  string
	headers []string
}

func explainCommand() *cobra.Command {
	var flags explainFlags
	cmd := &cobra.Command{
		Use:   "explain -f PATH --from NAMESPACE/WORKLOAD URL",
		Short: "Say what the mesh does with one request, and why",
		Long: `Say what the mesh does with one request, and why. Nothing is sent.

URL is http://host[:port]/path, tls://sni:port for a client's own TLS, or
tcp://host:port. When --from names a gateway, the request is one that arrives
on that port of the gateway's Service; use https:// where the gateway ends TLS.`,
		Example: `  # Which rule wins, and who receives it?
  clew explain -f examples/shop --from shop/web -H 'x-beta: yes' http://reviews:9080/

  # Why is this caller refused?
  clew explain -f examples/shop --from shop/reviews-v1 -X POST http://payments/charge

  # A request from outside, through the gateway, as JSON
  clew explain -f examples/shop --from istio-system/istio-ingressgateway -o json http://shop.example/`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd)
	cmd.Flags().StringVar(&flags.from, "from", "", "the `workload` or gateway that sends the request, as NAMESPACE/NAME")
	cmd.Flags().StringVarP(&flags.method, "request", "X", "GET", "the request's `method`")
	cmd.Flags().StringArrayVarP(&flags.headers, "header", "H", nil, "a `header`, as 'name: value' (repeatable)")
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
	question := inspect.Question{From: f.workloadID(f.from), Method: f.method, URL: args[0]}
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return question, fmt.Errorf("-H %q must be of the form 'name: value'", header)
		}
		question.Header = append(question.Header, message.Field{Name: name, Value: strings.Trim(value, " \t")})
	}
	return question, nil
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	input, err := f.input(cmd)
	if err != nil {
		return err
	}
	question, err := f.question(args)
	if err != nil {
		return usageError(cmd, err)
	}
	read, err := files.Load(input)
	if err != nil {
		return err
	}
	mesh := inspect.New(read.Objects)
	answer, err := mesh.Explain(question)
	if err != nil {
		return err
	}
	// An invalid object may be why no step cites it. A warning matters only where one does.
	for _, finding := range slices.Concat(read.Findings, mesh.Findings()) {
		if finding.Severity == config.Error || slices.ContainsFunc(answer.Steps, func(s inspect.Step) bool { return s.Object == finding.Object }) {
			printFinding(cmd.ErrOrStderr(), read.Objects, finding)
		}
	}
	if f.format == jsonFormat {
		return printJSON(cmd.OutOrStdout(), answer, "  ")
	}
	return printStory(cmd.OutOrStdout(), question, answer)
}
