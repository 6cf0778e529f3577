package files

import (
	"cmp"
	"fmt"

	"github.com/clewmesh/clew/internal/config"
)

// Decode reads one object that no file holds, such as one from an API server. It has no positions.
// One of Gateway API's, or an Ingress, is taken to have passed that server, whose version may not be Clew's.
func Decode(text []byte) (config.Object, error) {
	r := reader{result: Result{Objects: config.Set{}}, stored: true}
	if err := parse("object", text, r.document); err != nil {
		return nil, err
	}
	for _, object := range r.result.Objects {
		if len(r.result.Objects) == 1 {
			object.Metadata().Source = nil
			return object, nil
		}
	}
	return nil, fmt.Errorf("found %d objects that bear on the mesh, not one", len(r.result.Objects))
}

// DecodeMesh reads mesh-wide settings, which may be empty. Positions and errors go by the given name.
func DecodeMesh(name string, text []byte) (*config.Mesh, error) {
	r := reader{result: Result{Objects: config.Set{}}}
	if err := parseInner(name, string(text), 0, r.meshDocument); err != nil {
		return nil, err
	}
	mesh, _ := r.result.Objects[config.MeshRef()].(*config.Mesh)
	return cmp.Or(mesh, &config.Mesh{Meta: config.Meta{Ref: config.MeshRef()}, Spec: config.DefaultMeshConfig()}), nil
}
