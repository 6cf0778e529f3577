package compile

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
)

// carriage returns how HTTP goes to a port that declares a protocol, or nil for the default. pool and
// mesh may be nil. toApp is set for the last step, from a sidecar to its own app.
func carriage(declared config.Protocol, pool *networking.ConnectionPoolSettings, mesh *meshv1.MeshConfig, toApp bool) *planv1.Carriage {
	http := pool.GetHttp()
	out := &planv1.Carriage{
		Version:     httpVersion(declared, http, mesh, toApp),
		IdleTimeout: cmp.Or(http.GetIdleTimeout(), pool.GetTcp().GetIdleTimeout()),
		MaxAge:      pool.GetTcp().GetMaxConnectionDuration(),
		MaxRequests: uint32(max(0, http.GetMaxRequestsPerConnection())),
		MaxStreams:  uint32(max(0, http.GetMaxConcurrentStreams())),
	}
	if ping := http.GetHttp2KeepAlive(); ping.GetInterval().AsDuration() > 0 && ping.GetTimeout().AsDuration() > 0 {
		out.PingInterval, out.PingTimeout = ping.Interval, ping.Timeout
	}
	if proto.Size(out) == 0 {
		return nil
	}
	return out
}

// httpVersion never upgrades the step to an app, which may know nothing of HTTP/2.
func httpVersion(declared config.Protocol, http *networking.ConnectionPoolSettings_HTTPSettings, mesh *meshv1.MeshConfig, toApp bool) planv1.Carriage_Version {
	policy := http.GetH2UpgradePolicy()
	byMesh := policy == networking.ConnectionPoolSettings_HTTPSettings_DEFAULT && declared.IsHTTP() && mesh.GetH2UpgradePolicy() == meshv1.MeshConfig_UPGRADE
	switch {
	case http.GetUseClientProtocol():
		return planv1.Carriage_CLIENT
	case declared.IsHTTP2():
		return planv1.Carriage_HTTP2
	case !toApp && (byMesh || policy == networking.ConnectionPoolSettings_HTTPSettings_UPGRADE):
		return planv1.Carriage_UPGRADED
	case declared == config.Undeclared:
		return planv1.Carriage_UNDECLARED
	}
	return planv1.Carriage_HTTP1
}
