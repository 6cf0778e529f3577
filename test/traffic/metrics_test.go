package traffic

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	metered       plan.WorkloadID = "shop/api"
	requestsTotal string          = "istio_requests_total"
)

func TestBothSidecarsCountRequestsUnderIstiosLabels(t *testing.T) {
	mesh := meshtest.Start(t, configtest.Read(t,
		configtest.Pod("web", "app.kubernetes.io/name: storefront, app.kubernetes.io/version: '2.1'"),
		configtest.Pod("back/api", "app: api, version: v1, service.istio.io/canonical-name: orders"),
		object("Service", "back/api", "selector: {app: api}, ports: [{name: http, port: 80}]"),
	), local.Options{})
	for range 3 {
		wantStatus(t, mesh.Get(web, "http://api.back/"), http.StatusOK)
	}
	want := map[string]string{
		"source_workload": "web", "source_workload_namespace": "shop", "source_principal": "spiffe://cluster.local/ns/shop/sa/web",
		"source_app": "storefront", "source_version": "2.1", "source_canonical_service": "storefront", "source_canonical_revision": "2.1",
		"destination_workload": "api", "destination_workload_namespace": "back", "destination_principal": "spiffe://cluster.local/ns/back/sa/api",
		"destination_app": "api", "destination_version": "v1", "destination_canonical_service": "orders", "destination_canonical_revision": "v1",
		"destination_service": "api.back.svc.cluster.local", "destination_service_name": "api", "destination_service_namespace": "back",
		"source_cluster": "Kubernetes", "destination_cluster": "Kubernetes",
		"request_protocol": "http", "response_code": "200", "response_flags": "-",
	}
	for _, end := range []struct {
		name               plan.WorkloadID
		reporter, security string
	}{{web, "source", "unknown"}, {"back/api", "destination", "mutual_tls"}} {
		want["reporter"], want["connection_security_policy"] = end.reporter, end.security
		for _, metric := range []string{requestsTotal, "istio_request_duration_milliseconds", "istio_request_bytes", "istio_response_bytes"} {
			mesh.WantMetric(end.name, 3, metric, "")
			for _, series := range mesh.Scrape(end.name).Series(metric, "") {
				if diff := cmp.Diff(want, meshtest.LabelsOf(series)); diff != "" {
					t.Errorf("%s of %s:\n%s", metric, end.name, diff)
				}
			}
		}
	}
}

func TestWhatIsRefusedOrUnknownIsCountedAsInIstio(t *testing.T) {
	mesh := start(t, "", plainGateway(), policy("action: DENY, rules: [{to: [{operation: {paths: [/secret], ports: ['8080']}}]}]"),
		route("http: [{match: [{uri: {exact: /broken}}], fault: {abort: {httpStatus: 418, percentage: {value: 100}}}, route: [{destination: {host: api, port: {number: 80}}}]}, "+
			"{match: [{uri: {exact: /moved}}], redirect: {uri: /}}, "+
			"{match: [{uri: {exact: /nowhere}}], route: [{destination: {host: api, subset: none, port: {number: 80}}}]}, "+
			"{route: [{destination: {host: api, port: {number: 80}}}]}]"))
	for _, path := range []string{"secret", "broken", "moved", "nowhere"} {
		mesh.Get(web, "http://api/"+path)
	}
	mesh.Get(web, "http://stranger/")
	mesh.Get(outsider, "http://api/")
	mesh.Get(ingress, "http://shop.example/")

	const toAPI = "destination_service=api.shop.svc.cluster.local destination_service_name=api destination_service_namespace=shop "
	for _, labels := range []string{
		toAPI + "response_code=403 response_flags=- destination_workload=api",
		toAPI + "response_code=418 response_flags=FI destination_workload=unknown source_principal=unknown",
		toAPI + "response_code=301 response_flags=-",
		toAPI + "response_code=503 response_flags=NC",
		"destination_service=unknown destination_service_name=PassthroughCluster destination_cluster=unknown destination_canonical_revision=latest",
	} {
		mesh.WantMetric(web, 1, requestsTotal, "reporter=source "+labels)
	}
	for _, labels := range []string{
		"response_code=403 source_workload=web connection_security_policy=mutual_tls",
		"response_code=200 source_workload=unknown source_principal=unknown destination_principal=unknown connection_security_policy=none",
		"response_code=200 source_workload=istio-ingressgateway source_workload_namespace=istio-system",
	} {
		mesh.WantMetric(metered, 1, requestsTotal, "reporter=destination "+toAPI+labels)
	}
	mesh.WantMetric(ingress, 1, requestsTotal, "reporter=source source_workload=istio-ingressgateway destination_workload=api "+toAPI)
}

