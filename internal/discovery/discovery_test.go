package discovery

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func entry(layer plan.Layer, key, content string) *plan.Entry {
	return plan.NewEntry(plan.Name{Layer: layer, Key: plan.Key(key)}, []byte(content))
}

func workload(id plan.WorkloadID, layers ...string) *plan.Entry {
	encoded, _ := plan.Marshal(&planv1.Resource{Body: &planv1.Resource_Workload{Workload: &planv1.Workload{Layers: layers}}})
	return plan.NewEntry(plan.Name{Layer: id.Layer(), Key: plan.WorkloadKey}, encoded)
}

// replica is a server on a real socket.
type replica struct {
	*Server
	grpc    *grpc.Server
	address string
	seen    *observations
	// arrived is set while latecomer is not withheld.
	arrived *atomic.Bool
}

const latecomer = "ns/late"

func newReplica(t *testing.T, entries ...*plan.Entry) *replica {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	seen, arrived := new(observations), new(atomic.Bool)
	r := &replica{seen: seen, arrived: arrived, grpc: grpc.NewServer(ServerOptions()...), address: listener.Addr().String(), Server: NewServer(func(_ context.Context, id plan.WorkloadID) error {
		if id == latecomer && !arrived.Load() {
			return Withheld("not yet")
		}
		if id == "ns/forbidden" {
			return status.Error(codes.PermissionDenied, "not yours")
		}
		return nil
	}, seen)}
	r.Register(r.grpc)
	r.change(plan.Change{Put: entries})
	go func() { _ = r.grpc.Serve(listener) }()
	t.Cleanup(r.grpc.Stop)
	return r
}

func (r *replica) change(change plan.Change) { r.Publish(r.Plan().Apply(change), change, time.Now()) }

// follower is a client that tells of each plan and failure, and counts the resources that it is sent.
type follower struct {
	*Client
	server   atomic.Pointer[replica]
	received atomic.Int64
	plans    chan plan.Set
	failures chan error
	reject   atomic.Pointer[planv1.Rejection]
}

func (f *follower) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (f *follower) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (f *follower) HandleConn(context.Context, stats.ConnStats)                       {}

func (f *follower) HandleRPC(_ context.Context, event stats.RPCStats) {
	if in, ok := event.(*stats.InPayload); ok {
		f.received.Add(int64(len(in.Payload.(*xds.DeltaDiscoveryResponse).Resources)))
	}
}

func follow(t *testing.T, server *replica, id plan.WorkloadID) *follower {
	t.Helper()
	f := &follower{plans: make(chan plan.Set), failures: make(chan error, 1000)}
	f.server.Store(server)
	conn, err := grpc.NewClient("passthrough:///replica", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStatsHandler(f),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Millisecond, MaxDelay: time.Millisecond}, MinConnectTimeout: time.Minute}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", f.server.Load().address)
		}))
	if err != nil {
		t.Fatal(err)
	}
	f.Client = NewClient(conn, "v1.2.3")
	f.Subscribe(id)
	var running sync.WaitGroup
	running.Go(func() {
		f.Run(t.Context(), func(set plan.Set) []*planv1.Rejection {
			select {
			case f.plans <- set:
			case <-t.Context().Done():
			}
			if rejection := f.reject.Load(); rejection != nil {
				return []*planv1.Rejection{rejection}
			}
			return nil
		}, func(err error) { f.failures <- err })
	})
	t.Cleanup(func() {
		running.Wait()
		conn.Close()
	})
	return f
}

