package operator

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/install/tree"
)

const (
	// formatAnnotation is on stored choices. A release that cannot keep their meaning raises format.
	formatAnnotation = "clew/format"
	format           = "1"
)

// Store returns the choices as an IstioOperator, which -f takes as well as [Restore] does.
func (c Choices) Store() (string, error) {
	type metadata struct {
		Annotations map[string]string `json:"annotations"`
	}
	text, err := yaml.Marshal(struct {
		APIVersion string     `json:"apiVersion"`
		Kind       string     `json:"kind"`
		Metadata   metadata   `json:"metadata"`
		Spec       *tree.Node `json:"spec"`
	}{apiVersion, kind, metadata{map[string]string{formatAnnotation: format}}, c.clone()})
	return string(text), err
}

// Restore reads what [Choices.Store] wrote, in this release or an earlier one. name says where it was kept.
func Restore(name, text string) (Choices, error) {
	documents, err := files.ParsePlain(name, []byte(text))
	if err != nil {
		return Choices{}, err
	}
	root, err := readOperator(name, documents)
	if err != nil {
		return Choices{}, err
	}
	if stored := root.Get(config.Path("metadata.annotations").Field(formatAnnotation)); stored == nil || stored.Text != format {
		return Choices{}, fmt.Errorf("%s: stored in a format that this clew does not know; use a newer one, or give the settings with -f", name)
	}
	return Choices{root.Get(config.Spec)}, nil
}

// Dropped returns the settings of earlier choices that c no longer makes. Lists count as one setting.
func (c Choices) Dropped(earlier Choices) []config.Path {
	return dropped(earlier.clone(), c.clone(), "")
}

func dropped(before, after *tree.Node, path config.Path) (paths []config.Path) {
	for _, key := range before.Keys() {
		switch was, is := before.Entries[key], after.Entries[key]; {
		case is != nil:
			paths = append(paths, dropped(was, is, path.Field(key))...)
		case !was.IsEmpty():
			paths = append(paths, path.Field(key))
		}
	}
	return paths
}
