// Package door is an HTTP proxy by which an app whose connections are not captured enters the mesh. It
// plays the app's own client: the URL chooses the address that is dialled, and the Host header and the
// path go on untouched.
package door

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	dialTimeout = 10 * time.Second
	// maxPaths is how many one connection remembers.
	maxPaths = 64
	// maxNameLength is that of DNS.
	maxNameLength = 253
)

// Path is where one host and port lead. It is kept from request to request, as an app keeps a connection.
type Path struct {
	// Stale reports whether the path must be found anew.
	Stale func() bool
	// Dial opens a connection as the app would.
	Dial func(context.Context) (net.Conn, error)
	// Sidecar, if set, takes requests without such a connection.
	Sidecar message.Handler
	// Adopt, if set, serves the app's own connection in place of one, once its CONNECT has been answered.
	Adopt func(*wire.Conn)
	// Observe, if set, is told of what went by Dial.
	Observe func(*telemetry.Record)
}

// Server answers absolute-form requests and CONNECT.
type Server struct {
	// Find looks up a name, or an address as text.
	Find func(ctx context.Context, host string, port uint16) (Path, error)
	// Usage is the answer to a request that is not meant for a proxy.
	Usage string
	// Closing and Refused are as in [http1.Server].
	Closing func() bool
	Refused func(*http1.SyntaxError)
}

// Serve answers a connection's requests. When ctx ends, so do the connections that it has opened.
func (s Server) Serve(ctx context.Context, conn *wire.Conn) {
	conn.Stay()
	http1.Server{Handler: &visit{Server: s, ctx: ctx}, Closing: s.Closing, Refused: s.Refused}.Serve(conn)
}

// visit is one connection of the app's.
type visit struct {
	Server
	ctx   context.Context
	paths map[string]*Path // by authority
}

func (v *visit) Handle(stream message.Stream) {
	r := stream.Request()
	host, port, err := v.target(r)
	if err != nil {
		refuse(stream, http.StatusBadRequest, err.Error())
		return
	}
	to, err := v.find(r.URLHost, host, port)
	switch isTunnel := r.Method == http.MethodConnect; {
	case err != nil:
		refuse(stream, http.StatusServiceUnavailable, err.Error())
	case isTunnel && to.Adopt != nil:
		accept(stream, to.Adopt)
	case isTunnel:
		v.viaConnection(stream, to, tunnel)
	case to.Sidecar != nil:
		r.URLHost = ""
		to.Sidecar.Handle(stream)
	default:
		v.viaConnection(stream, to, exchange)
	}
}

func refuse(stream message.Stream, status int, why string) {
	_ = stream.Respond(message.Text(status, why+"\n")) // the client has left
}

func (s Server) target(r *message.Request) (host string, port uint16, err error) {
	host, portText := hostname.SplitAuthority(r.URLHost)
	number, err := strconv.ParseUint(cmp.Or(strings.TrimPrefix(portText, ":"), "80"), 10, 16)
	switch {
	case r.URLHost == "":
		return "", 0, errors.New(s.Usage)
	case r.Scheme == "https":
		return "", 0, errors.New("an https:// URL needs CONNECT")
	case err != nil || number == 0:
		return "", 0, errors.New("the URL needs a port between 1 and 65535")
	case len(host) > maxNameLength:
		return "", 0, fmt.Errorf("the name is longer than %d characters", maxNameLength)
	}
	return host, uint16(number), nil
}

func (v *visit) find(authority, host string, port uint16) (*Path, error) {
	if known := v.paths[authority]; known != nil && !known.Stale() {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(v.ctx, dialTimeout)
	defer cancel()
	found, err := v.Find(ctx, host, port)
	if err != nil {
		return nil, err
	}
	if v.paths == nil || len(v.paths) == maxPaths {
		v.paths = map[string]*Path{}
	}
	v.paths[strings.Clone(authority)] = &found // or it would keep the request's whole head
	return &found, nil
}

// viaConnection opens a connection as the app, for one request. carry returns the status that it
// has answered with, or an error if it has not.
func (v *visit) viaConnection(stream message.Stream, to *Path, carry func(message.Stream, *wire.Conn) (int, error)) {
	r := stream.Request()
	record := telemetry.Record{Start: time.Now(), Method: r.Method, Authority: r.URLHost, Path: r.Path(), Outcome: decide.Passthrough}
	ctx, cancel := context.WithTimeout(v.ctx, dialTimeout)
	socket, err := to.Dial(ctx)
	if cancel(); err == nil {
		conn := wire.New(socket)
		conn.AbortWith(v.ctx)
		record.Status, err = carry(stream, conn)
		conn.Close()
	}
	if err != nil {
		record.Status, record.Err = http.StatusServiceUnavailable, err
		refuse(stream, record.Status, "the connection failed, or was closed with no reply")
	}
	if to.Observe != nil {
		record.Duration = time.Since(record.Start)
		to.Observe(&record)
	}
}

// accept answers a CONNECT, and has serve take the connection from there.
func accept(stream message.Stream, serve func(*wire.Conn)) {
	if client, err := stream.Switch(&message.Response{Status: http.StatusOK}); err == nil {
		serve(wire.New(client))
	}
}

func tunnel(stream message.Stream, conn *wire.Conn) (int, error) {
	accept(stream, func(client *wire.Conn) { wire.Splice(client, conn, wire.Counts{}) })
	return http.StatusOK, nil
}

func exchange(stream message.Stream, conn *wire.Conn) (int, error) {
	client := http1.NewClient(conn)
	response, err := client.RoundTrip(stream, message.Timing{Start: time.Now()})
	if err != nil {
		client.Finish()
		return 0, err
	}
	_, _ = client.Relay(response, wire.Counts{}) // a reply that breaks off is passed on as such
	return response.Status, nil
}
