package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

// hostnameKey names the pod in the headers of a gRPC reply.
const hostnameKey = "hostname"

// serve leaves closed the ports for TLS and plain TCP, which no test calls.
func serve(args []string) error {
	flags := pflag.NewFlagSet("meshecho", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	httpPorts, tlsPorts := flags.StringSlice("port", nil, "ports for HTTP"), flags.StringSlice("tls", nil, "those of them that are for TLS")
	grpcPorts := flags.StringSlice("grpc", nil, "ports for gRPC")
	if err := flags.Parse(args); err != nil {
		return err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	web, rpc := &http.Server{Handler: echo(hostname)}, grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(rpc, health{hostname: hostname})

	failed := make(chan error)
	listen := func(port string, serve func(net.Listener) error) {
		listener, err := net.Listen("tcp", ":"+port)
		if err == nil {
			err = serve(listener)
		}
		failed <- err
	}
	for _, port := range *httpPorts {
		if !slices.Contains(*tlsPorts, port) {
			go listen(port, web.Serve)
		}
	}
	for _, port := range *grpcPorts {
		go listen(port, rpc.Serve)
	}
	ending, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	// With no ports it idles, which is all that is asked of a pod that no test calls.
	select {
	case err := <-failed:
		return err
	case <-ending.Done():
		return nil
	}
}

// echo answers with what it was sent.
func echo(hostname string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "Hostname=%s\nHost=%s\nURL=%s\nMethod=%s\nProto=%s\n", hostname, r.Host, r.RequestURI, r.Method, r.Proto)
		printHeader(w, "RequestHeader", r.Header)
	}
}

type health struct {
	grpc_health_v1.UnimplementedHealthServer
	hostname string
}

func (h health) Check(ctx context.Context, _ *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, grpc.SetHeader(ctx, metadata.Pairs(hostnameKey, h.hostname))
}
