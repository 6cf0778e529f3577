package replica

import (
	"context"
	"net/netip"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// parallelReviews keeps callers that have proved nothing from flooding the API server, and
	// reviewsOfAnAddress keeps one of them from making everybody else wait.
	parallelReviews    = 32
	reviewsOfAnAddress = 8
)

// turns lets callers have tokens reviewed. It is safe for concurrent use.
type turns struct {
	all *semaphore.Weighted

	mu    sync.Mutex
	lines map[netip.Addr]*line
}

// line is kept while its address has callers.
type line struct {
	slots   *semaphore.Weighted
	callers int
}

func newTurns() *turns {
	return &turns{all: semaphore.NewWeighted(parallelReviews), lines: map[netip.Addr]*line{}}
}

// take calls do when it is the turn of a caller at "host:port". Its error is the context's.
func (t *turns) take(ctx context.Context, from string, do func()) error {
	// Callers with no IP address share the zero one.
	source, _ := netip.ParseAddrPort(from)
	own, leave := t.join(source.Addr())
	defer leave()
	if err := own.Acquire(ctx, 1); err != nil {
		return err
	}
	defer own.Release(1)
	if err := t.all.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.all.Release(1)
	do()
	return nil
}

func (t *turns) join(address netip.Addr) (slots *semaphore.Weighted, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[address]
	if l == nil {
		l = &line{slots: semaphore.NewWeighted(reviewsOfAnAddress)}
		t.lines[address] = l
	}
	l.callers++
	return l.slots, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if l.callers--; l.callers == 0 {
			delete(t.lines, address)
		}
	}
}
