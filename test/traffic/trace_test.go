package traffic

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	always = "randomSamplingPercentage: 100"
	never  = "randomSamplingPercentage: 0"

	callersTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	callersSpan  = "00f067aa0ba902b7"

	webCallsAPI = "web.shop CLIENT api.shop.svc.cluster.local:80/*"
	apiServes   = "api.shop SERVER api.shop.svc.cluster.local:80/*"
)

func headerSeen(reply meshtest.Reply, name string) string {
	return strings.Join(reply.Echo().Headers[name], ",")
}

func TestATraceGoesFromAGatewayThroughTwoServices(t *testing.T) {
	for name, provider := range map[string]string{"OTLP over gRPC": overGRPC, "OTLP over HTTP": overHTTP, "Zipkin": overZipkin} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// web passes on the headers that Istio's manual lists, and nothing else.
			var mesh atomic.Pointer[meshtest.Mesh]
			app := httpServer(t, func(w http.ResponseWriter, r *http.Request) {
				passed := map[string]string{}
				for name := range strings.FieldsSeq("x-request-id traceparent tracestate x-b3-traceid x-b3-spanid x-b3-parentspanid x-b3-sampled x-b3-flags") {
					if value := r.Header.Get(name); value != "" {
						passed[name] = value
					}
				}
				_, _ = io.WriteString(w, mesh.Load().Do(web, "GET", "http://api/stock?item=7", passed).Body)
			})
			m, c := startTraced(t, map[plan.WorkloadID]string{web: app}, provider, always,
				object("PeerAuthentication", "istio-system/default", "mtls: {mode: STRICT}"),
				object("Sidecar", "default", "egress: [{hosts: ['./*']}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}"),
				object("Gateway", "door", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]"),
				object("VirtualService", "door", "hosts: ['*'], gateways: [door], http: [{match: [{uri: {prefix: /cart}}], route: [{destination: {host: web, port: {number: 80}}}]}]"))
			mesh.Store(m)

			began := time.Now().Add(-time.Second)
			reply := m.Do(ingress, "GET", "http://shop.example/cart/1", map[string]string{"user-agent": "browser"})
			spans := c.chain("",
				"istio-ingressgateway.istio-system SERVER web.shop.svc.cluster.local:80/cart*",
				"istio-ingressgateway.istio-system CLIENT router outbound|80||web.shop.svc.cluster.local; egress",
				"web.shop SERVER web.shop.svc.cluster.local:80/cart*", webCallsAPI, apiServes)

			last := spans[4]
			if w3c := "00-" + last.Trace + "-" + last.ID + "-01"; provider != overZipkin && headerSeen(reply, "traceparent") != w3c ||
				provider == overZipkin && headerSeen(reply, "x-b3-spanid")+headerSeen(reply, "x-b3-parentspanid") != last.ID+last.Parent ||
				headerSeen(reply, "x-envoy-decorator-operation") != "" {
				t.Errorf("the last span is %#v, and its app has got %v", last, reply.Echo().Headers)
			}
			for _, s := range spans {
				if len(s.Trace) != 32 || s.Start.Before(began) || s.Duration <= 0 || s.Duration > time.Since(began) || s.Failed {
					t.Errorf("%#v", s)
				}
			}
			wantTags(t, spans[0], map[string]string{
				"http.url": "http://shop.example/cart/1", "user_agent": "browser", "peer.address": "127.0.0.1", "clew.rule": "VirtualService shop/door http[0]",
				"guid:x-request-id": headerSeen(reply, "x-request-id"), "response_size": fmt.Sprint(len(reply.Body)), "istio.namespace": "istio-system",
			})
			wantTags(t, spans[3], map[string]string{
				"http.url": "http://api/stock?item=7", "http.method": "GET", "http.protocol": "HTTP/1.1", "http.status_code": "200", "response_flags": "-",
				"component": "proxy", "upstream_cluster": "outbound|80||api.shop.svc.cluster.local", "request_size": "0", "error": "",
				"istio.canonical_service": "web", "istio.canonical_revision": "latest", "istio.mesh_id": "cluster.local", "istio.cluster_id": "Kubernetes",
			})
			wantTags(t, last, map[string]string{"upstream_cluster": "inbound|8080||", "istio.canonical_service": "api"})
			if got := c.lastHeader().Get(xfcc); !strings.Contains(got, "URI=spiffe://cluster.local/ns/") {
				t.Errorf("the export came without mutual TLS: %q", got)
			}

			// The collector's sidecar samples all, and has passed three exports by now. They are in no later batch.
			m.Get(web, "http://api/")
			c.chain("", webCallsAPI, apiServes)
			m.Get(collectorPod, "http://collector:4318/")
			c.chain("", "collector.tracing CLIENT "+collectorHost+":4318/*", "collector.tracing SERVER "+collectorHost+":4318/*")
			m.WantMetric(web, 0, droppedSpans, "")
			m.WantMetric(web, 0, "istio_requests_total", "destination_service="+collectorHost)
		})
	}
}