func TestAHostHeaderIsNeverALabel(t *testing.T) {
	const host = "made-up.example"
	mesh := start(t, "", plainGateway())
	for _, from := range []plan.WorkloadID{web, outsider, ingress} {
		mesh.Do(from, "GET", "http://api/", map[string]string{"host": host})
	}
	for proxy, requests := range map[plan.WorkloadID]float64{web: 1, ingress: 1, metered: 3} {
		mesh.WantMetric(proxy, requests, requestsTotal, "")
		if page := fmt.Sprint(mesh.Scrape(proxy)); strings.Contains(page, host) || !strings.Contains(page, "destination_service") {
			t.Errorf("%s shows %s", proxy, page)
		}
	}
}

func TestWhatTheRegistryLacksIsABlackHole(t *testing.T) {
	mesh := start(t, "", configtest.MeshConfig("outboundTrafficPolicy: {mode: REGISTRY_ONLY}"))
	wantStatus(t, mesh.Get(web, "http://stranger/"), http.StatusBadGateway)
	mesh.Connect(web, "stranger:5432").Rest()
	mesh.WantMetric(web, 1, requestsTotal, "destination_service=unknown destination_service_name=BlackHoleCluster response_code=502")
	mesh.WantMetric(web, 1, "istio_tcp_connections_opened_total", "destination_service_name=BlackHoleCluster")
	mesh.WantMetric(web, 1, "istio_tcp_connections_closed_total", "destination_service_name=BlackHoleCluster")
}

func TestSizesFallIntoIstiosBuckets(t *testing.T) {
	mesh := start(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = w.Write(make([]byte, 400_000)) // in chunks
	}))
	const sent = 20_000
	wantStatus(t, roundTrip(mesh.Connect(web, "api:80"), request("POST", "/", fmt.Sprint("Content-Length: ", sent))+strings.Repeat("x", sent)), http.StatusOK)
	for _, name := range []plan.WorkloadID{web, metered} {
		for metric, want := range map[string]struct{ body, bucket float64 }{"istio_request_bytes": {sent, 30_000}, "istio_response_bytes": {400_000, 600_000}} {
			mesh.WantMetric(name, 1, metric, "")
			histogram := mesh.Scrape(name).Series(metric, "")[0].Histogram
			if head := histogram.GetSampleSum() - want.body; head < 40 || head > 500 || len(histogram.Bucket) != 20 {
				t.Errorf("%s of %s: %v", metric, name, histogram)
			}
			for _, bucket := range histogram.Bucket {
				if (bucket.GetCumulativeCount() == 1) != (bucket.GetUpperBound() >= want.bucket) {
					t.Errorf("%s of %s: %v", metric, name, bucket)
				}
			}
		}
	}
}

