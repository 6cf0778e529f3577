package compile

import (
	"maps"
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

type labels = map[string]string

// labelKey is one label in one namespace. With no label, it stands for the whole namespace.
type labelKey struct{ namespace, key, value string }

func firstLabel(namespace string, selector labels) labelKey {
	if len(selector) == 0 {
		return labelKey{namespace: namespace}
	}
	key := slices.Min(slices.Collect(maps.Keys(selector)))
	return labelKey{namespace, key, selector[key]}
}

// selectorIndex files each object under one label of its selector, so that a workload finds those
// that select it without reading the rest of its namespace's.
type selectorIndex[V comparable] struct {
	byLabel  *memo.Index[labelKey, V]
	order    func(a, b V) int
	selector func(V) labels
}

func newSelectorIndex[V comparable](g *memo.Graph, order func(a, b V) int, selector func(V) labels) selectorIndex[V] {
	return selectorIndex[V]{memo.NewIndex[labelKey](g, order), order, selector}
}

func (x selectorIndex[V]) count(namespace string, value V, delta int) {
	x.byLabel.Count(firstLabel(namespace, x.selector(value)), value, delta)
}

func (x selectorIndex[V]) selecting(r *memo.Reader, namespace string, workload labels) []V {
	found := slices.Clone(x.byLabel.Get(r, labelKey{namespace: namespace}))
	for key, value := range workload {
		found = append(found, x.byLabel.Get(r, labelKey{namespace, key, value})...)
	}
	slices.SortFunc(found, x.order)
	return filter(slices.Compact(found), func(v V) bool { return plan.Selects(x.selector(v), workload) })
}

// Selected returns the workloads of a namespace that a selector takes.
func (x *index) Selected(r *memo.Reader, namespace string, selector labels) []*config.Workload {
	return filter(x.workloadsByLabel.Get(r, firstLabel(namespace, selector)), func(w *config.Workload) bool {
		return plan.Selects(selector, w.Spec.Labels)
	})
}
