package balance

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/decide"
)

const (
	// defaultRefresh is half of Istio's, which also has the records' own lifetimes to go by.
	defaultRefresh = 30 * time.Second
	// failedRefresh is for a cluster that has a name with no address.
	failedRefresh = time.Second
	lookupTimeout = 5 * time.Second
)

// Resolver looks names up.
type Resolver interface {
	Resolve(ctx context.Context, host string) ([]netip.Addr, error)
}

// names holds the addresses of a cluster's endpoints that have names.
type names struct {
	// addresses has no entry for a name that is yet to be looked up.
	addresses map[string][]netip.Addr
	wanted    []string
	// From stale on, the addresses are renewed in the background. From expired on, callers wait for that.
	stale, expired time.Time
	// pending is closed when the look-up under way ends. It is nil if there is none.
	pending chan struct{}
}

func isExpanded(cluster *decide.Cluster, e *decide.Endpoint) bool {
	return !e.IP.IsValid() && !cluster.OneAddress
}

func (n *names) follow(cluster *decide.Cluster) {
	n.wanted = nil
	for i := range cluster.Endpoints {
		if e := &cluster.Endpoints[i]; isExpanded(cluster, e) {
			n.wanted = append(n.wanted, e.Name)
		}
	}
	n.expireIfLacking()
}

func (n *names) expireIfLacking() {
	for _, name := range n.wanted {
		if _, known := n.addresses[name]; !known {
			n.stale, n.expired = time.Time{}, time.Time{}
		}
	}
}

// expand returns a cluster's endpoints, with one for each address in place of a name.
func (n *names) expand(cluster *decide.Cluster) (endpoints []*decide.Endpoint) {
	for i := range cluster.Endpoints {
		e := &cluster.Endpoints[i]
		if !isExpanded(cluster, e) {
			endpoints = append(endpoints, e)
			continue
		}
		for _, ip := range n.addresses[e.Name] {
			resolved := *e
			resolved.IP = ip
			endpoints = append(endpoints, &resolved)
		}
	}
	return endpoints
}

// Refresh has the cluster's names looked up if that is due, which goes on until ctx ends at the latest.
// It waits for that only where there are no recent addresses, and never past a deadline other than the zero time.
func (b *Balancer) Refresh(ctx context.Context, resolver Resolver, deadline time.Time) {
	b.mu.Lock()
	n := &b.names
	if len(n.wanted) == 0 {
		b.mu.Unlock()
		return
	}
	now := time.Now()
	if n.pending == nil && now.After(n.stale) {
		n.pending = make(chan struct{})
		go b.lookUp(ctx, resolver, n.wanted)
	}
	pending, mustWait := n.pending, now.After(n.expired)
	b.mu.Unlock()
	if pending == nil || !mustWait {
		return
	}
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(deadline.Sub(now))
	}
	select {
	case <-pending:
	case <-late:
	}
}

func (b *Balancer) lookUp(ctx context.Context, resolver Resolver, wanted []string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, errs := make([][]netip.Addr, len(wanted)), make([]error, len(wanted))
	var running sync.WaitGroup
	for i, name := range wanted {
		running.Go(func() { found[i], errs[i] = resolver.Resolve(ctx, name) })
	}
	running.Wait()

	b.mu.Lock()
	defer b.mu.Unlock()
	n, now := &b.names, time.Now()
	refresh := cmp.Or(max(b.cluster.Caller().GetClient().GetDnsRefresh().AsDuration(), 0), defaultRefresh)
	n.stale, n.expired = now.Add(refresh), now.Add(2*refresh)
	addresses, changed := map[string][]netip.Addr{}, false
	for i, name := range wanted {
		// A server that is down is no reason to drop what it said before.
		if failure, ok := errors.AsType[*net.DNSError](errs[i]); errs[i] != nil && (!ok || !failure.IsNotFound) {
			found[i] = n.addresses[name]
		}
		if addresses[name] = slices.SortedFunc(slices.Values(found[i]), netip.Addr.Compare); len(found[i]) == 0 {
			n.stale = now.Add(min(refresh, failedRefresh))
		}
		changed = changed || !slices.Equal(addresses[name], n.addresses[name])
	}
	if n.addresses = addresses; changed {
		b.arrange()
	}
	n.expireIfLacking()
	close(n.pending)
	n.pending = nil
}
