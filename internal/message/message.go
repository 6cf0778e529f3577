package message

import (
	"io"
	"net"
	"strings"
)

// UnknownLength is the length of a body that ends when its sender says so.
const UnknownLength = -1

// Request is a request's head and body. Its header holds nothing that concerns only one hop. It may
// hold Host and the fields that frame the body, but only to keep their place: Authority and Length rule.
type Request struct {
	Method    string
	Scheme    string
	Authority string
	// Target is the path and the query.
	Target string
	// URLHost is the authority in the target, where that was sent in absolute form.
	URLHost string
	Header  Header
	// HTTP2 is set if the client speaks that.
	HTTP2 bool
	// RoutedAsGRPC is set once a route for gRPC has taken it.
	RoutedAsGRPC bool
	// Upgrade is the protocol that the client asks to switch to, if any.
	Upgrade string
	// Token is nil unless this proxy has verified one.
	Token *Token

	Length int64
	// Whole holds a body that arrived together with the head, and so can be sent again.
	Whole []byte
	// Body streams any other body. It is nil if there is none.
	Body Body
}

// Path returns the target without its query.
func (r *Request) Path() string {
	if query := strings.IndexByte(r.Target, '?'); query >= 0 {
		return r.Target[:query]
	}
	return r.Target
}

// QueryValue returns the first parameter with the given name, undecoded.
func (r *Request) QueryValue(name string) (value string, found bool) {
	_, query, _ := strings.Cut(r.Target, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value, true
		}
	}
	return "", false
}

// Value returns a header, or one of :method, :authority, :scheme and :path. name is in lower case.
func (r *Request) Value(name string) (value string, found bool) {
	switch name {
	case ":method":
		return r.Method, true
	case ":authority", "host":
		return r.Authority, true
	case ":scheme":
		return r.Scheme, true
	case ":path":
		return r.Target, true
	case "upgrade":
		return r.Upgrade, r.Upgrade != ""
	}
	return r.Header.Get(name)
}

// Idempotent reports whether sending the request twice does no more than sending it once.
func (r *Request) Idempotent() bool {
	switch r.Method {
	case "GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE":
		return true
	}
	return false
}

// Watchable reports whether [Stream.Watch] may be called before the body is read. In HTTP/1.1, a hang-up
// lies behind the body.
func (r *Request) Watchable() bool { return r.Body == nil || r.HTTP2 }

// Response is a response's head and body.
type Response struct {
	Status int
	Reason string
	Header Header
	// Upgrade is the protocol that a 101 switches to.
	Upgrade string
	// Length is as declared, also where no body follows, as in the reply to HEAD.
	Length int64
	// Body is nil if there is none.
	Body Body
}

// NewResponse returns a response with the given text as its body.
func NewResponse(status int, contentType string, body []byte) *Response {
	response := &Response{Status: status, Length: int64(len(body))}
	if len(body) > 0 {
		response.Header.Add("content-type", contentType)
		response.Body = &wholeBody{body}
	}
	return response
}

// Text returns a response in plain text.
func Text(status int, body string) *Response { return NewResponse(status, "text/plain", []byte(body)) }

// Body is read piece by piece, straight from its connection's buffer.
type Body interface {
	// Next returns the next piece, which is valid until the next call, or io.EOF.
	Next() ([]byte, error)
	// Ready reports whether Next would return without waiting.
	Ready() bool
	// Trailer returns the fields that followed the body, once Next has returned io.EOF.
	Trailer() Header
}

type wholeBody struct{ rest []byte }

func (b *wholeBody) Next() (piece []byte, err error) {
	if piece, b.rest = b.rest, nil; piece == nil {
		return nil, io.EOF
	}
	return piece, nil
}

func (*wholeBody) Ready() bool { return true }

func (*wholeBody) Trailer() Header { return nil }

// Stream is one request and the way back to its client. It is valid until its handler returns. A
// handler that returns without a whole response breaks the stream off.
type Stream interface {
	Request() *Request
	// Inform sends an interim response, such as 100 Continue.
	Inform(*Response) error
	// Respond sends the response and all of its body.
	Respond(*Response) error
	// Switch sends the response that accepts an upgrade or a CONNECT, and returns the tunnel, which
	// the caller must close.
	Switch(*Response) (net.Conn, error)
	// Watch has gone called if the client hangs up before stop returns. In HTTP/1.1, the request's body
	// must have been read.
	Watch(gone func()) (stop func())
	// Reset reports whether the client is known to have broken off, also while its body is being read.
	Reset() bool
	// Interrupt makes reads of the request's body fail, also one that is waiting, until Resume is called.
	// Nothing of the body is lost.
	Interrupt()
	Resume()
}

// Handler answers requests.
type Handler interface {
	Handle(Stream)
}