func TestTheCallersDecisionHolds(t *testing.T) {
	const both = overZipkin + ", traceContextOption: USE_B3_WITH_W3C_PROPAGATION"
	ids := callersTrace + "-" + callersSpan
	multi := func(sampled string) map[string]string {
		return map[string]string{"X-B3-TraceId": callersTrace, "X-B3-SpanId": callersSpan, "X-B3-Sampled": sampled}
	}
	for name, c := range map[string]struct {
		provider string
		yes, no  map[string]string
		// carrier has the last span's id when it reaches the app.
		carrier string
	}{
		"W3C":            {overHTTP, map[string]string{"traceparent": "00-" + ids + "-01"}, map[string]string{"traceparent": "00-" + ids + "-00"}, "traceparent"},
		"B3":             {overZipkin, multi("1"), multi("0"), "x-b3-spanid"},
		"B3 in one":      {overZipkin, map[string]string{"b3": ids + "-1"}, map[string]string{"b3": "0"}, "b3"},
		"W3C, then both": {both, map[string]string{"traceparent": "00-" + ids + "-01"}, map[string]string{"traceparent": "00-" + ids + "-00"}, "x-b3-spanid"},
		"B3, then both":  {both, multi("1"), multi("0"), "traceparent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, collector := startTraced(t, nil, c.provider, never)
			m.Get(web, "http://api/not-sampled")
			reply := m.Do(web, "GET", "http://api/", c.yes)
			spans := collector.chain(callersSpan, webCallsAPI, apiServes)
			if spans[0].Trace != callersTrace || !strings.Contains(headerSeen(reply, c.carrier), spans[1].ID) {
				t.Errorf("the spans are %#v, and the app has got %v", spans, reply.Echo().Headers)
			}

			m.Update(configtest.Read(t, tracedShop(c.provider, always)...))
			if reply := m.Do(web, "GET", "http://api/refused", c.no); headerSeen(reply, c.carrier) == "" {
				t.Errorf("the decision has not reached the app: %v", reply.Echo().Headers)
			}
			m.Get(web, "http://api/sampled")
			wantTags(t, collector.chain("", webCallsAPI, apiServes)[1], map[string]string{"http.url": "http://api/sampled"})
		})
	}
}

func TestTracestateGoesOnlyWithItsTrace(t *testing.T) {
	t.Parallel()
	m, c := startTraced(t, nil, overHTTP, always)
	reply := m.Do(web, "GET", "http://api/", map[string]string{"traceparent": "00-" + callersTrace + "-" + callersSpan + "-01", "tracestate": "vendor=1"})
	if spans := c.chain(callersSpan, webCallsAPI, apiServes); spans[1].State != "vendor=1" || headerSeen(reply, "tracestate") != "vendor=1" {
		t.Errorf("the span has %q, and the app %v", spans[1].State, reply.Echo().Headers)
	}
	reply = m.Do(web, "GET", "http://api/", map[string]string{"traceparent": "00-broken", "tracestate": "vendor=1"})
	if spans := c.chain("", webCallsAPI, apiServes); spans[1].State != "" || headerSeen(reply, "tracestate") != "" {
		t.Errorf("the span has %q, and the app %v", spans[1].State, reply.Echo().Headers)
	}
}

func TestAWorkloadMayLeaveOutItsSpansOrKeepTheContextToItself(t *testing.T) {
	t.Parallel()
	ofWeb := func(rule string) []string {
		return tracedShop(overHTTP, always, object("Telemetry", "web", "selector: {matchLabels: {app: web}}, tracing: [{match: {mode: CLIENT}, "+rule+"}]"))
	}
	context := map[string]string{"traceparent": "00-" + callersTrace + "-" + callersSpan + "-01", "tracestate": "vendor=1", "b3": "1"}
	m, c := startTraced(t, nil, overHTTP, always)

	m.Update(configtest.Read(t, ofWeb("disableSpanReporting: true")...))
	m.Do(web, "GET", "http://api/", context)
	c.chain(callersSpan, apiServes)

	m.Update(configtest.Read(t, ofWeb("disableContextPropagation: true")...))
	reply := m.Do(web, "GET", "http://api/", context)
	if seen := fmt.Sprint(reply.Echo().Headers); strings.Contains(seen, callersTrace) || strings.Contains(seen, "vendor") || strings.Contains(seen, "b3:") {
		t.Errorf("the app has got %s", seen)
	}
	if spans := c.await(2); (spans[0].Trace == callersTrace) == (spans[1].Trace == callersTrace) {
		t.Errorf("just web's should be of the caller's trace: %#v", spans)
	}
}

