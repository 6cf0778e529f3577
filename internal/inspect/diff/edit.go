package diff

import (
	"cmp"

	"github.com/clewmesh/clew/internal/config"
)

// Edit is an object that differs.
type Edit struct {
	// Kind is as a manifest has it.
	Kind      config.Kind `json:"kind"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	How       How         `json:"how"`
	// Field is the first that differs in an object which both sides have, and At is its place.
	Field config.Path `json:"field,omitempty"`
	At    string      `json:"at,omitempty"`

	ref config.Ref
}

// How an object differs.
type How string

// The ways.
const (
	Added   How = "added"
	Removed How = "removed"
	Changed How = "changed"
)

// Ref returns the object's identity.
func (e Edit) Ref() config.Ref { return e.ref }

func byObject(a, b Edit) int {
	return cmp.Or(cmp.Compare(a.ref.String(), b.ref.String()), cmp.Compare(a.ref.Kind, b.ref.Kind))
}

func editsBetween(before, after config.Set) map[config.Ref]Edit {
	edits := map[config.Ref]Edit{}
	add := func(in config.Set, ref config.Ref, how How, field config.Path) {
		// Slices follow from Services and workloads, and an autoscaler bears on no request.
		if ref.Kind != config.KindEndpointSlice && ref.Kind != config.KindAutoscaler {
			edits[ref] = Edit{ref.Kind.Written(), ref.Namespace, ref.Name, how, field, in.Position(ref, field).String(), ref}
		}
	}
	for ref, object := range after {
		switch earlier := before[ref]; {
		case earlier == nil:
			add(after, ref, Added, "")
		case earlier.Equal(object):
		default:
			fields, _ := fieldsBetween(earlier, object)
			add(after, ref, Changed, cmp.Or(fields...))
		}
	}
	for ref := range before {
		if after[ref] == nil {
			add(before, ref, Removed, "")
		}
	}
	return edits
}
