package message

import (
	"errors"
	"time"
)

// The ways in which an exchange fails, beside a plain error of the connection.
var (
	ErrUnsent = errors.New("nothing of the request reached the server")
	// ErrRefusedStream is HTTP/2's way for a server to say that it has not acted on a request.
	ErrRefusedStream = errors.New("the server refused the stream")
	ErrUnanswered    = errors.New("the connection ended before any response")
	ErrBadResponse   = errors.New("the response is malformed")
	ErrBadRequest    = errors.New("the request's body is malformed")
	// ErrMalformed is how reading a body fails if its sender breaks the rules.
	ErrMalformed  = errors.New("the message is malformed")
	ErrTimeout    = errors.New("the response took too long")
	ErrTryTimeout = errors.New("the response took too long to begin")
	ErrClientGone = errors.New("the client hung up")
)

// Timing bounds one attempt at a request. Its limits run from Start or, for a streamed request body,
// from the end of that. A limit of 0 is none.
type Timing struct {
	Start time.Time
	// Whole covers all of the response, and ends in [ErrTimeout].
	Whole time.Duration
	// Head covers the wait for its final head, and ends in [ErrTryTimeout].
	Head time.Duration
}

// Limit returns the limit that comes first, if there is any, and what passing it is.
func (t Timing) Limit() (time.Duration, error) {
	if t.Head > 0 && (t.Whole == 0 || t.Head < t.Whole) {
		return t.Head, ErrTryTimeout
	}
	return t.Whole, ErrTimeout
}
