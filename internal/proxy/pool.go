package proxy

import (
	"fmt"
	"slices"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/http2"
)

const (
	defaultIdleTime = 5 * time.Minute
	// maxIdle is for each upstream.
	maxIdle       = 1024
	sweepInterval = 5 * time.Second
	// trustedFor is how long after its last use a connection is given a replayable request unchecked.
	trustedFor = 50 * time.Millisecond
)

// termsOf returns how connections are kept, in either version of HTTP.
func termsOf(c *planv1.Carriage) http2.Terms {
	terms := http2.Terms{MaxIdle: defaultIdleTime, MaxStreams: c.GetMaxStreams(), MaxRequests: c.GetMaxRequests()}
	if c == nil {
		return terms
	}
	if c.IdleTimeout != nil {
		terms.MaxIdle = c.IdleTimeout.AsDuration()
	}
	terms.MaxAge, terms.PingInterval, terms.PingTimeout = c.MaxAge.AsDuration(), c.PingInterval.AsDuration(), c.PingTimeout.AsDuration()
	return terms
}

// pool keeps connections, and counts the requests under way, for each upstream. The zero value is
// ready to use.
type pool struct {
	mu sync.Mutex
	// groups are by [upstream.hash], which some share.
	groups  map[uint64][]*group
	sweeper *time.Timer // armed while there are groups
	closed  bool
}

type group struct {
	to     upstream
	active int
	idle   []*link // the most recently used last
	shared []*http2.Client
	// opening is set while a connection is on its way into shared.
	opening *pendingClient
}

// link is a connection in HTTP/1.1.
type link struct {
	*http1.Client
	terms             http2.Terms
	opened, idleSince time.Time
	requests          uint32
}

// spent reports whether the connection's terms allow it no further request.
func (l *link) spent(now time.Time) bool {
	t := &l.terms
	return t.MaxRequests > 0 && l.requests >= t.MaxRequests ||
		t.MaxAge > 0 && now.Sub(l.opened) >= t.MaxAge ||
		t.MaxIdle > 0 && now.Sub(l.idleSince) >= t.MaxIdle
}

type pendingClient struct {
	done chan struct{}
	err  error
}

// count adds a request to its group. The caller holds p.mu.
func (p *pool) count(to *upstream) *group {
	hash := to.hash()
	for _, g := range p.groups[hash] {
		if g.to == *to {
			g.active++
			return g
		}
	}
	if p.groups == nil {
		p.groups = map[uint64][]*group{}
	}
	g := &group{to: *to, active: 1}
	if p.groups[hash] = append(p.groups[hash], g); p.sweeper == nil && !p.closed {
		p.sweeper = time.AfterFunc(sweepInterval, p.sweep)
	}
	return g
}

// begin counts a request in HTTP/1.1 until end is called. It returns an idle connection that is still
// open, if there is one.
func (p *pool) begin(to *upstream, terms http2.Terms, now time.Time, replayable bool) (*group, *link) {
	p.mu.Lock()
	g := p.count(to)
	for ; len(g.idle) > 0; p.mu.Lock() {
		last := len(g.idle) - 1
		l := g.idle[last]
		g.idle[last], g.idle = nil, g.idle[:last]
		p.mu.Unlock()
		if l.terms = terms; !l.spent(now) && (replayable && now.Sub(l.idleSince) < trustedFor || l.Conn().Quiet()) {
			return g, l
		}
		l.Conn().Close()
	}
	p.mu.Unlock()
	return g, nil
}

// end takes a request off the count, and keeps its connection if it is reusable. l may be nil.
// began is any earlier time, from which the clock is read at half the cost.
func (p *pool) end(g *group, l *link, reusable bool, began time.Time) {
	if reusable {
		l.requests++
		l.idleSince = began.Add(time.Since(began))
		reusable = !l.spent(l.idleSince)
	}
	p.mu.Lock()
	g.active--
	if reusable = reusable && !p.closed && len(g.idle) < maxIdle; reusable {
		g.idle = append(g.idle, l)
	}
	p.mu.Unlock()
	if !reusable && l != nil {
		l.Conn().Close()
	}
}

// join counts a request in HTTP/2 until leave is called.
func (p *pool) join(to *upstream) *group {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count(to)
}

func (p *pool) leave(g *group) { p.end(g, nil, false, time.Time{}) }

// reserve returns a place on a shared connection, or else the connection to wait for. If that is the
// caller's to open, it must call opened.
func (p *pool) reserve(g *group, terms http2.Terms, now time.Time) (call *http2.Call, opening *pendingClient, mine bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range g.shared {
		if call := client.Reserve(terms, now); call != nil {
			return call, nil, false
		}
	}
	if mine = g.opening == nil; mine {
		g.opening = &pendingClient{done: make(chan struct{})}
		g.shared = slices.DeleteFunc(g.shared, func(client *http2.Client) bool { return client.Sweep(now) })
	}
	return nil, g.opening, mine
}

// opened takes the result of opening a shared connection, and returns the first place on it.
func (p *pool) opened(g *group, client *http2.Client, terms http2.Terms, err error) (call *http2.Call, _ error) {
	if err == nil {
		if call = client.Reserve(terms, time.Now()); call == nil {
			client.Close()
			err = fmt.Errorf("%w: %w", errConnect, message.ErrRefusedStream)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		g.shared = append(g.shared, client)
	}
	g.opening.err = err
	close(g.opening.done)
	g.opening = nil
	return call, err
}

// sweep closes the connections that are old, or that the other end has closed.
func (p *pool) sweep() {
	var unwanted []*link
	now := time.Now()
	p.mu.Lock()
	for hash, groups := range p.groups {
		if p.groups[hash] = slices.DeleteFunc(groups, func(g *group) bool {
			unwanted = append(unwanted, g.sweep(now, p.closed)...)
			return g.active == 0 && len(g.idle) == 0 && len(g.shared) == 0
		}); len(p.groups[hash]) == 0 {
			delete(p.groups, hash)
		}
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	if p.sweeper = nil; len(p.groups) > 0 && !p.closed {
		p.sweeper = time.AfterFunc(sweepInterval, p.sweep)
	}
	p.mu.Unlock()
	for _, l := range unwanted {
		l.Conn().Close()
	}
}

// sweep returns the idle connections that are to be closed, which with all are all of them.
func (g *group) sweep(now time.Time, all bool) (unwanted []*link) {
	g.idle = slices.DeleteFunc(g.idle, func(l *link) bool {
		if !all && !l.spent(now) && (now.Sub(l.idleSince) < sweepInterval || l.Conn().Quiet()) {
			return false
		}
		unwanted = append(unwanted, l)
		return true
	})
	g.shared = slices.DeleteFunc(g.shared, func(client *http2.Client) bool {
		if all {
			client.Close()
		}
		return client.Sweep(now)
	})
	return unwanted
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
