package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

const requestTimeout = 10 * time.Second

// call prints lines of Field=value for each reply, and an empty line after it.
func call(args []string) error {
	flags := pflag.NewFlagSet("client", pflag.ContinueOnError)
	method, count := flags.String("method", http.MethodGet, "the method"), flags.Int("count", 1, "how many requests to send")
	fields := flags.StringArrayP("header", "H", nil, "a header, as NAME:VALUE")
	if err := flags.Parse(args); err != nil {
		return err
	} else if flags.NArg() != 1 {
		return errors.New("usage: client URL [--method METHOD] [-H NAME:VALUE]... [--count N]")
	}
	target, err := url.Parse(flags.Arg(0))
	if err != nil {
		return err
	}
	header := http.Header{}
	for _, field := range *fields {
		name, value, _ := strings.Cut(field, ":")
		header.Add(name, value)
	}
	send := func(ctx context.Context) error { return sendHTTP(ctx, *method, target, header) }
	if target.Scheme == "grpc" {
		conn, err := grpc.NewClient("passthrough:///"+target.Host, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer conn.Close()
		send = func(ctx context.Context) error { return sendGRPC(ctx, conn) }
	}
	for range *count {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		err := send(ctx)
		cancel()
		if err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}

// sendHTTP follows no redirect.
func sendHTTP(ctx context.Context, method string, target *url.URL, header http.Header) error {
	request := &http.Request{Method: method, URL: target, Header: header, Host: header.Get("Host")}
	response, err := http.DefaultTransport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	fmt.Printf("StatusCode=%d\n", response.StatusCode)
	printHeader(os.Stdout, "ResponseHeader", response.Header)
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func sendGRPC(ctx context.Context, conn *grpc.ClientConn) error {
	var header metadata.MD
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&header)); err != nil {
		return err
	}
	fmt.Printf("StatusCode=%d\nHostname=%s\n", http.StatusOK, strings.Join(header.Get(hostnameKey), ","))
	return nil
}

func printHeader(w io.Writer, field string, header http.Header) {
	for name, values := range header {
		for _, value := range values {
			fmt.Fprintf(w, "%s=%s:%s\n", field, name, value)
		}
	}
}
