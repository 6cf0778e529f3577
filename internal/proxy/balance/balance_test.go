package balance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

// clusterOf has hosts that are known by their ports, from 0 on.
func clusterOf(hosts int, policy *planv1.PortPolicy) *decide.Cluster {
	cluster := &decide.Cluster{Subset: &planv1.Subset{}, Policy: policy}
	for port := range hosts {
		cluster.Endpoints = append(cluster.Endpoints, decide.Endpoint{IP: netip.IPv6Loopback(), Port: uint16(port), Weight: 1})
	}
	return cluster
}

func balancerOf(cluster *decide.Cluster) *Balancer {
	b := new(Balancer)
	b.follow(cluster)
	return b
}

// pick returns the port of the host that is picked, or -1.
func pick(b *Balancer, want Want) int {
	choice, ok := b.Pick(want)
	if !ok {
		return -1
	}
	b.Finish(choice.Host, Unknown)
	return int(choice.Endpoint.Port)
}

// wantShare allows for over eight standard deviations.
func wantShare(t *testing.T, b *Balancer, port int, want float64) {
	t.Helper()
	const picks = 20000
	var hits float64
	for range picks {
		if pick(b, Want{}) == port {
			hits++
		}
	}
	if math.Abs(hits/picks-want) > 0.03 {
		t.Errorf("host %d got a share of %v, want %v", port, hits/picks, want)
	}
}

func by(method planv1.Balancing_Method) *planv1.PortPolicy {
	return &planv1.PortPolicy{Balancing: &planv1.Balancing{Method: method, TableSize: 1021}}
}

func ejecting() *planv1.PortPolicy {
	return &planv1.PortPolicy{Outliers: &planv1.Outliers{
		Errors: 1, MaxEjectedPercent: 100, Interval: durationpb.New(10 * time.Second), BaseEjection: durationpb.New(25 * time.Second),
	}}
}

func TestSharesByMethod(t *testing.T) {
	for method, want := range map[planv1.Balancing_Method]float64{planv1.Balancing_LEAST_REQUEST: 0.75, planv1.Balancing_RANDOM: 0.5, planv1.Balancing_RING: 0.75} {
		cluster := clusterOf(2, by(method))
		cluster.Endpoints[0].Weight = 3
		wantShare(t, balancerOf(cluster), 0, want)
	}
	b := balancerOf(clusterOf(2, nil))
	busy, _ := b.Pick(Want{})
	wantShare(t, b, int(busy.Endpoint.Port), 0.25)
}

func TestAnAttemptAllocatesNothing(t *testing.T) {
	var set Set
	defer set.Close()
	cluster := clusterOf(3, nil)
	if n := testing.AllocsPerRun(100, func() {
		b := set.For(cluster)
		b.Refresh(t.Context(), nil, time.Time{})
		if _, err := b.Admit(Exclusive); err == nil {
			pick(b, Want{})
			b.Release(Exclusive)
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestHashingIgnoresOrderAndMovesFewKeys(t *testing.T) {
	if got := Hash("key"); got != 0xf53636723d1bf996 {
		t.Errorf("the hash has changed to %#x, which moves every key in a mesh of mixed versions", got)
	}
	for _, method := range []planv1.Balancing_Method{planv1.Balancing_RING, planv1.Balancing_MAGLEV} {
		backwards := clusterOf(10, by(method))
		slices.Reverse(backwards.Endpoints)
		ten, reversed, nine := balancerOf(clusterOf(10, by(method))), balancerOf(backwards), balancerOf(clusterOf(9, by(method)))
		moved, counts := 0, make([]int, 10)
		for i := range 5000 {
			want := Want{Hash: Hash(fmt.Sprint(i)), Keyed: true}
			port := pick(ten, want)
			if counts[port]++; pick(reversed, want) != port {
				t.Fatalf("%v depends on the order of endpoints", method)
			}
			if port != 9 && pick(nine, want) != port {
				moved++
			}
		}
		if moved > 250 || slices.Min(counts) < 350 || slices.Max(counts) > 650 {
			t.Errorf("%v moved %d keys of hosts that stayed, and spread them as %v", method, moved, counts)
		}
	}
}

func TestWarmUpFollowsItsCurve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := &planv1.PortPolicy{Balancing: &planv1.Balancing{Warmup: &planv1.Warmup{Duration: durationpb.New(100 * time.Second), Floor: 0.1, Aggression: 2}}}
		b := balancerOf(clusterOf(1, policy))
		b.follow(clusterOf(2, policy))
		wantShare(t, b, 1, 0.1/1.1)
		time.Sleep(25 * time.Second)
		wantShare(t, b, 1, 0.5/1.5)
		time.Sleep(time.Hour)
		wantShare(t, b, 1, 0.5)
	})
}

func TestEjectionsGrowAndAreForgiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancerOf(clusterOf(1, ejecting()))
		lasts := func(want time.Duration) {
			t.Helper()
			b.Report(b.hosts[0], 500)
			start := time.Now()
			for pick(b, Want{}) < 0 {
				time.Sleep(time.Second)
			}
			if got := time.Since(start); got != want {
				t.Errorf("ejected for %v, want %v", got, want)
			}
		}
		lasts(30 * time.Second) // to the end of an interval
		lasts(50 * time.Second)
		time.Sleep(20 * time.Second)
		lasts(30 * time.Second)
	})
}

