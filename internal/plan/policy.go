package plan

import (
	"iter"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Conditions yields all of a rule's, whichever group and alternative they are in.
func Conditions(rule *planv1.PolicyRule) iter.Seq[*planv1.Condition] {
	return func(yield func(*planv1.Condition) bool) {
		for _, group := range rule.Groups {
			for _, alternative := range group.Alternatives {
				for _, condition := range alternative.Conditions {
					if !yield(condition) {
						return
					}
				}
			}
		}
	}
}

// AsWritten returns a value of a policy's condition as its author has it, with any wildcard.
func AsWritten(value *planv1.StringMatch) string {
	switch value.Kind {
	case planv1.StringMatch_PRESENT:
		return "*"
	case planv1.StringMatch_PREFIX:
		return value.Value + "*"
	case planv1.StringMatch_SUFFIX:
		return "*" + value.Value
	default:
		return value.Value
	}
}
