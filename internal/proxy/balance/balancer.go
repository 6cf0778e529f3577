package balance

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/decide"
)

// Balancer chooses among one cluster's endpoints, through all versions of the plan. It is safe for
// concurrent use.
type Balancer struct {
	mu      sync.Mutex
	cluster *decide.Cluster
	hosts   []*Host
	tiers   []*tier // by rank
	// warmAt is when the last warm-up ends, or the zero time once it has.
	warmAt time.Time

	names    names
	outliers outliers
	breaker  breaker
}

// Host is one address of a cluster. It is the same for as long as the cluster has that address.
type Host struct {
	endpoint *decide.Endpoint
	tier     *tier
	// added is the zero time for the hosts that the balancer began with, which need no warm-up.
	added  time.Time
	active int
	// credit is its place in a round robin with weights.
	credit float64
	health health
	load   load
}

// address tells hosts apart. It has a name only if it has no IP address.
type address struct {
	ip   netip.Addr
	name string
	port uint16
}

func addressOf(e *decide.Endpoint) address {
	if e.IP.IsValid() {
		return address{ip: e.IP, port: e.Port}
	}
	return address{name: e.Name, port: e.Port}
}

// tier is the hosts that stand alike to this caller.
type tier struct {
	decide.Tier
	hosts []*Host
	// upTo has, for each host, the sum of its weight and those before it.
	upTo    []uint64
	even    bool // all weights are the same
	ejected int
	turn    uint
	table   table // made on first use
}

func (b *Balancer) follow(cluster *decide.Cluster) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cluster.Same(b.cluster) {
		return
	}
	b.cluster = cluster
	b.names.follow(cluster)
	b.arrange()
	b.breaker.wake(cluster.Policy.GetLimits())
}

// arrange sorts the cluster's addresses into tiers, and keeps what is known of those that stay.
func (b *Balancer) arrange() {
	known := make(map[address]*Host, len(b.hosts))
	for _, h := range b.hosts {
		known[addressOf(h.endpoint)], h.tier = h, nil
	}
	var added time.Time
	if len(b.hosts) > 0 {
		added = time.Now()
	}
	b.hosts, b.tiers, b.outliers.ejected = nil, nil, 0
	for _, e := range b.names.expand(b.cluster) {
		h := known[addressOf(e)]
		if h == nil {
			h = &Host{added: added}
			known[addressOf(e)] = h
		}
		if h.tier == nil {
			h.endpoint = e
			b.place(h)
		}
	}
	slices.SortFunc(b.tiers, func(x, y *tier) int { return cmp.Or(cmp.Compare(x.Rank, y.Rank), cmp.Compare(x.Locality, y.Locality)) })
}

func (b *Balancer) place(h *Host) {
	i := slices.IndexFunc(b.tiers, func(t *tier) bool { return t.Tier == h.endpoint.Tier })
	if i < 0 {
		// Proxies that all began with the first host would crowd it.
		i, b.tiers = len(b.tiers), append(b.tiers, &tier{Tier: h.endpoint.Tier, even: true, turn: uint(rand.Uint32())})
	}
	t := b.tiers[i]
	t.upTo = append(t.upTo, t.weight()+uint64(h.endpoint.Weight))
	h.tier, t.hosts, b.hosts = t, append(t.hosts, h), append(b.hosts, h)
	t.even = t.even && h.endpoint.Weight == t.hosts[0].endpoint.Weight

	if b.cluster.Policy.GetOutliers() == nil {
		h.health = health{}
	} else if h.health.isEjected() {
		t.ejected++
		b.outliers.ejected++
	}
	if warmup := b.cluster.Policy.GetBalancing().GetWarmup(); warmup != nil && !h.added.IsZero() {
		if warm := h.added.Add(warmup.Duration.AsDuration()); warm.After(b.warmAt) {
			b.warmAt = warm
		}
	}
}

func (t *tier) weight() uint64 {
	if len(t.upTo) == 0 {
		return 0
	}
	return t.upTo[len(t.upTo)-1]
}

// idle reports whether nothing would be lost with the balancer.
func (b *Balancer) idle() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.review()
	return b.breaker.requests+b.breaker.connections+b.breaker.retries == 0 && b.outliers.ejected == 0
}
