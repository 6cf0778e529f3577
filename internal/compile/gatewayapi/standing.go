package gatewayapi

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

// Standing is what Clew has to say in an object's status. Each kind has only some of these parts.
type Standing struct {
	Conditions []Condition
	Listeners  []ListenerStanding
	// Parents has one for each of a route's parents, or of a policy's ancestors, that is Clew's.
	Parents   []ParentStanding
	Addresses []gatewayv1.GatewayStatusAddress
	// ListenerSets counts those that are attached to a Gateway.
	ListenerSets int32
	// Provision is set for a Gateway that is to be deployed.
	Provision *Provision
	// Services are those, and the ServiceEntries, that a route is attached to.
	Services []config.Ref
	// Problems are what is wrong with the object, whether or not a condition tells of it.
	Problems []*Problem
}

// note adds problems, but none twice: one field may be wrong for several listeners or parents.
func (s *Standing) note(found ...*Problem) {
	for _, problem := range found {
		if problem != nil && !slices.ContainsFunc(s.Problems, func(known *Problem) bool { return *known == *problem }) {
			s.Problems = append(s.Problems, problem)
		}
	}
}

// ListenerStanding is that of one listener of a Gateway or a ListenerSet.
type ListenerStanding struct {
	Name       gatewayv1.SectionName
	Kinds      []config.Kind
	Routes     int32
	Conditions []Condition
}

// ParentStanding is how a route or a policy stands to one parent.
type ParentStanding struct {
	Parent     gatewayv1.ParentReference
	Controller gatewayv1.GatewayController
	Conditions []Condition
}

// ConditionType is one of those that Gateway API defines.
type ConditionType string

// The conditions that Clew writes.
const (
	Accepted         ConditionType = "Accepted"
	ResolvedRefs     ConditionType = "ResolvedRefs"
	Programmed       ConditionType = "Programmed"
	Conflicted       ConditionType = "Conflicted"
	PartiallyInvalid ConditionType = "PartiallyInvalid"
	Overlapping      ConditionType = "OverlappingTLSConfig"
	InsecureClients  ConditionType = "InsecureFrontendValidationMode"
)

// Condition is one with neither a time nor a generation, which are for whoever writes it.
type Condition struct {
	Type    ConditionType
	Holds   bool
	Reason  config.Reason
	Message string
}

// IsFault reports whether it tells of something that is wrong, and not only of something yet to come.
func (c Condition) IsFault() bool {
	switch c.Type {
	case Accepted, ResolvedRefs:
		return !c.Holds
	case Programmed:
		return !c.Holds && c.Reason != pending && c.Reason != addressNotAssigned
	default:
		return c.Holds && c.Type == PartiallyInvalid
	}
}
