package proxy

import (
	"slices"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/proxy/http1"
)

const (
	maxIdleTime = 5 * time.Minute
	// maxIdle is for each upstream.
	maxIdle       = 1024
	sweepInterval = 5 * time.Second
	// trustedFor is how long after its last use a connection is given a replayable request unchecked.
	trustedFor = 50 * time.Millisecond
)

// pool keeps idle connections, and counts the requests under way, for each upstream. The zero value
// is ready to use.
type pool struct {
	mu      sync.Mutex
	groups  map[upstream]*group
	sweeper *time.Timer // armed while there are groups
	closed  bool
}

type group struct {
	active int
	idle   []idleClient // the most recently used last
}

type idleClient struct {
	*http1.Client
	since time.Time
}

func (p *pool) load(to upstream) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g := p.groups[to]; g != nil {
		return g.active
	}
	return 0
}

// begin counts a request until end is called. It returns an idle connection that is still open, if
// there is one.
func (p *pool) begin(to upstream, now time.Time, replayable bool) (*group, *http1.Client) {
	p.mu.Lock()
	g := p.groups[to]
	if g == nil {
		if g = new(group); p.groups == nil {
			p.groups = map[upstream]*group{}
		}
		if p.groups[to] = g; p.sweeper == nil && !p.closed {
			p.sweeper = time.AfterFunc(sweepInterval, p.sweep)
		}
	}
	for g.active++; len(g.idle) > 0; p.mu.Lock() {
		last := len(g.idle) - 1
		client := g.idle[last]
		g.idle[last], g.idle = idleClient{}, g.idle[:last]
		p.mu.Unlock()
		if replayable && now.Sub(client.since) < trustedFor || client.Conn().Quiet() {
			return g, client.Client
		}
		client.Conn().Close()
	}
	p.mu.Unlock()
	return g, nil
}

// end takes a request off the count, and keeps its connection if it is reusable. client may be nil.
func (p *pool) end(g *group, client *http1.Client, reusable bool) {
	now := time.Now()
	p.mu.Lock()
	g.active--
	if reusable = reusable && !p.closed && len(g.idle) < maxIdle; reusable {
		g.idle = append(g.idle, idleClient{client, now})
	}
	p.mu.Unlock()
	if !reusable && client != nil {
		client.Conn().Close()
	}
}

// sweep closes the connections that are old, or that the other end has closed.
func (p *pool) sweep() {
	var unwanted []idleClient
	p.mu.Lock()
	for to, g := range p.groups {
		g.idle = slices.DeleteFunc(g.idle, func(client idleClient) bool {
			if age := time.Since(client.since); !p.closed && (age < sweepInterval || age < maxIdleTime && client.Conn().Quiet()) {
				return false
			}
			unwanted = append(unwanted, client)
			return true
		})
		if g.active == 0 && len(g.idle) == 0 {
			delete(p.groups, to)
		}
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	if p.sweeper = nil; len(p.groups) > 0 && !p.closed {
		p.sweeper = time.AfterFunc(sweepInterval, p.sweep)
	}
	p.mu.Unlock()
	for _, client := range unwanted {
		client.Conn().Close()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
