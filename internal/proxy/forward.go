package proxy

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/balance"
)

const attemptHeader = "x-envoy-attempt-count"

var (
	errConnect   = errors.New("cannot connect")
	errDiscarded = errors.New("the response was dropped for another attempt")
)

// progress is how far the forwarding of one request has got.
type progress struct {
	policy  decide.Retry
	retries int
	// start is when the route's timeout began, unless the request's body is streamed.
	start time.Time
	// status is that of the current attempt's response, as health is judged by it, or 0.
	status int
	// exhausted is set once the policy has covered a failure for which no retry was left.
	exhausted bool
}

// forward sends the request on, and again as often as its route says. One that a receiver's proxy has
// turned away goes elsewhere whatever the route says, since it is certain that no app has acted on it.
func (x *exchange) forward(r *message.Request) {
	x.choices = chooser{session: x.session, engine: x.engine, request: r, stream: x.stream, via: x.via}
	defer x.choices.close()
	if x.target != nil {
		x.choices.cluster = x.target.Cluster
	}
	if r.Body != nil {
		x.replay = newReplayBody(r.Body, r.Length, x.replayLimit())
		r.Body = x.replay
		defer x.replay.release()
	}
	if len(x.decision.Mirrors) > 0 {
		x.mirror(r)
	}

	var err error
	for again := true; again; {
		x.choices.deadline = x.waitDeadline()
		c, none := x.choices.next()
		if none != nil {
			// What went wrong at the last endpoint says more than that there is no other.
			if err == nil || errors.Is(err, errDiscarded) {
				err = none
			}
			break
		}
		x.noteChoice(&c)
		x.status, x.timing = 0, x.nextTiming()
		if x.span == nil {
			err = x.attempt(&c.upstream, r)
		} else {
			err = x.tracedAttempt(&c.upstream, r)
		}
		x.choices.finished(x.status, err)
		again, err = x.goesAgain(r, err)
	}
	if err != nil {
		x.fail(err)
	}
	// A response that has broken off is not over until the handler returns, so that must not wait.
	if x.replay != nil && x.replay.awaited() && (err != nil || x.record.Err == nil) {
		x.finishBody()
	}
}

// replayLimit is generous only where somebody has asked for retries or mirrors.
func (x *exchange) replayLimit() int {
	if len(x.decision.Mirrors) > 0 || x.policy.GetOrigin() != nil && x.policy.Attempts > 0 {
		return maxReplay
	}
	return defaultReplay
}

// nextTiming gives an attempt what is left of the route's timeout.
func (x *exchange) nextTiming() message.Timing {
	timing := message.Timing{Start: x.start, Whole: x.decision.Timeout}
	if limit := x.policy.GetPerTryTimeout(); limit != nil {
		timing.Head = limit.AsDuration()
	}
	// A try's own limit leaves out what came before it, such as the wait for an authorizer or a connection.
	if timing.Head > 0 || !x.timing.Start.IsZero() {
		if timing.Start = time.Now(); !x.deadline().IsZero() {
			timing.Whole = max(x.deadline().Sub(timing.Start), 1)
		}
	}
	return timing
}

// deadline returns when the route's timeout ends, or the zero time. It starts once the request is whole.
func (x *exchange) deadline() time.Time {
	start := x.start
	if x.replay != nil {
		start = x.replay.endedAt()
	}
	if x.decision.Timeout == 0 || start.IsZero() {
		return time.Time{}
	}
	return start.Add(x.decision.Timeout)
}

// waitDeadline bounds a wait for an endpoint. Nobody reads a streamed body meanwhile, so the route's
// timeout would never start.
func (x *exchange) waitDeadline() time.Time {
	deadline := x.deadline()
	if deadline.IsZero() && x.decision.Timeout > 0 {
		return time.Now().Add(x.decision.Timeout)
	}
	return deadline
}

