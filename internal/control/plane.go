// Package control is the control plane's core: it compiles a configuration, and serves the plan and
// certificates to the proxies that prove who they are. It knows nothing of Kubernetes.
package control

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	livev1 "github.com/clewmesh/clew/api/live/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/grpcxds"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/live/hub"
	"github.com/clewmesh/clew/internal/plan"
)

const defaultCertificateLifetime = 24 * time.Hour

// Config is what a control plane is built from.
type Config struct {
	CA *identity.CA
	// ServerName is the name by which proxies verify the control plane.
	ServerName string
	// PeerName, if set, is a second name, by which replicas know each other.
	PeerName  string
	Authorize discovery.Authorize
	// Observer, if set, is told of what is sent to proxies.
	Observer discovery.Observer
	// CertificateLifetime is a day if it is 0.
	CertificateLifetime time.Duration
	// ConnectionLifetime, if set, has each proxy connect again after about that long. It then proves
	// itself anew, and may come to a replica that was not there before.
	ConnectionLifetime time.Duration

	// Addresses is nil where proxyless apps can dial those of the plan.
	Addresses grpcxds.Addresses

	// Network reaches the issuers of tokens. nil means this machine's.
	Network Network
	// KeyRefresh is how often their keys are fetched again. It is 20 minutes if it is 0.
	KeyRefresh time.Duration
	// KeysChanged, if set, is told that the next Update will take up other keys. It must not block.
	// Without it, the plane publishes them by itself.
	KeysChanged func()
	// Log, if set, is told of trouble that no finding shows.
	Log *slog.Logger
}

// Plane is a control plane. It is safe for concurrent use.
type Plane struct {
	mu         sync.Mutex
	compiler   *compile.Compiler
	keyEdition int // of the compiler, when keys was last told what to fetch

	keys      *keyring
	discovery *discovery.Server
	hub       *hub.Hub
	server    *grpc.Server
	names     []string
	issuer    *identity.Service
	// tls has the control plane's own certificate, and the roots of its replicas'.
	tls atomic.Pointer[tls.Config]
}

// New returns a control plane with no configuration.
func New(cfg Config) (*Plane, error) {
	p := &Plane{compiler: compile.New(), discovery: discovery.NewServer(cfg.Authorize, cfg.Observer), names: []string{cfg.ServerName}}
	if cfg.PeerName != "" {
		p.names = append(p.names, cfg.PeerName)
	}
	p.issuer = &identity.Service{
		Lifetime: cmp.Or(cfg.CertificateLifetime, defaultCertificateLifetime),
		Identify: func(ctx context.Context, id plan.WorkloadID) (string, error) {
			if err := cfg.Authorize(ctx, id); err != nil {
				return "", err
			}
			if workload := p.discovery.Plan().Workload(id); workload != nil {
				return workload.Identity, nil
			}
			return "", status.Errorf(codes.NotFound, "the mesh has no workload %q", id)
		},
	}
	if err := p.SetAuthority(identity.Authority{CA: cfg.CA}); err != nil {
		return nil, err
	}
	if cfg.Network == nil {
		cfg.Network = new(machineNetwork)
	}
	if cfg.KeysChanged == nil {
		cfg.KeysChanged = func() { _, _ = p.Update(func(*compile.Compiler) {}) } // keys always encode
	}
	p.keys = newKeyring(cfg.Network, cmp.Or(cfg.KeyRefresh, defaultKeyRefresh), cfg.KeysChanged, cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)))
	p.server = grpc.NewServer(append(discovery.ServerOptions(),
		grpc.Creds(credentials.NewTLS(&tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return p.tls.Load(), nil },
		})),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: discovery.PingInterval, Timeout: discovery.PingTimeout,
			MaxConnectionAge: cfg.ConnectionLifetime, MaxConnectionAgeGrace: discovery.PingTimeout,
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: discovery.PingInterval / 2}),
		grpc.MaxConcurrentStreams(maxCalls),
		grpc.ConnectionTimeout(handshakeTimeout))...)
	p.discovery.ServeStandard(grpcxds.Translator{Addresses: cfg.Addresses}.Translate)
	p.discovery.Register(p.server)
	cav1.RegisterAuthorityServer(p.server, p.issuer)
	p.hub = hub.New(cfg.Authorize, directory{p})
	livev1.RegisterHubServer(p.server, p.hub)
	return p, nil
}

