package bench

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

const replySize, bulkSize = 1 << 10, 1 << 20

// app starts a server in a pod or, if that is nil, on the node.
type app func(*testing.B, *netnstest.Pod, netip.AddrPort)

const nginxConfig = `
daemon off;
master_process off;
user root;
pid %[1]s.pid;
events { worker_connections 4096; }
http {
  access_log off;
  keepalive_requests 1000000000;
  keepalive_timeout 1h;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server {
    listen %[1]s %[2]s;
    location / { return 200 "%[3]s"; }
    location /bulk { root /run/nginx; sendfile on; }
  }
}`

// nginx answers with a KiB, and at /bulk with a MiB.
func nginx(speaks protocol) app {
	return func(b *testing.B, in *netnstest.Pod, address netip.AddrPort) {
		config := fmt.Sprint("/run/nginx/", address, ".conf")
		podtest.WriteFile(b, config, fmt.Sprintf(nginxConfig, address, map[protocol]string{http2: "http2"}[speaks], strings.Repeat("x", replySize)))
		podtest.WriteFile(b, "/run/nginx/bulk", strings.Repeat("x", bulkSize))
		podtest.Start(b, in, "nginx", exec.Command(measure.Program(b, "nginx", "nginx-light"), "-p", "/run/nginx", "-e", "stderr", "-c", config))
		awaitListener(b, in, address)
	}
}

func awaitListener(b *testing.B, in *netnstest.Pod, address netip.AddrPort) {
	dial := new(net.Dialer).DialContext
	if in != nil {
		dial = in.DialContext
	}
	listens := func() bool {
		conn, err := dial(b.Context(), "tcp", address.String())
		return err == nil && conn.Close() == nil
	}
	if !meshtest.Eventually(listens) {
		b.Fatal("nothing listens at", address)
	}
}

type unaryService struct {
	testpb.UnimplementedTestServiceServer
	reply *testpb.SimpleResponse
}

func (s unaryService) UnaryCall(context.Context, *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return s.reply, nil
}

// grpcServer is grpc-go, answering with a KiB.
func grpcServer(b *testing.B, in *netnstest.Pod, address netip.AddrPort) {
	// With windows of a fixed size it sends no pings to size them by.
	server := grpc.NewServer(grpc.NumStreamWorkers(2), grpc.InitialWindowSize(1<<20), grpc.InitialConnWindowSize(1<<20))
	testpb.RegisterTestServiceServer(server, unaryService{reply: &testpb.SimpleResponse{Payload: &testpb.Payload{Body: make([]byte, replySize)}}})
	listener := in.Listen(address.String())
	go func() { _ = server.Serve(listener) }() // until it is stopped
	b.Cleanup(server.Stop)
}