// accept reports whether a response is the one for the client, and if so makes it ready.
func (x *exchange) accept(response *message.Response) bool {
	x.status = healthStatus(response)
	if x.policy.AfterResponse(response) && x.claimRetry() {
		return false
	}
	if x.replay != nil {
		x.replay.stopKeeping()
	}
	if x.record.Status = response.Status; x.exhausted {
		x.record.Flags = decide.RetriesExhausted
	}
	x.choices.editResponse(&response.Header)
	x.decision.EditResponse(response, x.target)
	x.record.Answered = time.Since(x.record.Start)
	x.noteResponse(response)
	return true
}

// claimRetry takes one of the policy's retries, if there is one and the request can be sent again.
func (x *exchange) claimRetry() bool {
	if x.exhausted = x.retries >= int(x.policy.GetAttempts()); x.exhausted {
		return false
	}
	if x.replay != nil && !x.replay.hold() || !x.choices.retry(x.policy.SameEndpoint, x.policy.OtherLocalities) {
		return false
	}
	x.retries++
	return true
}

// goesAgain takes the end of an attempt, and readies the next if there is to be one. It returns the
// error that the client is to hear of if there is none after all.
func (x *exchange) goesAgain(r *message.Request, err error) (bool, error) {
	switch {
	case err == nil:
		return false, nil
	case errors.Is(err, errUndelivered) && x.choices.excused < maxTurnedAway && x.rewind():
		x.choices.turnedAway(x.deadline())
		return true, err
	case errors.Is(err, errDiscarded): // accept has claimed the retry
	case !x.policy.AfterFailure(failureOf(err)) || !x.claimRetry():
		return false, err
	}
	// A sidecar's own app either listens or does not, and a calling proxy is waiting to try another.
	if x.proof == "" || !errors.Is(err, errConnect) {
		if interrupted := x.pause(r, x.policy.Wait(x.retries, rand.Uint64()), x.deadline()); interrupted != nil {
			return false, interrupted
		}
	}
	if x.hop.Side != decide.Arriving {
		r.Header.Set(attemptHeader, strconv.Itoa(x.retries+1))
	}
	return x.rewind(), err
}

func failureOf(err error) decide.Failure {
	switch {
	case errors.Is(err, message.ErrRefusedStream):
		return decide.StreamRefused
	case errors.Is(err, errConnect):
		return decide.Unconnected
	case errors.Is(err, errUndelivered), errors.Is(err, balance.ErrOverflow), errors.Is(err, message.ErrTimeout),
		errors.Is(err, message.ErrClientGone), errors.Is(err, message.ErrBadRequest):
		return decide.Final
	}
	return decide.Broken
}

// rewind readies the request to be sent again, and reports whether it can be.
func (x *exchange) rewind() bool {
	if x.replay == nil {
		return true
	}
	x.stream.Resume()
	return x.replay.rewind()
}

// pause waits, unless the client or the proxy leaves first, or a deadline other than the zero time passes.
func (x *exchange) pause(r *message.Request, wait time.Duration, deadline time.Time) (err error) {
	if left := time.Until(deadline); !deadline.IsZero() && left <= wait {
		wait, err = left, message.ErrTimeout
	}
	gone := make(chan struct{})
	if r.Watchable() {
		defer x.stream.Watch(sync.OnceFunc(func() { close(gone) }))()
	}
	select {
	case <-time.After(wait):
		return err
	case <-gone:
	case <-x.proxy.ctx.Done():
	}
	return message.ErrClientGone
}

func (x *exchange) fail(err error) {
	if x.record.Err = err; x.proof != "" && errors.Is(err, errConnect) {
		x.record.Flags = decide.ConnectFailure
		x.reply(x.proof.notice(http.StatusServiceUnavailable))
		return
	}
	refusal := refusalFor(err)
	if x.exhausted && x.retries > 0 && x.hop.Side != decide.Arriving {
		refusal.Flags |= decide.RetriesExhausted
	}
	x.refuse(refusal)
}
