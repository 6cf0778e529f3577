package balance

import "math/rand/v2"

// overprovisioning is Envoy's: a tier keeps all its traffic until fewer than 1/1.4 of its hosts are healthy.
const overprovisioning = 1.4

// tierOf draws a tier. Each rank passes on what it cannot bear, and the tiers of one rank share the rest.
func (s *search) tierOf(tiers []*tier) *tier {
	if len(tiers) == 1 {
		return tiers[0]
	}
	var total float64
	for rest := tiers; len(rest) > 0; rest = rest[len(firstRank(rest)):] {
		total += s.health(firstRank(rest))
	}
	point := s.fraction(0) * min(total, 1)
	for rest := tiers; len(rest) > 0; rest = rest[len(firstRank(rest)):] {
		if point -= s.health(firstRank(rest)); point < 0 {
			return s.byShare(firstRank(rest))
		}
	}
	return tiers[0]
}

func firstRank(tiers []*tier) []*tier {
	n := 1
	for n < len(tiers) && tiers[n].Rank == tiers[0].Rank {
		n++
	}
	return tiers[:n]
}

func (s *search) byShare(tiers []*tier) *tier {
	share := func(i int) float64 { return s.health(tiers[i:i+1]) * float64(tiers[i].Percent) }
	var total float64
	for i := range tiers {
		total += share(i)
	}
	point := s.fraction(1) * total
	for i, t := range tiers {
		if point -= share(i); point < 0 {
			return t
		}
	}
	return tiers[0]
}

// health is the part of their traffic that some tiers can bear.
func (s *search) health(tiers []*tier) float64 {
	if s.desperate {
		return 1
	}
	var hosts, ejected int
	for _, t := range tiers {
		hosts, ejected = hosts+len(t.hosts), ejected+t.ejected
	}
	return min(1, overprovisioning*float64(hosts-ejected)/float64(hosts))
}

// fraction returns a number from 0 up to 1. For a request with a key, it depends only on that and on n.
func (s *search) fraction(n uint64) float64 {
	if !s.Keyed {
		return rand.Float64()
	}
	const mantissa = 53
	return float64(mix(s.Hash+n)>>(64-mantissa)) / (1 << mantissa)
}
