package inspect

import (
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestATrafficPolicyIsExplained(t *testing.T) {
	for policy, want := range map[string]string{
		"loadBalancer: {consistentHash: {httpHeaderName: X-User}}":                     "by a hash of the header x-user",
		"loadBalancer: {simple: ROUND_ROBIN, warmupDurationSecs: 60s}":                 "from 10% to its full weight in 1m0s",
		"loadBalancer: {localityLbSetting: {failover: [{from: a, to: b}]}}":            "has no outlierDetection, so localities play no part",
		"loadBalancer: {localityLbSetting: {distribute: [{from: '*', to: {a: 100}}]}}": "no workload stands behind this destination in the localities",
		"outlierDetection: {}":                        "one endpoint is more than that of 1, so none is ejected",
		"connectionPool: {tcp: {maxConnections: 2}}":  "limits each calling proxy: connections 2",
		"connectionPool: {tcp: {connectTimeout: 1s}}": "gives connections 1s to open",
		"retryBudget: {}":                             "to 20% of requests, or to 3",
		"tls: {mode: MUTUAL, credentialName: mine}":   "nothing is sent: its Secret is only for gateways",
	} {
		mesh := New(configtest.Read(t, configtest.App("web"), configtest.App("api"), object("DestinationRule", "api", "host: api, trafficPolicy: {"+policy+"}")).Objects)
		if _, steps := ask(t, mesh, "shop/web http://api/"); !strings.Contains(steps, want) {
			t.Errorf("%s: want %q in:\n%s", policy, want, steps)
		}
	}
}
