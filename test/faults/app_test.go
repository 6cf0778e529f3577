//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/netnstest"
)

const largeReply = 32 << 20

// serveApp answers each request with its path, and misbehaves at some.
func serveApp(t *testing.T, in *netnstest.Pod) (stop func()) {
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the caller finds out what is wrong
		fmt.Fprint(w, r.URL.Path)
	})
	routes.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	routes.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("x", largeReply)) })
	for path, last := range map[string]string{"/reset": "", "/garbage": "\x00\x01 nonsense\r\n\r\n", "/half": "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n12345"} {
		routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				panic(http.ErrAbortHandler) // which in HTTP/2 resets the stream
			}
			if tcp, ok := conn.(*net.TCPConn); ok && last == "" {
				_ = tcp.SetLinger(0) // the caller finds out if there is no reset
			}
			fmt.Fprint(conn, last)
			conn.Close()
		})
	}
	server := &http.Server{Handler: routes, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	for _, port := range []int{httpPort, http2Port, tcpPort} {
		listener := in.Listen(fmt.Sprint(":", port))
		go func() { _ = server.Serve(listener) }() // until it is stopped
	}
	t.Cleanup(func() { server.Close() })
	return func() { _ = server.Shutdown(context.Background()) } // it waits for as long as it takes
}
