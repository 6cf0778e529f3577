package bench

import (
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"os"
	"os/exec"
	"testing"

	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/protobuf/proto"

	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

// besideHAProxy returns HAProxy and then Clew, between the same client and app. target may be empty.
func besideHAProxy(b *testing.B, speaks protocol, serve app, target string) []measure.Contender {
	m := newMesh(b, 0, serve, pair{name: "Clew", Protocol: speaks})
	contenders := append([]measure.Contender{m.haproxy(speaks)}, m.sidecars()...)
	for i := range contenders {
		if target != "" {
			contenders[i].Target = target
		}
	}
	return contenders
}

func BenchmarkHTTP1(b *testing.B) {
	contenders := besideHAProxy(b, http1, nginx(http1), "")
	measure.Race(b, "HTTP/1.1, 1 KiB replies, 64 connections", measure.HTTP1(b, 64, replySize), contenders...)
}

func BenchmarkHTTP2(b *testing.B) {
	contenders := besideHAProxy(b, http2, nginx(http2), "")
	measure.Race(b, "HTTP/2, 1 KiB replies, 8 connections × 16 streams", measure.HTTP2(b, 8, 16, replySize), contenders...)
}

func BenchmarkGRPC(b *testing.B) {
	contenders := besideHAProxy(b, http2, grpcServer, testpb.TestService_UnaryCall_FullMethodName)
	request := must(proto.Marshal(&testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, 64)}}))
	podtest.WriteFile(b, "/run/request", string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))))+string(request))
	// A call that fails has no message, and so is found out by the size of the replies.
	load := measure.HTTP2(b, 8, 16, replySize, "-d", "/run/request", "-H", "content-type: application/grpc", "-H", "te: trailers")
	measure.Race(b, "Unary gRPC, 1 KiB replies, 8 connections × 16 streams", load, contenders...)
}

func BenchmarkBulk(b *testing.B) {
	contenders := besideHAProxy(b, tcp, nginx(http1), "/bulk")
	measure.Race(b, "TCP, 1 MiB replies, 8 connections", measure.HTTP1(b, 8, bulkSize), contenders...)
}

func BenchmarkHandshakes(b *testing.B) {
	contenders := besideHAProxy(b, tcp, nginx(http1), "")
	measure.Race(b, "TCP, a new connection and handshake for each 1 KiB reply, 8 at once", measure.HTTP1(b, 8, replySize, "-H", "Connection: close"), contenders...)
}

func BenchmarkRules(b *testing.B) {
	m := newMesh(b, 0, nginx(http1),
		pair{name: "Two routes, one policy", Protocol: http1},
		pair{name: "1,000 routes, the last of which wins", Protocol: http1, MoreRoutes: 998},
		pair{name: "1,000 policies, the last of which admits", Protocol: http1, MorePolicies: 999},
		pair{name: "Metrics off", Protocol: http1, Unmetered: true})
	measure.Race(b, "Clew with more rules, as for HTTP/1.1", measure.HTTP1(b, 64, replySize), m.sidecars()...)
}

// BenchmarkUp has no pods: all of it is on the node's loopback.
func BenchmarkUp(b *testing.B) {
	clew, p := program(b, "clew"), pair{Protocol: http1}
	app, first, second := netip.AddrPortFrom(loopback, appPort), netip.AddrPortFrom(loopback, appPort+1), netip.AddrPortFrom(loopback, appPort+2)
	nginx(http1)(b, nil, app)
	haproxy := measure.Contender{Name: "HAProxy", Address: first, Host: "server", Target: "/api/users/42"}
	haproxy.Proxies = startHAProxies(b, must(identity.NewCA()), http1, hop{address: first}, hop{address: second}, second, app)

	podtest.WriteFile(b, "/run/pair.yaml", p.manifests())
	cmd := exec.Command(clew, "up", "-f", "/run/pair.yaml", "--attach", string(p.id("server"))+"="+app.String(), "-o", "json")
	printed, out, err := os.Pipe()
	check(b, err)
	defer printed.Close()
	defer out.Close()
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"GOMAXPROCS=1"}, out, must(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	up := measure.Contender{Name: "clew up", Host: "server:8080", Target: "http://server:8080/api/users/42", Proxies: []*podtest.Process{podtest.Start(b, nil, "clew up", cmd)}}
	var addresses local.Addresses
	check(b, json.NewDecoder(printed).Decode(&addresses))
	up.Address = addresses.Workloads[0].Proxy
	measure.Race(b, "HTTP/1.1 on loopback, with a line for each request sent to /dev/null", measure.HTTP1(b, 64, replySize), haproxy, up)
}
