package replica

import (
	"context"
	"crypto/tls"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/live/hub"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/status"
)

const (
	reportTimeout = 2 * time.Second
	maxReport     = 256 << 20
)

// peers asks the other replicas about their proxies, and answers them. It is safe for concurrent use.
type peers struct {
	replicav1.UnimplementedReplicaServer
	r *replica

	mu    sync.Mutex
	conns map[netip.Addr]*grpc.ClientConn
	// ca is the one that conns were made under.
	ca *identity.CA
}

func newPeers(r *replica) *peers { return &peers{r: r, conns: map[netip.Addr]*grpc.ClientConn{}} }

// Report implements the service.
func (p *peers) Report(ctx context.Context, _ *replicav1.ReportRequest) (*replicav1.ReportResponse, error) {
	if err := p.admit(ctx); err != nil {
		return nil, err
	}
	return p.report(), nil
}

// admit returns a gRPC status unless the caller is a replica.
func (p *peers) admit(ctx context.Context) error {
	if from, ok := peer.FromContext(ctx); ok {
		session, _ := from.AuthInfo.(credentials.TLSInfo)
		for _, chain := range session.State.VerifiedChains {
			// The root may have been dropped since the handshake.
			if slices.Contains(chain[0].DNSNames, p.r.Installation.PeerName()) && p.r.plane.CA().Trusts(chain[len(chain)-1]) {
				return nil
			}
		}
	}
	return grpcstatus.Error(codes.PermissionDenied, "only a replica of the control plane may ask")
}

func (p *peers) report() *replicav1.ReportResponse {
	// In this order, no step is of a later version than the report's own.
	report := &replicav1.ReportResponse{Replica: p.r.Name, Revision: p.r.Installation.Revision.String(), Rollouts: p.r.ledger.Rollouts()}
	report.Authority = p.r.authority.report()
	discovery := p.r.plane.Discovery()
	followers, version := discovery.Followers()
	report.PlanVersion = int64(version)
	current := discovery.Plan()
	for id, pod := range p.r.pods.where(func(_ plan.WorkloadID, pod *cluster.Pod) bool { return p.r.answersFor(pod) }) {
		proxy := &replicav1.Proxy{Workload: string(id), Gateway: pod.Gateway, Proxyless: pod.Proxyless, Ready: pod.Ready}
		proxy.Ambient, proxy.Uncaptured = pod.Ambient != config.NotAmbient, pod.Ambient == config.JoiningAmbient
		follower, connected := followers[id]
		if connected {
			proxy.Connection = &replicav1.Connection{
				Acknowledged: int64(follower.Acknowledged), AwaitedSince: timestamp(follower.AwaitedSince), Rejections: ownRejections(current, id, follower.Rejections),
				Release: follower.Release, CertificateExpiry: timestamp(follower.Certificate.Expiry), Holding: follower.Certificate.Holding,
				CaptureFault: follower.Capture.Fault,
			}
		}
		if !connected || follower.Acknowledged < version {
			for _, layer := range current.View(id) {
				proxy.Layers = append(proxy.Layers, string(layer))
			}
		}
		report.Proxies = append(report.Proxies, proxy)
	}
	return report
}

