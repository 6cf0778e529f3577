package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/http2"
)

// attempt passes the request to one upstream, within x.timing. It returns an error only if the client
// has not been answered: errDiscarded for a response that x.accept does not want.
func (x *exchange) attempt(to *upstream, r *message.Request) error {
	carriage := x.engine.Carriage(&x.hop, x.choices.cluster)
	if x.engine.SendsHTTP2(carriage, r) {
		return x.attemptHTTP2(to, r, termsOf(carriage))
	}
	return x.attemptHTTP1(to, r, termsOf(carriage))
}

func (x *exchange) attemptHTTP1(to *upstream, r *message.Request, terms http2.Terms) (err error) {
	pool, start := &x.proxy.pool, x.timing.Start
	replayable := r.Body == nil && r.Idempotent()
	group, client := pool.begin(to, terms, start, replayable)
	reusable := false
	defer func() { pool.end(group, client, reusable, start) }()

	for pooled := client != nil; ; pooled = false {
		if !pooled {
			if client, err = x.open(to); err != nil {
				return err
			}
			client.terms = terms
		}
		x.record.UpstreamConn = client.Conn()
		response, err := client.RoundTrip(x.stream, x.timing)
		if err == nil && !isNotice(response, client.Conn()) {
			if !x.accept(response) {
				reusable = client.Finish()
				return errDiscarded
			}
			if reusable, err = client.Relay(response, x.counts()); err != nil {
				x.record.Err, x.record.Flags = err, refusalFor(err).Flags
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
func (x *exchange) recheck(to *upstream, dropped error) error {
	client, err := x.open(to)
	if err != nil {
		return err
	}
	client.Conn().Close()
	return dropped
}

func (x *exchange) open(to *upstream) (*link, error) {
	deadline, _ := x.attemptDeadline()
	conn, err := x.proxy.connect(x.engine, *to, asHTTP1, deadline)
	if err != nil {
		return nil, x.unconnected(err)
	}
	return &link{Client: http1.NewClient(conn), opened: time.Now()}, nil
}

// attemptDeadline returns when the attempt's time is up, or the zero time, and what passing that is.
func (x *exchange) attemptDeadline() (deadline time.Time, passed error) {
	limit, passed := x.timing.Limit()
	if limit > 0 {
		deadline = x.timing.Start.Add(limit)
	}
	return deadline, passed
}

// unconnected returns the error of an attempt that got no connection.
func (x *exchange) unconnected(cause error) error {
	if deadline, passed := x.attemptDeadline(); !deadline.IsZero() && !time.Now().Before(deadline) {
		return passed
	}
	return fmt.Errorf("%w: %w", errConnect, cause)
}
