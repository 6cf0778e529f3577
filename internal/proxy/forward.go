package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
)

var errConnect = errors.New("cannot connect")

// forward tries endpoints for as long as it is certain that no app has acted on the request.
func (x *exchange) forward(r *message.Request) {
	choices := chooser{session: x.session, engine: x.engine}
	if x.target != nil {
		x.decision.EditRequest(r, x.target)
		choices.cluster, choices.authority = x.target.Cluster, r.Authority
	}
	err := errNoEndpoint
	for c, ok := choices.next(); ok; c, ok = choices.next() {
		x.noteChoice(c)
		if r.Body != nil && x.replay == nil && c.security == planv1.ClientTLS_MESH {
			x.replay = newReplayBody(r.Body, r.Length)
			r.Body = x.replay
		}
		if err = x.attempt(c.upstream, r); errors.Is(err, errUndelivered) && x.rewind() {
			choices.turnedAway(x.deadline())
		} else if !errors.Is(err, errConnect) {
			break
		}
	}
	if x.replay != nil {
		x.replay.release()
	}
	if err == nil {
		return
	}
	if x.record.Err = err; x.proof != "" && errors.Is(err, errConnect) {
		x.record.Flag = connectFailure.Flag
		x.reply(x.proof.notice(http.StatusServiceUnavailable))
	} else {
		x.refuse(refusalFor(err))
	}
}

// rewind readies the request to be sent again, and reports whether it can be.
func (x *exchange) rewind() bool {
	if x.replay == nil {
		return true
	}
	x.stream.Resume()
	return x.replay.rewind()
}

// attempt passes the request to one upstream. It returns an error only if the client has not been answered.
func (x *exchange) attempt(to upstream, r *message.Request) (err error) {
	pool, start := &x.proxy.pool, x.record.Start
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
		response, err := client.RoundTrip(x.stream, start, x.decision.Timeout)
		if err == nil && !isNotice(response, client.Conn()) {
			x.record.Status = response.Status
			x.decision.EditResponse(&response.Header, x.target)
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
		case errors.Is(err, http1.ErrUnsent):
			err, stale = fmt.Errorf("%w: %w", errConnect, err), true
		case replayable && errors.Is(err, http1.ErrUnanswered):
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

// deadline returns when the route's timeout ends, or the zero time.
func (x *exchange) deadline() time.Time {
	if x.decision.Timeout == 0 {
		return time.Time{}
	}
	return x.record.Start.Add(x.decision.Timeout)
}

func (x *exchange) open(to upstream) (*http1.Client, error) {
	deadline := x.deadline()
	conn, err := x.proxy.connect(x.engine, to, true, deadline)
	switch {
	case err == nil:
		return http1.NewClient(conn), nil
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return nil, http1.ErrTimeout
	}
	return nil, fmt.Errorf("%w: %w", errConnect, err)
}
