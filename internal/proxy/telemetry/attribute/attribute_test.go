package attribute_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/containers"
	"github.com/google/cel-go/common/stdlib"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	"github.com/google/cel-go/parser"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/expression"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/attribute"
)

const absent = "(absent)"

// sent is a request that web's sidecar has sent to reviews.
func sent() *telemetry.Record {
	return &telemetry.Record{
		Start: time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.UTC), Duration: 1500 * time.Millisecond, Answered: time.Second,
		Self: &planv1.Workload{Namespace: "shop", Name: "web", Identity: "spiffe://cluster.local/ns/shop/sa/web", Labels: map[string]string{"team": "front"}},
		Pod:  "shop/web-1",
		Hop: &decide.Hop{
			Connection: decide.Connection{Source: netip.MustParseAddr("192.0.2.1"), Destination: netip.MustParseAddrPort("192.0.2.2:80")},
			SourcePort: 4711,
		},
		Method: "GET",
		Request: &message.Request{Method: "GET", Scheme: "http", Authority: "reviews", Target: "/reviews/7?lang=en", Header: message.Header{
			{Name: "User-Agent", Value: "curl/8"}, {Name: "x-twice", Value: "1"}, {Name: "X-Twice", Value: "2"},
		}},
		Outcome: decide.Forward, Rule: &planv1.Origin{Kind: "VirtualService", Namespace: "shop", Name: "reviews", Field: "spec.http[1]"}, RuleName: "canary",
		Service: "reviews.shop.svc.cluster.local", Cluster: &decide.Cluster{Host: "reviews.shop.svc.cluster.local", Port: 80, Subset: &planv1.Subset{Name: "v2"}},
		Receiver: "back/reviews-v2", ReceiverLabels: map[string]string{"app": "reviews", "version": "v2"}, ReceiverIdentity: "spiffe://cluster.local/ns/back/sa/reviews",
		Peer:     plan.NewParty("back", "reviews-v2", map[string]string{"app": "reviews", "version": "v2"}, "spiffe://cluster.local/ns/back/sa/reviews").Ref(),
		Upstream: netip.MustParseAddrPort("[2001:db8::3]:9080"), UpstreamConn: conn{net.TCPAddrFromAddrPort(netip.MustParseAddrPort("[2001:db8::1]:5000"))}, Attempts: 2, MTLS: true,
		Status: 503, Flags: decide.Delayed | decide.RetriesExhausted, ResponseHeader: message.Header{{Name: "Etag", Value: "7"}}, ResponseTrailer: message.Header{{Name: "sum", Value: "9"}},
		Received: telemetry.Size{Head: 100, Body: 10}, Sent: telemetry.Size{Head: 200, Body: 2000},
	}
}

// conn has only a local address.
type conn struct{ local net.Addr }

func (c conn) LocalAddr() net.Addr { return c.local }

// refused is a connection from web that a policy of the receiver has refused.
func refused() *telemetry.Record {
	r := &telemetry.Record{
		Self: &planv1.Workload{Identity: "spiffe://cluster.local/ns/back/sa/db"},
		Hop: &decide.Hop{Side: decide.Arriving, Connection: decide.Connection{
			Destination: netip.MustParseAddrPort("192.0.2.2:5432"), Peer: decide.NewPeer("spiffe://cluster.local/ns/shop/sa/web"), SNI: "db",
		}},
		Caller: &planv1.Preamble{Workload: "web", Labels: map[string]string{"app": "front"}}, MTLS: true,
		Policy: &planv1.Origin{Kind: "AuthorizationPolicy", Namespace: "back", Name: "closed", Field: "spec.rules[2]"},
	}
	r.Peer = telemetry.CallerParty(r.Hop.Peer, r.Caller)
	return r
}

