package http2

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/message"
)

// resetError is the code with which the peer has reset a stream.
type resetError h2.ErrCode

func (e resetError) Error() string { return "the stream was reset with " + h2.ErrCode(e).String() }

// chunk holds received bytes. Small frames share one, so that they cost no more than large ones.
type chunk struct {
	bytes []byte
	next  *chunk
}

var chunks = sync.Pool{New: func() any { return &chunk{bytes: make([]byte, 0, maxFrame)} }}

func (c *chunk) release() {
	if c != nil {
		c.bytes, c.next = c.bytes[:0], nil
		chunks.Put(c)
	}
}

// stream is what both ends of a stream have in common. It is the [message.Body] of what it receives.
// Its exported methods and those that send take the connection's lock, and the others need it.
type stream struct {
	conn      *conn
	id        uint32
	neighbour *stream
	changed   sync.Cond
	// err is why the stream has broken off.
	err error
	// sent and received are set once that direction has ended in good order.
	sent, received bool
	sentHead       bool
	sendWindow     int64
	lastData       place

	// call is nil at a server.
	call       *Call
	awaitsHead bool
	// expected is how much of a declared length is still to come, or negative.
	expected int64
	// held is how much of the stream's window is used up, and passed how much of that is free again.
	held, passed int
	first, last  *chunk
	// lent is the piece that Next has returned last.
	lent        *chunk
	trailer     message.Header
	interrupted bool

	// gone is called, on a goroutine that watchers counts, when the stream breaks off.
	gone     func()
	watchers sync.WaitGroup
}

func (s *stream) open(id uint32) {
	s.id, s.sendWindow = id, s.conn.peerWindow
	s.conn.streams.add(s)
}

func (s *stream) isOpen() bool { return s.id != 0 && s.err == nil && (!s.sent || !s.received) }

// settle wakes whoever waits for the stream, and takes it off its connection if it is over.
func (s *stream) settle() {
	if s.changed.Broadcast(); s.id != 0 && !s.isOpen() {
		s.conn.streams.remove(s)
		s.conn.role.onClosed(s)
	}
}

// fail breaks the stream off without a word to the peer.
func (s *stream) fail(why error) {
	if s.err != nil || s.sent && s.received {
		return
	}
	if s.err = why; s.gone != nil {
		s.watchers.Go(s.gone)
	}
	s.settle()
}

// reset breaks the stream off, unless it is over.
func (s *stream) reset(code h2.ErrCode, why error) {
	if s.isOpen() {
		s.conn.lastReset = s.id
		s.conn.control(s.conn.framer.WriteRSTStream(s.id, code))
	}
	s.fail(why)
}

// reject resets a stream on which the peer has broken the rules.
func (s *stream) reject(code h2.ErrCode, cause string) {
	s.reset(code, fmt.Errorf("%w: %s", message.ErrMalformed, cause))
}

// receive takes the data of a frame of the given size, and reports whether it was in order.
func (s *stream) receive(data []byte, size int) bool {
	switch s.held += size; {
	case s.received:
		s.reject(h2.ErrCodeStreamClosed, "DATA follows the end of the stream")
	case s.awaitsHead:
		s.reject(h2.ErrCodeProtocol, "DATA comes before the head")
	case s.held > streamWindow:
		s.reject(h2.ErrCodeFlowControl, "DATA exceeds the stream's window")
	case s.held-s.passed > size && s.conn.wire.Budget().Spent(): // one whose reader keeps up goes on
		s.reject(h2.ErrCodeEnhanceYourCalm, "too much is waiting to be read")
	case s.expected >= 0 && int64(len(data)) > s.expected:
		s.reject(h2.ErrCodeProtocol, "the body is longer than its content-length")
	default:
		s.expected -= int64(len(data))
		s.credit(size - len(data))
		s.keep(data)
		s.changed.Broadcast()
		return true
	}
	return false
}

func (s *stream) keep(data []byte) {
	for len(data) > 0 {
		if s.first == nil || len(s.last.bytes) == maxFrame {
			fresh, _ := chunks.Get().(*chunk)
			if s.first == nil {
				s.first = fresh
			} else {
				s.last.next = fresh
			}
			s.last = fresh
		}
		n := min(len(data), maxFrame-len(s.last.bytes))
		s.last.bytes, data = append(s.last.bytes, data[:n]...), data[n:]
	}
}

func (s *stream) receiveEnd() {
	if s.expected > 0 {
		s.reject(h2.ErrCodeProtocol, "the body is shorter than its content-length")
		return
	}
	s.received = true
	s.settle()
}

// credit lets the peer send as much again as has been passed on.
func (s *stream) credit(n int) {
	s.conn.credit(n)
	if s.passed += n; s.passed >= streamWindow/4 && s.isOpen() && !s.received {
		s.conn.control(s.conn.framer.WriteWindowUpdate(s.id, uint32(s.passed)))
		s.held, s.passed = s.held-s.passed, 0
	}
}

// take returns the oldest chunk's bytes, which are valid until the next call.
func (s *stream) take() []byte {
	s.lent.release()
	if s.lent = s.first; s.lent == nil {
		return nil
	}
	if s.first = s.lent.next; s.first == nil {
		s.last = nil
	}
	s.credit(len(s.lent.bytes))
	return s.lent.bytes
}

// discard lets go of all that has been received.
func (s *stream) discard() {
	for s.lent != nil || s.first != nil {
		s.take()
	}
}

func (s *stream) Next() ([]byte, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for ; !s.interrupted; s.changed.Wait() {
		switch piece := s.take(); {
		case piece != nil:
			return piece, nil
		case s.received:
			return nil, io.EOF
		case errors.Is(s.err, io.EOF): // the connection's end is not the body's
			return nil, io.ErrUnexpectedEOF
		case s.err != nil:
			return nil, s.err
		}
	}
	return nil, os.ErrDeadlineExceeded
}

func (s *stream) Ready() bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.first != nil || s.received || s.err != nil || s.interrupted
}

func (s *stream) Trailer() message.Header { return s.trailer }