// ownRejections drops those of parts that a proxy was never given: it cannot spoil the status of others' resources.
func ownRejections(current plan.Set, id plan.WorkloadID, rejections []*planv1.Rejection) (own []*planv1.Rejection) {
	for _, rejection := range rejections {
		given := func(server *planv1.Server) bool { return proto.Equal(server.Origin, rejection.Origin) }
		if rejection.Origin == nil || slices.ContainsFunc(current.Workload(id).GetListeners(), func(l *planv1.Listener) bool { return slices.ContainsFunc(l.Servers, given) }) {
			own = append(own, rejection)
		}
	}
	return own
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// others returns the pods of the other replicas, of every revision.
func (p *peers) others() map[plan.WorkloadID]*cluster.Pod {
	return p.r.pods.where(func(id plan.WorkloadID, pod *cluster.Pod) bool {
		namespace, name := id.Split()
		return pod.Replica != "" && pod.Address.IsValid() && namespace == p.r.Installation.Namespace && name != p.r.Name
	})
}

// runs reports whether another revision has a replica. revision may be "".
func (p *peers) runs(revision kube.Revision) bool {
	return revision != "" && slices.ContainsFunc(slices.Collect(maps.Values(p.others())), func(pod *cluster.Pod) bool { return pod.Replica == revision })
}

// primary reports whether this revision speaks for what belongs to none: the default revision does if
// it is running, and otherwise the first by name.
func (p *peers) primary() bool {
	own := p.r.Installation.Revision
	for _, pod := range p.others() {
		if pod.Ready && !own.IsDefault() && (pod.Replica.IsDefault() || pod.Replica < own) {
			return false
		}
	}
	return true
}

// survey asks every replica. The proxies of one that does not answer count as not connected.
func (p *peers) survey(ctx context.Context) status.Survey {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	others := p.others()
	reports := make(chan *replicav1.ReportResponse, len(others))
	var asking sync.WaitGroup
	for address, conn := range p.connect(others) {
		asking.Go(func() {
			report, err := replicav1.NewReplicaClient(conn).Report(ctx, &replicav1.ReportRequest{}, grpc.MaxCallRecvMsgSize(maxReport))
			if err != nil {
				p.r.Log.Debug("a replica does not answer", "address", address, "error", err)
				conn.ResetConnectBackoff() // it may be about to start
				return
			}
			reports <- report
		})
	}
	asking.Wait()
	close(reports)
	survey := status.Survey{Reports: []*replicav1.ReportResponse{p.report()}}
	for report := range reports {
		survey.Reports = append(survey.Reports, report)
	}
	for id, pod := range others {
		if _, name := id.Split(); pod.Ready && !slices.ContainsFunc(survey.Reports, func(r *replicav1.ReportResponse) bool { return r.Replica == name }) {
			survey.Unheard = append(survey.Unheard, name)
		}
		answered := slices.ContainsFunc(survey.Reports, func(r *replicav1.ReportResponse) bool { return r.Revision == pod.Replica.String() })
		if pod.Ready && !answered && !slices.Contains(survey.Silent, pod.Replica) {
			survey.Silent = append(survey.Silent, pod.Replica)
		}
	}
	return survey
}

// feeds returns the way to each other replica's proxies. One that is starting has none yet, and is left
// out. One that is ending is too, but those who already follow it go on.
func (p *peers) feeds() map[string]hub.Feed {
	others, feeds := p.others(), map[string]hub.Feed{}
	conns := p.connect(others)
	for id, pod := range others {
		if _, name := id.Split(); pod.Ready && conns[pod.Address] != nil {
			conns[pod.Address].ResetConnectBackoff() // it may have been asked before it had started
			feeds[name] = hub.Relayed(conns[pod.Address])
		}
	}
	return feeds
}

// connect returns a connection to each of the pods, and closes all others.
func (p *peers) connect(pods map[plan.WorkloadID]*cluster.Pod) map[netip.Addr]*grpc.ClientConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ca := p.r.plane.CA(); ca != p.ca {
		for _, conn := range p.conns {
			conn.Close()
		}
		p.conns, p.ca = nil, ca
	}
	conns := map[netip.Addr]*grpc.ClientConn{}
	for _, pod := range pods {
		conn, err := p.conns[pod.Address], error(nil)
		if conn == nil && conns[pod.Address] == nil {
			conn, err = grpc.NewClient("passthrough:///"+netip.AddrPortFrom(pod.Address, kube.DiscoveryPort).String(), grpc.WithNoProxy(),
				grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
					GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return p.r.plane.GetCertificate(nil) },
					RootCAs:              p.ca.Roots(), ServerName: p.r.Installation.PeerName(), MinVersion: tls.VersionTLS13,
				})))
		}
		if conn != nil && err == nil {
			conns[pod.Address] = conn
		}
	}
	for address, conn := range p.conns {
		if conns[address] == nil {
			conn.Close()
		}
	}
	p.conns = conns
	return conns
}

func (p *peers) close() { p.connect(nil) }
