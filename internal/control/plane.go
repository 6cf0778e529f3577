// Package control is the control plane: it compiles a configuration, and serves the plan and
// certificates to the proxies that prove who they are.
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
	Authorize  discovery.Authorize
	// CertificateLifetime is a day if it is 0.
	CertificateLifetime time.Duration
}

// Plane is a control plane. Only one goroutine at a time may call Apply.
type Plane struct {
	compiler  *compile.Compiler
	discovery *discovery.Server
	server    *grpc.Server
}

// New returns a control plane with no configuration.
func New(cfg Config) (*Plane, error) {
	certificate, err := cfg.CA.ServerCertificate(cfg.ServerName)
	if err != nil {
		return nil, err
	}
	p := &Plane{
		compiler:  compile.New(),
		discovery: discovery.NewServer(cfg.Authorize),
		server: grpc.NewServer(
			grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13})),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: discovery.PingInterval, Timeout: discovery.PingTimeout}),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: discovery.PingInterval / 2})),
	}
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

// Apply compiles a configuration for the given workloads, and starts sending what has changed.
func (p *Plane) Apply(objects config.Set, workloads []plan.WorkloadID) (Applied, error) {
	p.compiler.Replace(objects)
	p.compiler.WantOnly(workloads)
	out, err := p.compiler.Commit()
	p.discovery.Publish(out.Plan, out.Change)
	return Applied{out.Plan, !out.Change.Empty(), p.compiler.Findings()}, err
}

// AwaitProxies waits until every connected proxy has answered for the last plan.
func (p *Plane) AwaitProxies(ctx context.Context) error { return p.discovery.AwaitClients(ctx) }
