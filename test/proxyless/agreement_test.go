package proxyless

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
	"github.com/clewmesh/clew/internal/plan"
)

var seeds = flag.Uint64("seeds", 40, "how many meshes to generate")

// generator draws from few values, so that calls often meet the rules.
type generator struct{ *rand.Rand }

func (g generator) one(of ...string) string { return of[g.IntN(len(of))] }

// some joins one or two of the entries.
func (g generator) some(of ...string) string {
	g.Shuffle(len(of), func(i, j int) { of[i], of[j] = of[j], of[i] })
	return strings.Join(of[:1+g.IntN(min(2, len(of)))], ", ")
}

func (g generator) times(most int, draw func() string) string {
	var drawn []string
	for range 1 + g.IntN(most) {
		drawn = append(drawn, "{"+draw()+"}")
	}
	return strings.Join(drawn, ", ")
}

func (g generator) headerTests() string {
	test := func() string {
		return g.one("{exact: red}", "{prefix: re}", "{regex: 'b.*|r.d'}", "{regex: '(red)?'}", `{regex: '\Qred'}`, "{}")
	}
	return "{" + g.some("team: "+test(), "tier: "+test()) + "}"
}

func (g generator) match() string {
	return g.some(
		"uri: "+g.one("{prefix: /shop.}", "{exact: /shop.Catalog/List}", "{regex: '.*/(List|Stop)'}", "{prefix: /SHOP.catalog}, ignoreUriCase: true"),
		"headers: "+g.headerTests(), "withoutHeaders: "+g.headerTests(),
		g.one("sourceLabels: {app: client}", "sourceNamespace: bank", "port: 7070", "port: 80", "method: {exact: POST}", "queryParams: {q: {exact: a}}"))
}

func (g generator) rule() string {
	abort := "fault: {abort: {percentage: {value: 100}, grpcStatus: " + g.one("NOT_FOUND", "ABORTED", "DATA_LOSS", "OUT_OF_RANGE") + "}}, " + to("v1")
	return "match: [" + g.times(2, g.match) + "], " + g.one(to("v1"), to("v2"), to("v1"), to("v2"), abort, abort, to("v9"), "redirect: {uri: /x}")
}

func (g generator) policyRule() string {
	field := func(name string, values ...string) string {
		return g.one(name, "not"+strings.ToUpper(name[:1])+name[1:]) + ": [" + g.some(values...) + "]"
	}
	source := func() string {
		return "source: {" + g.one(
			field("principals", "cluster.local/ns/shop/sa/client", "'*/sa/teller'", "cluster.local/ns/bank/*", "'*'"),
			field("namespaces", "shop", "'b*'", "'*op'", "'s*p'", "client", "'*'"), field("serviceAccounts", "client", "bank/teller", "bank/client"),
			field("trustDomains", "cluster.local", "'*.local'", "'*teller'", "'cl*'"), field("ipBlocks", "0.0.0.0/0", "192.0.2.0/24"),
			field("requestPrincipals", "'*'")) + "}"
	}
	operation := func() string {
		return "operation: {" + g.some(field("paths", "/shop.Catalog/List", "'/admin*'", "'*/Get'", "'/{*}/Stop'"), field("methods", "POST", "GET"),
			field("ports", "'17070'", "'7070'"), field("hosts", "'API.shop:7070'", "'api*'", "other")) + "}"
	}
	when := func() string {
		if g.IntN(5) == 0 {
			return g.one("key: destination.ip, "+field("values", "0.0.0.0/0", "192.0.2.0/24"), "key: connection.sni, "+field("values", "other"))
		}
		return "key: 'request.headers[" + g.one("team", "Tier") + "]', " + field("values", "red", "'re*'", "'*ue'", "'*'")
	}
	return g.some("from: ["+g.times(2, source)+"]", "to: ["+g.times(2, operation)+"]", "when: ["+g.times(2, when)+"]")
}

// gatewayRoute returns one of Gateway API's, whose backends are Services.
func (g generator) gatewayRoute() string {
	kind, first := "GRPCRoute", func() string {
		return "method: " + g.one("{service: shop.Catalog}", "{service: shop.Catalog, method: List}", "{method: Stop}")
	}
	if g.IntN(2) == 0 {
		kind, first = "HTTPRoute", func() string {
			return "path: " + g.one("{value: /shop.Catalog}", "{value: /shop.Cat}", "{value: /admin.Admin/Stop}", "{value: /}")
		}
	}
	rules := g.times(3, func() string {
		matches := g.times(2, func() string { return g.some(first(), "headers: [{name: team, value: red}]") })
		return "matches: [" + matches + "], backendRefs: [{name: " + g.one("api-v1", "api-v2", "api-v2", "missing") + ", port: 7070}]"
	})
	return "apiVersion: gateway.networking.k8s.io/v1\nkind: " + kind + "\nmetadata: {name: api}\nspec: {parentRefs: [{group: '', kind: Service, name: api}], rules: [" + rules + "]}"
}

// documents begins with the routes.
func (g generator) documents() []string {
	documents := []string{object("VirtualService", "api", "hosts: [api], http: ["+g.times(4, g.rule)+g.one("", ", {"+to("v1")+"}", ", {"+to("v2")+"}")+"]")}
	if g.IntN(3) == 0 {
		documents[0] = g.gatewayRoute()
	}
	for i := range g.IntN(3) {
		documents = append(documents, object("AuthorizationPolicy", fmt.Sprint("policy", i), "action: "+g.one("ALLOW", "DENY")+", rules: ["+g.times(2, g.policyRule)+"]"))
	}
	if g.IntN(4) > 0 {
		documents = append(documents, strict)
	}
	return documents
}

