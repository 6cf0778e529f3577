package proxyless

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
)

func weights(v1, v2 int) string {
	return routes(fmt.Sprintf("route: [{destination: {host: api, subset: v1}, weight: %d}, {destination: {host: api, subset: v2}, weight: %d}]", v1, v2))
}

func TestAClientFollowsAChangeOfWeights(t *testing.T) {
	r := startShop(t)
	r.settles(r.calls(), "shop/v1", "shop/v2")
	r.apply(weights(100, 0))
	r.settles(r.calls(), "shop/v1")
	r.apply(weights(0, 100))
	r.settles(r.calls(), "shop/v2")
	r.apply(weights(80, 20))
	r.settles(r.calls(), "shop/v1", "shop/v2")
	toV2 := 0
	for range 1000 {
		if r.call().Server == "shop/v2" {
			toV2++
		}
	}
	if toV2 < 110 || toV2 > 290 { // seven standard deviations
		t.Errorf("v2 got %d of 1000 calls, want about 200", toV2)
	}
}

func TestNoCallFailsWhileTrafficMovesToAnotherSubset(t *testing.T) {
	r := startShop(t)
	subset := func(i int) string { return fmt.Sprintf("{name: gen%d, labels: {version: v%d}}", i, i%2+1) }
	for i := range 10 {
		// Each change also takes away the subset that calls have been going to.
		name, version := fmt.Sprint("gen", i), fmt.Sprint("v", i%2+1)
		r.apply(object("DestinationRule", "api", "host: api, subsets: ["+subset(i)+", "+subset(i+1)+"]"), routes(to(name)))
		r.settles(func() grpcapp.Result {
			result := r.call()
			if result.Code != codes.OK {
				t.Fatalf("on the way to %s: %+v", name, result)
			}
			return result
		}, "shop/"+version)
	}
}

func TestRetriesTimeoutsAndFaults(t *testing.T) {
	r := startShop(t)
	r.apply(routes(to("v1")))
	r.settles(r.calls(grpcapp.FailUntil, "2"), "shop/v1") // by the mesh's default
	r.settles(r.calls(grpcapp.FailUntil, "3"), "Unavailable")

	r.apply(routes("retries: {attempts: 3, retryOn: unavailable, backoff: 1ms}, " + to("v1")))
	r.settles(r.calls(grpcapp.FailUntil, "3"), "shop/v1")
	r.apply(routes("retries: {attempts: 0}, " + to("v1")))
	r.settles(r.calls(grpcapp.FailUntil, "1"), "Unavailable")

	r.apply(routes("match: [{headers: {hang: {}}}], timeout: 10ms, "+to("v1"), "fault: {abort: {grpcStatus: DATA_LOSS, percentage: {value: 100}}}, "+to("v1")))
	r.settles(r.calls(), "DataLoss")
	r.settles(r.calls(grpcapp.Hang, "yes"), "DeadlineExceeded")

	r.apply(routes("fault: {delay: {fixedDelay: 1h, percentage: {value: 100}}}, " + to("v1")))
	r.settles(func() grpcapp.Result {
		return r.send("shop/client", grpcapp.Call{Target: target, Method: method, Timeout: 20 * time.Millisecond})
	}, "DeadlineExceeded")
}

func TestWhatLeadsNowhereFailsAlone(t *testing.T) {
	r := startShop(t, configtest.MeshConfig("defaultHttpRetryPolicy: {attempts: 0}"), routes(
		"match: [{headers: {to: {exact: missing}}}], "+to("v9"),
		"match: [{headers: {to: {exact: answer}}}], directResponse: {status: 200}",
		"rewrite: {uri: /other}, "+to("v1")))
	r.settles(r.calls(), "shop/v1")
	r.settles(r.calls("to", "missing"), "Unavailable")
	r.settles(r.calls("to", "answer"), "Unavailable")
	r.explains("shop/client", false, true, "gRPC call to xds:///api.shop:7070", "does not act on rewrites")

	r.apply(subsets("tls: {mode: SIMPLE}"))
	r.settles(r.calls(), "Unavailable")
	r.explains("shop/client", false, false, "not sent in plain text")
}

func TestBalancing(t *testing.T) {
	r := startShop(t)
	r.apply(subsets("loadBalancer: {consistentHash: {httpHeaderName: user}}"))
	// Each user stays with one server, and some have the other.
	user := 0
	r.settles(func() grpcapp.Result {
		user++
		first := r.call("user", fmt.Sprint(user))
		for range 3 {
			if r.call("user", fmt.Sprint(user)).Server != first.Server {
				return grpcapp.Result{Server: "one after the other"}
			}
		}
		return first
	}, "shop/v1", "shop/v2")

	r.apply(subsets("loadBalancer: {localityLbSetting: {failoverPriority: [version=v2]}}, outlierDetection: {failurePercentageThreshold: 90}, connectionPool: {http: {http2MaxRequests: 9}}"))
	r.settles(r.calls(), "shop/v2")
}

func TestANameIsDialledAsAtASidecar(t *testing.T) {
	r := start(t, local.Options{}, shop(routes(to("v2")), object("Service", "alias", "type: ExternalName, externalName: api.shop.svc.cluster.local"),
		object("Service", "all", "clusterIP: None, selector: {version: v2}, ports: [{name: grpc, port: 17070}]")), "shop/client", "shop/v2")
	for _, name := range []string{"api.shop:7070", "api.shop.svc.cluster.local:7070", "alias:7070", "all:17070"} {
		r.settles(func() grpcapp.Result {
			return r.send("shop/client", grpcapp.Call{Target: "xds:///" + name, Method: method})
		}, "shop/v2")
	}
}
