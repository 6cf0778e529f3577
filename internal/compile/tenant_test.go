package compile

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// listOf returns a list in flow style, in each item of which # is its number.
func listOf(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i+1))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// compileAsAReplica wants every pod, and checks every reference.
func compileAsAReplica(t *testing.T, c *Compiler, objects config.Set) Output {
	t.Helper()
	cluster := virtual.New(objects)
	c.Replace(cluster.Objects)
	for _, w := range cluster.Pods() {
		c.Want(plan.NewWorkloadID(w.Namespace, w.Name))
	}
	return check(t, c, cluster.Objects)
}

const sharedDoor = "apiVersion: v1\nkind: Pod\nmetadata: {name: door, namespace: istio-system, labels: {istio: door}}\nspec: {containers: [{name: p, args: [proxy, router]}]}"

// Each case is small enough for an API server to store.
func TestNoTenantsObjectFillsOrStallsTheCompiler(t *testing.T) {
	object := configtest.Object
	const answer = "directResponse: {status: 200}"
	rules := func(n int) string { return "http: " + listOf(n, "{match: [{uri: {exact: /#}}], "+answer+"}") }
	gateway := func(servers string) string {
		return object("Gateway", "door", "selector: {istio: door}, servers: "+servers)
	}
	open := gateway("[{port: {number: 80, name: a, protocol: HTTP}, hosts: ['*']}, {port: {number: 443, name: b, protocol: TLS}, hosts: ['*'], tls: {mode: PASSTHROUGH}}]")
	entry := func(hosts, ports int, more string) string {
		return object("ServiceEntry", "it", "resolution: STATIC, hosts: "+listOf(hosts, "h#.example")+", ports: "+listOf(ports, "{name: p#, number: #, protocol: HTTP}")+", "+more)
	}
	endpoints := func(n int) string { return "endpoints: " + listOf(n, "{address: '2001:db8::#'}") }
	delegating := func(hosts, delegates int) []string {
		documents := []string{object("VirtualService", "it", "hosts: "+listOf(hosts, "h#.example")+", http: "+listOf(delegates, "{match: "+listOf(100, "{port: 80}")+", delegate: {name: d#}}"))}
		for i := range delegates {
			documents = append(documents, object("VirtualService", fmt.Sprint("d", i+1), rules(100)))
		}
		return documents
	}
	var aliasLoop, rivals []string
	for i := range 100 {
		aliasLoop = append(aliasLoop, object("Service", fmt.Sprint("a", i), fmt.Sprintf("type: ExternalName, externalName: a%d.shop.svc.cluster.local", (i+1)%100)))
		rivals = append(rivals, object("ServiceEntry", fmt.Sprint("e", i), fmt.Sprintf("hosts: [e%d.example], addresses: [10.96.0.1, 0.0.0.0/0], ports: [{name: tcp, number: 80, protocol: TCP}]", i)))
	}
	for name, c := range map[string]struct {
		documents []string
		// says is a part of a finding, or empty where all is taken.
		says string
	}{
		"a route of many hosts":        {[]string{object("VirtualService", "it", "hosts: "+listOf(50_000, "h#.example")+", "+rules(1))}, "limit of 1024"},
		"as many hosts as may be":      {[]string{object("VirtualService", "it", "hosts: "+listOf(1024, "h#.example")+", "+rules(200))}, ""},
		"hosts times rules":            {[]string{object("VirtualService", "it", "hosts: "+listOf(1000, "h#.example")+", "+rules(10_000))}, "limit of 64 MiB"},
		"hosts times namespaces":       {[]string{object("VirtualService", "it", "hosts: "+listOf(1000, "h#.example")+", exportTo: "+listOf(50_000, "n#")+", "+rules(1))}, "limit of 64 MiB"},
		"hosts times gateways":         {[]string{object("VirtualService", "it", "hosts: "+listOf(4000, "h#.example")+", gateways: "+listOf(50_000, "a/g#")+", "+rules(1))}, "limit of 64 MiB"},
		"rules for every service":      {[]string{object("VirtualService", "it", "hosts: ['*.local'], "+rules(10_000))}, "limit of 64 MiB"},
		"many rules for one host":      {[]string{object("VirtualService", "it", "hosts: [web], "+rules(20_000))}, ""},
		"many hosts at a gateway":      {[]string{open, object("VirtualService", "it", "gateways: [door], hosts: "+listOf(10_000, "h#.example")+", "+rules(5))}, ""},
		"a rule for each of its SNIs":  {[]string{open, object("VirtualService", "it", "gateways: [door], hosts: ['*'], tls: [{route: [{destination: {host: web}}], match: "+listOf(30_000, "{sniHosts: [h#.example]}")+"}]")}, "limit of 64 MiB"},
		"many large delegates":         {delegating(1, 100), "its root's delegates"},
		"a delegate times hosts":       {delegating(1000, 1), "its root's delegates"},
		"delegates in a loop":          {[]string{object("VirtualService", "it", "hosts: [web], http: [{delegate: {name: a}}, {delegate: {name: it}}]"), object("VirtualService", "a", "http: [{delegate: {name: a}}]")}, "cannot delegate further"},
		"aliases in a loop":            {aliasLoop, ""},
		"colliding addresses":          {rivals, ""},
		"hosts times endpoints":        {[]string{entry(256, 256, endpoints(4096))}, "limit of 64 MiB"},
		"as many endpoints as may be":  {[]string{entry(10, 10, endpoints(4096))}, ""},
		"hosts times addresses":        {[]string{entry(256, 256, "addresses: "+listOf(256, "'2001:db8::#'"))}, "limit of 64 MiB"},
		"as many addresses as may be":  {[]string{entry(256, 10, "addresses: "+listOf(256, "'2001:db8::#'"))}, ""},
		"many subsets":                 {[]string{object("DestinationRule", "it", "host: web, subsets: "+listOf(80_000, "{name: s#}"))}, "limit of 4096"},
		"as many subsets as may be":    {[]string{object("DestinationRule", "it", "host: web, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}, subsets: "+listOf(4096, "{name: s#}"))}, ""},
		"subsets times a policy":       {[]string{object("DestinationRule", "it", "host: web, subsets: "+listOf(4000, "{name: s#}")+", trafficPolicy: {tls: {mode: SIMPLE, subjectAltNames: "+listOf(50_000, "h#.example")+"}}")}, "limit of 64 MiB"},
		"subsets for every service":    {[]string{object("DestinationRule", "it", "host: '*.local', subsets: "+listOf(4000, "{name: s#}"))}, "limit of 64 MiB"},
		"some for every service":       {[]string{object("DestinationRule", "it", "host: '*.local', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}, subsets: "+listOf(150, "{name: s#}"))}, ""},
		"many servers":                 {[]string{gateway(listOf(20_000, "{port: {number: #, name: p#, protocol: HTTP}, hosts: ['*']}"))}, "limit of 10000"},
		"as many servers as may be":    {[]string{gateway(listOf(10_000, "{port: {number: 443, name: p#, protocol: TLS}, hosts: [h#.example], tls: {mode: PASSTHROUGH}}"))}, ""},
		"many listeners":               {[]string{object("Sidecar", "it", "egress: "+listOf(20_000, "{port: {number: #, protocol: HTTP}, hosts: ['*/*']}"))}, "limit of 256"},
		"as many listeners as may be":  {[]string{object("Sidecar", "it", "egress: "+listOf(256, "{port: {number: #, protocol: HTTP}, hosts: ['*/*']}"))}, ""},
		"many imports":                 {[]string{object("Sidecar", "it", "egress: [{hosts: "+listOf(100_000, "'*/*.local'")+"}]")}, "limit of 10000"},
		"as many imports as may be":    {[]string{object("Sidecar", "it", "egress: [{hosts: "+listOf(10_000, "'*/*.local'")+"}]")}, ""},
		"a Service with all its ports": {[]string{object("Service", "it", "selector: {app: web}, ports: "+listOf(20_000, "{name: p#, port: #}"))}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			others := append(manyServices(100, 1), configtest.App("web"), sharedDoor)
			objects := configtest.Read(t, append(others, c.documents...)...).Objects
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			compiler, began := New(), time.Now()
			out := compileAsAReplica(t, compiler, objects)
			runtime.ReadMemStats(&after)
			allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
			t.Logf("%.2f s, %d MiB allocated", time.Since(began).Seconds(), allocated)
			if allocated > 1024 {
				t.Errorf("it allocated %d MiB", allocated)
			}
			if out.Plan.Get(plan.Name{Layer: plan.MeshLayer, Key: plan.HostKey("svc0.ns0.svc.cluster.local")}) == nil {
				t.Error("another tenant's host is gone")
			}
			refusals := filter(compiler.Findings(), func(f config.Finding) bool {
				return f.Reason == config.InvalidSpec || f.Reason == config.DelegateUnusable
			})
			if c.says == "" && len(refusals) > 0 || c.says != "" && !slices.ContainsFunc(refusals, func(f config.Finding) bool { return strings.Contains(f.Message, c.says) }) {
				t.Errorf("want %q, got %.500s", c.says, fmt.Sprint(refusals))
			}
		})
	}
}
