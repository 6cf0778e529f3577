package tracing

import (
	"math/rand/v2"
	"strconv"

	"github.com/clewmesh/clew/internal/message"
)

const (
	clientTraceHeader = "x-client-trace-id"
	forceTraceHeader  = "x-envoy-force-trace"

	// allRequests is what the plan's share of sampled ones is out of.
	allRequests = 10_000
)

// Envoy marks a request's id, in place of its UUID's version, with why the request is traced.
const (
	uuidLength = 36
	markAt     = 14

	unmarked     = '4'
	markSampled  = '9'
	markForced   = 'a'
	markByClient = 'b'
)

// sample decides for a request whose caller has not. By its id, the verdict carries across an app that
// passes on nothing else.
func (t *Tracer) sample(header *message.Header) verdict {
	id, lot := "", rand.Uint64()
	if t.plan.ByRequestId {
		id = first(*header, message.RequestIDHeader)
	}
	isUUID := len(id) == uuidLength && id[markAt-1] == '-'
	if isUUID {
		if number, err := strconv.ParseUint(id[:8], 16, 32); err == nil {
			lot = number
		}
	}
	var mark byte
	switch {
	case isUUID && (id[markAt] == markSampled || id[markAt] == markForced || id[markAt] == markByClient):
		return sampled
	case first(*header, clientTraceHeader) != "":
		mark = markByClient
	case first(*header, forceTraceHeader) != "":
		mark = markForced
	case lot%allRequests < uint64(t.plan.Sampled):
		mark = markSampled
	default:
		return passedOver
	}
	if isUUID && id[markAt] == unmarked {
		header.Set(message.RequestIDHeader, id[:markAt]+string(mark)+id[markAt+1:])
	}
	return sampled
}
