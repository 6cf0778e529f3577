package decide_test

import (
	"net/netip"
	"testing"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestNoClaimOfACallersGetsItPastAWaypoint(t *testing.T) {
	api, web := decide.Service{Namespace: "shop", Host: "api.shop.svc.cluster.local"}, decide.Service{Namespace: "shop", Host: "web.shop.svc.cluster.local"}
	caller, receiver, _ := webAndAPI(t,
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {istio.io/dataplane-mode: ambient, istio.io/use-waypoint: waypoint}}",
		"apiVersion: gateway.networking.k8s.io/v1\nkind: Gateway\nmetadata: {name: waypoint}\n"+
			"spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: All}}}]}",
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: other, labels: {istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: shop}}",
		configtest.Object("ServiceEntry", "other/twin", "hosts: ["+api.Host+"], ports: [{name: tcp, number: 90, protocol: TCP}]"),
		configtest.Object("AuthorizationPolicy", "pods", "rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/waypoint]}}]}]"),
		configtest.Object("AuthorizationPolicy", "service", "targetRefs: [{kind: Service, name: api}], action: DENY, rules: [{to: [{operation: {ports: ['90']}}]}]"))
	for _, c := range []struct {
		port    uint16
		via     decide.Via
		allowed bool
	}{
		{70, decide.Via{Service: api, Port: 70}, true},
		{90, decide.Via{Service: api, Port: 90}, false},
		{90, decide.Via{Service: api, Port: 70}, false},
		{90, decide.Via{Service: api}, false},
		{90, decide.Via{Service: web, Port: 90}, false},
		{90, decide.Via{Service: decide.Service{Namespace: "shop", Host: "unknown"}, Port: 90}, false},
		{90, decide.Via{Service: decide.Service{Namespace: "other", Host: api.Host}, Port: 90}, false},
		{90, decide.Via{Address: true}, false},
		{90, decide.Via{}, false},
	} {
		from := decide.Connection{Destination: netip.AddrPortFrom(netip.IPv6Loopback(), c.port), Peer: decide.NewPeer(caller.Workload().Identity), Via: c.via}
		if got := receiver.JudgeStream(&decide.Hop{Connection: from, Side: decide.Arriving}).Allowed; got != c.allowed {
			t.Errorf("port %d by way of %+v: allowed is %v", c.port, c.via, got)
		}
	}
}
