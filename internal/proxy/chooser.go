package proxy

import (
	"cmp"
	"context"
	"errors"
	"time"
	"unique"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy/balance"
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
	labels   map[string]string
	party    plan.PartyRef
}

// chooser picks the endpoints for the attempts of one request or connection.
type chooser struct {
	session *session
	engine  *decide.Engine
	// cluster is nil for the address that was dialled, as it is.
	cluster *decide.Cluster
	// request is nil for the proxy's own gRPC calls, and with relaysBytes.
	request *message.Request
	via     decide.Via
	// relaysBytes is set for a connection that is not handled as HTTP.
	relaysBytes bool
	// deadline, unless it is the zero time, ends a wait for a connection to come free or for DNS.
	deadline time.Time
	// stream, unless it is nil, ends a wait for a connection if its client hangs up.
	stream message.Stream

	balancer *balance.Balancer
	want     balance.Want
	// setCookie is the header for a cookie that has been made for the request.
	setCookie string
	// last joins those that were tried only when another is asked for, so that a first attempt allocates nothing.
	last *balance.Host
	// forget has the next choice take no account of those before it.
	forget bool
	// dialled is set once the address that was dialled has had its attempt.
	dialled bool
	// What the balancer is counting: an attempt, of this use, and a retry.
	admitted, retrying bool
	use                balance.Use
	// excused counts the attempts that were turned away. The first of them sets waitUntil.
	excused   int
	waitUntil time.Time
}

// next returns an endpoint that has not been tried, or why there is none. Each choice must be followed
// by finished.
func (c *chooser) next() (choice, error) {
	if c.dialled {
		return choice{}, errNoEndpoint
	}
	hop := &c.session.hop
	if c.cluster == nil {
		c.dialled = true
		to := upstream{ip: hop.Destination.Addr(), port: hop.Destination.Port(), app: hop.Side == decide.Arriving, security: planv1.ClientTLS_PLAIN}
		if to.app && c.session.proxy.callers != nil {
			to.caller = hop.Source
		}
		return choice{upstream: to}, nil
	}
	if err := c.admit(); err != nil {
		return choice{}, err
	}
	if c.dialled = c.cluster.KeepsAddress; c.dialled {
		endpoint := c.cluster.Dialled(hop.Destination)
		return c.choice(c.cluster, &endpoint), nil
	}
	for {
		c.balancer.Refresh(c.session.proxy.ctx, c.session.proxy.config.Network, c.deadline)
		if picked, ok := c.balancer.Pick(c.want); ok {
			c.last, c.want.Repeat = picked.Host, false
			return c.choice(picked.Cluster, picked.Endpoint), nil
		}
		if c.excused == 0 || !c.awaitPlan() {
			c.finished(0, nil)
			return choice{}, errNoEndpoint
		}
	}
}

// admit takes an attempt's place within the destination's limits.
func (c *chooser) admit() error {
	if c.balancer == nil {
		c.follow()
		c.hashKey()
	}
	if c.forget {
		c.want.Tried = nil
	} else if c.last != nil {
		c.want.Tried = append(c.want.Tried, c.last)
	}
	c.last, c.forget = nil, false
	c.use = c.useOfLimits()
	turn, err := c.balancer.Admit(c.use)
	if turn != nil {
		err = c.awaitTurn(turn)
	}
	c.admitted = err == nil
	return err
}

// awaitTurn waits for a connection to come free.
func (c *chooser) awaitTurn(turn balance.Turn) error {
	ctx, cancel := context.WithCancelCause(c.session.proxy.ctx)
	defer cancel(nil)
	if !c.deadline.IsZero() {
		defer time.AfterFunc(time.Until(c.deadline), func() { cancel(message.ErrTimeout) }).Stop()
	}
	if c.stream != nil && c.request.Watchable() {
		defer c.stream.Watch(func() { cancel(message.ErrClientGone) })()
	}
	return c.balancer.Await(ctx, turn)
}

func (c *chooser) useOfLimits() balance.Use {
	switch {
	case c.relaysBytes:
		return balance.Stream
	case c.request == nil, c.engine.SendsHTTP2(c.cluster.Carriage, c.request):
		return balance.Multiplexed
	}
	return balance.Exclusive
}

