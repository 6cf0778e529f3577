package proxy

import (
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

// ownExchange readies a request of the proxy's own: to an authorizer, a collector or a mirror. It is
// balanced and secured as the mesh says of its target, and nobody is told of it.
func (s *session) ownExchange(engine *decide.Engine, stream message.Stream, target *decide.Target, timeout time.Duration) *exchange {
	x := &exchange{session: s, engine: engine, stream: stream, target: target}
	x.decision.Outcome, x.decision.Timeout = decide.Forward, timeout
	now := time.Now()
	x.start, x.record.Start = now, now
	return x
}

// unheard is a stream with no client: its response is read, to keep the connection, and dropped.
type unheard struct{ request message.Request }

func (u *unheard) Request() *message.Request    { return &u.request }
func (*unheard) Inform(*message.Response) error { return nil }
func (*unheard) Watch(func()) (stop func())     { return func() {} }
func (*unheard) Reset() bool                    { return false }
func (*unheard) Interrupt()                     {}
func (*unheard) Resume()                        {}

func (*unheard) Switch(*message.Response) (net.Conn, error) { return nil, errors.ErrUnsupported }

func (*unheard) Respond(response *message.Response) (err error) {
	for response.Body != nil && err == nil {
		_, err = response.Body.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// keptStream is a stream with no client, whose response is kept with the start of its body.
type keptStream struct {
	unheard
	limit int64
	// watch, unless it is nil, is that of the request on whose behalf this one is made.
	watch func(gone func()) (stop func())

	status          int
	header, trailer message.Header
	body            []byte
}

func (s *keptStream) Watch(gone func()) (stop func()) {
	if s.watch == nil {
		return s.unheard.Watch(gone)
	}
	return s.watch(gone)
}

// Respond keeps what it can of a body that breaks off.
func (s *keptStream) Respond(response *message.Response) error {
	s.status, s.header = response.Status, slices.Clone(response.Header)
	if response.Body == nil {
		return nil
	}
	body := peekedBody{Body: response.Body}
	err := body.peek(s.limit)
	if s.body = body.held[:min(int64(len(body.held)), s.limit)]; body.ended {
		s.trailer = slices.Clone(body.Trailer())
	}
	return err
}
