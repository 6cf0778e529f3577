package proxy

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
)

const (
	requestIDHeader = "x-request-id"
	resetPrefix     = "upstream connect error or disconnect/reset before headers. reset reason: "
)

// The failures of forwarding, with the statuses, words and flags that Istio's users know.
var (
	noEndpoint     = decide.Refusal{Status: http.StatusServiceUnavailable, Flag: "UH", Body: "no healthy upstream"}
	connectFailure = decide.Refusal{Status: http.StatusServiceUnavailable, Flag: "UF", Body: resetPrefix + "remote connection failure"}
	terminated     = decide.Refusal{Status: http.StatusServiceUnavailable, Flag: "UC", Body: resetPrefix + "connection termination"}
	badResponse    = decide.Refusal{Status: http.StatusBadGateway, Flag: "UPE", Body: resetPrefix + "protocol error"}
	timedOut       = decide.Refusal{Status: http.StatusGatewayTimeout, Flag: "UT", Body: "upstream request timeout"}
	badBody        = decide.Refusal{Status: http.StatusBadRequest, Flag: "DPE", Body: "the request's body is malformed"}
	clientGone     = decide.Refusal{Flag: "DC"}
)

// exchange is one request on its way through the proxy.
type exchange struct {
	*session
	engine   *decide.Engine
	stream   message.Stream
	decision decide.Decision
	target   *decide.Target // nil unless the decision is to forward
	// replay holds what has been sent of a streamed body, once that is on its way to another proxy.
	replay *replayBody
}

// Handle is the request pipeline. Every version of HTTP feeds it.
func (s *session) Handle(stream message.Stream) {
	engine, r := s.proxy.engine.Load(), stream.Request()
	if s.outlawed(engine) {
		return
	}
	record := s.begin(engine)
	defer s.end()
	if _, found := r.Header.Get(requestIDHeader); !found || s.hop.Side == decide.Edge {
		r.Header.Set(requestIDHeader, newRequestID())
	}
	x := exchange{session: s, engine: engine, stream: stream, decision: engine.Request(&s.hop, r, nil)}
	record.Method, record.Authority, record.Path = r.Method, r.Authority, r.Path()

	d := &x.decision
	switch x.target = s.pick(d); {
	case d.Outcome == decide.Redirect:
		response := message.Text(d.Status, "")
		response.Header.Add("location", d.Location)
		x.reply(response)
	case d.Outcome == decide.Respond:
		x.reply(message.NewResponse(d.Status, "text/plain", d.Body))
	case d.Outcome == decide.Reject:
		x.refuse(d.Refusal)
	case x.target != nil && x.target.Cluster == nil:
		x.refuse(x.target.Refusal())
	default:
		x.forward(r)
	}
}

// newRequestID returns a random UUID.
func newRequestID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()&^0xf000|0x4000)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()>>2|1<<63)
	text := make([]byte, 0, 36)
	for _, group := range [][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	return string(hex.AppendEncode(text, id[10:]))
}

// reply sends a response of the proxy's own.
func (x *exchange) reply(response *message.Response) {
	x.record.Status = response.Status
	response.Header.Add("date", time.Now().UTC().Format(http.TimeFormat))
	response.Header.Add("server", "clew")
	x.decision.EditResponse(&response.Header, x.target)
	if x.stream.Respond(response) != nil {
		x.record.Flag = clientGone.Flag
	}
}

func (x *exchange) refuse(refusal decide.Refusal) {
	if x.record.Flag = refusal.Flag; refusal.Status != 0 {
		x.reply(message.Text(refusal.Status, refusal.Body))
	}
}

func refusalFor(err error) decide.Refusal {
	switch {
	case errors.Is(err, errNoEndpoint):
		return noEndpoint
	case errors.Is(err, errConnect), errors.Is(err, errUndelivered):
		return connectFailure
	case errors.Is(err, http1.ErrTimeout):
		return timedOut
	case errors.Is(err, http1.ErrBadResponse):
		return badResponse
	case errors.Is(err, http1.ErrBadRequest):
		return badBody
	case errors.Is(err, http1.ErrClientGone):
		return clientGone
	}
	return terminated
}