// follow finds the cluster's balancer. A request that was decided before the plan changed goes by the
// newer plan if it can, so as not to take the balancer back to the older.
func (c *chooser) follow() {
	if engine := c.session.proxy.engine.Load(); engine != c.engine {
		if successor := engine.Successor(c.cluster); successor != nil && successor.KeepsAddress == c.cluster.KeepsAddress {
			c.engine, c.cluster = engine, successor
		}
	}
	c.balancer = c.session.proxy.balancers.For(c.cluster)
}

// awaitPlan moves on to the cluster's endpoints in a newer plan, and reports whether one came in time.
func (c *chooser) awaitPlan() bool {
	for ; time.Now().Before(c.waitUntil) && c.session.proxy.ctx.Err() == nil; time.Sleep(planInterval) {
		if earlier := c.engine; c.session.proxy.engine.Load() != earlier {
			c.follow()
			return c.engine != earlier
		}
	}
	return false
}

// connected notes that the last choice has taken a connection that is not handled as HTTP.
func (c *chooser) connected() {
	if c.last != nil {
		c.balancer.Report(c.last, balance.Connected)
	}
}

// finished ends the attempt at the last choice. status is that of its response, or 0 for none.
func (c *chooser) finished(status int, err error) {
	if !c.admitted {
		return
	}
	if c.admitted = false; c.last != nil {
		c.balancer.Finish(c.last, outcomeOf(status, err))
	}
	c.balancer.Release(c.use)
}

func outcomeOf(status int, err error) balance.Outcome {
	switch {
	case status != 0 && (err == nil || errors.Is(err, errDiscarded)):
		return balance.Outcome(status)
	case err == nil, errors.Is(err, message.ErrClientGone), errors.Is(err, message.ErrBadRequest), errors.Is(err, errNoCredential):
		return balance.Unknown
	}
	return balance.Unreachable
}

// retry readies the chooser for a retry that a route asks for, and reports whether the destination's
// budget has room for one. The next choice may then be an endpoint that has been tried: any of them
// with sameAgain, and otherwise only if there is no other. elsewhere prefers another locality.
func (c *chooser) retry(sameAgain, elsewhere bool) bool {
	if c.endRetry(); c.balancer != nil {
		if c.retrying = c.balancer.BeginRetry(); !c.retrying {
			return false
		}
	}
	c.dialled, c.want.Repeat, c.want.Elsewhere = false, true, elsewhere
	c.forget = sameAgain && !elsewhere
	return true
}

func (c *chooser) endRetry() {
	if c.retrying {
		c.retrying = false
		c.balancer.EndRetry()
	}
}

// turnedAway notes that the last choice has a proxy but no app. deadline is the request's, or the zero time.
func (c *chooser) turnedAway(deadline time.Time) {
	if c.excused++; c.excused == 1 {
		if c.waitUntil = time.Now().Add(successorWait); !deadline.IsZero() && deadline.Before(c.waitUntil) {
			c.waitUntil = deadline
		}
	}
}

// editResponse takes note of the load that the last choice reports, and adds what the client is to know of it.
func (c *chooser) editResponse(header *message.Header) {
	if c.last != nil && c.cluster.Policy.GetBalancing().GetLoadReports() != nil {
		c.balancer.ReportLoad(c.last, *header)
	}
	if c.setCookie != "" {
		header.Add("set-cookie", c.setCookie)
	}
}

// close ends the request's or the connection's use of its destination.
func (c *chooser) close() {
	c.finished(0, nil)
	c.endRetry()
}

func (c *chooser) choice(cluster *decide.Cluster, e *decide.Endpoint) choice {
	to := upstream{ip: e.IP, port: e.Port, security: e.Security, dialling: cluster.Dialling}
	if !e.IP.IsValid() {
		to.name = e.Name
	}
	if header := cluster.Policy.GetProxyHeader(); header != nil {
		to.proxyHeader = unique.Make(announceCaller(header.Version, c.session.hop.Source, c.session.hop.Destination))
	}
	switch e.Security {
	case planv1.ClientTLS_MESH:
		to.serverName, to.identities, to.self, to.service = e.ServerName, e.Identities, c.engine.Workload().Identity, cluster.Host
		to.sidecarPort, to.via = e.SidecarPort, c.via
	case planv1.ClientTLS_SIMPLE:
		var host string
		if c.request != nil {
			host, _ = hostname.SplitAuthority(c.request.Authority)
		}
		to.serverName, to.skipVerify = cmp.Or(e.ServerName, host, cluster.Host), cluster.TLS.SkipVerify
		to.identities = e.Identities
	default:
	}
	return choice{to, e.Workload, e.Labels, e.Party}
}
