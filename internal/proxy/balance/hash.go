package balance

import (
	"cmp"
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Hash is the same in every proxy, and must stay so between releases: a change would move every key.
func Hash[T string | []byte](key T) uint64 {
	const fnvOffset, fnvPrime = 14695981039346656037, 1099511628211
	hash := uint64(fnvOffset)
	for i := range len(key) {
		hash = (hash ^ uint64(key[i])) * fnvPrime
	}
	return mix(hash)
}

// mix is SplitMix64's step, which spreads numbers that are close.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// table maps hashes to hosts. It depends only on the hosts' addresses and weights, never on their order or
// their health, so an ejection moves no key but those of the host that is ejected.
type table struct {
	members []member
	// slots index members.
	slots []uint32
	// points has the place of each slot on a ring. It is nil for Maglev.
	points []uint64
}

type member struct {
	*Host
	hash uint64
}

func (s *search) byHash(t *tier) *Host {
	if t.table.members == nil {
		t.table = newTable(t, s.balancing)
	}
	if !s.takesAll(t) && !slices.ContainsFunc(t.hosts, s.takes) {
		return nil
	}
	slots := t.table.slots
	first := int(s.Hash % uint64(len(slots)))
	if t.table.points != nil {
		first, _ = slices.BinarySearch(t.table.points, s.Hash)
	}
	for i := range slots {
		if h := t.table.members[slots[(first+i)%len(slots)]].Host; s.takes(h) {
			return h
		}
	}
	return s.draw(t, true) // the table is too small to hold every host
}

func newTable(t *tier, balancing *planv1.Balancing) (out table) {
	for _, h := range t.hosts {
		at := addressOf(h.endpoint)
		out.members = append(out.members, member{h, Hash(fmt.Sprintf("%s %s %d", at.ip, at.name, at.port))})
	}
	slices.SortFunc(out.members, func(a, b member) int { return cmp.Compare(a.hash, b.hash) })
	if size := uint64(max(balancing.TableSize, 1)); balancing.Method == planv1.Balancing_MAGLEV {
		out.fillMaglev(size)
	} else {
		out.fillRing(size, t.weight())
	}
	return out
}

// fillRing makes a ring of at least the given size.
func (t *table) fillRing(size, weights uint64) {
	// Rounding to a power of two keeps each host's points as they are while a few others come and go.
	scale := uint64(1)
	for scale*2 <= weights {
		scale *= 2
	}
	type point struct {
		at     uint64
		member uint32
	}
	var ring []point
	for i, m := range t.members {
		for n := range (size*uint64(m.endpoint.Weight) + scale - 1) / scale {
			ring = append(ring, point{mix(m.hash + n), uint32(i)})
		}
	}
	slices.SortFunc(ring, func(a, b point) int { return cmp.Compare(a.at, b.at) })
	t.points, t.slots = make([]uint64, len(ring)), make([]uint32, len(ring))
	for i, p := range ring {
		t.points[i], t.slots[i] = p.at, p.member
	}
}

// fillMaglev has the hosts take turns at the free slot that each likes best. size must be prime, or 1.
func (t *table) fillMaglev(size uint64) {
	type claimant struct{ next, step, credit uint64 }
	claimants, heaviest := make([]claimant, len(t.members)), uint64(0)
	for _, m := range t.members {
		heaviest = max(heaviest, uint64(m.endpoint.Weight))
	}
	for i, m := range t.members {
		// This credit gives each host a slot in the first round, however light it is.
		claimants[i] = claimant{m.hash % size, 1 + mix(m.hash)%max(size-1, 1), heaviest - 1}
	}
	t.slots = make([]uint32, size)
	taken := make([]bool, size)
	for i, filled := 0, uint64(0); filled < size; i = (i + 1) % len(claimants) {
		c := &claimants[i]
		if c.credit += uint64(t.members[i].endpoint.Weight); c.credit < heaviest {
			continue
		}
		for c.credit -= heaviest; taken[c.next]; {
			c.next = (c.next + c.step) % size
		}
		t.slots[c.next], taken[c.next] = uint32(i), true
		filled++
	}
}
