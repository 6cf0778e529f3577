package traffic

import (
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestOneTeamsBrokenRouteLeavesASharedGatewaysOtherHostsAlone(t *testing.T) {
	const toAPI = "route: [{destination: {host: api.shop.svc.cluster.local, port: {number: 80}}}]"
	// The broken one sorts first, and so would win any tie.
	team := func(name, rule string) string {
		return object("VirtualService", name+"/site", "hosts: ["+name+".example], gateways: [istio-system/door], http: [{"+rule+"}]")
	}
	shared := []string{team("sound", toAPI),
		object("Gateway", "istio-system/door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]")}
	running := start(t, "", shared...)
	for name, c := range map[string]struct {
		rule   string
		status int
	}{
		"a bad expression":     {"match: [{uri: {regex: '(a'}}], " + toAPI, 404},
		"a huge expression":    {"match: [{uri: {regex: '(" + strings.Repeat("a", 1000) + "){1000}'}}], " + toAPI, 404},
		"an empty destination": {"route: [null]", 404},
		"weights of nothing":   {"route: [{destination: {host: a}}, {destination: {host: b}}]", 404},
		"a delegate to itself": {"delegate: {name: site}", 404},
		"no such service":      {"route: [{destination: {host: gone}}]", 503},
	} {
		t.Run(name, func(t *testing.T) {
			documents := append([]string{team("broken", c.rule)}, shared...)
			running.Update(configtest.Read(t, shop(documents...)...))
			restarted := start(t, "", documents...)
			for _, mesh := range []*meshtest.Mesh{running, restarted} {
				wantStatus(t, mesh.Get(ingress, "http://sound.example/"), 200)
			}
			wantStatus(t, restarted.Get(ingress, "http://broken.example/"), c.status)
		})
	}
}

func TestARouteOfAnyNamespaceTakesOverAHostAndIsWarnedOf(t *testing.T) {
	mesh := start(t, "", object("VirtualService", "rival/grab", "hosts: [api.shop.svc.cluster.local], http: [{directResponse: {status: 418}}]"))
	wantStatus(t, mesh.Get(web, "http://api/"), 418)
	mesh.Log.Await(t, "[HostTakenOver]")
}

func TestAGatewayGetsNoSecretOfAnotherNamespace(t *testing.T) {
	ca := newEdgeCA(t)
	pair := ca.issue(t, "*.example.com")
	// The Gateway is the shop's, as the second Secret is. Its pods are not.
	mesh := start(t, "", edgeSecret("own", pair), strings.Replace(edgeSecret("theirs", pair), "istio-system", "shop", 1), edgeGateway(
		edgeServer("own.example.com", "mode: SIMPLE, credentialName: own"),
		edgeServer("bare.example.com", "mode: SIMPLE, credentialName: theirs"),
		edgeServer("named.example.com", "mode: SIMPLE, credentialName: shop/theirs")))
	for host, status := range map[string]int{"own": 200, "bare": 0, "named": 0} {
		if got := edgeGet(t, mesh, ca.client(host+".example.com", nil)).Status; got != status {
			t.Errorf("%s: got %d, want %d", host, got, status)
		}
	}
}
