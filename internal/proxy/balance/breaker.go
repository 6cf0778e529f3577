package balance

import (
	"context"
	"errors"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// ErrOverflow is for what a limit of its destination holds back.
var ErrOverflow = errors.New("the destination's limits are reached")

// Use is what an attempt takes of its destination's limits.
type Use uint8

const (
	// Exclusive is a request that has a connection to itself, and may wait for one.
	Exclusive Use = iota
	// Multiplexed is a request that shares its connection.
	Multiplexed
	// Stream is a connection that is not handled as HTTP.
	Stream
)

// breaker counts what is under way also where there is no limit, so that one which is added holds at once.
type breaker struct {
	connections, requests, retries uint32
	waiting                        []Turn // the oldest first
	recent                         window
}

func reached(count, limit uint32) bool { return limit > 0 && count >= limit }

// Turn is a request's place among those that wait for a connection. It is closed to admit the request.
type Turn chan struct{}

// Admit counts an attempt until [Balancer.Release], or fails with [ErrOverflow]. If it returns a turn,
// the attempt is admitted only once [Balancer.Await] has succeeded.
func (b *Balancer) Admit(use Use) (Turn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.breaker.enter(use, b.cluster.Policy)
}

// Await waits for a turn. If ctx ends first, it gives the turn up and returns the cause.
func (b *Balancer) Await(ctx context.Context, turn Turn) error {
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.breaker.waiting, turn); i >= 0 {
		b.breaker.waiting = slices.Delete(b.breaker.waiting, i, i+1)
	} else {
		b.breaker.leave(Exclusive, b.cluster.Policy.GetLimits())
	}
	return context.Cause(ctx)
}

func (k *breaker) enter(use Use, policy *planv1.PortPolicy) (Turn, error) {
	limits := policy.GetLimits()
	if interval := policy.GetRetryBudget().GetInterval().AsDuration(); interval > 0 {
		k.recent.advance(time.Now(), interval)
		k.recent.current++
	}
	full := use != Multiplexed && reached(k.connections, limits.GetConnections())
	switch {
	case full && (use == Stream || reached(uint32(len(k.waiting)), limits.GetPending())):
		return nil, ErrOverflow
	case full:
		turn := make(Turn)
		k.waiting = append(k.waiting, turn)
		return turn, nil
	case use != Stream && reached(k.requests, limits.GetRequests()):
		return nil, ErrOverflow
	}
	k.take(use)
	return nil, nil
}

func (k *breaker) take(use Use) {
	if use != Multiplexed {
		k.connections++
	}
	if use != Stream {
		k.requests++
	}
}

// Release undoes [Balancer.Admit].
func (b *Balancer) Release(use Use) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.breaker.leave(use, b.cluster.Policy.GetLimits())
}

func (k *breaker) leave(use Use, limits *planv1.Limits) {
	if use != Multiplexed {
		k.connections--
	}
	if use != Stream {
		k.requests--
	}
	k.wake(limits)
}

func (k *breaker) wake(limits *planv1.Limits) {
	for len(k.waiting) > 0 && !reached(k.connections, limits.GetConnections()) && !reached(k.requests, limits.GetRequests()) {
		k.take(Exclusive)
		close(k.waiting[0])
		k.waiting = k.waiting[1:]
	}
}

// BeginRetry reports whether there is room for another retry, and if so counts it until [Balancer.EndRetry].
func (b *Balancer) BeginRetry() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	k, limit := &b.breaker, b.cluster.Policy.GetLimits().GetRetries()
	if budget := b.cluster.Policy.GetRetryBudget(); budget != nil {
		requests := float64(k.requests) + float64(len(k.waiting))
		if interval := budget.Interval.AsDuration(); interval > 0 {
			requests = k.recent.count(time.Now(), interval)
		}
		limit = max(uint32(requests*budget.Percent/100), budget.Minimum)
	}
	if reached(k.retries, limit) {
		return false
	}
	k.retries++
	return true
}

// EndRetry undoes [Balancer.BeginRetry].
func (b *Balancer) EndRetry() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.breaker.retries--
}

// window estimates the events of a sliding interval from the counts of two fixed ones.
type window struct {
	start             time.Time
	previous, current float64
}

func (w *window) advance(now time.Time, interval time.Duration) {
	switch now.Sub(w.start) / interval {
	case 0:
	case 1:
		*w = window{start: w.start.Add(interval), previous: w.current}
	default:
		*w = window{start: now}
	}
}

func (w *window) count(now time.Time, interval time.Duration) float64 {
	w.advance(now, interval)
	return w.current + w.previous*(1-now.Sub(w.start).Seconds()/interval.Seconds())
}
