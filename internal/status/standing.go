package status

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
)

// Gateway API's reasons for what the compiler cannot know.
const (
	invalidParameters config.Reason = "InvalidParameters"
	noResources       config.Reason = "NoResources"
)

// hasOwnForm reports whether the entry's status has the form of its own API, and not that of Istio's kinds.
func (e entry) hasOwnForm() bool { return e.Status != nil }

// awaitsProxies reports whether the entry's status says that its proxies have acknowledged it.
func (e entry) awaitsProxies() bool { return !e.hasOwnForm() || e.Kind == config.KindAPIGateway }

// completeStanding adds to the compiler's word what has become of a Gateway's deployment, and at its proxies.
// It returns nil for an object whose status is not Clew's to write.
func (e entry) completeStanding(rollout condition) *gatewayapi.Standing {
	switch {
	case e.standing == nil && e.Kind.IsRoute():
		return &gatewayapi.Standing{} // it may once have had a parent of Clew's
	case e.standing == nil || e.Kind != config.KindAPIGateway:
		return e.standing
	}
	s := *e.standing
	s.Conditions = slices.Clone(s.Conditions)
	for i := range s.Conditions {
		switch c, fault := &s.Conditions[i], e.deployFault; {
		case fault != nil && fault.BadParameters && c.Type == gatewayapi.Accepted:
			c.Holds, c.Reason, c.Message = false, invalidParameters, fault.Message
		case c.Type != gatewayapi.Programmed:
		case fault != nil:
			c.Holds, c.Reason, c.Message = false, noResources, fault.Message
		case c.Holds && rollout.Status != metav1.ConditionTrue:
			c.Holds, c.Reason, c.Message = false, Pending, rollout.Message
		}
	}
	return &s
}
