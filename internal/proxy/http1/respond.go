package http1

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

func (s *stream) Request() *message.Request { return &s.request }

func (s *stream) Inform(r *message.Response) error {
	s.awaitsContinue = s.awaitsContinue && r.Status != http.StatusContinue
	return s.writeHead(r, "")
}

func (s *stream) writeHead(r *message.Response, upgrade string) error {
	out := newOutput()
	defer out.release()
	out.responseHead(r, framing{length: message.UnknownLength, upgrade: upgrade})
	return out.flush(s.conn)
}

func (s *stream) Respond(r *message.Response) error {
	// A client that still waits for 100 Continue may or may not go on to send its body.
	unread := s.request.Body != nil && !s.body.done.Load() && (s.awaitsContinue || s.request.Length > maxDrain && r.Status >= http.StatusMultipleChoices)
	s.closes = s.closes || unread || s.Closing != nil && s.Closing()
	sendsBody := message.HasBody(s.method, r.Status)
	f := framing{length: r.Length, chunked: sendsBody && r.Length < 0, declareLength: r.Status != http.StatusNotModified, close: s.closes}
	if r.Status == http.StatusNoContent {
		f.length = message.UnknownLength
	}
	out := newOutput()
	defer out.release()
	out.responseHead(r, f)
	var readErr, writeErr error
	if sendsBody && r.Body != nil {
		readErr, writeErr = out.body(s.conn, r.Body, f.chunked)
	}
	// Also where the body breaks off: with no head, the client might take the request for unanswered.
	if err := out.flush(s.conn); err != nil || writeErr != nil {
		return fmt.Errorf("%w: %w", message.ErrClientGone, cmp.Or(writeErr, err))
	}
	s.responded = readErr == nil
	return readErr
}

func (s *stream) Switch(r *message.Response) (net.Conn, error) {
	if err := s.writeHead(r, r.Upgrade); err != nil {
		return nil, err
	}
	s.switched = true
	s.conn.ReadBy(time.Time{})
	return s.conn, nil
}

func (s *stream) Watch(gone func()) (stop func()) {
	s.conn.ReadBy(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.conn.Await(); err != nil && !wire.IsDeadline(err) {
			gone()
		}
	}()
	return func() {
		s.Interrupt()
		<-done
	}
}

func (s *stream) Reset() bool { return s.conn.WasReset() }

func (s *stream) Interrupt() { s.conn.ReadBy(wire.Past()) }

func (s *stream) Resume() { s.conn.ReadBy(time.Time{}) }
