package diff

import (
	"maps"
	"time"

	"github.com/clewmesh/clew/internal/config"
)

// Applied returns base as it is once objects have been applied at some time, and changes neither. Where
// base is observed, that is, a cluster's, its pods and endpoints stay as they are.
func Applied(base, objects config.Set, observed bool, at time.Time) config.Set {
	dated := observed
	for _, object := range base {
		dated = dated || !object.Metadata().Created.IsZero()
	}
	result := config.Set{}
	maps.Copy(result, base)
	for ref, object := range objects {
		if observed && object.Message() == nil && !ref.Kind.IsGatewayAPIOrIngress() {
			continue
		}
		// Age settles precedence.
		object = object.From(object.Metadata().Source)
		if earlier := base[ref]; earlier != nil {
			object.Metadata().Created = earlier.Metadata().Created
		} else if dated {
			object.Metadata().Created = at
		}
		result.Add(object)
	}
	return result
}
