package config

import (
	"cmp"

	meshv1 "istio.io/api/mesh/v1alpha1"
)

// Names that Istio's users and their tools know.
const (
	SystemNamespace = "istio-system"
	ClusterDomain   = "cluster.local"
	// ServiceSuffix ends the full name of every Service.
	ServiceSuffix = ".svc." + ClusterDomain
)

// DefaultMeshConfig returns what written settings are laid over. It has those defaults that are not a zero
// value, and that protobuf could not tell from one.
func DefaultMeshConfig() *meshv1.MeshConfig { return &meshv1.MeshConfig{EnableTracing: true} }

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
