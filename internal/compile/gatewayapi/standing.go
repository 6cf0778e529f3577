package gatewayapi

import (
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
