package tracing

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	otlpv1 "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/export"
	"github.com/clewmesh/clew/internal/proxy/telemetry/otlp"
)

func TestSamplingByRequestIDTakesExactlyItsShareAndMarksIt(t *testing.T) {
	tracer, taken := &Tracer{plan: &planv1.Tracing{Sampled: 125, ByRequestId: true}}, 0
	never := &Tracer{plan: &planv1.Tracing{ByRequestId: true}}
	for i := range allRequests {
		id := fmt.Sprintf("%08x-1111-4111-8111-111111111111", 0x12345678+i)
		header := headerOf("x-request-id: " + id)
		verdict := tracer.sample(&header)
		if verdict == sampled {
			taken, id = taken+1, strings.Replace(id, "-4111-", "-9111-", 1)
		}
		if got := first(header, message.RequestIDHeader); got != id || never.sample(&header) != verdict {
			t.Fatalf("the id is %s, want %s, and the next proxy to agree", got, id)
		}
	}
	if taken != 125 {
		t.Errorf("%d were sampled", taken)
	}
}

func TestWhatForcesATrace(t *testing.T) {
	const id, version7 = "0000ffff-1111-4111-8111-111111111111", "0000ffff-1111-7111-8111-111111111111"
	for _, c := range []struct {
		plan   *planv1.Tracing
		lines  []string
		want   verdict
		wantID string
	}{
		{&planv1.Tracing{ByRequestId: true}, []string{"x-request-id: " + id}, passedOver, id},
		{&planv1.Tracing{ByRequestId: true}, []string{"x-request-id: " + id, "x-client-trace-id: mine"}, sampled, id[:14] + "b" + id[15:]},
		{&planv1.Tracing{ByRequestId: true}, []string{"x-request-id: " + id, "x-envoy-force-trace: true"}, sampled, id[:14] + "a" + id[15:]},
		{&planv1.Tracing{ByRequestId: true, Sampled: allRequests}, []string{"x-request-id: order-7"}, sampled, "order-7"},
		{&planv1.Tracing{ByRequestId: true, Sampled: allRequests}, []string{"x-request-id: " + version7}, sampled, version7},
		{&planv1.Tracing{Sampled: allRequests}, []string{"x-request-id: " + id}, sampled, id},
		{&planv1.Tracing{}, []string{"x-request-id: " + id[:14] + "9" + id[15:]}, passedOver, id[:14] + "9" + id[15:]},
	} {
		header := headerOf(c.lines...)
		if got := (&Tracer{plan: c.plan}).sample(&header); got != c.want || first(header, message.RequestIDHeader) != c.wantID {
			t.Errorf("%v, %q: got %d and %v", c.plan, c.lines, got, header)
		}
	}
}

func FuzzResourceAttributes(f *testing.F) {
	f.Add("service.name=a%20b, team = x=y,,=z,broken,bad=%zz")
	f.Fuzz(func(t *testing.T, list string) {
		seen := map[string]bool{"": true}
		for _, attribute := range withResource([]*planv1.Pair{{Name: "service.name"}}, list) {
			if seen[attribute.Name] {
				t.Errorf("%q has the name %q twice, or it is empty", list, attribute.Name)
			}
			seen[attribute.Name] = true
		}
	})
}

// someRequest returns one that a sidecar has sent on and that has been answered, and its decision.
func someRequest() (*telemetry.Record, *decide.Decision) {
	const host = "reviews.shop.svc.cluster.local"
	return &telemetry.Record{
		Start: time.Now(), Hop: &decide.Hop{Connection: decide.Connection{Source: netip.MustParseAddr("10.0.0.1")}}, Request: &message.Request{Scheme: "http"},
		Method: "GET", Authority: "reviews:9080", Path: "/reviews/7", Status: 200, Cluster: &decide.Cluster{Host: host, Port: 9080},
	}, &decide.Decision{Targets: []decide.Target{{Host: host, Port: 9080}}}
}

