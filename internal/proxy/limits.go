package proxy

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/decide"
)

// Limits keep one workload from using up a process that it shares with others. 0 is no limit.
type Limits struct {
	// Connections bounds those of the app, and apart from them, those of its callers.
	Connections int64
	// Requests bounds those of HTTP that are under way.
	Requests int64
	// Buffered bounds the bytes that have come by HTTP/2 and wait for their reader. Any other body waits in the kernel.
	Buffered int64
}

var (
	errTooManyConnections = errors.New("the pod has as many connections as its node's proxy takes for one")
	tooManyRequests       = decide.Refusal{Status: http.StatusServiceUnavailable, Flags: decide.Overflow, Body: "the pod has as many requests under way as its node's proxy takes for one"}
)

// load is how much of its limits a proxy is using.
type load struct{ outbound, inbound, requests atomic.Int64 }

// connections returns the count of those that come to a port.
func (l *load) connections(port uint16) *atomic.Int64 {
	if port == bootstrap.OutboundPort {
		return &l.outbound
	}
	return &l.inbound
}

// takeConnection counts one that has come to a port, or reports that there is no room for it.
func (p *Proxy) takeConnection(port uint16, from decide.Connection) bool {
	count, limit := p.load.connections(port), p.config.Limits.Connections
	if count.Add(1) <= limit || limit == 0 {
		return true
	}
	count.Add(-1)
	s := session{proxy: p, hop: decide.Hop{Connection: from, Side: decide.Arriving}}
	if port == bootstrap.OutboundPort {
		s.hop.Side = decide.Leaving
	}
	record := s.begin(p.engine.Load())
	record.Flags, record.Err = decide.Overflow, errTooManyConnections
	s.end()
	return false
}

// AwaitUnused returns once no connection is open, or after the given time, or when ctx ends.
func (p *Proxy) AwaitUnused(ctx context.Context, atMost time.Duration) {
	for deadline := time.Now().Add(atMost); p.load.outbound.Load()+p.load.inbound.Load() > 0 && time.Now().Before(deadline) && ctx.Err() == nil; {
		time.Sleep(10 * time.Millisecond)
	}
}