func (g generator) call() (from plan.WorkloadID, call grpcapp.Call) {
	call = grpcapp.Call{Target: "xds:///api.shop:7070", Method: g.one("/shop.Catalog/List", "/shop.Catalog/Get", "/admin.Admin/Stop")}
	for range g.IntN(4) {
		call.Metadata = append(call.Metadata, g.one("team", "tier"), g.one("red", "red", "blue", "green", "blue,red"))
	}
	return plan.WorkloadID(g.one("shop/client", "bank/teller")), call
}

// expected returns the [outcome] that an answer foretells.
func expected(from plan.WorkloadID, answer *inspect.Answer) string {
	switch {
	case answer.Fault != nil:
		return codes.Code(*answer.Fault.AbortGRPCStatus).String()
	case answer.Outcome != "forward":
		return codes.Unavailable.String()
	}
	var outcomes []string
	for _, receiver := range answer.Destinations[0].Workloads {
		result := grpcapp.Result{Server: string(receiver.Name)}
		if namespace, name := from.Split(); !receiver.Allowed {
			result.Code = codes.PermissionDenied
		} else if receiver.MTLS {
			result.Caller = "spiffe://cluster.local/ns/" + namespace + "/sa/" + name
		}
		outcomes = append(outcomes, outcome(result))
	}
	return strings.Join(outcomes, " or ")
}

func TestExplainAndGRPCAgreeOnGeneratedMeshes(t *testing.T) {
	service := func(version string) string {
		return object("Service", "api-"+version, "selector: {version: "+version+"}, ports: [{name: grpc, port: 7070, targetPort: 17070}]")
	}
	r := start(t, local.Options{}, shop(proxyless("bank/teller", "app: teller"), service("v1"), service("v2")), "shop/client", "bank/teller", "shop/v1", "shop/v2")
	seen := map[string]bool{}
	for seed := range *seeds {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		// The calls that are meant to fail need not wait to be tried again.
		documents := append(g.documents(), configtest.MeshConfig("defaultHttpRetryPolicy: {attempts: 0}"))
		r.apply(documents...)
		mesh := inspect.New(r.inForce.Objects)
		var checks []func() string
		for range 25 {
			from, call := g.call()
			want := expected(from, explain(t, mesh, from, call.Method, call.Metadata...))
			checks = append(checks, func() string {
				got := r.send(from, call)
				if seen[got.Code.String()] = true; slices.Contains(strings.Split(want, " or "), outcome(got)) {
					return ""
				}
				return fmt.Sprintf("%s sends %+v and gets %+v, but explain says %s", from, call, got, want)
			})
		}
		if i := slices.IndexFunc(mesh.Findings(), func(f config.Finding) bool { return f.Severity == config.Error }); i >= 0 {
			t.Fatalf("seed %d: %s", seed, mesh.Findings()[i])
		}
		var difference string
		if !meshtest.Eventually(func() bool {
			return !slices.ContainsFunc(checks, func(check func() string) bool { difference = check(); return difference != "" })
		}) {
			t.Fatalf("seed %d: %s\n%s", seed, difference, strings.Join(documents, "\n---\n"))
		}
	}
	if strings.Contains(r.Log.String(), "rejects") || len(seen) < 5 {
		t.Errorf("gRPC has rejected an update, or the calls ended only in %v", seen)
	}
}

func TestAProxylessServerAdmitsNothingThatASidecarRefuses(t *testing.T) {
	refused := 0
	for seed := range 5 * *seeds {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		policies := slices.Concat(g.documents()[1:], []string{strict, proxyless("bank/teller", "app: teller")})
		mesh := inspect.New(configtest.Read(t, shop(append(policies, configtest.Pod("v2", "app: api, version: v2"))...)...).Objects)
		for range 10 {
			from, call := g.call()
			receivers := explain(t, mesh, from, call.Method, call.Metadata...).Destinations[0].Workloads
			if grpc, sidecar := receivers[0], receivers[1]; grpc.Allowed && !sidecar.Allowed {
				t.Fatalf("seed %d: %s sends %+v\n%s", seed, from, call, strings.Join(policies, "\n---\n"))
			} else if !sidecar.Allowed {
				refused++
			}
		}
	}
	if refused == 0 {
		t.Error("no sidecar has refused anything")
	}
}

func TestOnlyGRPCIsInTheMesh(t *testing.T) {
	mesh := inspect.New(configtest.Read(t, shop(strict, object("AuthorizationPolicy", "nobody", ""))...).Objects)
	for url, want := range map[string]string{
		"tcp://api:7070":       "forward 0 [{shop/v1 false true",
		"http://api:7070/a/b":  "forward 0 [{shop/v1 true false 403",
		"http://nope:7070/a/b": "reject 503 []",
	} {
		answer, err := mesh.Explain(inspect.Question{From: "shop/client", URL: url})
		if err != nil {
			t.Fatal(err)
		}
		var receivers []inspect.Receiver
		for _, destination := range answer.Destinations {
			receivers = append(receivers, destination.Workloads...)
		}
		if got := fmt.Sprintf("%s %d %v", answer.Outcome, answer.Status, receivers); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}