func TestWithoutTracingItsHeadersPassUntouched(t *testing.T) {
	t.Parallel()
	sent := map[string]string{"traceparent": "00-" + callersTrace + "-" + callersSpan + "-01", "b3": "nonsense", "x-b3-traceid": ""}
	reply := start(t, "").Do(web, "GET", "http://api/", sent)
	for name, value := range sent {
		if got := headerSeen(reply, name); got != value {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestCustomTagsAndAClientsTextReachTheCollector(t *testing.T) {
	for name, provider := range map[string]string{
		"OTLP":   overGRPC + ", maxTagLength: 8, grpc: {initialMetadata: [{name: X-Key, value: secret}]}",
		"Zipkin": overZipkin + ", maxTagLength: 8, enable64bitTraceId: true, headers: [{name: X-Key, value: secret}]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, c := startTraced(t, nil, provider, always+`, enableIstioTags: false, customTags: {
				team: {literal: {value: blue}}, component: {literal: {value: mine}}, home: {environment: {name: PATH, defaultValue: unset}},
				user: {header: {name: X-User}}, plan: {header: {name: x-plan, defaultValue: free}}, absent: {header: {name: x-absent}},
				made: {formatter: {value: '%RESPONSE_CODE% %REQ(X-ABSENT)%of %TRACE_ID%'}}, bad: {formatter: {value: '100%'}}}`)
			m.Do(web, "GET", "http://api/a/long/path", map[string]string{"x-user": "\"a\\\xff", "user-agent": strings.Repeat("x", 30_000)})
			first := c.chain("", webCallsAPI, apiServes)[0]
			wantTags(t, first, map[string]string{
				"team": "blue", "component": "mine", "user": "\"a\\\uFFFD", "plan": "free", "absent": "", "istio.namespace": "",
				"home": "unset", // the environment of clew up is its user's, and no proxy's
				"made": "200 of " + first.Trace, "bad": "",
				"http.url": "http://api/a/long/", "user_agent": strings.Repeat("x", 4<<10),
			})
			if got := c.lastHeader().Get("x-key"); got != "secret" || (len(first.Trace) == 16) != (name == "Zipkin") {
				t.Errorf("the provider's header is %q, and the trace %s", got, first.Trace)
			}
		})
	}
}

func TestAGatewayHasASpanForEachAttempt(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	app := httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	m, c := startTraced(t, map[plan.WorkloadID]string{"shop/api": app}, overHTTP, always, strings.Replace(plainGateway(), "http: [{", "http: [{retries: {attempts: 1, retryOn: 5xx}, ", 1))
	wantStatus(t, m.Get(ingress, "http://shop.example/"), http.StatusOK)
	spans := c.await(5)
	childrenOf := func(parent string) []span {
		children := slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.Parent != parent })
		slices.SortFunc(children, func(a, b span) int { return strings.Compare(a.Tags["retry.count"], b.Tags["retry.count"]) })
		return children
	}
	root := childrenOf("")[0]
	attempts := childrenOf(root.ID)
	if len(attempts) != 2 || root.Failed || !attempts[0].Failed || attempts[1].Failed {
		t.Fatalf("%#v", spans)
	}
	wantTags(t, attempts[0], map[string]string{"http.status_code": "502", "error": "true", "retry.count": ""})
	wantTags(t, attempts[1], map[string]string{"http.status_code": "200", "retry.count": "1"})
	for _, attempt := range attempts {
		if served := childrenOf(attempt.ID); len(served) != 1 || served[0].Failed != attempt.Failed {
			t.Errorf("below %#v are %#v", attempt, served)
		}
	}
}

func TestWhatAProxyAnswersItselfHasASpanThatSaysWhy(t *testing.T) {
	t.Parallel()
	dryRun := strings.Replace(object("AuthorizationPolicy", "trial", "action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
		"name: trial", "name: trial, annotations: {istio.io/dry-run: 'true'}", 1)
	m, c := startTraced(t, nil, overHTTP, always, dryRun, policy("action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"), route(`http: [
		{match: [{uri: {exact: /tea}}], directResponse: {status: 418}},
		{match: [{uri: {regex: /fail.*}}], fault: {abort: {httpStatus: 503, percentage: {value: 100}}}, route: [{destination: {host: api}}]},
		{route: [{destination: {host: api}}]}]`))

	m.Get(web, "http://api/tea")
	wantTags(t, c.chain("", "web.shop CLIENT api:80/tea")[0], map[string]string{"http.status_code": "418", "upstream_cluster": "", "error": ""})
	m.Do(web, "POST", "http://api/fail/Get", map[string]string{"content-type": "application/grpc"})
	wantTags(t, c.chain("", "web.shop CLIENT api.shop.svc.cluster.local:80/fail.*")[0], map[string]string{
		"response_flags": "FI", "error": "true", "clew.rule": "VirtualService shop/api http[1]", "grpc.status_code": "14", "grpc.path": "/fail/Get",
	})
	m.Get(web, "http://unknown.example/")
	wantTags(t, c.chain("", "web.shop CLIENT egress unknown.example")[0], map[string]string{"upstream_cluster": "PassthroughCluster", "response_flags": "UF"})

	// A caller without mutual TLS has no say in the span's name.
	m.Do(outsider, "GET", "http://api/admin", map[string]string{"x-envoy-decorator-operation": "forged"})
	denied := c.chain("", apiServes)[0]
	wantTags(t, denied, map[string]string{
		"http.status_code": "403", "clew.policy": "AuthorizationPolicy shop/guard rules[0]",
		"istio.authorization.dry_run.deny_policy.name": "ns[shop]-policy[trial]-rule[0]", "istio.authorization.dry_run.deny_policy.result": "denied",
	})
	if denied.Failed {
		t.Error("a 4xx is no failure of a server's")
	}
}

func TestACollectorThatHangsCostsNoRequestAndIsUsedAgainOnceItAnswers(t *testing.T) {
	for name, provider := range map[string]string{
		"gRPC": overGRPC + ", grpc: {timeout: 0.25s}",
		"HTTP": overZipkin + ", timeout: 0.25s",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCollector(t, provider)
			// Until it has recovered, it takes connections and reads nothing.
			var recovered atomic.Bool
			front := rawServer(t, func(conn *meshtest.Conn) {
				if !recovered.Load() {
					for !recovered.Load() && t.Context().Err() == nil {
						time.Sleep(5 * time.Millisecond)
					}
					return
				}
				back, err := meshtest.LoopbackOnly{}.DialContext(t.Context(), "tcp", c.address)
				if err != nil {
					return
				}
				defer back.Close()
				go func() { _, _ = io.Copy(conn.TCPConn, back) }()
				_, _ = io.Copy(back, conn)
			})
			quietAPI := object("Telemetry", "api", "selector: {matchLabels: {app: api}}, tracing: [{disableSpanReporting: true}]")
			m := meshtest.Start(t, configtest.Read(t, tracedShop(provider, always, quietAPI)...), local.Options{Attach: map[plan.WorkloadID]string{collectorPod: front}})

			// Their spans are twice what may be held.
			const requests = 1000
			conn := m.Connect(web, "api:80")
			for range requests {
				wantStatus(t, roundTrip(conn, request("GET", "/", "user-agent: "+strings.Repeat("x", 4<<10))), http.StatusOK)
			}
			m.WantMetric(web, requests, droppedSpans, "")
			m.Log.Await(t, "cannot export to the collector "+collectorHost)

			recovered.Store(true)
			meshtest.Eventually(func() bool { return m.Get(web, "http://api/").Status == http.StatusOK && c.lastHeader() != nil })
			c.await(1)
		})
	}
}

func TestTheMeshsRetryPolicyDoesNotRepeatWhatACollectorHasRefused(t *testing.T) {
	t.Parallel()
	var exports atomic.Int64
	refusing := httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
		exports.Add(1)
		w.Header().Set("grpc-status", "14") // which that policy covers, with any status
		w.WriteHeader(http.StatusBadRequest)
	})
	quietAPI := object("Telemetry", "api", "selector: {matchLabels: {app: api}}, tracing: [{disableSpanReporting: true}]")
	m := meshtest.Start(t, configtest.Read(t, tracedShop(overHTTP, always, quietAPI)...), local.Options{Attach: map[plan.WorkloadID]string{collectorPod: refusing}})
	m.Get(web, "http://api/")
	if m.WantMetric(web, 1, droppedSpans, ""); exports.Load() != 1 {
		t.Errorf("the batch was sent %d times", exports.Load())
	}
}

func TestAProxyThatStopsSendsItsLastSpans(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{})
	app := httpServer(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/last" {
			close(arrived)
			time.Sleep(2 * time.Second) // until it is all that web's proxy is waiting for
		}
	})
	m, c := startTraced(t, map[plan.WorkloadID]string{"shop/api": app}, overHTTP, always)
	m.Get(web, "http://api/")
	c.chain("", webCallsAPI, apiServes)

	m.Connect(web, "api:80").Send(request("GET", "/last"))
	<-arrived
	m.Update(configtest.Read(t, tracedShop(overHTTP, always)[1:]...))
	wantTags(t, c.chain("", webCallsAPI, apiServes)[0], map[string]string{"http.url": "http://api/last", "http.status_code": "200"})
}
