package grpcxds

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

// What gRPC makes of the translation is tested in test/proxyless. These are cases that clew up cannot run.

func testPlan(t testing.TB) plan.Set {
	t.Helper()
	set, err := inspect.New(configtest.Read(t,
		strings.Replace(configtest.Pod("client", "app: client"), "metadata: {", "metadata: {annotations: {inject.istio.io/templates: grpc-agent}, ", 1),
		configtest.App("api"),
		configtest.Object("Service", "all", "clusterIP: None, selector: {app: api}, ports: [{name: grpc, port: 7070}]"),
		configtest.Object("ServiceEntry", "named", "hosts: [named.example], resolution: DNS, ports: [{name: grpc, number: 7070, protocol: GRPC}]"),
		configtest.Object("ServiceEntry", "heavy", "hosts: [heavy.example], resolution: STATIC, ports: [{name: grpc, number: 7070, protocol: GRPC}], "+
			"endpoints: [{address: 192.0.2.1, weight: 4294967295}, {address: 192.0.2.2, weight: 4294967295}, {address: 192.0.2.3}, {address: 192.0.2.3, labels: {a: b}}]"),
		configtest.Object("AuthorizationPolicy", "many", "rules: [{to: [{operation: {paths: [/a]}}]}, {to: [{operation: {paths: [/b]}}]}, {to: [{operation: {paths: [/c]}}]}]"),
	).Objects).Plan()
	if err != nil {
		t.Fatal(err)
	}
	return set
}

type validated interface {
	proto.Message
	ValidateAll() error
}

// translate reports whether the resource exists, and holds it to the rules of xDS's own schema.
func translate(t testing.TB, set plan.Set, subject discovery.Subject, into validated) bool {
	t.Helper()
	first, err := Translator{}.Translate(set, "shop/client", []discovery.Subject{subject})
	again, _ := Translator{}.Translate(set, "shop/client", []discovery.Subject{subject})
	if err != nil || !maps.EqualFunc(first.Resources, again.Resources, bytes.Equal) {
		t.Fatalf("%v comes out differently each time, or fails: %v", subject, err)
	}
	encoded, found := first.Resources[subject]
	if err := proto.Unmarshal(encoded, into); err != nil {
		t.Fatal(err)
	}
	if err := into.ValidateAll(); found && err != nil {
		t.Errorf("%v: %v", subject, err)
	}
	return found
}

func TestWhichListenersExist(t *testing.T) {
	set := testPlan(t)
	for name, want := range map[string]bool{
		"api:80": true, "API.shop.svc:70": true, "all:7070": true, bootstrap.ServerListenerPrefix + "[::]:1234": true,
		"api": false, "api:90": false, "api:81": false, "other:80": false, "api-0.all:7070": false, bootstrap.ServerListenerPrefix + "[::]:0": false,
	} {
		if got := translate(t, set, discovery.Subject{Type: discovery.Listeners, Name: name}, new(listenerv3.Listener)); got != want {
			t.Errorf("%s exists: %t", name, got)
		}
	}
}

func TestANameIsLeftForGRPCToResolve(t *testing.T) {
	var cluster clusterv3.Cluster
	translate(t, testPlan(t), discovery.Subject{Type: discovery.Clusters, Name: "outbound|7070||named.example"}, &cluster)
	if cluster.GetType() != clusterv3.Cluster_LOGICAL_DNS || !strings.Contains(cluster.LoadAssignment.String(), `address:"named.example"`) {
		t.Errorf("got %v", &cluster)
	}
}

func TestEndpointsAreListedOnceWithWeightsThatFit(t *testing.T) {
	var list endpointv3.ClusterLoadAssignment
	translate(t, testPlan(t), discovery.Subject{Type: discovery.Endpoints, Name: "outbound|7070||heavy.example"}, &list)
	var total uint64
	members := list.Endpoints[0].LbEndpoints
	for _, member := range members {
		total += uint64(member.LoadBalancingWeight.Value)
	}
	if len(members) != 3 || total >= 1<<32 {
		t.Errorf("got %v", &list)
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range []string{"api:80", "outbound|80||api.shop.svc.cluster.local", "outbound|0|||", nowhere, bootstrap.ServerListenerPrefix + "0.0.0.0:8080", bootstrap.ServerListenerPrefix + ":1", "[::1]:80"} {
		f.Add(name)
	}
	set := testPlan(f)
	f.Fuzz(func(t *testing.T, name string) {
		name = strings.ToValidUTF8(name, "") // as protobuf demands of a request
		has := func(of discovery.Type, into validated) bool {
			return translate(t, set, discovery.Subject{Type: of, Name: name}, into)
		}
		if has(discovery.Clusters, new(clusterv3.Cluster)) != has(discovery.Endpoints, new(endpointv3.ClusterLoadAssignment)) {
			t.Errorf("%q has only one of a cluster and its endpoints", name)
		}
		if listener := new(listenerv3.Listener); has(discovery.Listeners, listener) && listener.ApiListener != nil && !has(discovery.Routes, new(routev3.RouteConfiguration)) {
			t.Errorf("%q has a listener and no routes", name)
		}
	})
}
