package http2

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const prefaceTimeout = time.Minute

// Server serves connections.
type Server struct {
	// NewHandler returns a handler, which is given one stream at a time.
	NewHandler func() message.Handler
	// MaxHead is the limit on a request's header list. 0 means [MaxHead].
	MaxHead int
	// Closing, if set, is asked at each response whether the client is to go away.
	Closing func() bool
	// Leaving, if set, ends when the client is to go away at once. Its open streams are still served.
	Leaving context.Context
	// Refused, if set, is told of each request that is too malformed to be handled, and of a connection
	// that ends for breaking the rules. status is the nearest that HTTP has.
	Refused func(status int, cause error)
}

type serverConn struct {
	conn
	Server

	// arrived are the streams that get their handlers at the next lull. A small body has mostly come by
	// then, and a stream that is reset straight away costs next to nothing.
	arrived []*serverStream
	// idle are finished streams, whose goroutines and memory are used again.
	idle     []*serverStream
	handlers int
	workers  sync.WaitGroup
	resting  bool
	resets   int

	// grace is set from the GOAWAY that warns. refusing is set from the one that names lastServed.
	grace      *time.Timer
	refusing   bool
	lastServed uint32
}

// Serve answers the requests of a connection whose preface is still to be read. It closes the
// connection, and returns once every handler has.
func (s Server) Serve(socket *wire.Conn) {
	var preface [len(h2.ClientPreface)]byte
	socket.ReadBy(time.Now().Add(prefaceTimeout))
	if _, err := io.ReadFull(socket, preface[:]); err != nil || string(preface[:]) != h2.ClientPreface {
		socket.Close()
		return
	}
	c := &serverConn{Server: s}
	c.init(socket, c, cmp.Or(s.MaxHead, MaxHead), h2.Setting{ID: h2.SettingMaxConcurrentStreams, Val: MaxStreams})
	if s.Leaving != nil {
		defer context.AfterFunc(s.Leaving, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.warn()
		})()
	}
	err := c.run(func() uint32 { return c.lastServed })

	c.mu.Lock()
	c.onLull()
	if c.onQuiet(false); c.grace != nil {
		c.grace.Stop()
	}
	c.mu.Unlock()
	c.workers.Wait()
	if _, ok := errors.AsType[*violation](err); ok && s.Refused != nil {
		s.Refused(http.StatusBadRequest, err)
	}
}

func (c *serverConn) onHead(_ *stream, b *block) error {
	switch {
	case b.id%2 == 0 || b.id <= c.lastID && b.pseudo > 0:
		return &violation{h2.ErrCodeProtocol, "a new stream's ID is even, or not above the last"}
	case b.id <= c.lastID || c.refusing: // trailers that crossed a reset, or a request that crossed GOAWAY
		c.lastID = max(c.lastID, b.id)
		c.chatter++
		return nil
	}
	if c.lastID = b.id; c.streams.count >= MaxStreams || c.handlers >= maxHandlers {
		c.control(c.framer.WriteRSTStream(b.id, h2.ErrCodeRefusedStream))
		c.chatter++
		return nil
	}
	c.lastServed, c.chatter, c.resting = b.id, 0, false
	s := c.newStream()
	s.open(b.id)
	if err := b.request(&s.request); err != nil {
		c.refuse(s, err)
		return nil
	}
	s.method, s.expected, s.received = s.request.Method, s.request.Length, b.endsStream
	c.handlers++
	c.arrived = append(c.arrived, s)
	return nil
}

func (c *serverConn) newStream() *serverStream {
	var s *serverStream
	if last := len(c.idle) - 1; last >= 0 {
		s, c.idle[last], c.idle = c.idle[last], nil, c.idle[:last]
	} else {
		s = &serverStream{server: c, work: make(chan struct{}, 1)}
		s.unwatch = s.stopWatch
		handler := c.NewHandler()
		c.workers.Go(func() { s.serve(handler) })
	}
	s.stream = stream{conn: &c.conn, changed: sync.Cond{L: &c.mu}}
	return s
}

// refuse answers a request that no handler is to see.
func (c *serverConn) refuse(s *serverStream, cause error) {
	status, code := http.StatusBadRequest, h2.ErrCodeProtocol
	switch {
	case errors.Is(cause, errTooLarge):
		status = http.StatusRequestHeaderFieldsTooLarge
	case errors.Is(cause, errConnect):
		status = http.StatusNotImplemented
	}
	if status != http.StatusBadRequest {
		c.encoder.field(":status", strconv.Itoa(status))
		s.received, code = c.block.endsStream, h2.ErrCodeNo
		s.queueHead(true)
		c.control(nil)
	}
	s.reset(code, cause)
	if c.recycle(s); c.Refused != nil {
		c.mu.Unlock()
		c.Refused(status, cause)
		c.mu.Lock()
	}
}

func (c *serverConn) onLull() {
	for _, s := range c.arrived {
		if s.err != nil {
			c.handlers--
			c.recycle(s)
			continue
		}
		switch r := &s.request; {
		case !s.received || s.first != s.last || len(s.trailer) > 0:
			r.Body = &s.stream
		default:
			r.Whole = s.take()
			r.Length = int64(len(r.Whole))
		}
		s.work <- struct{}{}
	}
	clear(c.arrived)
	c.arrived = c.arrived[:0]
}

func (c *serverConn) recycle(s *serverStream) {
	if s.discard(); c.resting {
		close(s.work)
	} else {
		c.idle = append(c.idle, s)
	}
}

func (c *serverConn) onQuiet(long bool) {
	for _, s := range c.idle {
		close(s.work)
	}
	if c.idle, c.resting = nil, true; long && c.streams.count == 0 {
		c.warn()
	}
}

func (c *serverConn) onClosed(s *stream) {
	if s.sentHead {
		c.resets = max(0, c.resets-1)
	} else if c.resets++; c.resets > maxResets {
		// The connection may be another proxy's, so the streams of its other clients get to finish.
		c.goAway(h2.ErrCodeEnhanceYourCalm, "too many streams were reset")
	}
	c.closeIfDone()
}

func (*serverConn) onGoAway(*h2.GoAwayFrame) {}

// warn tells the client to open no more streams. Those on their way are served: a PING finds the last.
func (c *serverConn) warn() {
	if c.grace != nil || c.refusing || c.err != nil {
		return
	}
	c.control(c.framer.WriteGoAway(maxStreamID, h2.ErrCodeNo, nil))
	c.control(c.framer.WritePing(false, [8]byte{}))
	c.grace = time.AfterFunc(goAwayGrace, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.onPong()
	})
}

func (c *serverConn) onPong() {
	if c.grace != nil {
		c.goAway(h2.ErrCodeNo, "")
		c.closeIfDone()
	}
}

func (c *serverConn) goAway(code h2.ErrCode, cause string) {
	if !c.refusing && c.err == nil {
		c.refusing = true
		c.control(c.framer.WriteGoAway(c.lastServed, code, []byte(cause)))
	}
}

func (c *serverConn) closeIfDone() {
	if c.refusing && c.streams.count == 0 {
		c.close(errClosed, lastWriteTimeout)
	}
}
