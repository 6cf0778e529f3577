package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

const (
	partialBodyHeader = "x-envoy-auth-partial-body"
	// maxRefusalBody is how much of an authorizer's refusal is passed on.
	maxRefusalBody = 1 << 20
)

var bodyTooLarge = decide.Refusal{Status: http.StatusRequestEntityTooLarge, Body: "Payload Too Large"}

// consultation puts one request or connection to outside authorizers.
type consultation struct {
	proxy  *Proxy
	engine *decide.Engine
	hop    decide.Hop
	// stream is nil for a connection that is not handled as HTTP.
	stream message.Stream
}

// ruling is what an authorizer says. One that agrees has made its changes to the request.
type ruling struct {
	refuses  bool
	refusal  decide.Refusal
	toClient message.Header
	// reason is for the log.
	reason string
}

// excerpt is as much of a request's body as an authorizer is shown.
type excerpt struct {
	bytes []byte
	// mark is the header that says whether there is more. It is empty where no body is asked for.
	mark message.Header
}

// askAll returns the first refusal and the rule that led to it or, with no rule, what all have agreed to.
func (c *consultation) askAll(referrals []decide.Referral) (agreed ruling, refusing *planv1.Origin) {
	for _, referral := range referrals {
		answer := c.ask(referral.Authorizer)
		if answer.refuses {
			return answer, cmp.Or(referral.Rule, &planv1.Origin{})
		}
		agreed.toClient, agreed.reason = append(agreed.toClient, answer.toClient...), cmp.Or(agreed.reason, answer.reason)
	}
	return agreed, nil
}

func (c *consultation) ask(a *decide.Authorizer) ruling {
	// What is wrong with the client's body is never the authorizer's failure, and so never fails open.
	body, refusal, ok := c.readBody(a.Body)
	if !ok {
		return ruling{refuses: true, refusal: refusal, reason: "the body cannot be shown to the provider " + a.Name}
	}
	var answer ruling
	var err error
	switch target := c.engine.Reach(decide.Callee{Host: a.Host, Port: a.Port, Layer: a.Layer}); {
	case target.Cluster == nil:
		err = errNoEndpoint
	case a.Http != nil:
		answer, err = c.askOverHTTP(a, target, body)
	default:
		answer, err = c.askOverGRPC(a, target, body)
	}
	switch {
	case errors.Is(err, message.ErrClientGone):
		return ruling{refuses: true, refusal: clientGone, reason: err.Error()}
	case err != nil && a.FailOpen:
		return ruling{reason: fmt.Sprintf("the provider %s failed, and has failOpen: %v", a.Name, err)}
	case err != nil:
		refusal := decide.Refusal{Status: int(a.StatusOnError), Flags: decide.AuthorizerRefused}
		return ruling{refuses: true, refusal: refusal, reason: fmt.Sprintf("the provider %s failed: %v", a.Name, err)}
	case answer.refuses:
		answer.refusal.Flags, answer.reason = decide.AuthorizerRefused, "the provider "+a.Name+" says no"
		answer.toClient = slices.DeleteFunc(answer.toClient, func(f message.Field) bool { return f.Is("date") || f.Is("server") })
	}
	answer.toClient = slices.DeleteFunc(answer.toClient, framesMessage)
	return answer
}

// caller returns a session for the proxy's own call.
func (c *consultation) caller() *session {
	return &session{proxy: c.proxy, hop: decide.Hop{Connection: decide.Connection{Source: c.hop.Source, Destination: c.hop.Destination}, Side: decide.Leaving}}
}

// watch is [message.Stream.Watch], where a hang-up can be told from a body that is still to be read.
func (c *consultation) watch(gone func()) (stop func()) {
	if c.stream == nil || !c.stream.Request().Watchable() {
		return func() {}
	}
	return c.stream.Watch(gone)
}

// framesMessage reports whether a field is one that only the sender of a message may set.
func framesMessage(f message.Field) bool {
	return slices.ContainsFunc([]string{"host", "content-length", "transfer-encoding", "connection", "keep-alive", "upgrade", "te", "trailer", "expect"}, f.Is)
}

// override puts fields in place of all that have their names.
func override(header *message.Header, fields message.Header) {
	fields = slices.DeleteFunc(fields, framesMessage)
	for _, field := range fields {
		header.Delete(field.Name)
	}
	*header = append(*header, fields...)
}

// readBody returns the start of the request's body, which the app still gets whole. wanted may be nil.
func (c *consultation) readBody(wanted *planv1.CheckedBody) (_ excerpt, _ decide.Refusal, ok bool) {
	if wanted == nil || c.stream == nil {
		return excerpt{}, decide.Refusal{}, true
	}
	r, limit := c.stream.Request(), int64(wanted.MaxBytes)
	if r.Length > limit && !wanted.AllowPartial {
		return excerpt{}, bodyTooLarge, false
	}
	start := r.Whole
	if r.Body != nil {
		if r.Header.Lists("expect", "100-continue") {
			r.Header.Delete("expect")
			_ = c.stream.Inform(&message.Response{Status: http.StatusContinue}) // reading the body fails in turn
		}
		body := &peekedBody{Body: r.Body}
		if r.Body = body; body.peek(limit) != nil {
			return excerpt{}, badBody, false
		}
		start = body.held
	}
	partial := int64(len(start)) > limit
	if partial && !wanted.AllowPartial {
		return excerpt{}, bodyTooLarge, false
	}
	mark := message.Header{{Name: partialBodyHeader, Value: strconv.FormatBool(partial)}}
	return excerpt{start[:min(int64(len(start)), limit)], mark}, decide.Refusal{}, true
}
