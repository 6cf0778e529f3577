package decide_test

import (
	"net/netip"
	"testing"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// webAndAPI returns the engines of two apps under the given rules, and web's connection to api.
func webAndAPI(t testing.TB, rules ...string) (caller, receiver *decide.Engine, leaving *decide.Hop) {
	cluster := virtual.New(configtest.Read(t, append(rules, configtest.App("web"), configtest.App("api"))...).Objects)
	compiler := compile.New()
	compiler.Replace(cluster.Objects)
	compiler.WantOnly([]plan.WorkloadID{"shop/web", "shop/api"})
	out, err := compiler.Commit()
	if err != nil {
		t.Fatal(err)
	}
	caller, receiver = decide.New(out.Plan, "shop/web"), decide.New(out.Plan, "shop/api")
	dialled := netip.AddrPortFrom(cluster.Resolve("shop", "api").Addresses[0], 80)
	routing := caller.Outbound(dialled, nil).Handle(decide.Opening{Speech: decide.HTTP}, nil).Routing
	return caller, receiver, &decide.Hop{Side: decide.Leaving, Routing: routing}
}

func TestARuleThatAnswersIsNoRefusal(t *testing.T) {
	for action, want := range map[string]decide.Outcome{"redirect: {uri: /new}": decide.Redirect, "directResponse: {status: 418}": decide.Respond} {
		caller, _, leaving := webAndAPI(t, configtest.Object("VirtualService", "api", "hosts: [api], http: [{"+action+"}]"))
		d := caller.Request(leaving, &message.Request{Method: "GET", Authority: "api", Target: "/"}, nil)
		if d.Outcome != want || d.Refusal != (decide.Refusal{}) {
			t.Errorf("%s: the outcome is %s, with the refusal %+v", action, d.Outcome, d.Refusal)
		}
	}
}

// bothHops returns a function that decides one request at its caller and at its receiver.
func bothHops(t testing.TB) func() {
	caller, receiver, leaving := webAndAPI(t,
		configtest.Object("VirtualService", "api", `hosts: [api], http: [
			{match: [{headers: {x-beta: {exact: "1"}}}, {queryParams: {beta: {}}}, {sourceLabels: {app: other}}], directResponse: {status: 418}},
			{match: [{uri: {prefix: /orders}}], timeout: 1s, route: [{destination: {host: api}, weight: 9}, {destination: {host: web}, weight: 1}]}]`),
		configtest.Object("AuthorizationPolicy", "deny", "action: DENY, rules: [{when: [{key: 'request.headers[x-bad]', values: ['*']}]}]"),
		configtest.Object("AuthorizationPolicy", "allow", "rules: [{from: [{source: {namespaces: [shop]}}], to: [{operation: {methods: [GET], paths: [/orders/*]}}]}]"),
	)
	arriving := &decide.Hop{Side: decide.Arriving, Connection: decide.Connection{Peer: decide.NewPeer(caller.Workload().Identity)}}
	r := &message.Request{Method: "GET", Authority: "api:80", Target: "/orders/7?page=2"}
	return func() {
		r.Header = append(r.Header[:0], message.Field{Name: "Accept", Value: "*/*"})
		routed := caller.Request(leaving, r, nil)
		routed.EditRequest(r, routed.Pick(3))
		if admitted := receiver.Request(arriving, r, nil); routed.Outcome != decide.Forward || admitted.Outcome != decide.Passthrough {
			t.Fatal(routed.Outcome, admitted.Outcome)
		}
	}
}

func TestDecidingARequestAllocatesNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(100, bothHops(t)); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkDecideAtBothHops(b *testing.B) {
	decideOnce := bothHops(b)
	for b.Loop() {
		decideOnce()
	}
}
