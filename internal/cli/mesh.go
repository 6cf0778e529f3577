package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/kube"
)

// meshFlags say where a mesh is read from: files or, with none, a cluster.
type meshFlags struct {
	inputFlags
	cluster installationFlags
	// clusterFlagNames are those that make sense only with a cluster.
	clusterFlagNames []string
}

func (f *meshFlags) register(cmd *cobra.Command) {
	f.inputFlags.register(cmd)
	known := flagNames(cmd.Flags())
	f.cluster.register(cmd)
	for name := range flagNames(cmd.Flags()) {
		if !known[name] {
			f.clusterFlagNames = append(f.clusterFlagNames, name)
		}
	}
}

// namesSource reports whether any flag says where the mesh is.
func (f *meshFlags) namesSource(cmd *cobra.Command) bool {
	return len(f.Paths) > 0 || slices.ContainsFunc(f.clusterFlagNames, cmd.Flags().Changed)
}

// takeNamespaceFromKubeconfig does as kubectl does without -n.
func (f *meshFlags) takeNamespaceFromKubeconfig(cmd *cobra.Command) {
	if namespace, _, err := f.cluster.loader().Namespace(); err == nil && !cmd.Flags().Changed("namespace") {
		f.Namespace = namespace
	}
}

func (f *meshFlags) load(cmd *cobra.Command) (*inspect.Mesh, files.Result, error) {
	if len(f.Paths) > 0 {
		input, _ := f.input(cmd) // it has paths
		read, err := files.Load(input)
		if err != nil {
			return nil, read, err
		}
		return inspect.New(read.Objects), read, nil
	}
	objects, err := f.readCluster(cmd)
	if errors.Is(err, errNoCluster) {
		err = usageError(cmd, fmt.Errorf("name the mesh's files with -f, since %w", err))
	}
	if err != nil {
		return nil, files.Result{}, err
	}
	return inspect.Observed(objects), files.Result{Objects: objects}, nil
}

func (f *meshFlags) readCluster(cmd *cobra.Command) (config.Set, error) {
	connection, installation, err := f.cluster.find(cmd.Context())
	// Istio's resources may be there though Clew is not.
	if err != nil && (!errors.Is(err, kube.ErrNotInstalled) || installation.Revision != "") {
		return nil, err
	}
	return f.readFrom(cmd.Context(), connection, installation)
}

func (f *meshFlags) readFrom(ctx context.Context, connection *kube.Cluster, installation kube.Installation) (config.Set, error) {
	objects, err := cluster.Load(ctx, connection, installation)
	if err == nil && f.MeshConfig != "" {
		var given files.Result
		given, err = files.Load(files.Input{MeshConfig: f.MeshConfig})
		delete(objects, config.MeshRef())
		maps.Copy(objects, given.Objects)
	}
	return objects, err
}
