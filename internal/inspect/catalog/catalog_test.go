package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
)

var object, app = configtest.Object, configtest.App

func sorted(t *testing.T, read files.Result) *Catalog {
	t.Helper()
	c, err := New(inspect.New(read.Objects), read.Findings)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// tell puts what bears on a service into lines.
func tell(c *Catalog, host hostname.Name) (lines []string) {
	d := c.Detail(host)
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("%s %v", d.Role, d.Workloads)
	for _, server := range d.Servers {
		add("server %s %d %v", server.Protocol, server.Port, server.Hosts)
	}
	for _, route := range d.Routes {
		for _, rule := range route.Rules {
			add("route %s %s: %q %s %q", rule.Place.Name, rule.Place.Field.InSpec(), rule.When, strings.ReplaceAll(fmt.Sprint(rule.Targets), " }", "}"), rule.Notes)
		}
	}
	for _, rule := range d.DestinationRules {
		for _, subset := range rule.Subsets {
			add("subset %s: %s %v", subset.Name, subset.Labels, subset.Workloads)
		}
	}
	for _, policy := range d.Policies {
		add("%s %s %v %s", policy.Effect, policy.Place.Name, policy.Workloads, policy.Note)
		if policy.Waypoint != nil {
			add("by %s", policy.Waypoint.Place.Name)
		}
		for _, rule := range policy.Rules {
			add("  %s", rule.Text)
		}
	}
	for _, finding := range c.Findings {
		if slices.Contains(finding.Services, host) && finding.Severity != config.Info {
			add("%s in %s", finding.Reason, finding.Place.Name)
		}
	}
	for i := range lines {
		lines[i] = strings.TrimSpace(strings.ReplaceAll(lines[i], ".shop.svc.cluster.local", ""))
	}
	return lines
}

func TestTheExampleIsSortedByService(t *testing.T) {
	read, err := files.Load(files.Input{Paths: []string{"../../../examples/shop"}})
	if err != nil {
		t.Fatal(err)
	}
	c := sorted(t, read)
	for host, want := range map[hostname.Name][]string{
		"reviews.shop.svc.cluster.local": {
			"service [shop/reviews-v1 shop/reviews-v2]",
			`route reviews http[0]: ["header x-beta is yes"] [{reviews v2 100}] []`,
			`route reviews http[1]: [] [{reviews v1 90} {reviews v2 10}] ["timeout 2s"]`,
			"subset v1: version=v1 [shop/reviews-v1]",
			"subset v2: version=v2 [shop/reviews-v2]",
			"STRICT default [shop/reviews-v1 shop/reviews-v2] Takes only mutual TLS.",
		},
		"payments.shop.svc.cluster.local": {
			"service [shop/payments]", "STRICT default [shop/payments] Takes only mutual TLS.", "DENY payments [shop/payments]", "principal is cluster.local/ns/shop/sa/reviews",
		},
		"istio-ingressgateway.istio-system.svc.cluster.local": {
			"gateway [istio-system/istio-ingressgateway]", "server HTTP 80 [*]", "route storefront http[0]: [] [{web  100}] []",
		},
	} {
		if diff := cmp.Diff(want, tell(c, host)); diff != "" {
			t.Errorf("%s:\n%s", host, diff)
		}
	}
	if want := []Link{{Workload: "istio-system/istio-ingressgateway", To: "web.shop.svc.cluster.local"}}; !slices.Equal(c.Links, want) {
		t.Errorf("a DENY is no link: %v", c.Links)
	}
}

func TestAServiceHasWhatReachesItIndirectly(t *testing.T) {
	c := sorted(t, configtest.Read(t, app("web"), app("api"), app("old"), configtest.Pod("api-2", "app: api, track: canary"),
		object("Service", "a-canary", "selector: {track: canary}, ports: [{name: http, port: 80}]"),
		object("VirtualService", "root", "hosts: [old], http: [{match: [{uri: {prefix: /v2}, method: {exact: GET}}, {queryParams: {v: {regex: '2.*'}}}], delegate: {name: part}}]"),
		object("VirtualService", "part", "http: [{route: [{destination: {host: api, port: {number: 80}}}], fault: {abort: {httpStatus: 503, percentage: {value: 5}}}}]"),
		object("VirtualService", "broken", "hosts: [api], http: [{timeout: soon}]"),
		object("DestinationRule", "all", "host: '*.shop.svc.cluster.local', subsets: [{name: canary, labels: {track: canary}}]"),
		object("PeerAuthentication", "port", "selector: {matchLabels: {app: api}}, portLevelMtls: {8080: {mode: STRICT}}"),
		object("AuthorizationPolicy", "canary", "selector: {matchLabels: {track: canary}}, rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/web]}}], to: [{operation: {notPaths: ['/admin*']}}]}]"),
		object("AuthorizationPolicy", "istio-system/nobody", ""),
	))
	got := strings.Join(tell(c, "api.shop.svc.cluster.local"), "\n")
	for _, want := range []string{
		`route part http[0]: ["path starts with /v2 and method is GET" "query v matches 2.*"] [{api  100}] ["aborts 5%"]`,
		"subset canary: track=canary [shop/api-2]",
		"STRICT port [shop/api shop/api-2] Takes only mutual TLS on port 8080.",
		"ALLOW nobody [shop/api shop/api-2] Has no rule, so it lets nothing in.",
		"ALLOW canary [shop/api-2]\n", "principal is cluster.local/ns/shop/sa/web", "path is not /admin*",
		"InvalidSpec in broken",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	if other := strings.Join(tell(c, "web.shop.svc.cluster.local"), "\n"); strings.Contains(other, "broken") || strings.Contains(other, "ALLOW canary") {
		t.Errorf("web has what is api's:\n%s", other)
	}
	want := []Link{{Service: "old.shop.svc.cluster.local", To: "api.shop.svc.cluster.local"}, {Workload: "shop/web", To: "api.shop.svc.cluster.local"}}
	if !slices.Equal(c.Links, want) {
		t.Errorf("links: %v", c.Links)
	}
}

func TestAServiceHasThePoliciesOfItsWaypoint(t *testing.T) {
	c := sorted(t, configtest.Read(t, configtest.Waypoint("service"), app("web"), app("api"),
		object("AuthorizationPolicy", "front", configtest.AtAPI+", rules: [{from: [{source: {serviceAccounts: [web]}}]}]"),
		object("AuthorizationPolicy", "back", "selector: {matchLabels: {app: api}}, rules: [{from: [{source: {serviceAccounts: [waypoint]}}]}]"),
	))
	want := []string{
		"service [shop/api]",
		"ALLOW front [shop/api]", "by waypoint", "service account is shop/web",
		"ALLOW back [shop/api]", "service account is shop/waypoint",
	}
	if diff := cmp.Diff(want, tell(c, "api.shop.svc.cluster.local")); diff != "" {
		t.Error(diff)
	}
	if got := tell(c, "web.shop.svc.cluster.local"); len(got) != 1 {
		t.Errorf("web has what is api's: %q", got)
	}
	if want := []Link{{Workload: "shop/web", To: "api.shop.svc.cluster.local"}}; !slices.Equal(c.Links, want) || c.Workloads[0].Proxy != NodeProxy {
		t.Errorf("links: %v; proxy: %s", c.Links, c.Workloads[0].Proxy)
	}
}

func TestPodsOfAClusterCountAsTheirWorkload(t *testing.T) {
	objects := configtest.Read(t, object("Service", "api", "selector: {app: api}, ports: [{port: 80}]")).Objects
	for i, unready := range []bool{false, true, false} {
		objects.Add(&config.Workload{
			Meta: config.Meta{Ref: config.Ref{Kind: config.KindPod, Namespace: "shop", Name: fmt.Sprint("api-", i)}},
			Spec: &config.WorkloadSpec{Owner: "api", ServiceAccount: "api", Labels: map[string]string{"app": "api"}, Address: fmt.Sprint("10.0.0.", i+1), Proxy: config.SidecarProxy, Unready: unready},
		})
	}
	c, err := New(inspect.Observed(objects), nil)
	if err != nil || len(c.Workloads) != 1 {
		t.Fatal(c, err)
	}
	if w := c.Workloads[0]; w.ID != "shop/api" || w.Pods != 3 || w.Ready != 2 || w.Home != "api.shop.svc.cluster.local" {
		t.Errorf("%+v", w)
	}
}

// The page looks each of these up, and does not expect to miss.
func TestAllThatACatalogNamesIsInIt(t *testing.T) {
	for seed := range uint64(30) {
		read := configtest.Read(t, meshgen.OfAnyKind(seed).YAML())
		c := sorted(t, read)
		var hosts []hostname.Name
		for _, link := range c.Links {
			hosts = append(hosts, link.To, link.Service)
		}
		for _, finding := range c.Findings {
			hosts = append(hosts, finding.Services...)
		}
		for _, w := range c.Workloads {
			hosts = append(hosts, w.Home)
		}
		if i := slices.IndexFunc(hosts, func(h hostname.Name) bool { return h != "" && c.Detail(h) == nil }); i >= 0 {
			t.Errorf("seed %d: there is no %s", seed, hosts[i])
		}
		again := sorted(t, read)
		for _, service := range c.Services {
			first, err := json.Marshal(c.Detail(service.Host))
			if second, _ := json.Marshal(again.Detail(service.Host)); err != nil || string(first) != string(second) {
				t.Errorf("seed %d: %v\n%s\n%s", seed, err, first, second)
			}
		}
	}
}

func TestAnObjectWithNoTextToShowIsWrittenOut(t *testing.T) {
	const route = `{"apiVersion": "networking.istio.io/v1", "kind": "VirtualService", "metadata": {"name": "v", "namespace": "shop", "annotations": {"copy": "hunter2"}},
  "spec": {"hosts": ["a"], "http": [{"name": "first", "directResponse": {"status": 204}}, {"name": "second", "directResponse": {"status": 404}}]}}`
	ref := config.Ref{Kind: config.KindVirtualService, Namespace: "shop", Name: "v"}
	fromCluster, err := files.Decode([]byte(route))
	if err != nil {
		t.Fatal(err)
	}
	besideSecret := configtest.Read(t, `{kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}, `+route+`]}`).Objects
	for _, objects := range []config.Set{{ref: fromCluster}, besideSecret} {
		listing, err := List(objects, ref, "spec.http[1]")
		if err != nil || listing.File != "" || strings.Contains(strings.Join(listing.Lines, ""), "hunter2") {
			t.Fatalf("%+v, %v", listing, err)
		}
		marked := listing.Lines[listing.From-listing.First : listing.To-listing.First+1]
		if diff := cmp.Diff([]string{"  - directResponse:", "      status: 404", "    name: second"}, marked); diff != "" {
			t.Error(diff)
		}
	}
	if listing, err := List(besideSecret, config.Ref{Kind: config.KindSecret, Namespace: "shop", Name: "s"}, "stringData"); err == nil || listing.Lines != nil {
		t.Errorf("a Secret gave %+v", listing)
	}
}

func TestRoutesOfGatewayAPIsAndIngressesAreSortedToo(t *testing.T) {
	read := configtest.Read(t, app("api"),
		object(string(config.KindAPIGateway), "edge", "gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP, hostname: a.example}]"),
		object("HTTPRoute", "api", `parentRefs: [{name: edge}], rules: [{backendRefs: [{name: api, port: 80}]},
			{matches: [{path: {value: /a}}, {path: {type: Exact, value: /b}}], backendRefs: [{name: gone, port: 80}]}]`),
		object("Ingress", "old", "ingressClassName: istio, rules: [{http: {paths: [{path: /c, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}]}}]"))
	c := sorted(t, read)
	rules := []string{"route api rules[0]: [] [{api  100}] []", `route api rules[1]: ["path is at or below /a" "path is /b"] [{gone  100 Service shop/gone is missing}] []`}
	ingress := `route old rules[0].http.paths[0]: ["path is at or below /c"] [{api  100}] []`
	for host, want := range map[hostname.Name][]string{
		"api.shop":                          slices.Concat([]string{"service [shop/api]"}, rules, []string{ingress, "BackendNotFound in api"}),
		"edge-istio.shop":                   slices.Concat([]string{"gateway [shop/edge-istio]", "server HTTP 80 [a.example]"}, rules, []string{"BackendNotFound in api"}),
		"istio-ingressgateway.istio-system": {"gateway [istio-system/istio-ingressgateway]", "server HTTP 80 [*]", ingress},
	} {
		if got := tell(c, host+".svc.cluster.local"); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", host, got, want)
		}
	}

	// In a cluster there is no text to quote.
	at := c.Detail("edge-istio.shop.svc.cluster.local").Servers[0].Place
	read.Objects.Add(read.Objects[at.Ref()].From(nil))
	listing, err := List(read.Objects, at.Ref(), at.Field)
	if text := fmt.Sprint(listing.Lines); err != nil || at.Kind != "Gateway" || !strings.Contains(text, "kind: Gateway ") || !strings.Contains(text, "hostname: a.example") {
		t.Errorf("%+v is listed as %s (%v)", at, text, err)
	}
}
