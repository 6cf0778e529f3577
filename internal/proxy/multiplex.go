package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http2"
)

// attemptHTTP2 is attempt, on a connection that other requests share.
func (x *exchange) attemptHTTP2(to *upstream, r *message.Request, terms http2.Terms) error {
	pool := &x.proxy.pool
	group := pool.join(to)
	defer pool.leave(group)
	for retried := false; ; retried = true {
		call, pooled, err := x.reserve(group, to, terms)
		if err != nil {
			return err
		}
		client := call.Client()
		x.record.UpstreamConn = client.Conn()
		response, err := call.RoundTrip(x.stream, x.timing)
		if err == nil && !isNotice(response, client.Conn()) {
			return x.relay(call, response)
		}
		call.Finish()
		// What is closed just as it is reused says nothing of its address, so that is tried afresh.
		stale := false
		switch {
		case err == nil:
			return errUndelivered
		case errors.Is(err, message.ErrUnsent), errors.Is(err, message.ErrRefusedStream):
			err, stale = fmt.Errorf("%w: %w", errConnect, err), client.Ending() && x.rewind()
		case errors.Is(err, message.ErrUnanswered):
			stale = r.Body == nil && r.Idempotent()
		}
		if !pooled || !stale || retried {
			return err
		}
	}
}

func (x *exchange) relay(call *http2.Call, response *message.Response) error {
	defer call.Finish()
	if !x.accept(response) {
		return errDiscarded
	}
	if err := x.stream.Respond(response); err != nil {
		x.record.Err, x.record.Flags = err, refusalFor(err).Flags
	}
	return nil
}

// reserve finds a request a place on a connection. Where there is none, one request opens another,
// and the rest wait for that.
func (x *exchange) reserve(g *group, to *upstream, terms http2.Terms) (call *http2.Call, pooled bool, err error) {
	for pool := &x.proxy.pool; ; {
		call, opening, mine := pool.reserve(g, terms, x.timing.Start)
		switch {
		case call != nil:
			return call, true, nil
		case mine:
			client, err := x.openHTTP2(to, terms)
			call, err = pool.opened(g, client, terms, err)
			return call, false, err
		}
		var expired <-chan time.Time
		deadline, passed := x.attemptDeadline()
		if !deadline.IsZero() {
			expired = time.After(time.Until(deadline))
		}
		select {
		case <-expired:
			return nil, false, passed
		case <-opening.done:
		}
		// That the other request has run out of time says nothing of this one.
		if errors.Is(opening.err, errConnect) || errors.Is(opening.err, message.ErrBadResponse) {
			return nil, false, opening.err
		}
	}
}

// settingsTimeout is how long a server has to begin HTTP/2, once it is connected to.
const settingsTimeout = 10 * time.Second

func (x *exchange) openHTTP2(to *upstream, terms http2.Terms) (*http2.Client, error) {
	deadline, _ := x.attemptDeadline()
	conn, err := x.proxy.connect(x.engine, *to, asHTTP2, deadline)
	if err != nil {
		return nil, x.unconnected(err)
	}
	if limit := time.Now().Add(settingsTimeout); cmp.Or(deadline, limit).Compare(limit) >= 0 {
		deadline = limit
	}
	client, err := http2.NewClient(conn, terms, deadline)
	// A proxy that is leaving may say farewell in HTTP/1.1, before it has seen which version this is.
	if err != nil && (!errors.Is(err, message.ErrBadResponse) || proofOf(conn) != "") {
		err = x.unconnected(err)
	}
	return client, err
}