func describe(set plan.Set) string {
	var all []string
	for layer := range set.Layers() {
		for shard := range set.Shards(layer) {
			for e := range set.Entries(shard) {
				if e.Name.Key == plan.WorkloadKey {
					all = append(all, string(layer))
				} else {
					all = append(all, e.Name.String()+"="+string(e.Encoded))
				}
			}
		}
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// want checks the next plan, and how many resources it took.
func (f *follower) want(t *testing.T, resources int64, content string) {
	t.Helper()
	got := describe(<-f.plans)
	if received := f.received.Swap(0); got != content || received != resources {
		t.Fatalf("%d resources gave %q, want %d and %q", received, got, resources, content)
	}
}

func TestAClientGetsItsViewAndThenOnlyChangesToIt(t *testing.T) {
	server := newReplica(t, workload("ns/a", "mesh"), workload("ns/b", "other"), entry("mesh", "x", "1"), entry("mesh", "y", "1"), entry("other", "z", "1"))
	client := follow(t, server, "ns/a")
	client.want(t, 3, "mesh x=1, mesh y=1, workload/ns/a")

	server.change(plan.Change{Put: []*plan.Entry{entry("other", "z", "2")}})
	if err := server.AwaitClients(t.Context()); err != nil {
		t.Fatal(err)
	}
	server.change(plan.Change{Put: []*plan.Entry{entry("mesh", "x", "2")}, Remove: []plan.Name{{Layer: "mesh", Key: "y"}}})
	client.want(t, 1, "mesh x=2, workload/ns/a")

	client.Subscribe("ns/b")
	client.want(t, 2, "mesh x=2, other z=2, workload/ns/a, workload/ns/b")

	server.change(plan.Change{Put: []*plan.Entry{workload("ns/a", "other")}})
	client.want(t, 1, "other z=2, workload/ns/a, workload/ns/b")

	client.Unsubscribe("ns/b")
	client.want(t, 0, "other z=2, workload/ns/a")
}

func TestAReconnectToAnotherReplicaSendsOnlyWhatDiffers(t *testing.T) {
	entries := []*plan.Entry{workload("ns/a", "mesh")}
	for i := range 2000 {
		entries = append(entries, entry("mesh", fmt.Sprint("host/", i), "1"))
	}
	first, second := newReplica(t, entries...), newReplica(t, entries...)
	second.change(plan.Change{Put: []*plan.Entry{entry("mesh", "host/7", "2")}, Remove: []plan.Name{{Layer: "mesh", Key: "host/8"}}})
	client := follow(t, first, "ns/a")
	client.want(t, 2001, describe(first.Plan()))

	client.server.Store(second)
	first.grpc.Stop()
	if got := describe(<-client.plans); got != describe(second.Plan()) || client.received.Load() > 40 {
		t.Errorf("%d resources were sent; the plans are equal: %v", client.received.Load(), got == describe(second.Plan()))
	}
}

func TestASlowClientGetsManyChangesAsOne(t *testing.T) {
	for _, changes := range []int{10, logLength + 1} {
		server := newReplica(t, workload("ns/a", "mesh"))
		client := follow(t, server, "ns/a")
		for client.received.Load() == 0 {
			time.Sleep(time.Millisecond)
		}
		for i := range changes {
			server.change(plan.Change{Put: []*plan.Entry{entry("mesh", "x", fmt.Sprint(i+1))}})
		}
		if got := describe(<-client.plans) + "; " + describe(<-client.plans); got != fmt.Sprintf("workload/ns/a; mesh x=%d, workload/ns/a", changes) {
			t.Errorf("after %d changes: %s", changes, got)
		}
	}
}

func TestARejectionReachesTheServer(t *testing.T) {
	server := newReplica(t, workload("ns/a"))
	client := follow(t, server, "ns/a")
	client.reject.Store(&planv1.Rejection{Message: "no, thank you"})
	<-client.plans
	if err := server.AwaitClients(t.Context()); err == nil || err.Error() != "no, thank you" {
		t.Errorf("got %v", err)
	}
	if followers, _ := server.Followers(); followers["ns/a"].Acknowledged != -1 {
		t.Errorf("a plan that was rejected counts as acknowledged: %+v", followers)
	}

	client.reject.Store(nil)
	<-client.plans // the same again
	server.await(t, func(f Follower) bool { return f.Acknowledged == 1 && len(f.Rejections) == 0 })
}

// await waits until the client of ns/a is in some state.
func (r *replica) await(t *testing.T, reached func(Follower) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		followers, _ := r.Followers()
		if follower, ok := followers["ns/a"]; ok && reached(follower) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("it stays at %+v", followers)
		}
	}
}

func TestRejectingOnePartAcknowledgesTheRest(t *testing.T) {
	server := newReplica(t, workload("ns/a"))
	client := follow(t, server, "ns/a")
	client.reject.Store(&planv1.Rejection{Workload: "ns/a", Origin: &planv1.Origin{Name: "edge"}, Message: strings.Repeat("é", maxText)})
	<-client.plans
	server.await(t, func(f Follower) bool {
		return f.Acknowledged == 1 && len(f.Rejections) == 1 && f.Rejections[0].Origin.Name == "edge" && len(f.Rejections[0].Message) <= maxText
	})
}

func TestEveryReplicaLearnsAClientsReleaseAndExpiry(t *testing.T) {
	first, second := newReplica(t, workload("ns/a")), newReplica(t, workload("ns/a"))
	client, expiry := follow(t, first, "ns/a"), time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	described := func(f Follower) bool {
		return f.Release == "v1.2.3" && f.Certificate.Expiry.Equal(expiry) && f.Certificate.Holding.GetEdition() == "first"
	}
	<-client.plans
	client.SetCertificate("ns/a", Certificate{Expiry: expiry, Holding: &cav1.Holding{Edition: "first"}})
	first.await(t, described)

	client.server.Store(second)
	first.grpc.Stop()
	second.await(t, described)
	second.await(t, func(f Follower) bool { return !f.AwaitedSince.IsZero() })
}

func TestTheStreamOfAWorkloadThatIsGoneEnds(t *testing.T) {
	server := newReplica(t, workload("ns/a"))
	client := follow(t, server, "ns/a")
	<-client.plans
	server.Disconnect("ns/a")
	if err := <-client.failures; status.Code(err) != codes.NotFound {
		t.Error(err)
	}
}

func TestAClientGetsNothingOfAWorkloadThatIsNotItsOwn(t *testing.T) {
	client := follow(t, newReplica(t, workload("ns/forbidden")), "ns/forbidden")
	if err := <-client.failures; status.Code(err) != codes.PermissionDenied || client.received.Load() > 0 {
		t.Errorf("got %v and %d resources", err, client.received.Load())
	}
}

func FuzzNamesOfRemovalsKeepTheirMeaning(f *testing.F) {
	for _, seed := range []string{"mesh", "mesh #255", "mesh #256", "workload/a/b host/c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		change, err := decodeChange(&xds.DeltaDiscoveryResponse{RemovedResources: []string{name}})
		response := new(xds.DeltaDiscoveryResponse)
		if !utf8.ValidString(name) || proto.Unmarshal(mem.BufferSlice(update{Change: change}.encode(plan.Set{}, "", "")).Materialize(), response) != nil {
			return
		}
		again, _ := decodeChange(response)
		if err != nil || change.Empty() || fmt.Sprint(change) != fmt.Sprint(again) {
			t.Errorf("%q is %v (%v), then %v", name, change, err, again)
		}
	})
}
