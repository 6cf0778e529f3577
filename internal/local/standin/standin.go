// Package standin is the app that clew up runs where it has no real one. It answers every request
// with 200 and what it received.
package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	contentType = "application/json"
	// maxHead is well above what any proxy lets through.
	maxHead = 1 << 20
)

// Echo is a stand-in's answer.
type Echo struct {
	Workload  string `json:"workload"`
	Method    string `json:"method"`
	Authority string `json:"authority"`
	Path      string `json:"path"`
	// Headers has its names in lower case.
	Headers map[string][]string `json:"headers"`
}

func (e Echo) encode() []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // strings always encode
	return out.Bytes()
}

// App stands in for the workload with this name.
type App string

// Serve answers one connection, in HTTP/1.1 or h2c, until it or ctx ends.
func (a App) Serve(ctx context.Context, socket net.Conn) {
	conn := wire.New(socket)
	conn.AbortWith(ctx)
	const preface = "PRI "
	for err := error(nil); err == nil && len(conn.Buffered()) < len(preface); {
		err = conn.Fill()
	}
	if bytes.HasPrefix(conn.Buffered(), []byte(preface)) {
		a.serveHTTP2(conn)
	} else {
		// Unlike net/http, this takes any path that a proxy may pass on.
		http1.Server{Handler: a, MaxHead: maxHead}.Serve(conn)
	}
}

// Handle answers a request in HTTP/1.1.
func (a App) Handle(stream message.Stream) {
	r := stream.Request()
	if r.Body != nil {
		if r.Header.Lists("expect", "100-continue") && stream.Inform(&message.Response{Status: http.StatusContinue}) != nil {
			return
		}
		for err := error(nil); err == nil; {
			_, err = r.Body.Next()
		}
	}
	echo := Echo{string(a), r.Method, r.Authority, r.Target, map[string][]string{}}
	for _, field := range r.Header {
		if name := strings.ToLower(field.Name); name != "host" {
			echo.Headers[name] = append(echo.Headers[name], field.Value)
		}
	}
	_ = stream.Respond(message.NewResponse(http.StatusOK, contentType, echo.encode())) // the client has left
}

// ServeHTTP answers a request in HTTP/2.
func (a App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	echo := Echo{string(a), r.Method, r.Host, r.RequestURI, map[string][]string{}}
	for name, values := range r.Header {
		echo.Headers[strings.ToLower(name)] = values
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(echo.encode())
}

func (a App) serveHTTP2(conn net.Conn) {
	only := &onlyConn{Conn: conn, closed: make(chan struct{})}
	server := http.Server{Handler: a, Protocols: new(http.Protocols), ReadHeaderTimeout: http1.IdleTimeout}
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(only) // ends with net.ErrClosed, when the connection does
}

// onlyConn is a connection, and a listener that accepts only that.
type onlyConn struct {
	net.Conn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (c *onlyConn) Accept() (net.Conn, error) {
	if c.accepted {
		<-c.closed
		return nil, net.ErrClosed
	}
	c.accepted = true
	return c, nil
}

func (c *onlyConn) Addr() net.Addr { return c.LocalAddr() }

func (c *onlyConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
