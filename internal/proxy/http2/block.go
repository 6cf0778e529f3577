package http2

import (
	"errors"
	"strings"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/message"
)

var (
	errTooLarge = errors.New("the header list is over the limit")
	errConnect  = errors.New("CONNECT is not carried over HTTP/2")
)

// maxPseudo is how many pseudo-headers a request has.
const maxPseudo = 4

// block is the header block that is being read, or has just been. It lets through only what HTTP/1.1
// can say with the same meaning.
type block struct {
	decoder decoder
	limit   int

	blockState
}

type blockState struct {
	id         uint32
	endsStream bool
	// gathered holds the fragments of a block that comes in several.
	gathered  []byte
	fragments int
	size      int
	// fields has the pseudo-headers first, and so many of them.
	fields message.Header
	pseudo int
	// err spoils the message, but not the connection. The rest of the block is decoded only for the table's sake.
	err error
}

func (b *block) init(limit int) { b.limit, b.decoder.limit = limit, initialTableSize }

func (b *block) start(id uint32, endsStream bool) {
	clear(b.fields)
	b.blockState = blockState{id: id, endsStream: endsStream, fields: b.fields[:0]}
}

func (b *block) decode(fragment []byte, last bool) error {
	if b.fragments++; len(b.gathered)+len(fragment) > maxBlock || b.fragments > maxFragments {
		return &violation{h2.ErrCodeEnhanceYourCalm, "a header block goes on for too long"}
	}
	if !last {
		b.gathered = append(b.gathered, fragment...)
		return nil
	}
	if b.gathered != nil {
		fragment, b.gathered = append(b.gathered, fragment...), nil
	}
	if err := b.decoder.decode(fragment, b); err != nil {
		return &violation{h2.ErrCodeCompression, err.Error()}
	}
	return nil
}

// add takes a field from the decoder, if it may follow those before it.
func (b *block) add(f *checkedField) {
	switch b.size += f.size; {
	case b.err != nil:
	case f.flaw != nil:
		b.err = f.flaw
	case b.size > b.limit || len(b.fields)-b.pseudo == maxFields:
		b.err = errTooLarge
	case f.Name[0] != ':':
		b.fields = append(b.fields, f.Field)
	case b.pseudo < len(b.fields):
		b.err = errors.New("a pseudo-header is late")
	case b.pseudo == maxPseudo:
		b.err = errUnknownPseudo
	default:
		b.fields = append(b.fields, f.Field)
		b.pseudo++
	}
}

var errUnknownPseudo = errors.New("a pseudo-header is out of place, or repeated")

func hasUpper(name string) bool {
	for i := range len(name) {
		if 'A' <= name[i] && name[i] <= 'Z' {
			return true
		}
	}
	return false
}

// isPerHop reports whether a field, whose name is in lower case, is one that HTTP/2 forbids.
func isPerHop(name, value string) bool {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "http2-settings":
		return true
	case "te":
		return !strings.EqualFold(value, "trailers")
	}
	return false
}