func TestAConnectionsBytesAreCountedWhileItLasts(t *testing.T) {
	mesh := start(t, greeter(t))
	// The second has no TLS, so that the kernel moves its bytes.
	for from, security := range map[plan.WorkloadID]string{web: "mutual_tls", outsider: "none"} {
		conn := mesh.Connect(from, "api:90")
		greeting := conn.Head()
		conn.Send("ping\r\n\r\n")
		echo := conn.Head()
		labels := "request_protocol=tcp response_code= destination_service=api.shop.svc.cluster.local connection_security_policy=" + security
		mesh.WantMetric(metered, 1, "istio_tcp_connections_opened_total", labels)
		mesh.WantMetric(metered, float64(len(echo)), "istio_tcp_received_bytes_total", labels)
		mesh.WantMetric(metered, float64(len(greeting+echo)), "istio_tcp_sent_bytes_total", labels)
		mesh.WantMetric(metered, 0, "istio_tcp_connections_closed_total", labels)

		_ = conn.CloseWrite()
		all := greeting + echo + conn.Rest()
		mesh.WantMetric(metered, 1, "istio_tcp_connections_closed_total", labels)
		mesh.WantMetric(metered, float64(len(all)), "istio_tcp_sent_bytes_total", labels)
		if from == web {
			mesh.WantMetric(web, float64(len(all)), "istio_tcp_sent_bytes_total", "reporter=source destination_workload=api")
		}
	}
}

func TestCallsOfGRPCCountTheirStatusAndTheirMessagesAsTheyPass(t *testing.T) {
	_, address := startRPCApp(t)
	mesh := start(t, address, rpcService(), policy("action: DENY, rules: [{to: [{operation: {paths: ['*/EmptyCall'], ports: ['9000']}}]}]"))
	client := rpcClientOfWeb(t, mesh)
	stream, err := client.FullDuplexCall(t.Context())
	for i := 0; i < 3 && err == nil; i++ {
		if err = stream.Send(&testpb.StreamingOutputCallRequest{Payload: randomPayload(50_000 * i)}); err == nil {
			_, err = stream.Recv()
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []plan.WorkloadID{web, metered} {
		mesh.WantMetric(name, 3, "istio_request_messages_total", "source_workload=web destination_workload=api response_code=")
		mesh.WantMetric(name, 3, "istio_response_messages_total", "destination_service_name=rpc")
		mesh.WantMetric(name, 0, requestsTotal, "")
	}
	_ = stream.CloseSend()
	_, _ = stream.Recv()
	_, err = client.UnaryCall(t.Context(), &testpb.SimpleRequest{ResponseStatus: &testpb.EchoStatus{Code: int32(codes.NotFound)}})
	wantRPCStatus(t, err, codes.NotFound, "")
	_, err = client.EmptyCall(t.Context(), &testpb.Empty{})
	wantRPCStatus(t, err, codes.PermissionDenied, "")
	for _, name := range []plan.WorkloadID{web, metered} {
		for _, code := range []codes.Code{codes.OK, codes.NotFound, codes.PermissionDenied} {
			mesh.WantMetric(name, 1, requestsTotal, fmt.Sprintf("request_protocol=grpc response_code=200 grpc_response_status=%d", code))
		}
	}
}

func TestARouteWithAStatPrefixHasSeriesOfItsOwn(t *testing.T) {
	const toAPI = "route: [{destination: {host: api, port: {number: 80}}}]"
	mesh := start(t, "", route(`http: [{match: [{uri: {prefix: /pay}, statPrefix: "pay \"now\""}, {uri: {prefix: /cart}, statPrefix: cart}], `+toAPI+"}, {"+toAPI+"}]"))
	for _, path := range []string{"pay", "cart", "cart/1", "other"} {
		mesh.Get(web, "http://api/"+path)
	}
	mesh.WantMetric(web, 4, requestsTotal, "")
	mesh.WantMetric(web, 3, "clew_route_requests_total", "response_code=200 destination_service=api.shop.svc.cluster.local")
	mesh.WantMetric(web, 2, "clew_route_request_duration_milliseconds", "stat_prefix=cart")
	if page := mesh.Scrape(web); len(page.Series(requestsTotal, "")) != 1 || !strings.Contains(page.Describe("clew_route_requests_total"), `stat_prefix=pay "now"`) {
		t.Errorf("got:\n%s%s", page.Describe(requestsTotal), page.Describe("clew_route_requests_total"))
	}
}
