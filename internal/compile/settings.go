package compile

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	meshv1 "istio.io/api/mesh/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
)

const (
	defaultConnectTimeout = 10 * time.Second
	// Istio waits for ever, which hangs protocols in which the server speaks first. A short wait would
	// take slow HTTP clients for TCP.
	defaultSniffTimeout = 2 * time.Second
)

func settings(mesh *meshv1.MeshConfig) *planv1.Settings {
	s := &planv1.Settings{
		Domain:         config.ClusterDomain,
		TrustDomains:   trustDomains(mesh),
		ConnectTimeout: durationpb.New(timeoutOr(mesh.GetConnectTimeout(), defaultConnectTimeout)),
		SniffTimeout:   durationpb.New(timeoutOr(mesh.GetProtocolDetectionTimeout(), defaultSniffTimeout)),
	}
	switch mesh.GetPathNormalization().GetNormalization() {
	case meshv1.MeshConfig_ProxyPathNormalization_NONE:
		s.PathNormalization = planv1.Settings_NONE
	case meshv1.MeshConfig_ProxyPathNormalization_MERGE_SLASHES:
		s.PathNormalization = planv1.Settings_MERGE_SLASHES
	case meshv1.MeshConfig_ProxyPathNormalization_DECODE_AND_MERGE_SLASHES:
		s.PathNormalization = planv1.Settings_DECODE_SLASHES
	default:
		s.PathNormalization = planv1.Settings_BASE
	}
	return s
}

func timeoutOr(set *durationpb.Duration, fallback time.Duration) time.Duration {
	return cmp.Or(max(set.AsDuration(), 0), fallback)
}

// hasAutoMTLS reports whether callers choose mutual TLS by themselves, as they do unless the mesh says no.
func hasAutoMTLS(mesh *meshv1.MeshConfig) bool {
	return mesh.GetEnableAutoMtls() == nil || mesh.GetEnableAutoMtls().Value
}

// trustDomains returns the mesh's own, and then its aliases.
func trustDomains(mesh *meshv1.MeshConfig) []string {
	return append([]string{config.TrustDomain(mesh)}, mesh.GetTrustDomainAliases()...)
}
