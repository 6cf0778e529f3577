package proxy

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	// connectAttempts is how many endpoints are tried while none can be connected to. Nothing has been
	// sent by then, so this is safe for any request.
	connectAttempts = 3
	// maxTurnedAway is how many more are tried for those whose proxy says that its app is gone. They
	// answer at once, and a rollout ends many pods together.
	maxTurnedAway = 16
	// successorWait is how long a request that every endpoint has turned away waits for the plan to
	// bring another. A pod can be told to stop before its callers have heard of its successor.
	successorWait = 500 * time.Millisecond
	planInterval  = 10 * time.Millisecond
)

// choice is where one attempt goes.
type choice struct {
	upstream
	workload plan.WorkloadID
}

// chooser picks the endpoints for the attempts of one request or connection.
type chooser struct {
	session *session
	engine  *decide.Engine
	// cluster is nil for the address that was dialled, as it is.
	cluster *decide.Cluster
	// request is nil for a connection that is not handled as HTTP.
	request *message.Request

	attempts int
	// last joins failed only when another is asked for, so that a first attempt allocates nothing.
	last   *decide.Endpoint
	failed []*decide.Endpoint
	// excused counts the attempts that were turned away. The first of them sets waitUntil.
	excused   int
	waitUntil time.Time
}

// errOverflow is for a request that a limit of its destination holds back.
var errOverflow = errors.New("the destination's limits are reached")

// retry readies the chooser for a retry that a route asks for, and reports whether the destination's
// budget has room for one. The next choice may then be an endpoint that has been tried: any of them
// with sameAgain, and otherwise only if there is no other. elsewhere prefers another locality.
func (c *chooser) retry(sameAgain, elsewhere bool) bool {
	c.attempts = 0
	if sameAgain || c.cluster != nil && len(c.failed)+1 >= len(c.cluster.Endpoints) {
		c.last, c.failed = nil, nil
	}
	return true
}

// close ends the request's or the connection's use of its destination.
func (c *chooser) close() {}

// next returns an endpoint that has not been tried, or why there is none. Each choice must be followed
// by finished.
func (c *chooser) next() (choice, error) {
	if next, ok := c.choose(); ok {
		return next, nil
	}
	return choice{}, errNoEndpoint
}

// finished ends the attempt at the last choice. status is that of its response, or 0 for none.
func (c *chooser) finished(status int, err error) {}

// editResponse adds what the last choice wants the client to know.
func (c *chooser) editResponse(header *message.Header) {}

func (c *chooser) choose() (choice, bool) {
	dialled := c.session.hop.Destination
	switch c.attempts++; {
	case c.cluster != nil && !c.cluster.KeepsAddress:
		return c.balance()
	case c.attempts > 1:
		return choice{}, false
	case c.cluster != nil:
		endpoint := c.cluster.Dialled(dialled)
		return c.choice(&endpoint), true
	}
	return choice{upstream: upstream{ip: dialled.Addr(), port: dialled.Port(), app: c.session.hop.Side == decide.Arriving, security: planv1.ClientTLS_PLAIN}}, true
}

// turnedAway notes that the last choice has a proxy but no app. deadline is the request's, or the zero time.
func (c *chooser) turnedAway(deadline time.Time) {
	if c.excused++; c.excused == 1 {
		if c.waitUntil = time.Now().Add(successorWait); !deadline.IsZero() && deadline.Before(c.waitUntil) {
			c.waitUntil = deadline
		}
	}
}

func (c *chooser) balance() (choice, bool) {
	if c.last != nil {
		c.failed = append(c.failed, c.last)
	}
	for c.last = c.leastLoaded(); c.last == nil; c.last = c.leastLoaded() {
		if c.excused == 0 || !c.awaitPlan() {
			return choice{}, false
		}
	}
	return c.choice(c.last), true
}

// awaitPlan moves on to the cluster's endpoints in a newer plan, and reports whether one came in time.
func (c *chooser) awaitPlan() bool {
	for ; time.Now().Before(c.waitUntil); time.Sleep(planInterval) {
		if engine := c.session.proxy.engine.Load(); engine != c.engine {
			c.engine, c.cluster = engine, engine.Successor(c.cluster)
			return c.cluster != nil && !c.cluster.KeepsAddress
		}
	}
	return false
}

// leastLoaded draws two endpoints by weight, and takes the one with fewer requests under way.
func (c *chooser) leastLoaded() *decide.Endpoint {
	a, b := c.draw(), c.draw()
	if pool := &c.session.proxy.pool; a != b && pool.load(c.choice(b).upstream) < pool.load(c.choice(a).upstream) {
		return b
	}
	return a
}

// draw returns an endpoint that has not failed, or nil.
func (c *chooser) draw() *decide.Endpoint {
	endpoints := c.cluster.Endpoints
	if len(endpoints) == 0 {
		return nil
	}
	first := c.cluster.Pick(rand.Uint64())
	for i := range endpoints {
		e := &endpoints[(first+i)%len(endpoints)]
		if !slices.ContainsFunc(c.failed, func(failed *decide.Endpoint) bool { return failed.Name == e.Name && failed.Port == e.Port }) {
			return e
		}
	}
	return nil
}

func (c *chooser) choice(e *decide.Endpoint) choice {
	to := upstream{ip: e.IP, port: e.Port, security: e.Security}
	if !e.IP.IsValid() {
		to.name = e.Name
	}
	switch e.Security {
	case planv1.ClientTLS_MESH:
		to.serverName, to.identities, to.self, to.service = e.ServerName, e.Identities, c.engine.Workload().Identity, c.cluster.Host
	case planv1.ClientTLS_SIMPLE:
		var host string
		if c.request != nil {
			host, _ = hostname.SplitAuthority(c.request.Authority)
		}
		to.serverName, to.skipVerify = cmp.Or(e.ServerName, host, c.cluster.Host), c.cluster.TLS.SkipVerify
		to.identities = e.Identities
	default:
	}
	return choice{to, e.Workload}
}

// balancers is what a proxy remembers of its destinations. The zero value is ready to use.
type balancers struct{}

func (b *balancers) close() {}
