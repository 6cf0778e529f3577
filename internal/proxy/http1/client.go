package http1

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	// slowAfter is when a reply counts as slow, and the client starts being watched for a hang-up.
	slowAfter = 250 * time.Millisecond
	// maxInterim bounds the 1xx responses before a final one.
	maxInterim = 32
)

// Client passes requests on over one connection, one at a time. The goroutine that sends a request
// also reads the reply. Only a streamed request body takes a second.
type Client struct {
	conn     *wire.Conn
	response message.Response
	body     body

	stream    message.Stream
	timing    message.Timing
	sentAt    time.Time // zero while the request's body is being streamed
	upload    chan uploaded
	unsent    bool // some of the request's body
	stopWatch func()
	reusable  bool
	// aborted is why another goroutine has closed the connection.
	aborted atomic.Pointer[error]
}

type uploaded struct {
	at  time.Time
	err error
}

// NewClient returns a client that owns conn.
func NewClient(conn *wire.Conn) *Client {
	c := &Client{conn: conn}
	c.body.conn, c.body.fill = conn, c.fill
	return c
}

// Conn returns the client's connection.
func (c *Client) Conn() *wire.Conn { return c.conn }

// RoundTrip sends a stream's request, relays any interim responses, and returns the final one, which
// is valid until Finish. Finish must be called whatever the result.
func (c *Client) RoundTrip(s message.Stream, timing message.Timing) (*message.Response, error) {
	r := s.Request()
	c.stream, c.timing, c.sentAt, c.reusable = s, timing, timing.Start, false
	wake := slowAfter
	if limit, _ := timing.Limit(); limit > 0 {
		wake = min(wake, limit)
	}
	c.conn.WakeWithin(timing.Start, wake)

	out := newOutput()
	out.requestHead(r)
	out.bytes = append(out.bytes, r.Whole...)
	// A body of the proxy's own may be more than the socket takes, and the server may never read.
	if limit, _ := timing.Limit(); limit > 0 && len(r.Whole) > wire.BufferSize {
		c.conn.WriteBy(timing.Start.Add(limit))
		defer c.conn.WriteBy(time.Time{})
	}
	written, err := c.send(out.bytes, r.Body == nil)
	out.release()
	if err != nil && written == 0 {
		return nil, fmt.Errorf("%w: %w", message.ErrUnsent, err)
	}
	// After any other failure to write, the server may still have answered.
	if c.unsent = err != nil; r.Body != nil && err == nil {
		c.sentAt, c.upload = time.Time{}, make(chan uploaded, 1)
		go c.sendBody(r.Body, r.Length < 0, c.upload)
	}
	response, err := c.readResponse(r)
	c.timing.Head = 0
	// A server's goodbye acknowledges all that it has got. If that is none of the request, the two crossed.
	if err != nil && r.Body == nil && errors.Is(err, message.ErrUnanswered) && errors.Is(err, io.EOF) && c.conn.Unacknowledged() >= written {
		return nil, fmt.Errorf("%w: the server had closed the connection", message.ErrUnsent)
	}
	return response, err
}

func (c *Client) send(request []byte, whole bool) (int, error) {
	if whole {
		return c.conn.Ask(request)
	}
	return c.conn.Write(request)
}

func (c *Client) sendBody(body message.Body, chunked bool, done chan<- uploaded) {
	out := newOutput()
	defer out.release()
	readErr, writeErr := out.body(c.conn, body, chunked)
	if errors.Is(readErr, message.ErrMalformed) {
		c.abort(fmt.Errorf("%w: %w", message.ErrBadRequest, readErr))
	} else if readErr != nil {
		c.abort(message.ErrClientGone)
	}
	done <- uploaded{time.Now(), errors.Join(readErr, writeErr)}
}

func (c *Client) abort(why error) {
	c.aborted.Store(&why)
	c.conn.Reset()
}

