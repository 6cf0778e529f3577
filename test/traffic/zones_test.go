package traffic

import (
	"io"
	"net/http"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestZoneAwareBalancingKeepsToTheZoneAsFarAsItCanBear(t *testing.T) {
	hands := farmhands(t, "a, locality: eu/a", "b, locality: eu/b", "us, locality: us/a, labels: {rack: r1}", "asia, locality: asia/a")
	callers := object("Service", "callers", "selector: {rack: r1}, ports: [{name: http, port: 80}]")
	fellow := configtest.Pod("fellow", "rack: r1, istio-locality: eu.b")
	zoneAware := func(settings string) string {
		return "loadBalancer: {simple: ROUND_ROBIN, zoneAwareLbSetting: {" + settings + "}}"
	}
	wantHarvest(t, harvest(startFarm(t, hands, zoneAware("minClusterSize: 2"), callers, fellow), 8), map[string]int{"a": 8})
	wantHarvest(t, harvest(startFarm(t, hands, "loadBalancer: {}", callers, fellow, configtest.MeshConfig("zoneAwareLbSetting: {minClusterSize: 2}")), 8), map[string]int{"a": 8})
	wantHarvest(t, harvest(startFarm(t, hands, zoneAware("enabled: true"), callers, fellow), 8), map[string]int{"a": 4, "b": 4})
	wantHarvest(t, harvest(startFarm(t, hands, zoneAware("enabled: false"), callers, fellow), 4), map[string]int{"a": 1, "b": 1, "us": 1, "asia": 1})
	wantHarvest(t, harvest(startFarm(t, hands, zoneAware("failoverPriority: [rack]")), 4), map[string]int{"us": 4})
	wantHarvest(t, harvest(startFarm(t, hands[2:], zoneAware("failover: [{from: eu, to: asia}]")), 4), map[string]int{"asia": 4})
	// All callers are in one zone, which has only half of the endpoints.
	if got := harvest(startFarm(t, hands, zoneAware("minClusterSize: 2"), callers), 50); len(got) != 2 || got["a"] == 0 || got["b"] == 0 {
		t.Error(got)
	}
}

func TestEndpointsAreWeightedByTheLoadThatTheyReport(t *testing.T) {
	var hands []*farmhand
	for name, queue := range map[string]string{"idle": "0.1", "busy": "0.9"} {
		hands = append(hands, &farmhand{port: portOf(httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("endpoint-load-metrics", "TEXT rps_fractional=5, cpu_utilization=0.5, named_metrics.queue="+queue)
			_, _ = io.WriteString(w, name)
		}))})
	}
	mesh := startFarm(t, hands, "loadBalancer: {backendUtilization: {weightStabilizationPeriod: 0s, weightExpirationPeriod: 1h, weightUpdatePeriod: 1s, "+
		"errorUtilizationPenaltyPercent: 100, metricNamesForComputingUtilization: [named_metrics.queue]}}")
	harvest(mesh, 2)
	wantHarvest(t, harvest(mesh, 10), map[string]int{"idle": 9, "busy": 1})
}

func TestTheMeshsTrafficPolicyHoldsWhereARuleSetsNone(t *testing.T) {
	hands := farmhands(t, "bad")
	hands[0].status.Store(500)
	baseline := configtest.MeshConfig("defaultTrafficPolicy: {" + ejectAtOnce + ", connectionPool: {tcp: {idleTimeout: 20ms}}}")
	mesh := startFarm(t, hands, "loadBalancer: {simple: RANDOM}", baseline)
	mesh.Connect(near, "240.9.0.1:90").Rest()
	wantHarvest(t, harvest(mesh, 2), map[string]int{"bad": 1, "no healthy upstream": 1})
	wantHarvest(t, harvest(startFarm(t, hands, "outlierDetection: {consecutive5xxErrors: 0}", baseline), 2), map[string]int{"bad": 2})
}
