// Package export sends spans and log records to collectors, in batches and in the background. Traffic never
// waits for it: what a collector does not take in time is dropped, and counted.
package export

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

const (
	// A batch goes once it has maxBatch bytes, or has waited for flushDelay.
	maxBatch   = 256 << 10
	flushDelay = time.Second
	// maxFraming is the most that comes before an item in a batch.
	maxFraming = 8
	// maxHeld bounds what waits for one collector, with the batch that is on its way.
	maxHeld = 2 << 20
	// A batch is sent up to maxAttempts times. The pause is at most firstPause, and doubles.
	maxAttempts = 4
	firstPause  = time.Second
	// maxThrottle bounds the pause that a collector can ask for.
	maxThrottle = 5 * time.Minute
	// reportInterval keeps a collector that is down from filling the log.
	reportInterval = time.Minute
)

// Sender makes one request of a collector, within the collector's timeout. Past that, it fails with
// [message.ErrTimeout].
type Sender func(*planv1.Collector, message.Request) (Reply, error)

// Group is a proxy's exporters. It is safe for concurrent use.
type Group struct {
	send   Sender
	report func(error)
	// reported is when a failure last was.
	reported atomic.Pointer[time.Time]

	mu      sync.Mutex
	closing chan struct{}
	closed  bool
	running sync.WaitGroup
}

// NewGroup returns one that tells report, now and then, why a batch was lost.
func NewGroup(send Sender, report func(error)) *Group {
	return &Group{send: send, report: report, closing: make(chan struct{})}
}

// Close has all that is held sent at once, and waits for that until ctx ends. It may be called again, to
// wait on. What is added afterwards may be lost.
func (g *Group) Close(ctx context.Context) {
	g.mu.Lock()
	if !g.closed {
		g.closed = true
		close(g.closing)
	}
	g.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		g.running.Wait()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (g *Group) start(run func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.running.Go(run)
	}
	return !g.closed
}

// await returns true at a time, or false as soon as the group is closing.
func (g *Group) await(until time.Time) bool {
	select {
	case <-g.closing:
	case <-time.After(time.Until(until)):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.closed
}

func (g *Group) complain(err error) {
	if last := g.reported.Load(); (last == nil || time.Since(*last) >= reportInterval) && g.reported.CompareAndSwap(last, new(time.Now())) {
		g.report(err)
	}
}

// Exporter sends to one collector, a batch at a time. It is safe for concurrent use. With nothing to send it
// has no goroutine and no buffer, so one that is no longer needed is just let go of.
type Exporter struct {
	group     *Group
	collector *planv1.Collector
	lost      *atomic.Uint64
	// filled is signalled when a batch has no more room.
	filled chan struct{}
	// resumeAt is when the next request may go. Only run touches it.
	resumeAt time.Time

	mu      sync.Mutex
	batches []batch // the oldest first
	held    int
	running bool
}

type batch struct {
	items []byte
	count uint64
}

// Exporter returns one that counts in lost the items that it drops.
func (g *Group) Exporter(collector *planv1.Collector, lost *atomic.Uint64) *Exporter {
	return &Exporter{group: g, collector: collector, lost: lost, filled: make(chan struct{}, 1)}
}

// Add copies one span or log record, encoded for the collector's protocol. It never waits.
func (e *Exporter) Add(item []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.held+len(item) > maxHeld || !e.running && !e.group.start(e.run) {
		e.lost.Add(1)
		return
	}
	if n := len(e.batches); n == 0 || len(e.batches[n-1].items)+len(item) > maxBatch {
		if e.batches = append(e.batches, batch{}); n > 0 {
			select {
			case e.filled <- struct{}{}:
			default:
			}
		}
	}
	open := &e.batches[len(e.batches)-1]
	if open.items == nil && e.held >= maxBatch/2 {
		open.items = make([]byte, 0, maxBatch+maxFraming) // a busy proxy would copy a growing one many times
	}
	before := len(open.items)
	open.items = appendItem(open.items, e.collector.Protocol, item)
	open.count++
	e.held, e.running = e.held+len(open.items)-before, true
}

func (e *Exporter) run() {
	for more := true; more; {
		next := e.take()
		if lost, err := e.deliver(next); err != nil {
			e.lost.Add(lost)
			e.group.complain(fmt.Errorf("cannot export to the collector %s:%d: %w", e.collector.Host, e.collector.Port, err))
		}
		e.mu.Lock()
		e.held -= len(next.items)
		more = len(e.batches) > 0
		e.running = more
		e.mu.Unlock()
	}
}

// take returns the oldest batch, once it is due.
func (e *Exporter) take() batch {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.batches) == 1 {
		select {
		case <-e.filled: // by a batch that has gone
		default:
		}
		e.mu.Unlock()
		select {
		case <-time.After(flushDelay):
		case <-e.filled:
		case <-e.group.closing:
		}
		e.mu.Lock()
	}
	oldest := e.batches[0]
	e.batches[0], e.batches = batch{}, e.batches[1:]
	return oldest
}

// deliver returns how many items the collector has not taken, and why.
func (e *Exporter) deliver(b batch) (lost uint64, err error) {
	for attempt := 1; ; attempt++ {
		isLast := !e.group.await(e.resumeAt) || attempt == maxAttempts
		reply, err := e.group.send(e.collector, newRequest(e.collector, b.items))
		// A collector that is only slow may well have taken the batch.
		again, wait := !errors.Is(err, message.ErrTimeout), time.Duration(0)
		if err == nil {
			if err = reply.failure(e.collector.Protocol); err == nil {
				return reply.rejected(e.collector.Protocol, b.count)
			}
			again, wait = reply.retryable(e.collector.Protocol)
		}
		// What the collector has asked for holds for the next batch too.
		e.resumeAt = time.Now().Add(min(wait, maxThrottle))
		if !again || isLast {
			return b.count, err
		}
		if pause := firstPause << (attempt - 1); wait < pause/2 {
			e.resumeAt = time.Now().Add(pause/2 + rand.N(pause/2))
		}
	}
}