func (c *Client) readResponse(r *message.Request) (*message.Response, error) {
	for interim := range maxInterim {
		head, err := c.readHead(interim == 0)
		if err != nil {
			return nil, err
		}
		response := &c.response
		e, err := parseResponse(head, response)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: %w", message.ErrBadResponse, err)
		case response.Status == http.StatusSwitchingProtocols && (r.Upgrade == "" || response.Upgrade == ""):
			return nil, fmt.Errorf("%w: it switches protocols unasked", message.ErrBadResponse)
		case response.Status == http.StatusSwitchingProtocols:
			return response, nil
		case response.Status < http.StatusOK:
			if c.stream.Inform(response) != nil {
				return nil, message.ErrClientGone
			}
			continue
		case message.HasBody(r.Method, response.Status):
			c.body.start(e.length, e.chunked)
			response.Body = &c.body
		default:
			c.body.start(0, false)
		}
		c.reusable = !e.close && r.Upgrade == "" && c.body.state != untilClose
		return response, nil
	}
	return nil, fmt.Errorf("%w: too many interim responses", message.ErrBadResponse)
}

func (c *Client) readHead(first bool) (string, error) {
	for searched := 0; ; {
		data := c.conn.Buffered()
		end, resume, err := blockEnd(data, searched, MaxHead)
		if err != nil {
			return "", fmt.Errorf("%w: %w", message.ErrBadResponse, err)
		}
		if searched = resume; end > 0 {
			c.conn.Discard(end)
			return string(data[:end]), nil
		}
		if !mayStartWith(data, "HTTP/") {
			return "", fmt.Errorf("%w: it is not HTTP", message.ErrBadResponse)
		}
		if err := c.fill(); err != nil {
			if first && len(data) == 0 && c.aborted.Load() == nil && !errors.Is(err, message.ErrTimeout) && !errors.Is(err, message.ErrTryTimeout) {
				err = fmt.Errorf("%w: %w", message.ErrUnanswered, err)
			}
			return "", err
		}
	}
}

// fill reads more of the response. Each time that takes long, it sees to the timeout and the watch.
func (c *Client) fill() error {
	for {
		err := c.conn.Fill()
		if err == nil {
			return nil
		}
		if why := c.aborted.Load(); why != nil {
			return *why
		}
		if !wire.IsDeadline(err) {
			return err
		}
		now := time.Now()
		if c.upload != nil && len(c.upload) == 0 {
			// An upload that the server does not read is stuck in a write, and would never notice.
			if c.stream.Reset() {
				c.abort(message.ErrClientGone)
			}
			c.conn.ReadBy(now.Add(slowAfter))
			continue
		}
		c.collectUpload()
		var deadline time.Time
		if limit, passed := c.timing.Limit(); limit > 0 {
			if deadline = c.sentAt.Add(limit); !now.Before(deadline) {
				return passed
			}
		}
		if c.conn.ReadBy(deadline); c.stopWatch == nil && !c.unsent {
			c.stopWatch = c.stream.Watch(func() { c.abort(message.ErrClientGone) })
		}
	}
}

// collectUpload waits for the goroutine that streams the request's body, if there is one.
func (c *Client) collectUpload() {
	if c.upload != nil {
		result := <-c.upload
		c.upload, c.sentAt, c.unsent = nil, result.at, result.err != nil
	}
}

// Finish ends the exchange and lets go of its stream. It reports whether the connection can take
// another request.
func (c *Client) Finish() (reusable bool) {
	if c.stopWatch != nil {
		c.stopWatch()
		c.stopWatch = nil
	}
	if c.upload != nil && len(c.upload) == 0 {
		// The server has not waited for the whole body, or the upload is just about to end.
		c.stream.Interrupt()
		c.conn.WriteBy(wire.Past())
		defer c.conn.WriteBy(time.Time{})
	}
	c.collectUpload()
	c.stream = nil
	c.conn.Release()
	return c.reusable && !c.unsent && c.body.done.Load() && c.conn.Drained() && c.aborted.Load() == nil
}

// Relay sends a response of this client's on to its stream, and finishes the exchange. After a
// switch of protocols, it carries the tunnel to its end, and counts its bytes.
func (c *Client) Relay(response *message.Response, counts wire.Counts) (reusable bool, err error) {
	s := c.stream
	if response.Status != http.StatusSwitchingProtocols {
		err = s.Respond(response)
		return c.Finish(), err
	}
	c.Finish()
	tunnel, err := s.Switch(response)
	if err == nil {
		wire.Splice(wire.New(tunnel), c.conn, counts)
	}
	return false, err
}
