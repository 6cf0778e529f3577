package proxy

import (
	"errors"
	"net/http"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/balance"
)

const resetPrefix = "upstream connect error or disconnect/reset before headers. reset reason: "

// The failures of forwarding, with the statuses, words and flags that Istio's users know.
var (
	noEndpoint     = decide.Refusal{Status: http.StatusServiceUnavailable, Flags: decide.NoEndpoint, Body: "no healthy upstream"}
	connectFailure = decide.Refusal{Status: http.StatusServiceUnavailable, Flags: decide.ConnectFailure, Body: resetPrefix + "remote connection failure"}
	overflow       = decide.Refusal{Status: http.StatusServiceUnavailable, Flags: decide.Overflow, Body: resetPrefix + "overflow"}
	terminated     = decide.Refusal{Status: http.StatusServiceUnavailable, Flags: decide.Terminated, Body: resetPrefix + "connection termination"}
	badResponse    = decide.Refusal{Status: http.StatusBadGateway, Flags: decide.BadResponse, Body: resetPrefix + "protocol error"}
	timedOut       = decide.Refusal{Status: http.StatusGatewayTimeout, Flags: decide.TimedOut, Body: "upstream request timeout"}
	badBody        = decide.Refusal{Status: http.StatusBadRequest, Flags: decide.BadRequest, Body: "the request's body is malformed"}
	clientGone     = decide.Refusal{Flags: decide.ClientGone}
)

func refusalFor(err error) decide.Refusal {
	switch {
	case errors.Is(err, errNoEndpoint):
		return noEndpoint
	case errors.Is(err, balance.ErrOverflow):
		return overflow
	case errors.Is(err, errConnect), errors.Is(err, errUndelivered):
		return connectFailure
	case errors.Is(err, message.ErrTimeout), errors.Is(err, message.ErrTryTimeout):
		return timedOut
	case errors.Is(err, message.ErrBadResponse):
		return badResponse
	case errors.Is(err, message.ErrBadRequest):
		return badBody
	case errors.Is(err, message.ErrClientGone):
		return clientGone
	}
	return terminated
}

// reply sends a response of the proxy's own. A client of gRPC gets it as a status.
func (x *exchange) reply(response *message.Response) {
	x.record.Status = response.Status
	response.Header.Add("date", time.Now().UTC().Format(http.TimeFormat))
	response.Header.Add("server", "clew")
	x.decision.EditResponse(response, x.target)
	if _, isNotice := response.Header.Get(noticeHeader); !isNotice && x.record.GRPC {
		response = asGRPC(response)
	}
	if x.noteResponse(response); x.stream.Respond(response) != nil {
		x.record.Flags = decide.ClientGone
	}
}

func (x *exchange) refuse(refusal decide.Refusal) {
	if x.record.Refusal, x.record.Flags = refusal, refusal.Flags; refusal.Status != 0 {
		x.reply(message.Text(refusal.Status, refusal.Body))
	}
}
