//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/test/e2e/remote"
)

func TestSidecarCarriesGRPCFromTheGateway(t *testing.T) {
	n := inSharedMesh(t)
	host := n.name + ".example"
	n.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: checks}, spec: {selector: {app: till}, ports: [{name: grpc, port: %d}]}}", remote.GRPCPort))
	n.deploy(workload{name: "till"})
	n.program(strict,
		resource("Gateway", "edge", fmt.Sprintf("selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [%s]}]", host)),
		resource("VirtualService", "checks", fmt.Sprintf("hosts: [%s], gateways: [edge], http: [{route: [{destination: {host: checks}}]}]", host)))
	address := get[corev1.Service](t, "-n", system, "service", "istio-ingressgateway").Spec.ClusterIP + ":80"
	conn := must(grpc.NewClient(address, grpc.WithAuthority(host), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	check := func() error {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: remote.HealthService})
		return err
	}
	eventually(t, check)
	n.program(resource("AuthorizationPolicy", "nobody", ""))
	if err := check(); status.Code(err) != codes.PermissionDenied {
		t.Error(err)
	}
}

func TestSidecarAnswersDNSAndLimitsRequestsAsItsPodSays(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "server", annotations: `clew/rate-limit: "3/h"`},
		workload{name: "client", annotations: `proxy.istio.io/config: '{proxyMetadata: {ISTIO_META_DNS_CAPTURE: "true"}}'`})
	host := "db." + n.name + ".example"
	n.program(strict, resource("ServiceEntry", "db", fmt.Sprintf(
		"hosts: [%s], location: MESH_INTERNAL, resolution: STATIC, workloadSelector: {labels: {app: server}}, ports: [{number: 5432, name: tcp, protocol: TCP, targetPort: %d}]",
		host, remote.TCPPort)))
	client := n.pod("client")
	client.reach("tcp://" + host + ":5432")
	client.reach("http://server/")
	for _, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		client.want("http://server/", want)
	}
}
