package survey

import (
	"fmt"
	"slices"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Pair is a gateway of the old mesh, and the one of the new that its clients will call in its place.
type Pair struct{ Old, New plan.WorkloadID }

// resolvePairs returns pairs by the names of their workloads. They may have been given by those of Gateways.
func (s *survey) resolvePairs(given []Pair) (pairs []Pair, _ error) {
	for _, pair := range given {
		for i, id := range []*plan.WorkloadID{&pair.Old, &pair.New} {
			w, err := s.sides[i].Cluster().Workload(*id)
			if err == nil && w.Spec.Proxy != config.GatewayProxy {
				err = fmt.Errorf("%s is no gateway", *id)
			}
			if err != nil {
				return nil, fmt.Errorf("the %s gateway of a pair: %w", []string{"old", "new"}[i], err)
			}
			*id = compile.OwnerID(w)
		}
		pairs = append(pairs, pair)
	}
	return pairs, nil
}

// paired returns a gateway for each pair, and the others but for the halves that only one side has.
func (s *survey) paired(gateways []*caller) (all []*caller) {
	named := func(id plan.WorkloadID) *caller {
		return gateways[slices.IndexFunc(gateways, func(c *caller) bool { return c.id == id })]
	}
	for _, pair := range s.pairs {
		before, after := named(pair.Old), named(pair.New)
		all = append(all, &caller{id: after.id, namespace: after.namespace, selves: []*self{before.selves[0], after.selves[1]}, changed: true})
	}
	return append(all, slices.DeleteFunc(slices.Clone(gateways), func(c *caller) bool { return s.isPairedHalf(c.id) })...)
}

// isPairedHalf reports whether a gateway is in a pair, and only one side has it.
func (s *survey) isPairedHalf(id plan.WorkloadID) bool {
	lacks := func(side side) bool {
		w, err := side.Cluster().Workload(id)
		return err != nil || compile.OwnerID(w) != id
	}
	return slices.ContainsFunc(s.pairs, func(p Pair) bool { return p.Old == id || p.New == id }) && slices.ContainsFunc(s.sides, lacks)
}

// leadsToPairedHalf reports whether a target is a Service of such a gateway. That it comes or goes is what the pair says.
func (s *survey) leadsToPairedHalf(to target) bool {
	return len(s.pairs) > 0 && slices.ContainsFunc(s.sides, func(side side) bool {
		service := side.Cluster().Service(hostname.Name(to.name))
		return service != nil && len(service.Spec.Selector) > 0 && slices.ContainsFunc(s.pairs, func(p Pair) bool {
			return slices.ContainsFunc([]plan.WorkloadID{p.Old, p.New}, func(id plan.WorkloadID) bool {
				w, err := side.Cluster().Workload(id)
				return err == nil && w.Namespace == service.Namespace && plan.Selects(service.Spec.Selector, w.Spec.Labels) && s.isPairedHalf(id)
			})
		})
	})
}
