// Package provision deploys Gateway API's Gateways: it gives each its ServiceAccount, Deployment and
// Service, and keeps them as the Gateway and its parameters say.
package provision

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/kube"
)

// Order is a Gateway that is to be deployed.
type Order struct {
	*gatewayapi.Provision
	UID types.UID
}

func (o Order) equal(other Order) bool {
	return o.UID == other.UID && o.Gateway.Equal(other.Gateway) && slices.Equal(o.Ports, other.Ports)
}

// revision returns the one that the Gateway is labelled for, or "".
func (o Order) revision() kube.Revision { return kube.Revision(o.Gateway.Labels[kube.RevisionLabel]) }

func (o Order) reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: gatewayv1.GroupVersion.String(), Kind: "Gateway", Namespace: o.Gateway.Namespace, Name: o.Gateway.Name, UID: o.UID}
}

// ParametersError says that a Gateway cannot be deployed with the settings that it has or names.
type ParametersError struct{ error }

func badParameters(format string, args ...any) error {
	return ParametersError{fmt.Errorf(format, args...)}
}
