package tap

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	livev1 "github.com/clewmesh/clew/api/live/v1"
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

func request() *telemetry.Record {
	return &telemetry.Record{
		Start: time.Now(), Duration: time.Millisecond, Self: &planv1.Workload{}, Hop: &decide.Hop{}, Outcome: decide.Forward,
		Method: "GET", Authority: "reviews", Path: "/reviews/7", Status: 200, Service: "reviews.shop.svc.cluster.local", Receiver: "shop/reviews",
		Request: &message.Request{Header: message.Header{{Name: "User-Agent", Value: "curl/8.5.0"}, {Name: "Accept", Value: "*/*"}, {Name: "Cookie", Value: "a=b"}}},
	}
}

func TestAFilterPicksInTheProxy(t *testing.T) {
	for _, c := range []struct {
		interest *livev1.Interest
		want     bool
	}{
		{&livev1.Interest{}, true},
		{&livev1.Interest{PathPrefix: "/reviews/"}, true},
		{&livev1.Interest{PathPrefix: "/Reviews"}, false},
		{&livev1.Interest{MinStatus: 200, MaxStatus: 200}, true},
		{&livev1.Interest{MinStatus: 500, MaxStatus: 599}, false},
		{&livev1.Interest{OnlyFailed: true}, false},
		{&livev1.Interest{Reporter: livev1.Reporter_SOURCE}, true},
		{&livev1.Interest{Reporter: livev1.Reporter_DESTINATION}, false},
		{&livev1.Interest{Service: "reviews"}, true},
		{&livev1.Interest{Service: "Reviews.shop"}, true},
		{&livev1.Interest{Service: "reviews.shop.svc.cluster.local"}, true},
		{&livev1.Interest{Service: "review"}, false},
		{&livev1.Interest{Service: "reviews.bank"}, false},
	} {
		if got := (&events{interest: c.interest}).wants(request()); got != c.want {
			t.Errorf("{%v} takes it: %v", c.interest, got)
		}
	}
	if namesService("example.com", "example.com.au") {
		t.Error("a host outside Kubernetes goes by its first labels")
	}
}

func TestAPathFilterCannotGuessWhatIsHidden(t *testing.T) {
	r := request()
	r.Path = "/reset/" + jwt
	if (&events{interest: &livev1.Interest{PathPrefix: "/reset/ey"}}).wants(r) {
		t.Error("it can")
	}
}

func TestHowARequestCounts(t *testing.T) {
	grpc := func(status string) func(*telemetry.Record) {
		return func(r *telemetry.Record) {
			r.GRPC, r.ResponseTrailer = true, message.Header{{Name: "grpc-status", Value: status}}
		}
	}
	for name, c := range map[string]struct {
		edit func(*telemetry.Record)
		want verdict
	}{
		"404":                   {func(r *telemetry.Record) { r.Status = 404 }, served},
		"401":                   {func(r *telemetry.Record) { r.Status = 401 }, refused},
		"503":                   {func(r *telemetry.Record) { r.Status = 503 }, failed},
		"no answer":             {func(r *telemetry.Record) { r.Status = 0 }, failed},
		"NotFound":              {grpc("5"), served},
		"Unavailable":           {grpc("14"), failed},
		"Unauthenticated":       {grpc("16"), refused},
		"a malformed status":    {grpc("-1"), failed},
		"a connection":          {func(r *telemetry.Record) { r.Method, r.Status = "", 0 }, served},
		"one that is refused":   {func(r *telemetry.Record) { r.Method, r.Outcome = "", decide.Reject }, refused},
		"one that goes nowhere": {func(r *telemetry.Record) { r.Method, r.Flags = "", decide.NoEndpoint }, failed},
	} {
		r := request()
		if c.edit(r); verdictOf(r) != c.want {
			t.Errorf("%s counts as %d, want %d", name, verdictOf(r), c.want)
		}
	}
}

func TestEventsPastTheQuotaAreCounted(t *testing.T) {
	e := &events{interest: &livev1.Interest{}, quota: 3}
	for range 10 {
		e.Observe(request())
	}
	if report := e.drain(); len(report.Events) != 3 || report.Missed != 7 || e.drain() != nil {
		t.Errorf("%d events, and %d missed", len(report.Events), report.Missed)
	}
}

// The control plane ends the stream of a proxy that sends an event of over 32 KiB.
func TestAnyRequestMakesASmallEventThatEncodes(t *testing.T) {
	r, huge := request(), strings.Repeat("a\xff é", 10_000)
	r.Method, r.Authority, r.Path, r.Query, r.Service, r.RuleName = huge, huge, huge, "?"+huge, huge, huge
	r.Hop.Side, r.Caller = decide.Arriving, &planv1.Preamble{Workload: huge}
	for range 1000 {
		r.Request.Header.Add(huge[:1000], huge[:1000])
	}
	if encoded, err := proto.Marshal(newEvent(r)); err != nil || len(encoded) > 24<<10 {
		t.Errorf("%d bytes (%v)", len(encoded), err)
	}
}

func TestATargetIsNotCutWithinASecret(t *testing.T) {
	for padding := maxPath - 2*len(jwt); padding < maxPath; padding++ {
		r := request()
		r.Path, r.Query = "/"+strings.Repeat("a", padding)+"/"+jwt, "?a="+strings.Repeat("a", padding)+"&b="+jwt
		if event := newEvent(r); strings.Contains(event.Path+event.Query, "ey") {
			t.Fatal(event.Path, event.Query)
		}
	}
}

func TestManyCallersLeaveTheFlowsBoundedAndTheSumRight(t *testing.T) {
	f := &flows{quota: 100}
	for i := range 10_000 {
		r := request()
		r.Hop.Side, r.Hop.Source = decide.Arriving, netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
		if i >= 5000 {
			r.Caller = &planv1.Preamble{Workload: fmt.Sprint("caller-", i)}
		}
		f.Observe(r)
	}
	report := f.drain()
	var total uint64
	var named int
	for _, flow := range report.Flows {
		if total += flow.Count; flow.Link.Peer.Name != "" {
			named++
		}
	}
	if len(report.Flows) != 101 || total != 10_000 || named != 49 {
		t.Errorf("%d flows, %d of them with names, count %d", len(report.Flows), named, total)
	}
}

func TestAnObserverThatIsLeftHoldsNothing(t *testing.T) {
	var o Observer
	first, second := &flows{quota: 1}, &flows{quota: 1}
	leaveFirst, leaveSecond := o.attach(first), o.attach(second)
	leaveFirst()
	o.Observe(request())
	if leaveSecond(); first.drain() != nil || second.drain() == nil || o.collectors.Load() != nil {
		t.Error("the wrong collectors are attached")
	}
}

func BenchmarkObserve(b *testing.B) {
	for _, c := range []struct {
		name      string
		collector collector
	}{
		{"unwatched", nil},
		{"flows", &flows{quota: maxFlows}},
		{"filtered out", &events{interest: &livev1.Interest{OnlyFailed: true}}},
		{"past the quota", &events{interest: &livev1.Interest{}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			o, r := new(Observer), request()
			if c.collector != nil {
				o.attach(c.collector)
			}
			b.ReportAllocs()
			for b.Loop() {
				o.Observe(r)
			}
		})
	}
}

func BenchmarkEvent(b *testing.B) {
	r := request()
	b.ReportAllocs()
	for b.Loop() {
		newEvent(r)
	}
}
