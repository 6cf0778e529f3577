package http2

import (
	"encoding/binary"
	"runtime"
	"strconv"
	"strings"
	"sync"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
)

const (
	batchSize = maxQueued + 2*maxFrame
	// A connection remembers the lower case of so many names, of up to that length.
	maxLowered, maxLoweredLength = 128, 64
)

// batch is the bytes of one write.
type batch struct{ bytes []byte }

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) release() {
	if b.bytes = b.bytes[:0]; cap(b.bytes) <= 2*batchSize {
		batches.Put(b)
	}
}

// queue holds the frames that wait to be written. While it is empty it holds no memory.
type queue struct {
	next *batch
	// control counts the frames in next that did not wait for room.
	control int
	// taken counts the batches that have gone to the socket.
	taken uint64
}

func (q *queue) Write(p []byte) (int, error) {
	if q.next == nil {
		q.next, _ = batches.Get().(*batch)
	}
	q.next.bytes = append(q.next.bytes, p...)
	return len(p), nil
}

func (q *queue) full() bool { return q.next != nil && len(q.next.bytes) >= maxQueued }

func (q *queue) take() *batch {
	b := q.next
	q.next, q.control = nil, 0
	q.taken++
	return b
}

func (q *queue) drop() { q.next = nil }

// writeAll writes what is queued, until the connection is over and nothing is left.
func (c *conn) writeAll() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		for c.queue.next == nil && c.err == nil {
			c.writable.Wait()
		}
		if len(c.streams) > 0 && !c.queue.full() {
			// The streams that are ready to run get their frames into the same write.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		if c.queue.next == nil {
			return nil
		}
		b := c.queue.take()
		c.unblock()
		c.mu.Unlock()
		_, err := c.wire.Write(b.bytes)
		b.release()
		if c.mu.Lock(); err != nil {
			c.close(err, 0)
			return err
		}
	}
}

func (c *conn) unblock() {
	for _, s := range c.blocked {
		s.changed.Broadcast()
	}
	clear(c.blocked)
	c.blocked = c.blocked[:0]
}

// control sends off a frame that has been queued without waiting for room. It takes the Framer's
// result, which is an error only for arguments that this package never gives.
func (c *conn) control(error) {
	c.queue.control++
	c.writable.Signal()
}

// frame queues a frame, sparing its payload the Framer's copy.
func (c *conn) frame(kind h2.FrameType, flags h2.Flags, id uint32, payload []byte) {
	var header [9]byte
	binary.BigEndian.PutUint32(header[:], uint32(len(payload))<<8|uint32(kind))
	header[4] = byte(flags)
	binary.BigEndian.PutUint32(header[5:], id)
	_, _ = c.queue.Write(header[:]) // never fails
	_, _ = c.queue.Write(payload)
	c.writable.Signal()
}

// encode adds a field to the header block that the next call of headers queues.
func (c *conn) encode(name, value string) {
	// Clients share a connection, so its table must not tell one of them another's credentials.
	// A request's ID never comes again, and would only push out what does.
	unindexed := name == "authorization" || name == "cookie" || name == "x-request-id"
	_ = c.encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: unindexed}) // into memory
}

// encodeHeader adds those fields that HTTP/2 may carry. length rules over any field that states one.
func (c *conn) encodeHeader(header message.Header, length int64) {
	declare := false
	for _, field := range header {
		switch name := c.lower(field.Name); {
		case name == "content-length":
			declare = true
		case name != "host" && !isPerHop(name, field.Value):
			c.encode(name, field.Value)
		}
	}
	if length > 0 || length == 0 && declare {
		c.encode("content-length", strconv.FormatInt(length, 10))
	}
}

func (c *conn) lower(name string) string {
	if !hasUpper(name) {
		return name
	}
	lower, ok := c.lowered[name]
	if !ok {
		if lower = strings.ToLower(name); len(c.lowered) < maxLowered && len(name) <= maxLoweredLength {
			c.lowered[strings.Clone(name)] = lower
		}
	}
	return lower
}

// headers queues the block that has been encoded.
func (c *conn) headers(id uint32, endStream bool) {
	kind, flags := h2.FrameHeaders, h2.Flags(0)
	if endStream {
		flags = h2.FlagHeadersEndStream
	}
	for ; c.encoded.Len() > maxFrame; kind, flags = h2.FrameContinuation, 0 {
		c.frame(kind, flags, id, c.encoded.Next(maxFrame))
	}
	c.frame(kind, flags|h2.FlagHeadersEndHeaders, id, c.encoded.Bytes())
	c.encoded.Reset()
}
