package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/clewmesh/clew/internal/discovery"
)

// Trust returns a [Config.Roots] that never changes.
func Trust(roots ...*x509.Certificate) func() (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	for _, root := range roots {
		pool.AddCert(root)
	}
	return func() (*x509.CertPool, error) { return pool, nil }
}

// FixedToken returns a [Config.Token] that never changes.
func FixedToken(token string) func() (string, error) {
	return func() (string, error) { return token, nil }
}

func dial(config Config) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+config.Address, append(discovery.DialOptions(),
		grpc.WithTransportCredentials(currentRoots{credentials.NewTLS(&tls.Config{ServerName: config.ServerName}), config.Roots}),
		grpc.WithPerRPCCredentials(bearerToken(config.Token)),
		// gRPC's own waits grow to two minutes, for all of which a proxy would be out of date.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.5, MaxDelay: 3 * time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: discovery.PingInterval, Timeout: discovery.PingTimeout}),
		grpc.WithNoProxy())...)
}

// currentRoots is TLS that verifies each handshake by the roots of that moment.
type currentRoots struct {
	credentials.TransportCredentials
	roots func() (*x509.CertPool, error)
}

func (c currentRoots) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	roots, err := c.roots()
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}).ClientHandshake(ctx, authority, conn)
}

func (c currentRoots) Clone() credentials.TransportCredentials { return c }

type bearerToken func() (string, error)

func (t bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := t()
	return map[string]string{"authorization": "Bearer " + token}, err
}

func (bearerToken) RequireTransportSecurity() bool { return true }
