// Package otlp writes the few messages of OpenTelemetry's protocol that a proxy sends. The generated types
// would cost every sidecar their descriptors, and a span several allocations for each tag. The tests read what is
// written here with those types.
package otlp

import (
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/version"
)

// Attribute is a name and its text. What is not UTF-8 is replaced, since a collector would refuse the whole batch.
type Attribute struct{ Name, Value string }

// SpanKind says which end of a call a span is of.
type SpanKind uint8

// The kinds.
const (
	Server SpanKind = 2
	Client SpanKind = 3
)

// Span is one of a trace. Parent is all zero for the root.
type Span struct {
	Trace      [16]byte
	ID, Parent [8]byte
	State      string
	Name       string
	Kind       SpanKind
	Start      time.Time
	Duration   time.Duration
	Attributes []Attribute
	Failed     bool
}

// Append appends it as an opentelemetry.proto.trace.v1.Span.
func (s *Span) Append(b []byte) []byte {
	const (
		traceID, spanID, traceState, parentSpanID, name, kind = 1, 2, 3, 4, 5, 6
		startTime, endTime, attributes, status                = 7, 8, 9, 15
		statusCode, statusError                               = 3, 2
	)
	b = appendBytes(appendBytes(b, traceID, s.Trace[:]), spanID, s.ID[:])
	if s.State != "" {
		b = appendText(b, traceState, s.State)
	}
	if s.Parent != [8]byte{} {
		b = appendBytes(b, parentSpanID, s.Parent[:])
	}
	b = appendNumber(appendText(b, name, s.Name), kind, uint64(s.Kind))
	b = appendTime(appendTime(b, startTime, s.Start), endTime, s.Start.Add(s.Duration))
	for _, attribute := range s.Attributes {
		b = attribute.append(b, attributes)
	}
	if s.Failed {
		b = appendNumber(appendHead(b, status, 2), statusCode, statusError)
	}
	return b
}

// LogRecord is one line of a log. Trace and Span are all zero where it is of no trace.
type LogRecord struct {
	Time       time.Time
	Body       string
	Attributes []Attribute
	Trace      [16]byte
	Span       [8]byte
}

// Append appends it as an opentelemetry.proto.logs.v1.LogRecord.
func (l *LogRecord) Append(b []byte) []byte {
	const eventTime, body, attributes, traceID, spanID = 1, 5, 6, 9, 10
	b = appendValue(appendTime(b, eventTime, l.Time), body, valid(l.Body))
	for _, attribute := range l.Attributes {
		b = attribute.append(b, attributes)
	}
	if l.Trace != [16]byte{} {
		b = appendBytes(appendBytes(b, traceID, l.Trace[:]), spanID, l.Span[:])
	}
	return b
}

// append appends it as a KeyValue.
func (a Attribute) append(b []byte, field protowire.Number) []byte {
	const key, value = 1, 2
	name, text := valid(a.Name), valid(a.Value)
	b = appendHead(b, field, sizeOf(len(name))+sizeOf(sizeOf(len(text))))
	return appendValue(append(appendHead(b, key, len(name)), name...), value, text)
}

// appendValue appends valid text as an AnyValue.
func appendValue(b []byte, field protowire.Number, text string) []byte {
	const stringValue = 1
	return append(appendHead(appendHead(b, field, sizeOf(len(text))), stringValue, len(text)), text...)
}

// AppendItem adds an encoded span or log record to those of a request.
func AppendItem(items, item []byte) []byte { return appendBytes(items, 2, item) }

// AppendRequest appends an ExportTraceServiceRequest or an ExportLogsServiceRequest, which differ only in
// their items.
func AppendRequest(b []byte, resource []*planv1.Pair, items []byte) []byte {
	const (
		resourceItems, ofResource, scopeItems, ofScope = 1, 1, 2, 1
		attributes                                     = 1
	)
	var described []byte
	for _, attribute := range resource {
		described = Attribute{attribute.Name, attribute.Value}.append(described, attributes)
	}
	scope := ownScope()
	scoped := sizeOf(len(scope)) + len(items)
	whole := sizeOf(len(described)) + sizeOf(scoped)

	b = appendHead(slices.Grow(b, sizeOf(whole)), resourceItems, whole)
	b = appendHead(appendBytes(b, ofResource, described), scopeItems, scoped)
	return append(appendBytes(b, ofScope, scope), items...)
}

// ownScope returns the InstrumentationScope of all that is sent.
var ownScope = sync.OnceValue(func() []byte {
	const name, ofVersion = 1, 2
	return appendText(appendText(nil, name, "clew"), ofVersion, version.Get().Version)
})

func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// sizeOf returns that of a field with a value of the given length. No field here has a tag of more than a byte.
func sizeOf(length int) int { return 1 + protowire.SizeBytes(length) }

func appendHead(b []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(length))
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return append(appendHead(b, field, len(value)), value...)
}

func appendText(b []byte, field protowire.Number, text string) []byte {
	text = valid(text)
	return append(appendHead(b, field, len(text)), text...)
}

func appendNumber(b []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), value)
}

func appendTime(b []byte, field protowire.Number, t time.Time) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(b, field, protowire.Fixed64Type), uint64(t.UnixNano()))
}
