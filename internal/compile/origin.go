package compile

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
)

// written is a part of an object, and where it stands.
type written[T any] struct {
	value T
	owner config.Ref
	path  config.Path
}

func (w written[T]) origin() *planv1.Origin { return origin(w.owner, w.path) }

func origin(ref config.Ref, field config.Path) *planv1.Origin { return planpart.Origin(ref, field) }

// Source returns the object and the field that an origin stands for. o may be nil.
func Source(o *planv1.Origin) (config.Ref, config.Path) {
	return config.Ref{Kind: config.Kind(o.GetKind()), Namespace: o.GetNamespace(), Name: o.GetName()}, config.Path(o.GetField())
}
