package compile

import (
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// visibility says how an object comes to be seen by a namespace. Objects are tried in this order.
type visibility int

const (
	private visibility = iota
	exported
	public
	hidden
)

// visibilityOf applies an exportTo list, or the mesh's default for one that is empty.
func visibilityOf(exportTo, meshDefault []string, owner, viewer string) visibility {
	if len(exportTo) == 0 {
		exportTo = meshDefault
	}
	switch {
	case len(exportTo) == 0 || slices.Contains(exportTo, "*"):
		return public
	case viewer == owner && (slices.Contains(exportTo, ".") || slices.Contains(exportTo, owner)):
		return private
	case viewer != "" && slices.Contains(exportTo, viewer):
		return exported
	}
	return hidden
}

// visibleTo returns the items that are not hidden, stably sorted by their visibility.
func visibleTo[T any](items []T, of func(T) visibility) []T {
	visible := filter(items, func(item T) bool { return of(item) != hidden })
	slices.SortStableFunc(visible, func(a, b T) int { return int(of(a) - of(b)) })
	return visible
}

func (c *Compiler) serviceVisibility(r *memo.Reader, viewer string) func(service) visibility {
	meshDefault := c.index.mesh(r).GetDefaultServiceExportTo()
	return func(s service) visibility { return visibilityOf(s.exportTo(), meshDefault, s.meta().Namespace, viewer) }
}

func (c *Compiler) routeVisibility(r *memo.Reader, viewer string) func(*config.VirtualService) visibility {
	meshDefault := c.index.mesh(r).GetDefaultVirtualServiceExportTo()
	return func(vs *config.VirtualService) visibility {
		return visibilityOf(vs.Spec.ExportTo, meshDefault, vs.Namespace, viewer)
	}
}
