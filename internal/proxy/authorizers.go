package proxy

import (
	"context"
	"net"
	"sync"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
)

// authorizerIdle is how long a connection to a gRPC authorizer is kept unused.
const authorizerIdle = 5 * time.Minute

// authorizers holds a client for each endpoint of a gRPC authorizer. The zero value is ready to use.
type authorizers struct {
	mu      sync.Mutex
	clients map[authorizerKey]*authorizerClient
}

type authorizerKey struct {
	to        upstream
	authority string
}

type authorizerClient struct {
	conn     *grpc.ClientConn
	calls    int
	lastUsed time.Time
}

func (a *authorizers) check(ctx context.Context, p *Proxy, key authorizerKey, request *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	client, err := a.acquire(p, key)
	if err != nil {
		return nil, err
	}
	defer a.release(key, client)
	return authv3.NewAuthorizationClient(client.conn).Check(ctx, request)
}

func (a *authorizers) acquire(p *Proxy, key authorizerKey) (*authorizerClient, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if client := a.clients[key]; client != nil {
		client.calls++
		return client, nil
	}
	// A new endpoint is a sign that others have gone.
	for old, client := range a.clients {
		if client.calls == 0 && time.Since(client.lastUsed) > authorizerIdle {
			client.conn.Close()
			delete(a.clients, old)
		}
	}
	// Any TLS is the mesh's, and is in place by the time gRPC gets the connection.
	conn, err := grpc.NewClient("passthrough:///"+key.authority,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(authorizerIdle),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			deadline, _ := ctx.Deadline()
			conn, err := p.connect(p.engine.Load(), key.to, asHTTP2, deadline)
			if err != nil {
				return nil, err
			}
			return conn, nil
		}))
	if err != nil {
		return nil, err
	}
	if a.clients == nil {
		a.clients = map[authorizerKey]*authorizerClient{}
	}
	a.clients[key] = &authorizerClient{conn: conn, calls: 1}
	return a.clients[key], nil
}

// release forgets a client that cannot connect, so that the next request need not wait out gRPC's backoff.
func (a *authorizers) release(key authorizerKey, client *authorizerClient) {
	a.mu.Lock()
	client.calls--
	client.lastUsed = time.Now()
	if a.clients[key] == client && client.conn.GetState() == connectivity.TransientFailure {
		delete(a.clients, key)
	}
	forgotten := a.clients[key] != client && client.calls == 0
	a.mu.Unlock()
	if forgotten {
		client.conn.Close()
	}
}

func (a *authorizers) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, client := range a.clients {
		client.conn.Close()
	}
	a.clients = nil
}