func TestTheProxysEnvironmentFillsTagsAndTheResource(t *testing.T) {
	var sent otlpv1.ExportTraceServiceRequest
	exporters := export.NewGroup(func(_ *planv1.Collector, r message.Request) (export.Reply, error) {
		return export.Reply{Status: 200}, proto.Unmarshal(r.Whole, &sent)
	}, func(err error) { t.Error(err) })
	environment := map[string]string{"TEAM": "blue", resourceVariable: "service.name=a%20b, team = x=y,,=z,broken,bad=%zz"}
	tracer := New(&planv1.Tracing{
		Collector: &planv1.Collector{Protocol: planv1.Collector_OTLP_HTTP, Resource: []*planv1.Pair{{Name: "kept", Value: "1"}, {Name: "service.name"}}},
		Sampled:   allRequests, ResourceFromEnvironment: true,
		Tags: []*planv1.SpanTag{{Name: "team", Fallback: "none", Source: &planv1.SpanTag_Variable{Variable: "TEAM"}}},
	}, exporters, new(atomic.Uint64), func(name string) string { return environment[name] })
	record, decision := someRequest()
	tracer.Start(record, nil, decision).End(record)
	exporters.Close(t.Context())

	var got []string
	tags := sent.ResourceSpans[0].ScopeSpans[0].Spans[0].Attributes
	for _, pair := range append(sent.ResourceSpans[0].Resource.Attributes, tags[len(tags)-1]) {
		got = append(got, pair.Key+":"+pair.Value.GetStringValue())
	}
	if want := "kept:1|service.name:a b|team:x=y|bad:%zz|team:blue"; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzTextStaysTextInZipkin(f *testing.F) {
	f.Add(`","id":"` + "\\\x00\n\xff\u2028")
	f.Fuzz(func(t *testing.T, text string) {
		var got struct {
			Name          string
			LocalEndpoint struct{ ServiceName string }
			Tags          map[string]string
		}
		encoded := appendZipkin(nil, &otlp.Span{Name: text, Attributes: []otlp.Attribute{{Name: text, Value: text}}}, &planv1.Tracing{ServiceName: text}, false)
		want := strings.ToValidUTF8(text, "\uFFFD")
		if err := json.Unmarshal(encoded, &got); err != nil || got.Name != want || got.LocalEndpoint.ServiceName != want || got.Tags[want] != want {
			t.Errorf("%s: %v", encoded, err)
		}
	})
}

// BenchmarkSpan is what tracing adds to a request at one proxy, with the export but not its sending.
func BenchmarkSpan(b *testing.B) {
	for _, c := range []struct {
		name     string
		protocol planv1.Collector_Protocol
		sampled  uint32
	}{{"unsampled", planv1.Collector_OTLP_HTTP, 0}, {"otlp", planv1.Collector_OTLP_HTTP, allRequests}, {"zipkin", planv1.Collector_ZIPKIN, allRequests}} {
		b.Run(c.name, func(b *testing.B) {
			exporters := export.NewGroup(func(*planv1.Collector, message.Request) (export.Reply, error) { return export.Reply{Status: 200}, nil }, func(error) {})
			defer exporters.Close(b.Context())
			plan := &planv1.Tracing{Collector: &planv1.Collector{Protocol: c.protocol}, Sampled: c.sampled, ByRequestId: true, MaxPathLength: 256, NamesRules: true}
			plan.B3, plan.W3C = c.protocol == planv1.Collector_ZIPKIN, c.protocol != planv1.Collector_ZIPKIN
			for i := range 6 {
				plan.Tags = append(plan.Tags, &planv1.SpanTag{Name: fmt.Sprint("istio.tag", i), Fallback: "reviews.shop"})
			}
			tracer := New(plan, exporters, new(atomic.Uint64), nil)
			header := headerOf("host: reviews", "user-agent: curl", "accept: */*", "x-request-id: 0000ffff-1111-4111-8111-111111111111")
			record, decision := someRequest()
			b.ReportAllocs()
			for b.Loop() {
				record.Request.Header = append(record.Request.Header[:0], header...)
				span := tracer.Start(record, nil, decision)
				span.Propagate(&record.Request.Header)
				span.End(record)
			}
		})
	}
}
