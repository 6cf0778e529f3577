// App is what the end-to-end tests run in pods. It answers on the ports of package remote, and calls
// out when it is told to.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
	"github.com/clewmesh/clew/test/e2e/remote"
)

func main() {
	first := flag.String("first", "", "a URL to call before all else; the app fails if that does")
	last := flag.String("last", "", "a URL to call after SIGTERM and -linger")
	linger := flag.Duration("linger", 0, "how long to go on after SIGTERM, with only the control port open")
	once := flag.Bool("once", false, "exit after -first, as a Job does")
	quit := flag.String("quit", "", "with -once, a URL to POST to and then to see closed, as a Job's script ends its sidecar")
	status := flag.Int("exit", 0, "with -once, the exit status")
	proxyless := flag.Bool("xds", false, "also run a gRPC server that takes its settings from xDS")
	flag.Parse()

	ending, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if mustCall(*first); *once {
		mustEnd(*quit)
		os.Exit(*status)
	}
	defer stop()
	a := &app{health: health.NewServer()}
	a.pod, _ = os.Hostname()
	a.health.SetServingStatus(remote.HealthService, grpc_health_v1.HealthCheckResponse_SERVING)
	a.tcp = serveTCP(listen(remote.TCPPort), a.pod)

	if *proxyless {
		go func() { log.Fatal(grpcapp.Serve(listen(remote.XDSPort), a.pod)) }()
	}
	checks := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(checks, a.health)
	server := &http.Server{Handler: http.HandlerFunc(a.answer)}
	go func() { log.Print(checks.Serve(listen(remote.GRPCPort))) }()
	go func() { log.Print(server.Serve(listen(remote.HTTPPort))) }()
	go func() { log.Print(http.Serve(listen(remote.ControlPort), a.controls())) }()

	// Like most servers, it stops listening at once and finishes what is under way.
	<-ending.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
	time.Sleep(*linger)
	mustCall(*last)
}

func listen(port int) net.Listener {
	listener, err := net.Listen("tcp", fmt.Sprint(":", port))
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func mustCall(url string) {
	if url == "" {
		return
	}
	if reply := remote.Send(newClient(false), remote.Request{URL: url}); reply.Status != http.StatusOK {
		log.Fatalf("%s: %s", url, reply)
	}
}

func mustEnd(url string) {
	if url == "" {
		return
	}
	post := func() remote.Reply {
		return remote.Send(newClient(false), remote.Request{URL: url, Method: http.MethodPost})
	}
	if reply := post(); reply.Status != http.StatusOK {
		log.Fatalf("%s: %s", url, reply)
	}
	for post().Status != 0 {
		time.Sleep(100 * time.Millisecond)
	}
}

// serveTCP speaks first, as a database does.
func serveTCP(listener net.Listener, greeting string) net.Listener {
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, greeting)
			conn.Close()
		}
	}()
	return listener
}
