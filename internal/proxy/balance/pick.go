package balance

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

// Want is what one attempt asks of a balancer.
type Want struct {
	// Hash is that of the request's key, if it is Keyed.
	Hash  uint64
	Keyed bool
	// Tried are hosts to avoid. With Repeat, one of them is taken rather than a host of a further tier, or none.
	Tried  []*Host
	Repeat bool
	// Elsewhere prefers a locality that none of Tried is in.
	Elsewhere bool
}

// Choice is a host, as it was when it was picked.
type Choice struct {
	Host     *Host
	Endpoint *decide.Endpoint
	Cluster  *decide.Cluster
}

// search is one attempt's look through the hosts.
type search struct {
	Want
	balancing *planv1.Balancing
	// desperate takes ejected hosts too.
	desperate bool
	// now is the zero time unless weights change with time, as they do by warm-up and by reports of load.
	now time.Time
	// usual is the weight of a host whose reports do not count.
	usual float64
}

// Pick chooses a host, if there is any, and counts an attempt at it until [Balancer.Finish].
func (b *Balancer) Pick(want Want) (Choice, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.hosts) == 0 {
		return Choice{}, false
	}
	b.review()
	s := search{Want: want, balancing: b.cluster.Policy.GetBalancing(), desperate: b.desperate()}
	if !b.warmAt.IsZero() {
		if s.now = time.Now(); s.now.After(b.warmAt) || s.balancing.GetWarmup() == nil {
			s.now, b.warmAt = time.Time{}, time.Time{}
		}
	}
	if reports := s.balancing.GetLoadReports(); reports != nil {
		s.now = time.Now()
		s.usual = b.usualWeight(reports, s.now)
	}
	h := s.through(b.tiers)
	if h == nil {
		return Choice{}, false
	}
	h.active++
	return Choice{h, h.endpoint, b.cluster}, true
}

func (s *search) through(tiers []*tier) *Host {
	first := s.tierOf(tiers)
	if s.Elsewhere {
		if h := s.fromAny(first, tiers); h != nil {
			return h
		}
		s.Elsewhere = false
	}
	if s.Repeat {
		if h := s.from(first); h != nil {
			return h
		}
		s.Tried = nil
	}
	return s.fromAny(first, tiers)
}

func (s *search) fromAny(first *tier, tiers []*tier) *Host {
	h := s.from(first)
	for i := 0; h == nil && i < len(tiers); i++ {
		h = s.from(tiers[i])
	}
	return h
}

func (s *search) from(t *tier) *Host {
	switch method := s.balancing.GetMethod(); {
	case method == planv1.Balancing_ROUND_ROBIN || method == planv1.Balancing_UTILIZATION:
		return s.inTurn(t)
	case method == planv1.Balancing_RANDOM:
		return s.draw(t, false)
	case method != planv1.Balancing_RING && method != planv1.Balancing_MAGLEV:
		a, b := s.draw(t, true), s.draw(t, true)
		if a != b && b.active < a.active {
			return b
		}
		return a
	case s.Keyed:
		return s.byHash(t)
	}
	return s.draw(t, true)
}

func (s *search) takes(h *Host) bool {
	if h.health.isEjected() && !s.desperate {
		return false
	}
	for _, tried := range s.Tried {
		if tried == h || s.Elsewhere && sameLocality(tried.endpoint.Place, h.endpoint.Place) {
			return false
		}
	}
	return true
}

func sameLocality(a, b *planv1.Place) bool {
	return a.GetRegion() == b.GetRegion() && a.GetZone() == b.GetZone() && a.GetSubzone() == b.GetSubzone()
}

// takesAll reports whether each of a tier's hosts counts with its full weight, so that none need be looked at.
func (s *search) takesAll(t *tier) bool { return t.ejected == 0 && len(s.Tried) == 0 && s.now.IsZero() }

func (s *search) weight(h *Host) float64 {
	if reports := s.balancing.GetLoadReports(); reports != nil {
		return cmp.Or(h.load.weightAt(reports, s.now), s.usual)
	}
	weight := float64(h.endpoint.Weight)
	if s.now.IsZero() || h.added.IsZero() {
		return weight
	}
	warmup := s.balancing.Warmup
	// A weight of nothing would leave a tier of new hosts with no way to be picked.
	age := min(1, max(s.now.Sub(h.added), time.Millisecond).Seconds()/warmup.Duration.AsDuration().Seconds())
	return weight * max(math.Pow(age, 1/warmup.Aggression), warmup.Floor, 1e-9)
}

// draw returns a host at random, or nil if it takes none.
func (s *search) draw(t *tier, byWeight bool) (drawn *Host) {
	switch {
	case !s.takesAll(t):
	case t.even || !byWeight:
		return t.hosts[rand.IntN(len(t.hosts))]
	default:
		i, _ := slices.BinarySearch(t.upTo, 1+rand.Uint64N(t.weight()))
		return t.hosts[i]
	}
	var total float64
	for _, h := range t.hosts {
		weight := 1.0
		if byWeight {
			weight = s.weight(h)
		}
		if s.takes(h) {
			if total += weight; drawn == nil || rand.Float64()*total < weight {
				drawn = h
			}
		}
	}
	return drawn
}

// inTurn spreads a heavy host's turns evenly among the others'.
func (s *search) inTurn(t *tier) (next *Host) {
	if t.even && s.now.IsZero() {
		for range t.hosts {
			t.turn++
			if h := t.hosts[t.turn%uint(len(t.hosts))]; s.takes(h) {
				return h
			}
		}
		return nil
	}
	var total float64
	for _, h := range t.hosts {
		if s.takes(h) {
			total += s.weight(h)
		}
	}
	// Credit is counted in turns, so that what is left of it stays small when weights change their scale.
	for _, h := range t.hosts {
		if s.takes(h) {
			if h.credit += s.weight(h) / total; next == nil || h.credit > next.credit {
				next = h
			}
		}
	}
	if next != nil {
		next.credit--
	}
	return next
}
