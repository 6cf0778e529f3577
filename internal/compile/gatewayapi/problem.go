package gatewayapi

import (
	"fmt"
	"strings"

	"github.com/clewmesh/clew/internal/config"
)

// Problem is a finding, which most often also fails a condition with the same reason.
type Problem struct {
	config.Finding
	// Missing is set where all that is wrong is that this object is not there.
	Missing config.Ref
}

// place is a field of an object.
type place struct {
	owner config.Ref
	path  config.Path
}

func (p place) field(name string) place { return place{p.owner, p.path.Field(name)} }

func (p place) item(list string, i int) place { return place{p.owner, p.path.Field(list).Index(i)} }

func specOf(ref config.Ref) place { return place{ref, config.Spec} }

func (p place) problem(reason config.Reason, mend, format string, args ...any) *Problem {
	return &Problem{Finding: config.Finding{
		Severity: config.Warning, Reason: reason, Object: p.owner, Field: p.path, Message: fmt.Sprintf(format, args...), Mend: mend,
	}}
}

func (p place) missing(reason config.Reason, ref config.Ref) *Problem {
	problem := p.problem(reason, "correct the name, or create it", "%s is missing", ref)
	problem.Missing = ref
	return problem
}

// against notes the other place that has a part in the problem.
func (p *Problem) against(other place, note string) *Problem {
	p.Related = config.Related{Object: other.owner, Field: other.path, Note: note}
	return p
}

// problems gathers them. The zero value has none.
type problems []*Problem

// add reports whether there was one to add.
func (list *problems) add(problem *Problem) bool {
	if problem != nil {
		*list = append(*list, problem)
	}
	return problem != nil
}

// describe names the field of each.
func (list problems) describe() string {
	parts := make([]string, len(list))
	for i, problem := range list {
		parts[i] = string(problem.Field) + ": " + problem.Message
	}
	return strings.Join(parts, " | ")
}

// condition holds unless there is a problem, in which case the first gives the reason.
func (list problems) condition(of ConditionType, allWell string) Condition {
	if len(list) == 0 {
		return holds(of, allWell)
	}
	return Condition{of, false, list[0].Reason, list.describe()}
}

// listOf returns those that are not nil.
func listOf(each ...*Problem) (list problems) {
	for _, problem := range each {
		list.add(problem)
	}
	return list
}

// holds returns a condition that is all well, and so has its type as its reason.
func holds(of ConditionType, message string) Condition {
	return Condition{of, true, config.Reason(of), message}
}

const allResolved = "all that it names exists"
