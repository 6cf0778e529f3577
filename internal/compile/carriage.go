package compile

import (
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
)

// carriage returns how HTTP goes to a port that declares a protocol, or nil for the default. pool and
// mesh may be nil. toApp is set for the last step, from a sidecar to its own app.
func carriage(declared config.Protocol, pool *networking.ConnectionPoolSettings, mesh *meshv1.MeshConfig, toApp bool) *planv1.Carriage {
	return nil
}