// What one connection may take before it has proved anything.
const (
	maxCalls         = 256
	handshakeTimeout = 15 * time.Second
)

// RegisterService adds a service to those that Serve answers for.
func (p *Plane) RegisterService(description *grpc.ServiceDesc, service any) {
	p.server.RegisterService(description, service)
}

// SetAuthority has all certificates come from another authority, the control plane's own too, and has
// the proxies renew theirs. It is for the caller to see that they are ready for it, and to make one
// call at a time.
func (p *Plane) SetAuthority(authority identity.Authority) error {
	certificate, err := authority.CA.ServerCertificate(p.names...)
	if err != nil {
		return err
	}
	p.tls.Store(&tls.Config{
		Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13,
		ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: authority.CA.Roots(),
		// A resumed session could outlast the root that it began under.
		SessionTicketsDisabled: true,
	})
	p.issuer.Use(authority)
	return nil
}

// Authority returns the one in use, and a channel that is closed when another takes its place.
func (p *Plane) Authority() (identity.Authority, <-chan struct{}) { return p.issuer.Authority() }

// CA returns the one in use.
func (p *Plane) CA() *identity.CA {
	authority, _ := p.Authority()
	return authority.CA
}

// GetCertificate returns the control plane's own, as a [tls.Config] asks for it.
func (p *Plane) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return &p.tls.Load().Certificates[0], nil
}

// Discovery returns the server of the plan, which knows how far each proxy has got.
func (p *Plane) Discovery() *discovery.Server { return p.discovery }

// Hub returns what viewers watch the connected proxies through.
func (p *Plane) Hub() *hub.Hub { return p.hub }

// Disconnect ends the streams of a workload that is gone.
func (p *Plane) Disconnect(id plan.WorkloadID) {
	p.discovery.Disconnect(id)
	p.hub.Disconnect(id)
}

// Serve answers proxies until Stop is called.
func (p *Plane) Serve(listener net.Listener) error { return p.server.Serve(listener) }

// Stop closes every listener and stream, and stops fetching keys.
func (p *Plane) Stop() {
	p.keys.close()
	p.server.Stop()
}

// Applied is a configuration that has been compiled and published.
type Applied struct {
	Plan     plan.Set
	Changed  bool
	Findings []config.Finding
}

// Apply compiles a whole configuration for the given workloads, and starts sending what has changed.
// It first waits a few seconds for keys that have never been asked for.
func (p *Plane) Apply(objects config.Set, workloads []plan.WorkloadID) (Applied, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.compiler.Replace(objects)
	p.compiler.WantOnly(workloads)
	p.followKeys()
	p.keys.await(p.keys.ctx)
	out, err := p.publish(time.Now())
	return Applied{out.Plan, !out.Change.Empty(), p.compiler.Findings()}, err
}

// Published is one version of the plan.
type Published struct {
	compile.Output
	Version int
}

// Update has edit change the configuration, compiles what that touches, and starts sending it.
// It takes up the keys that have been fetched by now, and waits for none.
func (p *Plane) Update(edit func(*compile.Compiler)) (Published, error) {
	return p.UpdateSince(time.Now(), edit)
}

// UpdateSince is Update for a change that was heard of earlier. The proxies' delay is counted from then.
func (p *Plane) UpdateSince(heard time.Time, edit func(*compile.Compiler)) (Published, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(p.compiler)
	p.followKeys()
	return p.publish(heard)
}

func (p *Plane) followKeys() {
	if edition := p.compiler.KeyEdition(); edition != p.keyEdition {
		p.keyEdition = edition
		p.keys.follow(p.compiler.KeySources())
	}
}

func (p *Plane) publish(heard time.Time) (Published, error) {
	p.keys.deliver(p.compiler)
	out, err := p.compiler.Commit()
	return Published{out, p.discovery.Publish(out.Plan, out.Change, heard)}, err
}

// Findings returns all those of the last plan.
func (p *Plane) Findings() []config.Finding {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.compiler.Findings()
}

// AwaitKeys waits, for a few seconds at most, until each issuer has been asked for its keys once.
func (p *Plane) AwaitKeys(ctx context.Context) { p.keys.await(ctx) }

// AwaitProxies waits until every connected proxy has answered for the last plan.
func (p *Plane) AwaitProxies(ctx context.Context) error { return p.discovery.AwaitClients(ctx) }
