package http2

import (
	"encoding/binary"
	"runtime"
	"sync"

	h2 "golang.org/x/net/http2"
)

// maxBatch is the most memory that is kept for another write.
const maxBatch = 3 * maxQueued

// batch is the bytes of one write.
type batch struct{ bytes []byte }

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) release() {
	if b.bytes = b.bytes[:0]; cap(b.bytes) <= maxBatch {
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

// place is where a frame begins in the queue. The zero value is nowhere.
type place struct {
	// batch counts from 1.
	batch  uint64
	offset int
}

// end returns the place of the next frame.
func (q *queue) end() place {
	if q.next == nil {
		return place{q.taken + 1, 0}
	}
	return place{q.taken + 1, len(q.next.bytes)}
}

// flag sets flags on a frame, and reports whether it was still there for that.
func (q *queue) flag(p place, flags h2.Flags) bool {
	if p.batch != q.taken+1 || q.next == nil {
		return false
	}
	q.next.bytes[p.offset+4] |= byte(flags)
	return true
}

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
		// The streams that are ready to run get their frames into the same write, for as long as they bring more.
		for seen := (place{}); c.streams.count > 0 && !c.queue.full() && seen != c.queue.end(); {
			seen = c.queue.end()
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
		err := c.wire.WriteBatch(b.bytes)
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
	if c.queue.next == nil {
		c.queue.next, _ = batches.Get().(*batch)
		c.writable.Signal()
	}
	header := append(binary.BigEndian.AppendUint32(c.queue.next.bytes, uint32(len(payload))<<8|uint32(kind)), byte(flags))
	c.queue.next.bytes = append(binary.BigEndian.AppendUint32(header, id), payload...)
}

// headers queues the block that has been encoded.
func (c *conn) headers(id uint32, endStream bool) {
	kind, flags, block := h2.FrameHeaders, h2.Flags(0), c.encoder.finish()
	if endStream {
		flags = h2.FlagHeadersEndStream
	}
	for ; len(block) > maxFrame; kind, flags, block = h2.FrameContinuation, 0, block[maxFrame:] {
		c.frame(kind, flags, id, block[:maxFrame])
	}
	c.frame(kind, flags|h2.FlagHeadersEndHeaders, id, block)
}
