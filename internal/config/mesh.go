package config

import (
	"cmp"

	meshv1 "istio.io/api/mesh/v1alpha1"
)

// Names that Istio's users and their tools know.
const (
	SystemNamespace = "istio-system"
	ClusterDomain   = "cluster.local"
)

// RootNamespace returns the namespace whose resources apply to the whole mesh. mesh may be nil.
func RootNamespace(mesh *meshv1.MeshConfig) string {
	return cmp.Or(mesh.GetRootNamespace(), SystemNamespace)
}

// TrustDomain returns the trust domain of the mesh's identities. mesh may be nil.
func TrustDomain(mesh *meshv1.MeshConfig) string {
	return cmp.Or(mesh.GetTrustDomain(), ClusterDomain)
}

// Identity returns the SPIFFE ID of a service account. mesh may be nil.
func Identity(mesh *meshv1.MeshConfig, namespace, serviceAccount string) string {
	return "spiffe://" + TrustDomain(mesh) + "/ns/" + namespace + "/sa/" + serviceAccount
}
