package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

// askOverHTTP sends an authorizer a likeness of the request. 200 agrees, 5xx is a failure, and any
// other answer is the client's.
func (c *consultation) askOverHTTP(a *decide.Authorizer, target *decide.Target, body excerpt) (ruling, error) {
	r := c.stream.Request()
	check := &keptStream{limit: maxRefusalBody, watch: c.watch}
	check.request = message.Request{
		Method: r.Method, Scheme: r.Scheme, Authority: r.Authority, Target: a.Http.PathPrefix + r.Target,
		Header: slices.DeleteFunc(a.ToAuthorizer.Pick(r.Header), framesMessage), Whole: body.bytes, Length: int64(len(body.bytes)),
	}
	added := body.mark
	for _, name := range slices.Sorted(maps.Keys(a.Http.Added)) {
		added.Add(name, a.Http.Added[name])
	}
	override(&check.request.Header, added)
	check.request.Header.Add("content-length", strconv.Itoa(len(body.bytes)))

	x := c.caller().ownExchange(c.engine, check, target, a.Timeout.AsDuration())
	x.policy = c.engine.RetryOf(decide.Leaving, &x.decision)
	x.forward(&check.request)

	switch failed := check.status == 0 || check.status >= http.StatusInternalServerError; {
	case failed && x.record.Err != nil:
		return ruling{}, x.record.Err
	case failed:
		return ruling{}, fmt.Errorf("it answered with status %d", check.status)
	case check.status == http.StatusOK:
		override(&r.Header, a.ToAppOnAllow.Pick(check.header))
		return ruling{toClient: a.ToClientOnAllow.Pick(check.header)}, nil
	}
	refusal := decide.Refusal{Status: check.status, Body: string(check.body)}
	return ruling{refuses: true, refusal: refusal, toClient: a.ToClientOnDeny.Pick(check.header)}, nil
}
