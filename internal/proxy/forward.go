package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

var (
	errConnect   = errors.New("cannot connect")
	errDiscarded = errors.New("the response was dropped for another attempt")
)

// forward tries endpoints for as long as it is certain that no app has acted on the request.
func (x *exchange) forward(r *message.Request) {
	x.choices = chooser{session: x.session, engine: x.engine, request: r}
	choices := &x.choices
	if x.target != nil {
		x.decision.EditRequest(r, x.target)
		choices.cluster = x.target.Cluster
	}
	x.timing = message.Timing{Start: x.record.Start, Whole: x.decision.Timeout}
	var err error
	defer choices.close()
	for attempts := 0; attempts < connectAttempts+min(choices.excused, maxTurnedAway); attempts++ {
		c, none := choices.next()
		if none != nil {
			err = cmp.Or(err, none)
			break
		}
		x.noteChoice(c)
		if r.Body != nil && x.replay == nil && c.security == planv1.ClientTLS_MESH {
			x.replay = newReplayBody(r.Body, r.Length)
			r.Body = x.replay
		}
		err = x.attempt(c.upstream, r)
		if choices.finished(x.record.Status, err); errors.Is(err, errUndelivered) && x.rewind() {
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

// accept reports whether a response is the one for the client, and if so makes it ready.
func (x *exchange) accept(response *message.Response) bool {
	x.record.Status = response.Status
	x.choices.editResponse(&response.Header)
	x.decision.EditResponse(&response.Header, x.target)
	return true
}

// rewind readies the request to be sent again, and reports whether it can be.
func (x *exchange) rewind() bool {
	if x.replay == nil {
		return true
	}
	x.stream.Resume()
	return x.replay.rewind()
}

// deadline returns when the route's timeout ends, or the zero time.
func (x *exchange) deadline() time.Time {
	if x.decision.Timeout == 0 {
		return time.Time{}
	}
	return x.record.Start.Add(x.decision.Timeout)
}
