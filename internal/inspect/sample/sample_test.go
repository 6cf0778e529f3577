package sample

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

var object, app = configtest.Object, configtest.App

func sampled(t *testing.T, read files.Result, shunned map[plan.WorkloadID]bool) (lines []string) {
	t.Helper()
	requests, err := Requests(inspect.New(read.Objects), shunned)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range requests {
		if last := r.Header[len(r.Header)-1]; last.Value != UserAgent {
			t.Errorf("%s is not marked", r.URL)
		}
		line := fmt.Sprint(r.From, " ", r.URL, " ", r.Header[:len(r.Header)-1], " ", r.Weight)
		lines = append(lines, strings.ReplaceAll(line, ".shop.svc.cluster.local", ""))
	}
	return lines
}

func TestTheExampleGetsTheTrafficThatItsWalkDescribes(t *testing.T) {
	read, err := files.Load(files.Input{Paths: []string{"../../../examples/shop"}})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"istio-system/istio-ingressgateway http://sample.example/ [] 4",
		"shop/reviews-v1 http://payments/ [] 1",
		"shop/web http://payments/ [] 4",
		"shop/web http://reviews:9080/ [] 4",
		"shop/web http://reviews:9080/ [{x-beta yes}] 1",
	}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(sampled(t, read, nil)))); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheCallersThatAPolicyNamesCallAndOnlyWithGET(t *testing.T) {
	got := sampled(t, configtest.Read(t, app("api"), configtest.Pod("a", ""), configtest.Pod("b", ""), configtest.Pod("c", ""), object("AuthorizationPolicy", "api", `rules: [
  {from: [{source: {principals: [cluster.local/ns/shop/sa/b]}}], to: [{operation: {ports: ["8080"], paths: [/books]}}]},
  {from: [{source: {principals: [cluster.local/ns/shop/sa/c]}}], to: [{operation: {methods: [DELETE]}}]}]`)), nil)
	if want := []string{"shop/b http://api/books [] 4"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNoSampleCanLeaveTheMesh(t *testing.T) {
	const port = "ports: [{name: http, port: 80}]"
	to := func(host string) string { return "{destination: {host: " + host + ", port: {number: 80}}}" }
	entry := func(host string) string {
		return object("ServiceEntry", "entry", "hosts: ["+host+"], resolution: STATIC, endpoints: [{address: 192.0.2.1}], ports: [{name: http, number: 80, protocol: HTTP}]")
	}
	routeToFar := "route: [" + to("far") + "]"
	for name, c := range map[string]struct {
		rule      string
		documents []string
		shunned   plan.WorkloadID
		isSent    bool
	}{
		"to a workload":             {rule: routeToFar, documents: []string{app("far")}, isSent: true},
		"mirrored to a workload":    {rule: "route: [" + to("api") + "], mirror: {host: far, port: {number: 80}}", documents: []string{app("far")}, isSent: true},
		"to a ServiceEntry":         {rule: "route: [" + to("far.example") + "]", documents: []string{entry("far.example")}},
		"one in a hundred":          {rule: "route: [{weight: 99, destination: {host: api, port: {number: 80}}}, {weight: 1, destination: {host: far.example}}]", documents: []string{entry("far.example")}},
		"mirrored outside":          {rule: "route: [" + to("api") + "], mirror: {host: far.example}", documents: []string{entry("far.example")}},
		"to a host of both kinds":   {rule: routeToFar, documents: []string{app("far"), entry("FAR.shop.svc.cluster.local")}},
		"to an alias":               {rule: routeToFar, documents: []string{object("Service", "far", "type: ExternalName, externalName: far.example, "+port), entry("far.example")}},
		"to an attached machine":    {rule: routeToFar, documents: []string{app("far")}, shunned: "shop/far"},
		"to a gateway":              {rule: routeToFar, documents: []string{object("Service", "far", "selector: {istio: egress}, "+port), "{apiVersion: v1, kind: Pod, metadata: {name: far, labels: {istio: egress}, annotations: {inject.istio.io/templates: gateway}}}"}},
		"to a pod and to a machine": {rule: routeToFar, documents: []string{app("far"), object("WorkloadEntry", "vm", "address: 192.0.2.1, labels: {app: far}")}},
		"to a bare endpoint": {rule: routeToFar, documents: []string{object("Service", "far", port), `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
  metadata: {name: far, labels: {kubernetes.io/service-name: far}}, addressType: IPv4, ports: [{name: http, port: 80}], endpoints: [{addresses: [192.0.2.1]}]}`}},
		"past an authorizer": {rule: routeToFar, documents: []string{
			app("far"), entry("judge.example"), configtest.MeshConfig("extensionProviders: [{name: judge, envoyExtAuthzHttp: {service: judge.example, port: 80}}]"),
			object("AuthorizationPolicy", "far", "selector: {matchLabels: {app: far}}, action: CUSTOM, provider: {name: judge}, rules: [{}]"),
		}},
		"past a waypoint's authorizer": {rule: routeToFar, documents: []string{
			app("far"), entry("judge.example"), configtest.MeshConfig("extensionProviders: [{name: judge, envoyExtAuthzHttp: {service: judge.example, port: 80}}]"),
			strings.Replace(configtest.Waypoint("service"), "labels: {", "labels: {istio.io/ingress-use-waypoint: 'true', ", 1),
			object("AuthorizationPolicy", "far", "targetRefs: [{group: '', kind: Service, name: far}], action: CUSTOM, provider: {name: judge}, rules: [{}]"),
		}},
		"by a random header": {
			rule:      "route: [" + to("api") + "]",
			documents: []string{entry("far.example"), object("VirtualService", "api", "hosts: [api], gateways: [mesh, in], http: [{match: [{headers: {x-request-id: {prefix: a}}}], route: ["+to("far.example")+"]}, {match: [{uri: {exact: /away}}], route: ["+to("api")+"]}]")},
		},
	} {
		documents := append([]string{
			app("web"), app("api"), object("Gateway", "in", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
			object("VirtualService", "api", "hosts: [api], gateways: [mesh, in], http: [{match: [{uri: {exact: /away}}], "+c.rule+"}]"),
		}, c.documents...)
		got := sampled(t, configtest.Read(t, documents...), map[plan.WorkloadID]bool{c.shunned: true})
		isSent := slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, "/away") || strings.Contains(line, ".example") })
		if isSent != c.isSent || len(got) == 0 {
			t.Errorf("%s: %q", name, got)
		}
	}
}
