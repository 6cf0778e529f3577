package export

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// rig is an exporter of numbers, as JSON, whose collector answers when it is told to.
type rig struct {
	*Exporter
	lost    atomic.Uint64
	batches chan []int
	answers chan error
	reports chan error
}

func newRig(t *testing.T) *rig {
	r := &rig{batches: make(chan []int, 100), answers: make(chan error, 100), reports: make(chan error, 100)}
	group := NewGroup(func(_ *planv1.Collector, request message.Request) (Reply, error) {
		var numbers []int
		if err := json.Unmarshal(request.Whole, &numbers); err != nil {
			t.Error(err)
		}
		r.batches <- numbers
		return Reply{Status: 202}, <-r.answers
	}, func(err error) { r.reports <- err })
	r.Exporter = group.Exporter(&planv1.Collector{Protocol: planv1.Collector_ZIPKIN, Host: "zipkin", Port: 9411}, &r.lost)
	t.Cleanup(func() {
		close(r.answers)
		group.Close(context.Background())
	})
	return r
}

// add adds a number that takes a kibibyte with its comma.
func (r *rig) add(number int) { r.Add(fmt.Appendf(nil, "%1023d", number)) }

func TestABatchGoesAfterASecondOrWhenItIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t), time.Now()
		r.add(1)
		time.Sleep(flushDelay / 2)
		r.add(2)
		if got := <-r.batches; !slices.Equal(got, []int{1, 2}) || time.Since(start) != flushDelay {
			t.Errorf("got %v after %v", got, time.Since(start))
		}
		r.answers <- nil
		synctest.Wait()

		start = time.Now()
		for i := range maxBatch>>10 + 1 {
			r.add(i)
			synctest.Wait()
		}
		if got := <-r.batches; len(got) != maxBatch>>10 || time.Since(start) != 0 {
			t.Errorf("got %d after %v", len(got), time.Since(start))
		}
	})
}

func TestACollectorThatHangsCostsBoundedMemoryAndEveryLossIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const added = 10 * maxHeld >> 10
		r := newRig(t)
		for i := range added {
			r.add(i)
		}
		synctest.Wait()
		if kept := added - r.lost.Load(); kept != maxHeld>>10 || len(r.batches) != 1 {
			t.Fatalf("%d KiB are held, and %d batches on their way", kept, len(r.batches))
		}
		var got []int
		for len(got) < maxHeld>>10 {
			got = append(got, <-r.batches...)
			r.answers <- nil
		}
		if r.add(added); !slices.IsSorted(got) || !slices.Equal(<-r.batches, []int{added}) || r.lost.Load() != uint64(added-len(got)) {
			t.Errorf("once it had recovered, %d had arrived and %d were lost", len(got), r.lost.Load())
		}
	})
}

func TestFailuresAreAllCountedAndToldOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for range 45 {
			r.add(1)
			r.add(2)
			r.answers <- message.ErrTimeout
			time.Sleep(2 * time.Second)
		}
		if r.lost.Load() != 90 || len(r.reports) != 2 {
			t.Fatalf("%d were lost, with %d reports", r.lost.Load(), len(r.reports))
		}
		if got := (<-r.reports).Error(); got != "cannot export to the collector zipkin:9411: "+message.ErrTimeout.Error() {
			t.Error(got)
		}
	})
}

func TestClosingSendsWhatIsLeftAtOnceAndDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t), time.Now()
		r.add(1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if r.group.Close(ctx); len(r.batches) != 1 || time.Since(start) != time.Millisecond {
			t.Errorf("%d batches had gone after %v", len(r.batches), time.Since(start))
		}
		r.answers <- nil
		synctest.Wait()
		if r.add(2); r.lost.Load() != 1 {
			t.Errorf("%d were lost", r.lost.Load())
		}
	})
}

func TestWhatACollectorsAnswerMeans(t *testing.T) {
	const partial = "\x0a\x0b\x08\x02\x12\x07too old"
	field := func(name, value string) message.Header { return message.Header{{Name: name, Value: value}} }
	for _, c := range []struct {
		protocol planv1.Collector_Protocol
		reply    Reply
		lost     uint64
		why      string
	}{
		{planv1.Collector_ZIPKIN, Reply{Status: 202}, 0, ""},
		{planv1.Collector_ZIPKIN, Reply{Status: 301}, 5, "status 301"},
		{planv1.Collector_OTLP_HTTP, Reply{Status: 200, Header: field("content-type", "application/x-protobuf"), Body: []byte(partial)}, 2, `rejected 2 of 5: "too old"`},
		{planv1.Collector_OTLP_HTTP, Reply{Status: 200, Body: []byte(partial)}, 0, ""},
		{planv1.Collector_OTLP_GRPC, Reply{Status: 200, Trailer: field("grpc-status", "0"), Body: make([]byte, 5)}, 0, ""},
		{planv1.Collector_OTLP_GRPC, Reply{Status: 200, Trailer: field("grpc-status", "0"), Body: []byte("\x00\x00\x00\x00\x0d" + partial)}, 2, "too old"},
		{planv1.Collector_OTLP_GRPC, Reply{Status: 200, Header: field("grpc-status", "16")}, 5, `gRPC status "16"`},
		{planv1.Collector_OTLP_GRPC, Reply{Status: 200, Body: bytes.Repeat([]byte("{"), 9)}, 5, "not gRPC"},
	} {
		group := NewGroup(func(*planv1.Collector, message.Request) (Reply, error) { return c.reply, nil }, nil)
		lost, err := group.Exporter(&planv1.Collector{Protocol: c.protocol}, nil).deliver(batch{count: 5})
		if lost != c.lost || (err == nil) != (lost == 0) || err != nil && !strings.Contains(err.Error(), c.why) {
			t.Errorf("%v, %+v: %d were lost: %v", c.protocol, c.reply, lost, err)
		}
	}
}

