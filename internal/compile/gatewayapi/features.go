package gatewayapi

import (
	"slices"

	"sigs.k8s.io/gateway-api/pkg/features"
)

// Features lists those of Gateway API that Clew has, in order of name.
func Features() []features.FeatureName {
	names := features.SetsToNamesSet(features.AllFeatures).Delete(features.SupportUDPRoute).UnsortedList()
	slices.Sort(names)
	return names
}
