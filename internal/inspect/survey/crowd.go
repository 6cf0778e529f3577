package survey

import (
	"maps"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// crowd sorts callers into classes.
type crowd struct {
	callers []*caller
	changed []int
	// outlooks numbers each caller's.
	outlooks []int
	// verdicts has, for a limit or a condition, a bit for each side on which each caller meets it.
	verdicts map[string][]uint8
}

func newCrowd(callers []*caller) *crowd {
	c, numbers := &crowd{callers: callers, verdicts: map[string][]uint8{}}, map[string]int{}
	for i, member := range callers {
		if _, known := numbers[member.outlook]; !known {
			numbers[member.outlook] = len(numbers)
		}
		if c.outlooks = append(c.outlooks, numbers[member.outlook]); member.changed {
			c.changed = append(c.changed, i)
		}
	}
	return c
}

func (c *crowd) judge(key string, meets func(*self) bool) []uint8 {
	if c.verdicts[key] == nil {
		c.verdicts[key] = make([]uint8, len(c.callers))
		for i, member := range c.callers {
			for side, s := range member.selves {
				if s != nil && meets(s) {
					c.verdicts[key][i] |= 1 << side
				}
			}
		}
	}
	return c.verdicts[key]
}

// tests returns the verdicts of all that a reach asks of who calls.
func (c *crowd) tests(r reach) map[string][]uint8 {
	tests := map[string][]uint8{}
	for _, limit := range r.limits {
		asked := &planv1.Caller{Labels: limit.Labels, Namespace: limit.Namespace}
		key := "limit " + encode(asked)
		tests[key] = c.judge(key, func(s *self) bool {
			return plan.Call{Namespace: s.pod.Namespace, Labels: s.proxy.GetLabels()}.Fits(asked)
		})
	}
	for _, condition := range r.conditions {
		asked := &planv1.Condition{Attribute: condition.Attribute, Strings: condition.Strings, Subnets: condition.Subnets}
		if holds := decide.CallerTest(asked); holds != nil {
			key := "condition " + encode(asked)
			tests[key] = c.judge(key, func(s *self) bool { return holds(s.as) })
		}
	}
	return tests
}

// split returns the classes of callers that nothing within reach tells apart: of all, or of those that
// have changed.
func (c *crowd) split(r reach, to target, all bool) (classes [][]*caller) {
	if !all && len(c.changed) == 0 {
		return nil
	}
	tests := slices.Collect(maps.Values(c.tests(r)))
	type kind struct {
		outlook int
		// home is set where the caller's namespace gives the host a short name, or another meaning.
		home     string
		verdicts string
	}
	numbers, verdicts := map[kind]int{}, make([]byte, len(tests))
	for i, member := range c.callers {
		if !all && !member.changed {
			continue
		}
		for j, test := range tests {
			verdicts[j] = test[i]
		}
		k := kind{outlook: c.outlooks[i], verdicts: string(verdicts)}
		if member.namespace == to.namespace || !strings.Contains(to.name, ".") {
			k.home = member.namespace
		}
		number, known := numbers[k]
		if !known {
			number, numbers[k], classes = len(classes), len(classes), append(classes, nil)
		}
		classes[number] = append(classes[number], member)
	}
	return classes
}
