package export

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry/otlp"
)

// grpcPrefix is the length of what comes before a message of gRPC: a flag for compression, and a length.
const grpcPrefix = 5

func appendItem(items []byte, protocol planv1.Collector_Protocol, item []byte) []byte {
	if protocol != planv1.Collector_ZIPKIN {
		return otlp.AppendItem(items, item)
	}
	if len(items) > 0 {
		items = append(items, ',')
	}
	return append(items, item...)
}

func newRequest(c *planv1.Collector, items []byte) message.Request {
	r := message.Request{Method: http.MethodPost, Scheme: "http", Authority: c.Host, Target: c.Path}
	switch c.Protocol {
	case planv1.Collector_OTLP_GRPC:
		r.Whole = otlp.AppendRequest(make([]byte, grpcPrefix), c.Resource, items)
		binary.BigEndian.PutUint32(r.Whole[1:], uint32(len(r.Whole)-grpcPrefix))
		r.Header, r.HTTP2 = message.Header{{Name: "content-type", Value: "application/grpc"}, {Name: "te", Value: "trailers"}}, true
	case planv1.Collector_OTLP_HTTP:
		r.Whole = otlp.AppendRequest(nil, c.Resource, items)
		r.Header.Add("content-type", "application/x-protobuf")
	case planv1.Collector_ZIPKIN:
		r.Whole = append(append(append(make([]byte, 0, len(items)+2), '['), items...), ']')
		r.Header.Add("content-type", "application/json")
	}
	r.Length = int64(len(r.Whole))
	r.Header.Add("user-agent", "clew")
	// The collector's own sidecar would otherwise trace the export, and then the export of that span.
	r.Header.Add("traceparent", fmt.Sprintf("00-%016x%016x-%016x-00", rand.Uint64(), rand.Uint64()|1, rand.Uint64()|1))
	r.Header.Add("x-b3-sampled", "0")
	for _, header := range c.Headers {
		r.Header.Set(header.Name, header.Value)
	}
	return r
}
