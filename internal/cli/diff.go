package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/gitfiles"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/inspect/diff"
	"github.com/clewmesh/clew/internal/inspect/survey"
)

// clusterSide is the word for the side that is the cluster.
const clusterSide = "cluster"

type diffFlags struct {
	meshFlags
	format formatFlag
	apply  bool
	all    bool
	pairs  []string
}

func diffCommand() *cobra.Command {
	var flags diffFlags
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show a change as the requests that it affects",
		Long: `Show a change as the requests that it affects. Nothing is sent.

Each side is a file or a folder, - for standard input, REVISION:PATH for what
git has, or the word cluster. The exit status is 1 if any request fares
differently, and 0 if none does.`,
		Example: `  # What do my edits change?
  clew diff HEAD:examples/shop examples/shop

  # A comment for a pull request
  clew diff origin/main:deploy deploy -o markdown

  # What would kubectl apply change?
  clew diff cluster routes.yaml --apply

  # Does a Gateway of Gateway API's answer as the ingress gateway did?
  clew diff old new --pair istio-system/istio-ingressgateway=shop/edge`,
		RunE: flags.run,
	}
	flags.register(cmd)
	cmd.Flags().Lookup("filename").Usage = "`path` of files that both sides share, such as the Deployments and Services (repeatable)"
	flags.format.register(cmd, markdownFormat)
	cmd.Flags().BoolVar(&flags.apply, "apply", false, "take NEW to be applied on top of OLD, so that what it leaves out stays")
	cmd.Flags().StringArrayVar(&flags.pairs, "pair", nil, "compare a gateway with the one that replaces it, as `OLD=NEW`, each NAMESPACE/NAME (repeatable)")
	cmd.Flags().BoolVar(&flags.all, "all", false, fmt.Sprintf("list every request of a cause, not only the first %d", shownPerGroup))
	return cmd
}

// side is one of the two configurations.
type side struct {
	files.Result
	observed bool
}

func (f *diffFlags) read(cmd *cobra.Command, name string) (s side, err error) {
	input := f.Input
	input.Stdin = cmd.InOrStdin()
	revision, path, hasColon := strings.Cut(name, ":")
	switch _, absent := os.Stat(name); {
	case name == clusterSide:
		s.observed = true
		s.Objects, err = f.readCluster(cmd)
		return s, err
	case absent != nil && hasColon && revision != "" && !isDrive(revision):
		input.Texts, err = gitfiles.Read(cmd.Context(), revision, path)
		// A path that is there now is no slip of the keyboard, but something that has been added.
		if _, gone := os.Stat(path); errors.Is(err, gitfiles.ErrAbsent) && gone == nil {
			printError(cmd.ErrOrStderr(), fmt.Errorf("%w, so that side is taken to be empty", err))
		} else if err != nil {
			return s, err
		}
	default:
		input.Paths = append(slices.Clone(input.Paths), name)
	}
	s.Result, err = files.Load(input)
	return s, err
}

// isDrive reports whether what stands before a colon is a drive of Windows.
func isDrive(text string) bool { return os.PathSeparator == '\\' && len(text) == 1 }

func (s side) mesh() *inspect.Mesh {
	if s.observed {
		return inspect.Observed(s.Objects)
	}
	return inspect.New(s.Objects)
}

func (f *diffFlags) run(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) != 2:
		return usageError(cmd, fmt.Errorf("give two sides to compare, OLD and NEW, not %d", len(args)))
	case args[0] == files.StandardInput && args[1] == files.StandardInput || slices.Contains(f.Paths, files.StandardInput):
		return usageError(cmd, errors.New("standard input can be only one of the two sides"))
	case f.apply && args[1] == clusterSide:
		return usageError(cmd, errors.New("with --apply, NEW must be files"))
	}
	if slices.Contains(args, clusterSide) {
		f.takeNamespaceFromKubeconfig(cmd)
	}
	var pairs []survey.Pair
	for _, text := range f.pairs {
		replaced, replacement, _ := strings.Cut(text, "=")
		if replaced == "" || replacement == "" {
			return usageError(cmd, fmt.Errorf("--pair %q must be of the form NAMESPACE/OLD=NAMESPACE/NEW", text))
		}
		pairs = append(pairs, survey.Pair{Old: f.workloadID(replaced), New: f.workloadID(replacement)})
	}
	f.Memory = new(files.Memory)
	before, oldErr := f.read(cmd, args[0])
	after, newErr := f.read(cmd, args[1])
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	if f.apply {
		after.Objects, after.observed = diff.Applied(before.Objects, after.Objects, before.observed, time.Now()), before.observed
	}
	meshes := [2]*inspect.Mesh{before.mesh(), after.mesh()}
	report, err := diff.Compare(meshes[0], meshes[1], pairs...)
	if err != nil {
		return err
	}
	printInvalid(cmd, after.Objects, meshes[1].Findings())
	switch out := cmd.OutOrStdout(); f.format.chosen {
	case jsonFormat:
		err = printJSON(out, report, "  ")
	case markdownFormat:
		err = printChangesAsMarkdown(out, report, f.all)
	default:
		err = printChanges(out, report, f.all)
	}
	if err == nil && report.Differs() {
		return errAnswerIsNo
	}
	return err
}
