package proxyless

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/xds"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/discovery"
	meshidentity "github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/virtual"
)

// plane is a control plane and one agent, whose token is good for any workload but shop/v2.
type plane struct {
	*control.Plane
	agent *agent.Agent
	t     *testing.T
}

func newPlane(t *testing.T, documents ...string) *plane {
	t.Helper()
	ca, err := meshidentity.NewCA()
	if err != nil {
		t.Fatal(err)
	}
	p := &plane{t: t}
	p.Plane, err = control.New(control.Config{CA: ca, ServerName: "control", Network: meshtest.LoopbackOnly{}, Authorize: func(ctx context.Context, id plan.WorkloadID) error {
		if id == "shop/v2" {
			return status.Error(codes.PermissionDenied, "not yours")
		}
		return control.SharedToken("secret")(ctx, id)
	}})
	listener, listenErr := loopback.Listen(0)
	if err := errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	go func() { _ = p.Serve(listener) }()
	t.Cleanup(p.Stop)
	p.apply(documents...)
	p.agent, err = agent.Start(agent.Config{
		Address: listener.Addr().String(), ServerName: "control", Roots: agent.Trust(ca.Root()), Token: agent.FixedToken("secret"), Report: func(error) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.agent.Close)
	return p
}

func (p *plane) apply(documents ...string) {
	p.t.Helper()
	if _, err := p.Apply(virtual.New(configtest.Read(p.t, documents...).Objects).Objects, []plan.WorkloadID{"shop/client", "shop/v1", "shop/v2", "shop/web"}); err != nil {
		p.t.Fatal(err)
	}
}

// supply returns the folder of a workload's bootstrap file, and the log of its agent.
func (p *plane) supply(id plan.WorkloadID) (folder string, log *meshtest.Log) {
	p.t.Helper()
	folder, err := os.MkdirTemp("", "clew-") // that of a test is too long for a socket
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { os.RemoveAll(folder) })
	log, w := new(meshtest.Log), p.agent.Add(id, proxy.Config{Idle: true})
	supply, err := p.agent.Supply(w, agent.Folders{Bootstrap: folder, Certificates: folder}, func(err error) { _, _ = log.Write([]byte(err.Error())) })
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() {
		supply.Close()
		w.Shutdown(context.Background())
	})
	return folder, log
}

// stream speaks xDS as a workload's app could.
func (p *plane) stream(id plan.WorkloadID) discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient {
	p.t.Helper()
	folder, _ := p.supply(id)
	conn, err := grpc.NewClient("unix:"+filepath.Join(folder, bootstrap.GRPCSocket), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { conn.Close() })
	ctx, cancel := context.WithTimeout(p.t.Context(), meshtest.Patience)
	p.t.Cleanup(cancel)
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		p.t.Fatal(err)
	}
	return stream
}

func (p *plane) awaitFollower(what string, holds func(f discovery.Follower, version int) bool) {
	p.t.Helper()
	var last discovery.Follower
	if !meshtest.Eventually(func() bool {
		followers, version := p.Discovery().Followers()
		last = followers["shop/client"]
		return holds(last, version)
	}) {
		p.t.Fatalf("the client never %s: %+v", what, last)
	}
}

func TestWhatGRPCRejectsIsKnownUntilItIsMended(t *testing.T) {
	p := newPlane(t, shop()...)
	folder, log := p.supply("shop/client")
	var file map[string]json.RawMessage
	text, err := os.ReadFile(filepath.Join(folder, bootstrap.GRPCFile))
	if err = errors.Join(err, json.Unmarshal(text, &file)); err != nil {
		t.Fatal(err)
	}
	// A library with no certificates refuses a cluster that needs them.
	delete(file, "certificate_providers")
	text, _ = json.Marshal(file)
	resolver, err := xds.NewXDSResolverWithConfigForTesting(text)
	if err != nil {
		t.Fatal(err)
	}
	channel, err := grpc.NewClient(target, grpc.WithResolvers(resolver), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return nil, errors.New("tests dial no pod") }))
	if err != nil {
		t.Fatal(err)
	}
	defer channel.Close()
	channel.Connect()

	p.apply(shop(strict)...)
	p.awaitFollower("rejected anything", func(f discovery.Follower, version int) bool {
		return len(f.Rejections) == 1 && strings.Contains(f.Rejections[0].Message, "rejects a Cluster") && f.Acknowledged < version
	})
	log.Await(t, "certificate provider")
	p.apply(shop()...)
	p.awaitFollower("recovered", func(f discovery.Follower, version int) bool {
		return len(f.Rejections) == 0 && f.Acknowledged == version && f.AwaitedSince.IsZero()
	})
}

func TestAnAppGetsOnlyWhatItsAgentCanProve(t *testing.T) {
	guard := func(version string) string {
		return object("AuthorizationPolicy", "of-"+version, "selector: {matchLabels: {version: "+version+"}}, rules: [{}]")
	}
	documents := shop(guard("v1"), guard("v2"), configtest.Pod("web", "app: web"))
	request := &discoveryv3.DiscoveryRequest{TypeUrl: string(discovery.Listeners), ResourceNames: []string{bootstrap.ServerListenerPrefix + "[::]:17070"}}
	for id, want := range map[plan.WorkloadID]codes.Code{"shop/v1": codes.OK, "shop/v2": codes.PermissionDenied, "shop/web": codes.FailedPrecondition} {
		t.Run(string(id), func(t *testing.T) {
			stream := newPlane(t, documents...).stream(id)
			_ = stream.Send(request)
			response, err := stream.Recv()
			if text := response.String(); status.Code(err) != want || strings.Contains(text, "of-v2") || strings.Contains(text, "of-v1") != (want == codes.OK) {
				t.Errorf("got %v, %v", response, err)
			}
		})
	}
	p := newPlane(t, documents...)
	stream := p.stream("shop/v1")
	_ = stream.Send(request)
	if _, err := stream.Recv(); err != nil {
		t.Fatal(err)
	}
	p.Disconnect("shop/v1")
	if _, err := stream.Recv(); status.Code(err) != codes.NotFound {
		t.Errorf("the stream of a workload that is gone ends with %v", err)
	}
}

func TestOnlyWhatHasChangedIsSentAndSilenceShows(t *testing.T) {
	p := newPlane(t, shop()...)
	stream := p.stream("shop/client")
	request := &discoveryv3.DiscoveryRequest{TypeUrl: string(discovery.Routes), ResourceNames: []string{"api:7070"}}
	exchange := func() string {
		t.Helper()
		_ = stream.Send(request)
		response, err := stream.Recv()
		if err != nil {
			t.Fatal(err)
		}
		request.ResponseNonce = response.Nonce
		return response.String()
	}
	exchange()
	p.awaitFollower("owed an answer", func(f discovery.Follower, _ int) bool { return !f.AwaitedSince.IsZero() })
	_ = stream.Send(request)
	p.apply(shop(configtest.App("other"), strict)...)
	p.awaitFollower("caught up unasked", func(f discovery.Follower, version int) bool { return f.Acknowledged == version })
	p.apply(shop(routes(to("v2")))...)
	if got := exchange(); !strings.Contains(got, "outbound|7070|v2|api.shop.svc.cluster.local") {
		t.Errorf("got %s", got)
	}

	request.ResourceNames = []string{strings.Repeat("x", 513)}
	_ = stream.Send(request)
	if _, err := stream.Recv(); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a name beyond the limit gets %v", err)
	}
}
