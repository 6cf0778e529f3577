package http2

import (
	"errors"
	"fmt"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

var errNoPong = errors.New("the server did not answer a PING in time")

// Terms say how a client's connection is used and kept. A limit of 0 is none.
type Terms struct {
	// MaxStreams is for requests at once, and MaxRequests for all of them.
	MaxStreams, MaxRequests uint32
	MaxIdle, MaxAge         time.Duration
	// A PING is sent PingInterval after the last was answered. No answer in PingTimeout ends the connection.
	PingInterval, PingTimeout time.Duration
}

// Client passes requests on over one connection, many at once. It is safe for concurrent use.
type Client struct {
	conn
	terms Terms
	// ready is closed once the server's settings have come, and done once the connection is closed.
	ready, done chan struct{}
	isReady     bool

	opened, idleSince time.Time
	// calls are under way, and requests counts all that there have been.
	calls, requests uint32
	// retired is set once no new call may start, and dismissed if that is the server's word.
	retired, dismissed bool

	// spare are finished calls, whose memory and timers are used again until the connection rests.
	spare   []*Call
	resting bool

	pinger     *time.Timer
	awaitsPong bool
}

// NewClient returns a client that owns socket. It waits for the server's settings, so that no request
// breaks a limit or is sent to what does not speak HTTP/2. The error for that is [message.ErrBadResponse].
func NewClient(socket *wire.Conn, terms Terms, deadline time.Time) (*Client, error) {
	now := time.Now()
	c := &Client{terms: terms, ready: make(chan struct{}), done: make(chan struct{}), opened: now, idleSince: now}
	_, _ = c.queue.Write([]byte(h2.ClientPreface)) // never fails
	c.init(socket, c, MaxHead, h2.Setting{ID: h2.SettingEnablePush})
	failed := make(chan error, 1)
	go func() {
		defer close(c.done)
		failed <- c.run(func() uint32 { return 0 })
		c.mu.Lock()
		defer c.mu.Unlock()
		c.onQuiet(false)
	}()
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	select {
	case <-c.ready:
		return c, nil
	case <-timeout.C:
		c.Close()
		return nil, errors.New("the server did not begin HTTP/2 in time")
	case err := <-failed:
		if _, ok := errors.AsType[*violation](err); ok {
			err = fmt.Errorf("%w: %w", message.ErrBadResponse, err)
		}
		return nil, err
	}
}

// Conn returns the client's connection.
func (c *Client) Conn() *wire.Conn { return c.wire }

// Close breaks off all calls, and returns once the connection is closed.
func (c *Client) Close() {
	c.wire.Abort()
	<-c.done
}

// Reserve returns a place for one request on the given terms, or nil if the connection has none.
func (c *Client) Reserve(terms Terms, now time.Time) *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests > 0 {
		c.retireIfOld(now)
	}
	// Where slow readers hold much of the window, newcomers are better off on another connection.
	full := c.calls >= c.peerStreams || terms.MaxStreams > 0 && c.calls >= terms.MaxStreams || c.held > connWindow/2
	if full || c.retired || c.err != nil || terms != c.terms {
		return nil
	}
	c.calls++
	c.requests++
	c.retired = c.requests == terms.MaxRequests || c.requests == maxStreamID/2
	return c.newCall()
}

func (c *Client) newCall() (call *Call) {
	if last := len(c.spare) - 1; last >= 0 {
		call, c.spare[last], c.spare = c.spare[last], nil, c.spare[:last]
	} else {
		call = &Call{client: c}
		call.watch.cancel = call.cancel
	}
	call.stream, c.resting = stream{conn: &c.conn, changed: sync.Cond{L: &c.mu}, call: call, awaitsHead: true}, false
	return call
}

// Ending reports whether the connection takes no further call.
func (c *Client) Ending() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.retired || c.err != nil
}

// Sweep ends a connection that has been idle or open for too long, and reports whether it is closed.
func (c *Client) Sweep(now time.Time) (closed bool) {
	select {
	case <-c.done:
		return true
	default:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retireIfOld(now)
	return false
}

func (c *Client) retireIfOld(now time.Time) {
	t := &c.terms
	if t.MaxAge > 0 && now.Sub(c.opened) >= t.MaxAge || t.MaxIdle > 0 && c.calls == 0 && now.Sub(c.idleSince) >= t.MaxIdle {
		c.retired = true
		c.closeIfDone()
	}
}

func (c *Client) release() {
	if c.calls--; c.calls == 0 {
		c.idleSince = time.Now()
		c.closeIfDone()
	}
}

func (c *Client) closeIfDone() {
	if c.retired && c.calls == 0 && c.err == nil {
		c.control(c.framer.WriteGoAway(0, h2.ErrCodeNo, nil))
		c.close(errClosed, linger)
	}
}

func (c *Client) onHead(s *stream, b *block) error {
	if s == nil {
		c.chatter++
		_, err := c.find(b.id)
		return err
	}
	c.chatter = 0
	s.call.onHead(b)
	return nil
}

func (c *Client) onGoAway(f *h2.GoAwayFrame) {
	c.retired, c.dismissed = true, true
	for _, s := range c.streams.all() {
		if s.id > f.LastStreamID {
			s.fail(resetError(h2.ErrCodeRefusedStream))
		}
	}
	c.closeIfDone()
}

func (c *Client) onLull() {
	if c.greeted && !c.isReady {
		if c.isReady = true; c.terms.PingInterval > 0 {
			c.pinger = time.AfterFunc(c.terms.PingInterval, c.ping)
		}
		close(c.ready)
	}
}

func (c *Client) ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil:
	case c.awaitsPong:
		c.close(errNoPong, 0)
		c.wire.Abort()
	default:
		c.awaitsPong = true
		c.control(c.framer.WritePing(false, [8]byte{}))
		c.pinger.Reset(c.terms.PingTimeout)
	}
}

func (c *Client) onPong() {
	if c.awaitsPong {
		c.awaitsPong = false
		c.pinger.Reset(c.terms.PingInterval)
	}
}

func (*Client) onClosed(*stream) {}

func (c *Client) onQuiet(bool) {
	for _, call := range c.spare {
		call.stopAlarm()
	}
	c.spare, c.resting = nil, true
}
