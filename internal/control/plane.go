// Package control is the control plane's core: it compiles a configuration, and serves the plan and
// certificates to the proxies that prove who they are. It knows nothing of Kubernetes.
package control

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/identity"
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
	// CertificateLifetime is a day if it is 0.
	CertificateLifetime time.Duration
	// ConnectionLifetime, if set, has each proxy connect again after about that long. It then proves
	// itself anew, and may come to a replica that was not there before.
	ConnectionLifetime time.Duration
}

// Plane is a control plane. Only one goroutine at a time may call Apply or Update.
type Plane struct {
	compiler    *compile.Compiler
	discovery   *discovery.Server
	server      *grpc.Server
	certificate tls.Certificate
}

// New returns a control plane with no configuration.
func New(cfg Config) (*Plane, error) {
	names := []string{cfg.ServerName}
	if cfg.PeerName != "" {
		names = append(names, cfg.PeerName)
	}
	certificate, err := cfg.CA.ServerCertificate(names...)
	if err != nil {
		return nil, err
	}
	p := &Plane{compiler: compile.New(), discovery: discovery.NewServer(cfg.Authorize), certificate: certificate}
	p.server = grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{
			Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13,
			ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: cfg.CA.Roots(),
		})),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: discovery.PingInterval, Timeout: discovery.PingTimeout,
			MaxConnectionAge: cfg.ConnectionLifetime, MaxConnectionAgeGrace: discovery.PingTimeout,
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: discovery.PingInterval / 2}),
		grpc.MaxConcurrentStreams(maxCalls),
		grpc.ConnectionTimeout(handshakeTimeout))
	p.discovery.Register(p.server)
	cav1.RegisterAuthorityServer(p.server, &identity.Service{
		CA:       cfg.CA,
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
	})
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

// Certificate returns the control plane's own.
func (p *Plane) Certificate() tls.Certificate { return p.certificate }

// Discovery returns the server of the plan, which knows how far each proxy has got.
func (p *Plane) Discovery() *discovery.Server { return p.discovery }

// Serve answers proxies until Stop is called.
func (p *Plane) Serve(listener net.Listener) error { return p.server.Serve(listener) }

// Stop closes every listener and stream.
func (p *Plane) Stop() { p.server.Stop() }

// Applied is a configuration that has been compiled and published.
type Applied struct {
	Plan     plan.Set
	Changed  bool
	Findings []config.Finding
}

// Apply compiles a whole configuration for the given workloads, and starts sending what has changed.
func (p *Plane) Apply(objects config.Set, workloads []plan.WorkloadID) (Applied, error) {
	out, err := p.Update(func(compiler *compile.Compiler) {
		compiler.Replace(objects)
		compiler.WantOnly(workloads)
	})
	return Applied{out.Plan, !out.Change.Empty(), p.compiler.Findings()}, err
}

// Published is one version of the plan.
type Published struct {
	compile.Output
	Version int
}

// Update has edit change the configuration, compiles what that touches, and starts sending it.
func (p *Plane) Update(edit func(*compile.Compiler)) (Published, error) {
	edit(p.compiler)
	out, err := p.compiler.Commit()
	return Published{out, p.discovery.Publish(out.Plan, out.Change)}, err
}

// AwaitProxies waits until every connected proxy has answered for the last plan.
func (p *Plane) AwaitProxies(ctx context.Context) error { return p.discovery.AwaitClients(ctx) }
