// Package wire is the proxy's view of a connection: read through a pooled buffer that is given back
// while idle, with deadlines that cost nothing on a busy connection.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// BufferSize is that of a read buffer, which is also the most that one TLS record holds.
const BufferSize = 16 << 10

var buffers = sync.Pool{New: func() any { return new([BufferSize]byte) }}

// Conn is a connection with a read buffer. One goroutine may read while another writes.
type Conn struct {
	net.Conn
	// socket is the connection at the bottom, beneath any TLS.
	socket *socket
	unbind func() bool

	pooled     *[BufferSize]byte
	buf        []byte
	start, end int
	// first receives the byte that ends a wait without a buffer.
	first [1]byte
	ended bool

	deadline time.Time
	setting  sync.Mutex
}

// New wraps a connection, unless it is wrapped already.
func New(conn net.Conn) *Conn {
	if c, ok := conn.(*Conn); ok {
		return c
	}
	s := newSocket(conn)
	return &Conn{Conn: s, socket: s}
}

// Secure returns the connection inside a TLS session that runs over c, and which takes c's place.
func (c *Conn) Secure(session *tls.Conn) *Conn {
	return &Conn{Conn: session, socket: c.socket, deadline: c.deadline} // closing it closes c
}

// AbortWith has the connection aborted when ctx ends.
func (c *Conn) AbortWith(ctx context.Context) { c.unbind = context.AfterFunc(ctx, c.Abort) }

// Abort closes the socket at once, with no goodbye. Any goroutine may call it.
func (c *Conn) Abort() { c.socket.Close() }

// Reset is like Abort, but also drops what is unsent, so that the peer hears of it even if it is not reading.
func (c *Conn) Reset() {
	if tcp, ok := c.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only once closed
	}
	c.Abort()
}

// Close closes the connection.
func (c *Conn) Close() error {
	if c.unbind != nil {
		c.unbind()
	}
	return c.Conn.Close()
}

// CloseWrite tells the peer that nothing more will be sent.
func (c *Conn) CloseWrite() error {
	if session, ok := c.Conn.(*tls.Conn); ok {
		if err := session.CloseWrite(); err != nil {
			return err
		}
	}
	if half, ok := c.socket.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.socket.Close()
}

// WriteBatch writes many messages at once. TLS makes a call for each record, but only the last wakes the peer.
func (c *Conn) WriteBatch(p []byte) error {
	if _, secure := c.Conn.(*tls.Conn); secure && len(p) > BufferSize {
		last := (len(p) - 1) / BufferSize * BufferSize
		c.socket.expectMore(true)
		_, err := c.Write(p[:last])
		if c.socket.expectMore(false); err != nil {
			return err
		}
		p = p[last:]
	}
	_, err := c.Write(p)
	return err
}

// Ask writes what the peer must have before it says any more, and may wait for that or for the read deadline.
// It spares the next read a call that would find nothing. No other goroutine may be using the connection, and
// a TLS session must have DynamicRecordSizingDisabled.
func (c *Conn) Ask(p []byte) (int, error) {
	if len(p) <= BufferSize && c.Drained() {
		c.socket.expectAnswer(true)
		defer c.socket.expectAnswer(false)
	}
	return c.Write(p)
}

// Buffered returns what has been read and not discarded. The bytes stay valid, also once discarded,
// until the next Fill, Read or Release.
func (c *Conn) Buffered() []byte { return c.buf[c.start:c.end] }

// Discard drops the first n buffered bytes.
func (c *Conn) Discard(n int) { c.start += n }

// Fill reads at least one more byte into the buffer, which grows if it is full. The caller sets the limit.
func (c *Conn) Fill() error {
	held := c.Buffered()
	switch {
	case len(c.buf) < BufferSize:
		c.pooled, _ = buffers.Get().(*[BufferSize]byte)
		c.buf = c.pooled[:]
	case len(held) == len(c.buf):
		c.pooled, c.buf = nil, make([]byte, 2*len(c.buf))
	}
	if c.start > 0 || len(held) > 0 && &held[0] != &c.buf[0] {
		c.start, c.end = 0, copy(c.buf, held)
	}
	n, err := c.Conn.Read(c.buf[c.end:])
	if c.end += n; n > 0 {
		c.ended = err != nil
		return nil
	}
	if err == nil {
		return io.ErrNoProgress
	}
	return err
}

// Await waits until something is buffered. Unlike Fill, it needs no buffer and overwrites none.
func (c *Conn) Await() error {
	if c.start < c.end {
		return nil
	}
	if _, err := io.ReadFull(c.Conn, c.first[:]); err != nil {
		return err
	}
	c.pooled, c.buf, c.start, c.end = nil, c.first[:], 0, 1
	return nil
}

// Release gives the buffer back if it is empty.
func (c *Conn) Release() {
	if c.start < c.end {
		return
	}
	if c.pooled != nil {
		buffers.Put(c.pooled)
	}
	c.pooled, c.buf, c.start, c.end = nil, nil, 0, 0
}

// Read reads what is buffered first.
func (c *Conn) Read(p []byte) (int, error) {
	if c.start == c.end {
		return c.Conn.Read(p)
	}
	n := copy(p, c.Buffered())
	c.Discard(n)
	c.Release()
	return n, nil
}

// Drained reports whether all that is known to have arrived has been used, and the peer has not closed.
func (c *Conn) Drained() bool { return c.start == c.end && !c.ended }

// SetReadDeadline sets an exact deadline. As [net.Conn] promises, several goroutines may call it at once.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.setting.Lock()
	defer c.setting.Unlock()
	c.ReadBy(t)
	return nil
}

// ReadBy makes reads fail from the given time on, or never for the zero time.
func (c *Conn) ReadBy(t time.Time) {
	c.deadline = t
	_ = c.Conn.SetReadDeadline(t) // fails only once closed, which the next read reports
}

// WriteBy makes writes fail from the given time on, or never for the zero time.
func (c *Conn) WriteBy(t time.Time) { _ = c.SetWriteDeadline(t) }

// WakeWithin makes reads fail after d at the latest, and half of that at the earliest. Mostly, the
// last deadline will do, and no timer is touched.
func (c *Conn) WakeWithin(now time.Time, d time.Duration) {
	if c.deadline.IsZero() {
		c.ReadBy(now.Add(d))
	} else if left := c.deadline.Sub(now); left < d/2 || left > d {
		c.ReadBy(now.Add(d))
	}
}

// WakeSoon is [Conn.WakeWithin] from now on. It mostly reads only the monotonic clock.
func (c *Conn) WakeSoon(d time.Duration) {
	if left := time.Until(c.deadline); left < d/2 || left > d {
		c.ReadBy(time.Now().Add(d))
	}
}

// Past is a deadline that has passed, to wake whoever waits.
func Past() time.Time { return time.Unix(1, 0) }

// IsDeadline reports whether err came from a deadline, which leaves a reading connection usable.
func IsDeadline(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
