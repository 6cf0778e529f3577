package http1

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	// IdleTimeout is how long a connection may go without a request.
	IdleTimeout = time.Hour
	headTimeout = time.Minute
	// restAfter is when an idle connection gives back its memory.
	restAfter = time.Second

	// What is left of a body that nobody wants is read, within limits, to keep the connection.
	maxDrain  = 256 << 10
	drainTime = time.Second
	// Closing with bytes unread would reset the connection, and could destroy the last response.
	lingerQuiet = time.Second
	lingerLimit = 30 * time.Second
)

// prefaceHead is as much of the preface of HTTP/2 as looks like a head.
const prefaceHead = "PRI * HTTP/2.0\r\n\r\n"

var (
	errPreface = errors.New("the client speaks HTTP/2")
	errIdle    = errors.New("no request has begun for a while")
)

// Server serves connections.
type Server struct {
	Handler message.Handler
	// MaxHead is the limit on a request's head. 0 means [MaxHead].
	MaxHead int
	// Closing, if set, says that no connection is to be kept for another request.
	Closing func() bool
	// Refused, if set, is told of each request that is too malformed to be handled.
	Refused func(*SyntaxError)
	// Farewell, if set, is how the connection ends when the server leaves.
	Farewell *Farewell
	// HTTP2, if set, takes over a connection that opens with the preface of HTTP/2, still unread.
	HTTP2 func(*wire.Conn)
}

// stream is a connection and its current request. It implements [message.Stream].
type stream struct {
	Server
	conn    *wire.Conn
	request message.Request
	body    body
	// method is kept apart from the request, which the handler may change.
	method string

	awaitsContinue bool
	closes         bool
	responded      bool // wholly
	switched       bool
	isHTTP2        bool

	// turn is held while a request is handled. Between two, a farewell may be sent.
	turn sync.Mutex
	// over is set, under turn, once no further request may be handled.
	over bool
	// stopFarewell is nil if there is none.
	stopFarewell func() bool
}

// Serve answers a connection's requests in turn. It closes the connection, unless a handler has
// turned it into a tunnel. It may return early, having left the rest to [wire.Conn.Relieve].
func (s Server) Serve(conn *wire.Conn) {
	st := &stream{Server: s, conn: conn}
	st.MaxHead = cmp.Or(s.MaxHead, MaxHead)
	st.body.conn, st.body.fill = conn, conn.Fill
	if s.Farewell != nil {
		st.stopFarewell = context.AfterFunc(s.Farewell.When, st.sayFarewell)
	}
	st.serve(nil)
}

// serve goes on until the connection is over, or is left to a fresh goroutine. waited is how any wait
// for the next request has ended.
func (s *stream) serve(waited error) {
	for {
		head, err := "", waited
		if err == nil {
			head, err = s.readHead()
		}
		if errors.Is(err, errIdle) {
			if s.conn.Relieve(s.restAndServe) {
				return
			}
			waited = s.rest()
			continue
		}
		s.turn.Lock()
		more := s.begin(head, err) && s.handle()
		s.over = s.over || !more
		if s.turn.Unlock(); !more {
			break
		}
	}
	if s.stopFarewell != nil {
		s.stopFarewell()
	}
	if s.isHTTP2 {
		s.HTTP2(s.conn)
	} else if !s.switched {
		s.conn.Close()
	}
}

func (s *stream) restAndServe() { s.serve(s.rest()) }

// handle reports whether the connection can take another request.
func (s *stream) handle() bool {
	s.HTTP2 = nil // only a connection's first bytes can be the preface
	s.Handler.Handle(s)
	switch {
	case s.switched:
	case !s.responded:
		s.conn.Abort()
	case s.closes && s.body.done.Load() && len(s.conn.Buffered()) == 0:
	case s.closes || !s.drain():
		s.linger()
	default:
		return true
	}
	return false
}

// begin takes what readHead has returned, and reports whether there is a request to handle. It answers a
// malformed one itself.
func (s *stream) begin(head string, err error) bool {
	s.method, s.responded, s.awaitsContinue = "", false, false
	if s.over {
		s.linger()
		return false
	}
	var e envelope
	if err == nil {
		e, err = parseRequest(head, &s.request)
	}
	if err != nil {
		s.isHTTP2 = errors.Is(err, errPreface)
		if syntax, ok := errors.AsType[*SyntaxError](err); ok {
			if s.closes = true; s.Refused != nil {
				s.Refused(syntax)
			}
			if s.Respond(message.Text(syntax.Status, syntax.Cause)) == nil {
				s.linger()
			}
		}
		return false
	}
	r := &s.request
	// Bytes that follow a refused request for a tunnel were never meant as HTTP.
	s.method, s.closes = r.Method, e.close || r.Upgrade != "" || r.Method == http.MethodConnect
	if held := s.conn.Buffered(); r.Length >= 0 && r.Length <= int64(len(held)) {
		r.Whole = held[:r.Length]
		s.conn.Discard(len(r.Whole))
		s.body.start(0, false)
		return true
	}
	s.body.start(r.Length, e.chunked)
	r.Body, s.awaitsContinue = &s.body, r.Header.Lists("expect", "100-continue")
	s.conn.ReadBy(time.Time{})
	return true
}

func (s *stream) readHead() (string, error) {
	s.conn.WakeSoon(restAfter)
	for searched, slow := 0, false; ; {
		for bytes.HasPrefix(s.conn.Buffered(), []byte("\r\n")) {
			s.conn.Discard(2)
		}
		data := s.conn.Buffered()
		end, resume, err := blockEnd(data, searched, s.MaxHead)
		if err != nil {
			return "", err
		}
		if searched = resume; end > 0 {
			if s.HTTP2 != nil && string(data[:end]) == prefaceHead {
				return "", errPreface
			}
			s.conn.Discard(end)
			// One copy makes every string of the request safe to keep.
			return string(data[:end]), nil
		}
		// Something else, such as a TLS handshake, may never send a line's end to wait for.
		if len(data) > 0 && data[0] != '\r' && !message.IsMethod(string(data[:1])) {
			return "", malformed("the method is not a token in capitals")
		}
		switch err := s.conn.Fill(); {
		case err == nil:
		case !wire.IsDeadline(err):
			return "", err
		case slow:
			return "", &SyntaxError{http.StatusRequestTimeout, "the head took over a minute to arrive"}
		case len(data) == 0:
			return "", errIdle
		default:
			slow = true
			s.conn.ReadBy(time.Now().Add(headTimeout))
		}
	}
}

// rest waits for the first byte of a request, holding as little as it can.
func (s *stream) rest() error {
	s.request = message.Request{}
	s.conn.Release()
	s.conn.ReadBy(time.Now().Add(IdleTimeout))
	return s.conn.Await()
}

// drain reads what is left of the request's body, and reports whether that was all of it.
func (s *stream) drain() bool {
	if s.body.done.Load() {
		return true
	}
	s.conn.ReadBy(time.Now().Add(drainTime))
	for read := 0; read <= maxDrain; {
		piece, err := s.body.Next()
		if read += len(piece); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
	return false
}

func (s *stream) linger() {
	if s.conn.CloseWrite() != nil {
		return
	}
	for start, now := time.Now(), time.Now(); now.Sub(start) < lingerLimit; now = time.Now() {
		s.conn.Discard(len(s.conn.Buffered()))
		if s.conn.WakeWithin(now, 2*lingerQuiet); s.conn.Fill() != nil {
			return
		}
	}
}