func TestABatchIsSentAgainOnlyAsOTLPSays(t *testing.T) {
	overHTTP := func(status int, retryAfter string) Reply {
		return Reply{Status: status, Header: message.Header{{Name: "retry-after", Value: retryAfter}}}
	}
	overGRPC := func(code codes.Code, details ...protoadapt.MessageV1) Reply {
		detailed, err := status.New(code, "").WithDetails(details...)
		encoded, other := proto.Marshal(detailed.Proto())
		if err := errors.Join(err, other); err != nil {
			t.Fatal(err)
		}
		return Reply{Status: 200, Trailer: message.Header{
			{Name: "grpc-status", Value: fmt.Sprint(int(code))}, {Name: "grpc-status-details-bin", Value: base64.StdEncoding.EncodeToString(encoded)},
		}}
	}
	const never, soon = 0, firstPause
	throttle := &errdetails.RetryInfo{RetryDelay: durationpb.New(30 * time.Second)}
	for name, c := range map[string]struct {
		first Reply
		err   error
		after time.Duration
	}{
		"no connection":      {err: errors.New("refused"), after: soon},
		"a timeout":          {err: message.ErrTimeout, after: never},
		"400":                {first: overHTTP(400, ""), after: never},
		"500":                {first: overHTTP(500, "5"), after: never},
		"502":                {first: overHTTP(502, "shortly"), after: soon},
		"429 with seconds":   {first: overHTTP(429, "20"), after: 20 * time.Second},
		"503 with a date":    {first: overHTTP(503, "Sat, 01 Jan 2000 00:01:00 GMT"), after: time.Minute}, // synctest starts that midnight
		"503 for days":       {first: overHTTP(503, "999999"), after: maxThrottle},
		"internal":           {first: overGRPC(codes.Internal, throttle), after: never},
		"unavailable":        {first: overGRPC(codes.Unavailable), after: soon},
		"exhausted":          {first: overGRPC(codes.ResourceExhausted), after: never},
		"exhausted, for now": {first: overGRPC(codes.ResourceExhausted, throttle, &errdetails.Help{}), after: 30 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, sent := time.Now(), 0
			group := NewGroup(func(*planv1.Collector, message.Request) (Reply, error) {
				if sent++; sent == 1 {
					return c.first, c.err
				}
				return Reply{Status: 200, Trailer: message.Header{{Name: "grpc-status", Value: "0"}}}, nil
			}, nil)
			lost, _ := group.Exporter(&planv1.Collector{Protocol: planv1.Collector_OTLP_GRPC}, nil).deliver(batch{count: 5})
			if took := time.Since(start); (lost == 5) != (c.after == never) || took != c.after && (c.after != soon || took < soon/2 || took > soon) {
				t.Errorf("%s: %d were lost, after %d requests and %v", name, lost, sent, took)
			}
		})
	}
}

func TestThrottlingOutlastsABatchButNotTheProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent, lost atomic.Uint64
		group := NewGroup(func(*planv1.Collector, message.Request) (Reply, error) {
			sent.Add(1)
			return Reply{Status: 429, Header: message.Header{{Name: "retry-after", Value: "60"}}}, nil
		}, func(error) {})
		e := group.Exporter(&planv1.Collector{Protocol: planv1.Collector_OTLP_HTTP}, &lost)
		e.Add([]byte("first"))
		time.Sleep((maxAttempts-1)*time.Minute + 2*flushDelay)
		e.Add([]byte("second"))
		if time.Sleep(30 * time.Second); sent.Load() != maxAttempts || lost.Load() != 1 {
			t.Errorf("%d requests, and %d lost", sent.Load(), lost.Load())
		}
		start := time.Now()
		if group.Close(t.Context()); sent.Load() != maxAttempts+1 || lost.Load() != 2 || time.Since(start) != 0 {
			t.Errorf("closing took %v, with %d requests and %d lost", time.Since(start), sent.Load(), lost.Load())
		}
	})
}