func prepare(t testing.TB, text string) *attribute.Expression {
	t.Helper()
	compiled, err := expression.Compile(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return attribute.Prepare(compiled)
}

func textOf(e *attribute.Expression, r *telemetry.Record) string {
	if text, ok := e.Text(r); ok {
		return text
	}
	return absent
}

// attributes has what each gives for sent and for refused.
var attributes = map[string][2]string{
	"request.path":               {"/reviews/7?lang=en", absent},
	"request.url_path":           {"/reviews/7", absent},
	"request.query":              {"lang=en", absent},
	"request.host":               {"reviews", absent},
	"request.method":             {"GET", absent},
	"request.protocol":           {"HTTP/1.1", absent},
	"request.useragent":          {"curl/8", absent},
	"request.referer":            {absent, absent},
	"request.headers[':scheme']": {"http", absent},
	"request.duration":           {"1.5s", "0s"},
	"request.size":               {"10", "0"},
	"request.total_size":         {"110", "0"},

	"response.code":               {"503", absent},
	"response.code_details":       {"via_upstream", absent},
	"response.flags":              {"33280", "0"},
	"response.grpc_status":        {"14", absent},
	"response.total_size":         {"2200", "0"},
	"response.headers.etag":       {"7", absent},
	"response.headers[':status']": {"503", absent},
	"response.trailers['SUM']":    {"9", absent},

	"source.address":                       {"192.0.2.1:4711", absent},
	"destination.address":                  {"192.0.2.2:80", "192.0.2.2:5432"},
	"destination.port":                     {"80", "5432"},
	"connection.mtls":                      {"false", "true"},
	"connection.requested_server_name":     {"", "db"},
	"connection.uri_san_peer_certificate":  {absent, "spiffe://cluster.local/ns/shop/sa/web"},
	"connection.uri_san_local_certificate": {absent, "spiffe://cluster.local/ns/back/sa/db"},
	"connection.termination_details":       {absent, "rbac_access_denied_matched_policy[ns[back]-policy[closed]-rule[2]]"},
	"upstream.address":                     {"[2001:db8::3]:9080", absent},
	"upstream.local_address":               {"[2001:db8::1]:5000", absent},
	"upstream.uri_san_peer_certificate":    {"spiffe://cluster.local/ns/back/sa/reviews", absent},
	"upstream.request_attempt_count":       {"2", "0"},

	"xds.cluster_name":                      {"outbound|80|v2|reviews.shop.svc.cluster.local", "inbound|5432||"},
	"route_name":                            {"canary", absent},
	"xds.listener_direction":                {"2", "1"},
	"xds.node.metadata['NAME']":             {"web-1", ""},
	"node.metadata['LABELS']['team']":       {"front", absent},
	"filter_state.upstream_peer.app":        {"reviews", absent},
	"filter_state['upstream_peer'].version": {"v2", absent},
	"upstream_peer.labels['app'].value":     {"reviews", absent},
	"downstream_peer.labels['app']":         {absent, "front"},
	"downstream_peer.workload_name":         {absent, "web"},

	"filter_state['wasm.downstream_peer'].namespace": {absent, "shop"},

	"clew.rule":   {"VirtualService/shop/reviews:http[1]", absent},
	"clew.policy": {absent, "AuthorizationPolicy/back/closed:rules[2]"},
	"clew.flags":  {"DI,URX", ""},
}

func TestWhatEachAttributeGives(t *testing.T) {
	for text, want := range attributes {
		if e := prepare(t, text); [2]string{textOf(e, sent()), textOf(e, refused())} != want {
			t.Errorf("%s gives %q and %q, want %q", text, textOf(e, sent()), textOf(e, refused()), want)
		}
	}
}

func TestReadingAnAttributeAllocatesNothing(t *testing.T) {
	out := make([]byte, 0, 200)
	for _, r := range []*telemetry.Record{sent(), refused()} {
		for text := range attributes {
			e := prepare(t, text)
			if n := testing.AllocsPerRun(5, func() { e.Evaluate(r).Append(out) }); n > 0 {
				t.Errorf("%s allocates %v times", text, n)
			}
		}
	}
	r, filter, code := sent(), prepare(t, "response.code >= 400 && !request.url_path.startsWith('/healthz') && request.method in ['GET']"), prepare(t, "response.code")
	if n := testing.AllocsPerRun(5, func() { filter.Holds(r); code.Text(r) }); n > 0 {
		t.Errorf("a filter and a tag allocate %v times", n)
	}
}

func TestWhatPeopleWrite(t *testing.T) {
	for text, want := range map[string][2]string{
		"response.code >= 400":                                           {"true", absent},
		"!has(response.code) || response.code >= 500":                    {"true", "true"},
		"response.code >= 400 || xds.cluster_name == 'BlackHoleCluster'": {"true", absent},
		"response.code >= 400 || connection.mtls":                        {"true", "true"},
		"has(request.useragent) && !request.useragent.matches('^kube-')": {"true", "false"},
		"'X-Twice' in request.headers ? request.headers['x-twice'] : ''": {"1,2", ""},
		"request.duration > duration('1s')":                              {"true", "false"},
		"string(response.code / 100) + 'xx'":                             {"5xx", absent},
		"request.method.lowerAscii() + ' ' + request.host.upperAscii()":  {"get REVIEWS", absent},
		"int(request.time) > 0 ? request.time : 'never'":                 {"2030-01-02T03:04:05.006+00:00", "never"},
		"has(filter_state.downstream_peer)":                              {"false", "true"},
	} {
		e := prepare(t, text)
		if got := [2]string{textOf(e, sent()), textOf(e, refused())}; got != want || e.Holds(refused()) != (want[1] == "true") {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestDetailsSayWhoAnsweredAndWhy(t *testing.T) {
	details := prepare(t, "response.code_details + ' ' + (has(xds.cluster_name) ? xds.cluster_name : '-') + ' ' + (has(xds.route_name) ? xds.route_name : '-')")
	token := &planv1.Origin{Kind: "RequestAuthentication"}
	for want, r := range map[string]telemetry.Record{
		"route_not_found - -":                             {Status: 404, Flags: decide.NoRoute},
		"direct_response BlackHoleCluster block_all":      {Status: 502},
		"direct_response - ":                              {Outcome: decide.Redirect, Status: 301, Rule: token},
		"upstream_reset_after_response_started - default": {Outcome: decide.Forward, Status: 200, Answered: 1, Flags: decide.Terminated},
		"upstream_reset_before_response_started{remote_connection_failure} PassthroughCluster allow_any": {Outcome: decide.Passthrough, Flags: decide.RetriesExhausted | decide.ConnectFailure, Err: errors.New("refused")},
		"upstream_per_try_timeout - default":                          {Outcome: decide.Forward, Status: 504, Flags: decide.TimedOut, Err: message.ErrTryTimeout},
		"jwt_authn_access_denied - -":                                 {Status: 401, Policy: token},
		"rbac_access_denied_matched_policy[none] inbound|0|| default": {Status: 403, Refusal: decide.Refusal{Body: "RBAC: access denied"}, Hop: &decide.Hop{Side: decide.Arriving}},
	} {
		if r.Method = "GET"; r.Hop == nil {
			r.Hop = &decide.Hop{}
		}
		if got := textOf(details, &r); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// generate writes an expression that mostly has the type of the given letter.
func generate(random *rand.Rand, kind byte, depth int) string {
	leaves := map[byte][]string{
		'B': {"true", "false", "has(request.id)", "has(request.host)"},
		'I': {"0", "1", "-1", "7", "503", "response.code", "9223372036854775807", "-9223372036854775808"},
		'S': {"''", "'é'", "'12'", "'rev'", "request.host", "request.id"},
		'D': {"duration('1s')", "duration('-20ms')", "request.duration"},
	}
	forms := map[byte][]string{
		'B': {"!B", "B && B", "B || B", "I < I", "I >= I", "S <= S", "D > D", "I == I", "S != S", "B == B", "I in [I, I]", "S in [S]",
			"S.startsWith(S)", "S.endsWith(S)", "S.contains(S)", "S.matches('^r.v')", "B ? B : B"},
		'I': {"I + I", "I - I", "I * I", "I / I", "I % I", "-I", "size(S)", "int(S)", "B ? I : I"},
		'S': {"S + S", "string(I)", "string(B)", "string(D)", "B ? S : S"},
		'D': {"D + D", "D - D"},
	}
	if random.IntN(30) == 0 {
		kind = "BIS"[random.IntN(3)]
	}
	if depth == 0 || random.IntN(4) == 0 {
		return leaves[kind][random.IntN(len(leaves[kind]))]
	}
	var out strings.Builder
	for _, c := range []byte(forms[kind][random.IntN(len(forms[kind]))]) {
		if leaves[c] != nil {
			out.WriteString("(" + generate(random, c, depth-1) + ")")
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

func TestItAgreesWithTheInterpreterOfCEL(t *testing.T) {
	dispatcher := interpreter.NewDispatcher()
	for _, function := range stdlib.Functions() {
		bindings, err := function.Bindings()
		if err := errors.Join(err, dispatcher.Add(bindings...)); err != nil {
			t.Fatal(err)
		}
	}
	registry, scope := types.NewEmptyRegistry(), containers.DefaultContainer
	reference := interpreter.NewInterpreter(dispatcher, scope, registry, registry, interpreter.NewAttributeFactory(scope, registry, registry))
	r := sent()
	facts, err := interpreter.NewActivation(map[string]any{
		"request": map[string]any{"host": r.Request.Authority, "duration": r.Duration}, "response": map[string]any{"code": r.Status},
	})
	if err != nil {
		t.Fatal(err)
	}
	reader, err := parser.NewParser(parser.Macros(parser.HasMacro))
	if err != nil {
		t.Fatal(err)
	}
	random, failures := rand.New(rand.NewPCG(1, 2)), 0
	const cases = 2000
	for i := range cases {
		text := generate(random, "BIS"[i%3], 3)
		tree, _ := reader.Parse(common.NewTextSource(text))
		program, err := reference.NewInterpretable(tree)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		want := absent
		if result := program.Eval(facts); types.IsError(result) {
			failures++
		} else {
			want = fmt.Sprint(result.Value())
		}
		if got := textOf(prepare(t, text), r); got != want {
			t.Fatalf("%s gives %s, want %s", text, got, want)
		}
	}
	if failures < cases/10 || failures > cases*2/3 {
		t.Errorf("%d of %d cases are errors, which is no fair mix", failures, cases)
	}
}

func FuzzExpression(f *testing.F) {
	for text := range attributes {
		f.Add("has(response.code) && size(" + text + ") > 1 ? " + text + " : 'a'")
	}
	f.Fuzz(func(t *testing.T, text string) {
		compiled, err := expression.Compile(text)
		if err != nil {
			return
		}
		if err := expression.Check(text); err != nil {
			t.Errorf("%q is compiled, though Istio refuses it: %v", text, err)
		}
		for _, r := range []*telemetry.Record{sent(), refused()} {
			if v := attribute.Prepare(compiled).Evaluate(r); v.String() != string(v.Append(nil)) {
				t.Errorf("%q gives %q and appends %q", text, v.String(), v.Append(nil))
			}
		}
	})
}
