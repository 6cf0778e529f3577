package gatewayapi

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/gateway-api/pkg/features"
)

// Features lists those of Gateway API that Clew has, in order of name.
func Features() []features.FeatureName {
	// As in Istio, a sidecar routes HTTP by the Host, and not by the address that was dialled.
	return sets.List(features.SetsToNamesSet(features.AllFeatures).Delete(features.SupportUDPRoute, features.SupportMeshClusterIPMatching))
}

// ClassFeatures lists those of [Features] that a GatewayClass's status may name, which are not the mesh's.
func ClassFeatures() []features.FeatureName {
	return slices.DeleteFunc(Features(), features.SetsToNamesSet(features.MeshCoreFeatures, features.MeshExtendedFeatures).Has)
}
