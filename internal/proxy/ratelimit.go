package proxy

import (
	"hash/maphash"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
)

// maxBuckets is for all of a proxy's limits. Past it, the new keys of a limit share one bucket.
const maxBuckets = 20_000

var rateLimited = decide.Refusal{Status: http.StatusTooManyRequests, Flags: decide.RateLimited, Body: "local_rate_limited"}

// limiter keeps for each bucket only when it will be full again, so one that is full takes no memory.
// The zero value is ready to use.
type limiter struct {
	mu      sync.Mutex
	seed    maphash.Seed
	fullAt  map[bucket]time.Time
	sweptAt time.Time
	// latest keeps time from running backwards, for a request that has waited for an authorizer.
	latest time.Time
}

// bucket has a hash for a key, since callers choose those and their size.
type bucket struct {
	kind, namespace, name string
	key                   uint64
}

// take uses up a token, or returns how long it is until there is one.
func (l *limiter) take(limit *planv1.RateLimit, key string, now time.Time) (wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fullAt == nil {
		l.seed, l.fullAt = maphash.MakeSeed(), map[bucket]time.Time{}
	}
	if now.Before(l.latest) {
		now = l.latest
	}
	if l.latest = now; now.Sub(l.sweptAt) > time.Second {
		l.sweptAt = now
		maps.DeleteFunc(l.fullAt, func(_ bucket, full time.Time) bool { return !full.After(now) })
	}
	b := bucket{limit.Origin.GetKind(), limit.Origin.GetNamespace(), limit.Origin.GetName(), maphash.String(l.seed, key)}
	if _, known := l.fullAt[b]; !known && len(l.fullAt) >= maxBuckets {
		b.key = 0
	}
	each := limit.Period.AsDuration() / time.Duration(max(limit.Requests, 1))
	depth := each * time.Duration(limit.Burst)
	// A limit that has just been raised owes nothing for the old one.
	owed := min(max(l.fullAt[b].Sub(now), 0), depth)
	if wait = owed + each - depth; wait <= 0 {
		owed += each
	}
	l.fullAt[b] = now.Add(owed)
	return max(wait, 0)
}

// limit turns the decision into a refusal if the request is over a limit: the workload's own, for all
// that it lets in, or that of its rule.
func (x *exchange) limit(r *message.Request) {
	limits := [...]*planv1.RateLimit{nil, x.decision.RateLimit()}
	if x.hop.Side != decide.Leaving && x.decision.Outcome != decide.Reject {
		limits[0] = x.engine.Workload().RateLimit
	}
	for _, limit := range limits {
		if limit == nil {
			continue
		}
		if wait := x.proxy.limiter.take(limit, x.limitKey(limit, r), x.record.Start); wait > 0 {
			d := &x.decision
			d.Outcome, d.Refusal, d.Policy = decide.Reject, rateLimited, limit.Origin
			d.Header.Add(decide.RateLimitedHeader, "true")
			d.Header.Add("retry-after", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
			return
		}
	}
}

func (x *exchange) limitKey(limit *planv1.RateLimit, r *message.Request) string {
	switch {
	case limit.GetByHeader() != "":
		value, _ := r.Value(limit.GetByHeader())
		return value
	case !limit.GetByCaller():
		return ""
	case x.hop.Peer.Principal != "":
		return x.hop.Peer.Principal
	}
	return x.hop.ClientAddress(r).String()
}
