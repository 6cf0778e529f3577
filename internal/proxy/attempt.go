package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
)

// attempt passes the request to one upstream, within x.timing. It returns an error only if the client
// has not been answered: errDiscarded for a response that x.accept does not want.
func (x *exchange) attempt(to upstream, r *message.Request) (err error) {
	pool, start := &x.proxy.pool, x.timing.Start
	replayable := r.Body == nil && r.Idempotent()
	group, client := pool.begin(to, start, replayable)
	reusable := false
	defer func() { pool.end(group, client, reusable) }()

	for pooled := client != nil; ; pooled = false {
		if !pooled {
			if client, err = x.open(to); err != nil {
				return err
			}
		}
		response, err := client.RoundTrip(x.stream, x.timing)
		if err == nil && !isNotice(response, client.Conn()) {
			if !x.accept(response) {
				reusable = client.Finish()
				return errDiscarded
			}
			if reusable, err = client.Relay(response); err != nil {
				x.record.Err, x.record.Flag = err, refusalFor(err).Flag
			}
			return nil
		}
		// What is closed just as it is reused says nothing of its address, so that is tried afresh.
		stale := false
		switch finished := client.Finish(); {
		case err == nil:
			err, reusable = errUndelivered, finished
			stale = response.Status == farewellStatus && x.rewind()
		case errors.Is(err, message.ErrUnsent):
			err, stale = fmt.Errorf("%w: %w", errConnect, err), true
		case replayable && errors.Is(err, message.ErrUnanswered):
			if stale = true; !pooled && x.proof != "" {
				return x.recheck(to, err)
			}
		}
		if !pooled || !stale {
			return err
		}
		client.Conn().Close()
		reusable = false
	}
}

// recheck tells an app that has dropped a request from one that has closed its listener while the
// connection was in the queue. It returns the error that fits.
func (x *exchange) recheck(to upstream, dropped error) error {
	client, err := x.open(to)
	if err != nil {
		return err
	}
	client.Conn().Close()
	return dropped
}

func (x *exchange) open(to upstream) (*http1.Client, error) {
	var deadline time.Time
	limit, passed := x.timing.Limit()
	if limit > 0 {
		deadline = x.timing.Start.Add(limit)
	}
	conn, err := x.proxy.connect(x.engine, to, asHTTP1, deadline)
	switch {
	case err == nil:
		return http1.NewClient(conn), nil
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return nil, passed
	}
	return nil, fmt.Errorf("%w: %w", errConnect, err)
}
