package http2

import (
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
)

const (
	// An encoder remembers the lower case of so many names, of up to that length.
	maxLowered, maxLoweredLength = 128, 64
)

// encoder makes a connection's header blocks, one at a time.
type encoder struct {
	hpack   *hpack.Encoder
	block   codedBlock
	lowered map[string]string

	// recent has, by position in a block, the last field that was encoded as a place in the table. Most
	// blocks are much like the last, and this spares them the search. A change of the table starts a new epoch.
	recent   [32]indexedField
	position uint
	epoch    uint64
}

type codedBlock []byte

func (b *codedBlock) Write(p []byte) (int, error) {
	*b = append(*b, p...)
	return len(p), nil
}

type indexedField struct {
	message.Field
	code  byte
	epoch uint64
}

func (e *encoder) init() {
	e.hpack, e.lowered, e.epoch = hpack.NewEncoder(&e.block), map[string]string{}, 1
}

func (e *encoder) limitTable(size uint32) {
	e.hpack.SetMaxDynamicTableSize(size)
	e.epoch++
}

// repeat adds a field if it is the one that the last block had here, and reports whether it is.
func (e *encoder) repeat(name, value string) bool {
	recent := &e.recent[e.position%uint(len(e.recent))]
	if recent.epoch != e.epoch || recent.Name != name || recent.Value != value {
		return false
	}
	e.block, e.position = append(e.block, recent.code), e.position+1
	return true
}

// field adds a field, whose name is in lower case.
func (e *encoder) field(name, value string) {
	if e.repeat(name, value) {
		return
	}
	recent := &e.recent[e.position%uint(len(e.recent))]
	e.position++
	// A request's ID never comes again, and would only push out of the table what does. Nor is it worth
	// compressing. A block's first field is left to hpack, which may have a new size to put before it.
	if name == message.RequestIDHeader && len(value) < indexedBit-1 && e.position > 1 {
		e.block = append(append(e.block, neverBit, byte(len(message.RequestIDHeader))), message.RequestIDHeader...)
		e.block = append(append(e.block, byte(len(value))), value...)
		return
	}
	// Clients share a connection, so its table must not tell one of them another's credentials.
	unindexed := name == "authorization" || name == "cookie" || name == message.RequestIDHeader
	start := len(e.block)
	_ = e.hpack.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: unindexed}) // into memory
	switch code := e.block[start:]; {
	case code[0]&indexedBit != 0 && len(code) == 1:
		*recent = indexedField{message.Field{Name: name, Value: value}, code[0], e.epoch}
	case code[0]&indexedBit == 0 && code[0]&(enteringBit|resizingBit) != 0:
		e.epoch++
	}
}

// header adds those fields that HTTP/2 may carry. length rules over any field that states one.
func (e *encoder) header(header message.Header, length int64) {
	declare, declared := false, ""
	for _, field := range header {
		// What has been encoded before has been through the rest.
		if field.Name != "content-length" && e.repeat(field.Name, field.Value) {
			continue
		}
		switch name := e.lower(field.Name); {
		case name == "content-length":
			declare, declared = true, field.Value
		case name != "host" && !isPerHop(name, field.Value):
			e.field(name, field.Value)
		}
	}
	if length > 0 || length == 0 && declare {
		if stated, ok := message.ParseLength(declared); !ok || stated != length || declared[0] == '0' {
			declared = strconv.FormatInt(length, 10)
		}
		e.field("content-length", declared)
	}
}

func (e *encoder) lower(name string) string {
	if name == message.RequestIDHeader || !hasUpper(name) {
		return name
	}
	lower, ok := e.lowered[name]
	if !ok {
		if lower = strings.ToLower(name); len(e.lowered) < maxLowered && len(name) <= maxLoweredLength {
			e.lowered[strings.Clone(name)] = lower
		}
	}
	return lower
}

// finish returns the block, which is valid until the next begins.
func (e *encoder) finish() []byte {
	block := e.block
	e.block, e.position = block[:0], 0
	return block
}
