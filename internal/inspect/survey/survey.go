// Package survey derives requests from meshes: one for each way that a request can take through them.
//
// It goes through the hosts and ports that there are, and through one caller of each kind that their
// rules tell apart. For each, it asks about a plain request, learns which tests the mesh has put that
// to, and solves for the requests that fare differently in them.
package survey

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/predicate"
)

// Limits on the requests that are tried: in all, and from one caller to one port of one host.
const (
	maxSamples = 500_000
	maxPerPair = 20_000
)

// Sample is one request, and what each mesh does with it.
type Sample struct {
	Question inspect.Question
	// OldFrom is set where the first mesh is asked at another gateway, which the question's is paired with.
	OldFrom plan.WorkloadID
	// Answers have no steps. One is nil where its mesh lacks the gateway that is called.
	Answers []*inspect.Answer
	// Callers are all that no rule on the way tells from the question's, which is the first.
	Callers []plan.WorkloadID
	// Odd is set for a request that people would hardly send, such as TLS to a port for HTTP.
	Odd bool
	// Again is set for a request that takes the same way as the one visited just before.
	Again bool
}

// Gap is something that a survey could not go through to the end.
type Gap struct {
	// Object and Field are the cause, where that is known.
	Object  config.Ref
	Field   config.Path
	Message string
}

// Whole visits the ordinary requests of one mesh.
func Whole(mesh *inspect.Mesh, visit func(Sample)) ([]Gap, error) { return run(visit, nil, mesh) }

// Differences visits the requests, odd ones too, that two meshes may answer differently.
func Differences(before, after *inspect.Mesh, pairs []Pair, visit func(Sample)) ([]Gap, error) {
	return run(visit, pairs, before, after)
}

type side struct {
	*inspect.Mesh
	plan plan.Set
}

type survey struct {
	sides []side
	pairs []Pair
	visit func(Sample)

	atlas   *atlas
	solver  predicate.Solver
	samples int
	gaps    map[Gap]bool
}

func run(visit func(Sample), pairs []Pair, meshes ...*inspect.Mesh) ([]Gap, error) {
	s := &survey{visit: visit, gaps: map[Gap]bool{}}
	for _, mesh := range meshes {
		compiled, err := mesh.Plan()
		if err != nil {
			return nil, err
		}
		s.sides = append(s.sides, side{mesh, compiled})
	}
	var err error
	if s.pairs, err = s.resolvePairs(pairs); err != nil {
		return nil, err
	}
	s.atlas = newAtlas(s.sides)
	apps, gateways := s.callers()
	for _, gateway := range s.paired(gateways) {
		for _, to := range s.gatewayTargets(gateway) {
			if reach := s.atlas.from(to.roots); reach.changed || gateway.changed {
				s.explore(to, newCrowd(gateway.byClient(reach)).split(reach, to, true))
			}
		}
	}
	if len(apps) == 0 && len(gateways) == 0 {
		s.gaps[Gap{Message: "there is no workload to send requests from; add the files with the Deployments and Services"}] = true
	}
	s.noteStrangers(slices.Concat(apps, gateways))
	s.notePlainText(apps)
	crowd := newCrowd(apps)
	for _, to := range slices.DeleteFunc(s.meshTargets(), s.leadsToPairedHalf) {
		reach := s.atlas.from(to.roots)
		s.explore(to, crowd.split(reach, to, reach.changed || to.changed))
	}
	return slices.SortedFunc(maps.Keys(s.gaps), func(a, b Gap) int {
		return cmp.Or(cmp.Compare(a.Object.String(), b.Object.String()), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	}), nil
}

func (s *survey) noteGap(cause *planv1.Origin, message string) {
	object, field := compile.Source(cause)
	s.gaps[Gap{object, field, message}] = true
}

func (s *survey) explore(to target, classes [][]*caller) {
	for _, class := range classes {
		if s.samples >= maxSamples {
			s.gaps[Gap{Message: fmt.Sprintf("the search ended at the limit of %d requests, before it had been through every host", maxSamples)}] = true
			return
		}
		for _, scheme := range []scheme{plainHTTP, secureHTTP, ownTLS, plainTCP} {
			odd := !slices.Contains(to.schemes, scheme)
			if !odd || len(s.sides) > 1 && scheme != secureHTTP {
				newExploration(s, to, scheme, class, odd).run()
			}
		}
	}
}