func TestAHostThatFailsOftenIsEjectedAtTheEndOfTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := ejecting()
		policy.Outliers.Errors, policy.Outliers.FailurePercent = 0, 50
		b := balancerOf(clusterOf(5, policy))
		for i := range 50 {
			b.Report(b.hosts[0], Outcome(200+i%2*300))
			for _, h := range b.hosts[1:] {
				b.Report(h, 200)
			}
		}
		wantShare(t, b, 0, 0.2)
		time.Sleep(10 * time.Second)
		wantShare(t, b, 0, 0)
	})
}

func TestATierPassesOnWhatItCannotBear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := clusterOf(5, ejecting())
		cluster.Endpoints[4].Tier.Rank, cluster.Endpoints[4].Place = 1, &planv1.Place{Region: "far"}
		b := balancerOf(cluster)
		if near, far := pick(b, Want{Tried: b.hosts[:4], Repeat: true}), pick(b, Want{Tried: b.hosts[:1], Repeat: true, Elsewhere: true}); near == 4 || far != 4 {
			t.Errorf("a retry went to %d, and one that may leave to %d", near, far)
		}
		for i, want := range []float64{0, 0.3, 0.65, 1} {
			b.Report(b.hosts[i], Unreachable)
			wantShare(t, b, 4, want)
		}

		cluster = clusterOf(2, nil)
		cluster.Endpoints[0].Tier, cluster.Endpoints[1].Tier = decide.Tier{Locality: "a", Percent: 80}, decide.Tier{Locality: "b", Percent: 20}
		wantShare(t, balancerOf(cluster), 0, 0.8)
	})
}

func TestAWaitForAConnectionEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancerOf(clusterOf(1, &planv1.PortPolicy{Limits: &planv1.Limits{Connections: 1, Pending: 1}}))
		for i, c := range []struct {
			use  Use
			want error
		}{{Exclusive, nil}, {Exclusive, context.DeadlineExceeded}, {Exclusive, context.DeadlineExceeded}, {Stream, ErrOverflow}, {Multiplexed, nil}} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			turn, err := b.Admit(c.use)
			if turn != nil {
				err = b.Await(ctx, turn)
			}
			if cancel(); !errors.Is(err, c.want) {
				t.Errorf("attempt %d: %v", i, err)
			}
		}
	})
}

func TestABudgetCountsTheRequestsOfItsInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancerOf(clusterOf(1, &planv1.PortPolicy{RetryBudget: &planv1.RetryBudget{Percent: 50, Minimum: 1, Interval: durationpb.New(time.Second)}}))
		for range 4 {
			_, _ = b.Admit(Exclusive)
			b.Release(Exclusive)
		}
		if got := fmt.Sprint(b.BeginRetry(), b.BeginRetry(), b.BeginRetry()); got != "true true false" {
			t.Error(got)
		}
		b.EndRetry()
		if time.Sleep(time.Minute); b.BeginRetry() {
			t.Error("requests that are long past still count")
		}
	})
}

type fakeDNS struct {
	addresses []netip.Addr
	err       error
	lookups   int
}

func (d *fakeDNS) Resolve(context.Context, string) ([]netip.Addr, error) {
	d.lookups++
	return d.addresses, d.err
}

func TestNamesAreCachedAndRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := clusterOf(0, nil)
		cluster.Endpoints = []decide.Endpoint{{Name: "a.example", Weight: 1}}
		b, dns := balancerOf(cluster), &fakeDNS{addresses: []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("127.0.0.1")}}
		after := func(d time.Duration, hosts, lookups int) {
			t.Helper()
			time.Sleep(d)
			b.Refresh(t.Context(), dns, time.Time{})
			if synctest.Wait(); len(b.hosts) != hosts || dns.lookups != lookups {
				t.Errorf("%d hosts after %d look-ups, want %d after %d", len(b.hosts), dns.lookups, hosts, lookups)
			}
		}
		after(0, 2, 1)
		dns.addresses = dns.addresses[:1]
		after(29*time.Second, 2, 1)
		after(2*time.Second, 1, 2)
		dns.addresses, dns.err = nil, &net.DNSError{IsTimeout: true}
		after(time.Minute, 1, 3)
		dns.err = &net.DNSError{IsNotFound: true}
		after(time.Minute, 0, 4)
	})
}

func TestOnlyAnUnusedBalancerIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var set Set
		defer set.Close()
		cluster := clusterOf(1, nil)
		first := set.For(cluster)
		_, _ = first.Admit(Stream)
		if time.Sleep(time.Hour); set.For(cluster) != first {
			t.Error("a balancer with an open stream was dropped")
		}
		first.Release(Stream)
		if time.Sleep(time.Hour); set.For(cluster) == first {
			t.Error("an unused balancer was kept")
		}
	})
}
