package agent_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/virtual"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a control plane whose mesh answers 418 at the caller's own sidecar, and admits no caller.
type rig struct {
	root    *x509.Certificate
	plane   *control.Plane
	address string
	cluster *virtual.Cluster
}

func newRig(t *testing.T) *rig { return newRigWith(t, control.SharedToken("secret")) }

func newRigWith(t *testing.T, authorize discovery.Authorize) *rig {
	ca, listener := must(identity.NewCA()), must(loopback.Listen(0))
	r := &rig{root: ca.Root(), address: listener.Addr().String(), cluster: virtual.New(configtest.Read(t, configtest.App("web"), configtest.App("slow"),
		configtest.Object("AuthorizationPolicy", "nobody", ""),
		configtest.Object("VirtualService", "web", "hosts: [web], http: [{directResponse: {status: 418}}]")).Objects)}
	r.plane = must(control.New(control.Config{CA: ca, ServerName: "control", Authorize: authorize}))
	if _, err := r.plane.Apply(r.cluster.Objects, []plan.WorkloadID{"shop/web", "shop/slow"}); err != nil {
		t.Fatal(err)
	}
	go func() { _ = r.plane.Serve(listener) }()
	t.Cleanup(r.plane.Stop)
	return r
}

// start runs web's sidecar, and gives the agent's first failure.
func (r *rig) start(t *testing.T, root *x509.Certificate, token string) (*agent.Workload, *loopback.Pod, <-chan error) {
	failures := make(chan error, 1)
	a := must(agent.Start(agent.Config{Address: r.address, ServerName: "control", Roots: agent.Trust(root), Token: agent.FixedToken(token), Report: func(err error) {
		select {
		case failures <- err:
		default:
		}
	}}))
	network := must(loopback.New(meshtest.LoopbackOnly{}))
	network.SetCluster(r.cluster)
	pod := network.AddPod(r.cluster.Pods()[slices.IndexFunc(r.cluster.Pods(), func(p *config.Workload) bool { return p.Name == "web" })], nil)
	w := a.Add("shop/web", proxy.Config{Network: pod})
	t.Cleanup(func() {
		a.Close()
		w.Shutdown(t.Context())
		network.Close()
	})
	return w, pod, failures
}

func TestAProxyGoesOnWithoutItsControlPlane(t *testing.T) {
	r := newRig(t)
	w, pod, failures := r.start(t, r.root, "secret")
	if err := w.AwaitStart(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.plane.Stop()
	t.Log("the agent reported:", <-failures)
	conn := meshtest.Wrap(t, must(pod.DialAsApp(t.Context(), netip.AddrPortFrom(r.cluster.Resolve("shop", "web").Addresses[0], 80))))
	defer conn.Close()
	conn.Send("GET / HTTP/1.1\r\nHost: web\r\n\r\n")
	if reply := conn.Reply("GET"); reply.Status != 418 {
		t.Errorf("a host that had never been used got %+v", reply)
	}
}

func TestBeingOnLocalhostGrantsNothing(t *testing.T) {
	r := newRig(t)
	_, _, failures := r.start(t, r.root, "guess")
	if err := <-failures; !strings.Contains(err.Error(), "Unauthenticated") {
		t.Error(err)
	}
}

func TestTheTokenGoesOnlyToTheTrueControlPlane(t *testing.T) {
	_, _, failures := newRig(t).start(t, must(identity.NewCA()).Root(), "secret")
	if err := <-failures; !strings.Contains(err.Error(), "unknown authority") {
		t.Error(err)
	}
}

// No further plan comes to prompt it.
func TestACertificateThatIsRefusedAtFirstIsAskedForAgain(t *testing.T) {
	var calls atomic.Int32
	r := newRigWith(t, func(context.Context, plan.WorkloadID) error {
		if calls.Add(1) == 2 { // the first is for the plan
			return status.Error(codes.Unavailable, "the API server is busy")
		}
		return nil
	})
	w, _, failures := r.start(t, r.root, "any")
	if err := <-failures; !strings.Contains(err.Error(), "the API server is busy") {
		t.Error(err)
	}
	for deadline := time.Now().Add(time.Minute); w.Ready() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(w.Ready())
		}
	}
}

func TestASidecarTakesTheHandshakeOfIstiosForHTTP2(t *testing.T) {
	r := newRig(t)
	w, pod, _ := r.start(t, r.root, "secret")
	if err := w.AwaitStart(t.Context()); err != nil {
		t.Fatal(err)
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := must(r.plane.CA().Issue(spiffeid.RequireFromString("spiffe://cluster.local/ns/shop/sa/old"), key.Public(), time.Hour))
	for _, offered := range [][]string{{"istio-peer-exchange", "istio-h2", "istio", "h2"}, {"istio-h2"}} {
		transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := pod.Dial(ctx, netip.AddrPortFrom(pod.IP(), 70)) // a port that declares no protocol
			if err != nil {
				return nil, err
			}
			own := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}
			return struct{ net.Conn }{tls.Client(conn, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{own}, NextProtos: offered})}, nil
		}}
		transport.Protocols.SetUnencryptedHTTP2(true)
		response, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://web/", http.NoBody)))
		if err != nil {
			t.Fatalf("%q: %v", offered, err)
		}
		if response.Body.Close(); response.StatusCode != http.StatusForbidden || response.ProtoMajor != 2 {
			t.Errorf("%q: got %d in %s, want the policy's refusal in HTTP/2", offered, response.StatusCode, response.Proto)
		}
		transport.CloseIdleConnections()
	}
}

func TestACertificateThatIsSlowToComeHoldsNoOtherWorkloadUp(t *testing.T) {
	var asked atomic.Int32
	granted := make(chan struct{})
	r := newRigWith(t, func(ctx context.Context, id plan.WorkloadID) error {
		if id == "shop/slow" && asked.Add(1) == 2 { // the first is for the plan
			select {
			case <-granted:
			case <-ctx.Done():
			}
		}
		return nil
	})
	a := must(agent.Start(agent.Config{Address: r.address, ServerName: "control", Roots: agent.Trust(r.root), Token: agent.FixedToken("any"), Report: func(error) {}}))
	defer a.Close()
	slow := a.Add("shop/slow", proxy.Config{Idle: true})
	defer slow.Shutdown(t.Context())
	if !meshtest.Eventually(func() bool { return asked.Load() == 2 }) {
		t.Fatal("no certificate has been asked for")
	}
	quick := a.Add("shop/web", proxy.Config{Idle: true})
	defer quick.Shutdown(t.Context())
	if err := quick.AwaitStart(t.Context()); err != nil || slow.Ready() == nil || asked.Load() != 2 {
		t.Errorf("one has started with %v; the other, asked for %d times, is unready by %v", err, asked.Load()-1, slow.Ready())
	}
	close(granted)
	<-slow.Serving()
}
