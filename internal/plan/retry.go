package plan

import (
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Million is the whole of a share of requests.
const Million = 1_000_000

// RetryConditionName returns a condition as retryOn spells it.
func RetryConditionName(condition planv1.Retry_Condition) string {
	if condition == planv1.Retry_SERVER_ERROR {
		return "5xx"
	}
	return strings.ToLower(strings.ReplaceAll(condition.String(), "_", "-"))
}

// RetryCondition reverses [RetryConditionName].
func RetryCondition(name string) (planv1.Retry_Condition, bool) {
	for number := range planv1.Retry_Condition_name {
		if condition := planv1.Retry_Condition(number); RetryConditionName(condition) == name {
			return condition, true
		}
	}
	return planv1.Retry_UNKNOWN, false
}
