package operator

import (
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/install/tree"
)

// meshPaths are the places for mesh settings. The later wins.
var meshPaths = []config.Path{"meshConfig", "values.meshConfig"}

func (s *Settings) settleMesh(notes *tree.Notes) {
	s.Mesh, s.MeshTree = &meshv1.MeshConfig{}, tree.NewMap()
	for _, path := range meshPaths {
		if layer := s.Source.Get(path); layer != nil {
			s.MeshTree.Merge(layer)
		}
	}
	tree.DecodeMessage(s.MeshTree, s.Mesh, "meshConfig", notes)
	if s.Mesh.GetRootNamespace() == "" && s.Installation.Namespace != config.SystemNamespace {
		s.Mesh.RootNamespace = s.Installation.Namespace
		s.MeshTree.Entries["rootNamespace"] = &tree.Node{Kind: tree.String, Text: s.Installation.Namespace}
	}
	mesh := &config.Mesh{Meta: config.Meta{Ref: config.MeshRef()}, Spec: s.Mesh}
	note := func(flaw config.Flaw) tree.Note {
		return tree.Note{At: s.MeshTree.Position(flaw.Field), Field: tree.Below("meshConfig", flaw.Field), Message: flaw.Message}
	}
	for _, flaw := range validate.Flaws(mesh) {
		notes.Errors = append(notes.Errors, note(flaw))
	}
	for _, flaw := range validate.Unsupported(mesh) {
		notes.Warnings = append(notes.Warnings, note(flaw))
	}
}
