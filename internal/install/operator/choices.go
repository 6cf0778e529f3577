// Package operator reads what to install, from Istio's IstioOperator files and from --set flags.
package operator

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/suggest"
)

const (
	apiVersion = "install.istio.io/v1alpha1"
	kind       = "IstioOperator"

	// maxSize leaves room for the rest of the ConfigMap in which choices are stored.
	maxSize = 256 << 10
)

// Choices are what a user has asked for, without the profile and the defaults. The zero value is none.
type Choices struct{ spec *tree.Node }

func (c Choices) clone() *tree.Node {
	if c.spec == nil {
		return tree.NewMap()
	}
	return c.spec.Clone()
}

// WithFiles returns the choices with IstioOperator files laid over them, in order.
func (c Choices) WithFiles(names []string, stdin io.Reader) (Choices, error) {
	spec := c.clone()
	var errs []error
	for _, name := range names {
		documents, err := files.ReadPlain(name, stdin, maxSize)
		if err == nil {
			var root *tree.Node
			if root, err = readOperator(name, documents); root.Get(config.Spec) != nil {
				spec.Merge(root.Get(config.Spec))
			}
		}
		errs = append(errs, err)
	}
	return Choices{spec}, errors.Join(errs...)
}

// WithAssignments returns the choices with some "path=value" applied, in order.
func (c Choices) WithAssignments(assignments []string) (Choices, error) {
	spec := c.clone()
	var errs []error
	for _, assignment := range assignments {
		at := config.Position{File: "--set " + assignment}
		path, text, err := tree.ParseAssignment(assignment)
		if err == nil {
			// istioctl, like Helm, has commas escaped.
			err = spec.Assign(path.Without(string(config.Spec)), tree.Guess(strings.ReplaceAll(text, `\,`, ","), at))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", at, err))
		}
	}
	return Choices{spec}, errors.Join(errs...)
}

// readOperator returns the one IstioOperator of a file. Its spec is a map, or absent.
func readOperator(name string, documents []files.Plain) (*tree.Node, error) {
	switch {
	case len(documents) == 0:
		return nil, fmt.Errorf("%s: holds no %s", name, kind)
	case len(documents) > 1:
		return nil, fmt.Errorf("%s: a second document; a file holds one %s, and -f may be repeated", documents[1].Position(""), kind)
	case len(documents[0].JSON) > maxSize:
		return nil, fmt.Errorf("%s: larger than the limit of %d KiB", name, maxSize>>10)
	}
	root, err := tree.Parse(documents[0].JSON, documents[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var notes tree.Notes
	for _, field := range []struct {
		path config.Path
		want string
	}{{"kind", kind}, {"apiVersion", apiVersion}} {
		if got := root.Get(field.path); got != nil && got.Text != field.want {
			notes.Failf(got.At, field.path, "must be %s, not %q%s", field.want, got.Text, suggest.Hint(got.Text, []string{field.want}))
			return nil, notes.Err()
		}
	}
	if root.Kind == tree.Map && root.Get("kind") == nil && root.Get(config.Spec) == nil {
		notes.Failf(root.At, "", "this is no %s; settings go below spec, and Helm's values below spec.values", kind)
		return nil, notes.Err()
	}
	tree.Check[struct {
		APIVersion string                `json:"apiVersion"`
		Kind       string                `json:"kind"`
		Metadata   *tree.Node            `json:"metadata"`
		Spec       map[string]*tree.Node `json:"spec"`
		Status     *tree.Node            `json:"status"`
	}](root, &notes)
	for _, repeat := range documents[0].Repeats {
		notes.Failf(documents[0].Position(repeat.Field), config.Path(repeat.Field.InSpec()), "%s", repeat.Message)
	}
	if err := notes.Err(); err != nil {
		return nil, err
	}
	return root, nil
}

// Sets reports whether the user wrote anything at a path.
func (c Choices) Sets(path config.Path) bool { return c.spec.Get(path) != nil }

// WithRevision returns the choices with another revision, or with "" unchanged.
func (c Choices) WithRevision(revision kube.Revision) Choices {
	if revision == "" {
		return c
	}
	spec := c.clone()
	spec.Entries["revision"] = &tree.Node{Kind: tree.String, Text: string(revision), At: config.Position{File: "--revision " + string(revision)}}
	if values := spec.Get("values"); values != nil {
		delete(values.Entries, "revision") // it would win
	}
	return Choices{spec}
}

// Revision returns the one that the user named, or "".
func (c Choices) Revision() kube.Revision {
	return kube.Revision(cmp.Or(c.spec.Get("values.revision"), c.spec.Get("revision"), &tree.Node{}).Text)
}
