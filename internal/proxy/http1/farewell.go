package http1

import (
	"context"
	"time"

	"github.com/clewmesh/clew/internal/message"
)

// farewellLinger is how long a connection outlives its farewell. A request that crosses the farewell
// is then read and dropped, rather than answered with a reset that could overtake it.
const farewellLinger = 100 * time.Millisecond

// Farewell ends a connection between two requests. A client that finds its connection simply closed
// cannot know whether the request that it has just sent was acted on. A farewell takes the place of
// the response to that request, which is certain never to be handled.
type Farewell struct {
	// When ends once it is time to leave.
	When context.Context
	// Response has no body.
	Response *message.Response
}

func (s *stream) sayFarewell() {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.over {
		return
	}
	s.over = true
	out := newOutput()
	defer out.release()
	out.responseHead(s.Farewell.Response, framing{declareLength: true, close: true})
	_ = out.flush(s.conn) // a client that has gone needs none
	time.AfterFunc(farewellLinger, s.conn.Abort)
}
