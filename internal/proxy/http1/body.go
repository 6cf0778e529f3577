package http1

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const maxChunkLine = 4 << 10

type bodyState uint8

const (
	inData bodyState = iota
	beforeSize
	afterData
	inTrailer
	untilClose
	finished
)

// body reads one message's body from its connection. It implements [message.Body].
type body struct {
	conn *wire.Conn
	fill func() error

	state     bodyState
	chunked   bool
	remaining int64 // of the body or the chunk
	searched  int   // of the trailers
	trailer   message.Header
	err       error
	// done may be read while another goroutine reads the body.
	done atomic.Bool
}

// start begins a body. Without a length or chunks, it lasts until the connection closes.
func (b *body) start(length int64, chunked bool) {
	b.state, b.chunked, b.remaining, b.searched, b.trailer, b.err = inData, chunked, length, 0, nil, nil
	switch {
	case chunked:
		b.state = beforeSize
	case length < 0:
		b.state = untilClose
	case length == 0:
		b.state = finished
	}
	b.done.Store(b.state == finished)
}

func (b *body) Next() ([]byte, error) {
	for !b.Ready() {
		switch err := b.fill(); {
		case errors.Is(err, io.EOF) && b.state == untilClose:
			b.finish()
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		}
	}
	switch {
	case b.err != nil:
		return nil, b.err
	case b.state == finished:
		return nil, io.EOF
	}
	piece := b.conn.Buffered()
	if b.state == inData {
		piece = piece[:min(int64(len(piece)), b.remaining)]
		if b.remaining -= int64(len(piece)); b.remaining == 0 && b.chunked {
			b.state = afterData
		}
	}
	if b.conn.Discard(len(piece)); b.state == inData && b.remaining == 0 {
		b.finish()
	}
	return piece, nil
}

func (b *body) finish() {
	b.state = finished
	b.done.Store(true)
}

// Ready also takes in whatever framing has arrived.
func (b *body) Ready() bool {
	for b.err == nil && b.state != finished {
		data, used := b.conn.Buffered(), 0
		switch b.state {
		case beforeSize:
			used, b.err = b.readSize(data)
		case afterData:
			if !mayStartWith(data, "\r\n") {
				b.err = malformed("a chunk is longer than its size")
			} else if len(data) >= 2 {
				used, b.state = 2, beforeSize
			}
		case inTrailer:
			used, b.err = b.readTrailer(data)
		default:
			return len(data) > 0
		}
		if used == 0 {
			return b.err != nil
		}
		if b.conn.Discard(used); b.state == finished {
			b.finish()
		}
	}
	return true
}

func (b *body) readSize(data []byte) (used int, err error) {
	line, _, complete := bytes.Cut(data[:min(len(data), maxChunkLine)], []byte("\n"))
	if !complete && len(data) < maxChunkLine {
		return 0, nil
	}
	text, hadCR := strings.CutSuffix(string(line), "\r")
	digits, extension, _ := strings.Cut(text, ";")
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
	if !complete || !hadCR || err != nil || message.HasControl(extension) {
		return 0, malformed("a chunk's size line is malformed")
	}
	if b.state, b.remaining = inData, int64(size); size == 0 {
		b.state = inTrailer
	}
	return len(line) + 1, nil
}

func (b *body) readTrailer(data []byte) (used int, err error) {
	if used, b.searched, err = blockEnd(data, b.searched, MaxHead); used == 0 {
		return 0, err
	}
	block := lines{rest: string(data[:used])}
	if b.trailer, err = block.fields(nil); err != nil {
		return 0, err
	}
	b.trailer = slices.DeleteFunc(b.trailer, func(f message.Field) bool {
		return roleOf(f) != ordinary || f.IsVouchedFor()
	})
	b.state = finished
	return used, nil
}

func (b *body) Trailer() message.Header { return b.trailer }
