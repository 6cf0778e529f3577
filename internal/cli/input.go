package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// inputFlags say which files to read.
type inputFlags struct {
	files.Input
}

func (in *inputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&in.Paths, "filename", "f", nil, "`path` of a file, a folder, or - for standard input (repeatable)")
	flags.StringVarP(&in.Namespace, "namespace", "n", "default", "`namespace` of objects that name none")
	flags.StringVar(&in.MeshConfig, "mesh-config", "", "`file` of mesh-wide settings, in place of the ConfigMap istio-system/istio")
	complete(cmd, "filename", completeManifests)
	complete(cmd, "mesh-config", completeManifests)
}

func (in *inputFlags) input(cmd *cobra.Command) (files.Input, error) {
	if len(in.Paths) == 0 {
		return files.Input{}, usageError(cmd, errors.New("name the mesh's files with -f"))
	}
	input := in.Input
	input.Stdin = cmd.InOrStdin()
	return input, nil
}

// workloadID reads "namespace/name", or a name in the namespace of -n.
func (in *inputFlags) workloadID(text string) plan.WorkloadID {
	if strings.Contains(text, "/") {
		return plan.WorkloadID(text)
	}
	return plan.NewWorkloadID(in.Namespace, text)
}

// completeWorkloads offers the workloads of the files named so far, each followed by suffix.
func (in *inputFlags) completeWorkloads(suffix string) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) (names []cobra.Completion, directive cobra.ShellCompDirective) {
		if directive = cobra.ShellCompDirectiveNoFileComp; suffix != "" {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		if slices.Contains(in.Paths, files.StandardInput) {
			return nil, directive
		}
		read, _ := files.Load(files.Input{Paths: in.Paths, Namespace: in.Namespace}) // what could be read is still of use
		for _, w := range virtual.New(read.Objects).Pods() {
			names = append(names, w.Namespace+"/"+w.Name+suffix)
		}
		return names, directive
	}
}

func completeManifests(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}
