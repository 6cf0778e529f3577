package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inspect"
)

func TestAPodIsWhereItsNodeIs(t *testing.T) {
	node := func(name string) string {
		return fmt.Sprintf("{metadata: {name: %s, labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: %[1]s}}}", name)
	}
	given := shop(lists{
		"v1/nodes":            node("west") + "," + node("east"),
		"v1/destinationrules": istio("networking.istio.io/v1", "DestinationRule", "name: api", "host: api, trafficPolicy: {outlierDetection: {}}"),
	})
	// The first two pods are the caller and one of its endpoints.
	given["v1/pods"] = strings.Replace(given["v1/pods"], "spec: {service", "spec: {nodeName: west, service", 2)
	given["v1/pods"] = strings.ReplaceAll(given["v1/pods"], "spec: {service", "spec: {nodeName: east, service")
	answer, err := inspect.Observed(load(t, given, "")).Explain(inspect.Question{From: "shop/web", Method: "GET", URL: "http://api/"})
	if err != nil || !strings.Contains(fmt.Sprint(answer.Steps), "traffic goes to eu/west, and fails over to eu/east") {
		t.Error(answer, err)
	}
}
