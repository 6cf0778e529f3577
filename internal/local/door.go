package local

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/http1"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/wire"
	"github.com/clewmesh/clew/internal/virtual"
)

const dialTimeout = 10 * time.Second

// door is one connection to a workload's HTTP proxy, which plays the app's own client: the URL
// chooses the address that is dialled, and the Host header and the path go on untouched.
type door struct {
	pod *pod
	// last is kept from request to request, as an app keeps its connection.
	last path
}

// path is where one host and port lead, for as long as the cluster and the instance stay the same.
type path struct {
	authority string
	cluster   *virtual.Cluster
	instance  *instance

	address netip.AddrPort
	// sidecar is nil unless there is one, and it treats this address as HTTP.
	sidecar message.Handler
}

func (p *pod) serveDoor(socket net.Conn) {
	conn := wire.New(socket)
	conn.AbortWith(p.ctx)
	defer conn.Close()
	refused := func(err *http1.SyntaxError) { p.mesh.log.say("a request as %s got %d: %v", p.id, err.Status, err) }
	http1.Server{Handler: &door{pod: p}, Refused: refused}.Serve(conn)
}

func (d *door) Handle(stream message.Stream) {
	r := stream.Request()
	to, err := d.find(r)
	switch {
	case err != nil:
		_ = stream.Respond(message.Text(http.StatusBadRequest, err.Error()+"\n")) // the client has left
	case r.Method == http.MethodConnect:
		d.viaConnection(stream, to, tunnel)
	case to.sidecar != nil:
		r.URLHost = ""
		to.sidecar.Handle(stream)
	default:
		d.viaConnection(stream, to, exchange)
	}
}

func (d *door) find(r *message.Request) (*path, error) {
	switch {
	case r.URLHost == "":
		return nil, errors.New("this is an HTTP proxy for " + string(d.pod.id) + ": use it as in curl -x " + d.pod.door.Addr().String() + " http://SERVICE:PORT/")
	case r.Scheme == "https":
		return nil, errors.New("an https:// URL needs CONNECT")
	}
	cluster, instance := d.pod.mesh.network.Cluster(), d.pod.instance.Load()
	if last := &d.last; last.authority == r.URLHost && last.cluster == cluster && last.instance == instance {
		return last, nil
	}
	host, portText := hostname.SplitAuthority(r.URLHost)
	port, err := strconv.ParseUint(cmp.Or(strings.TrimPrefix(portText, ":"), "80"), 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("the URL needs a port between 1 and 65535")
	}
	ctx, cancel := context.WithTimeout(d.pod.ctx, dialTimeout)
	defer cancel()
	addresses, err := instance.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	d.last = path{authority: r.URLHost, cluster: cluster, instance: instance}
	d.last.address = netip.AddrPortFrom(addresses[rand.N(len(addresses))], uint16(port))
	if instance.proxy != nil {
		d.last.sidecar = instance.proxy.Intercept(instance.IP(), d.last.address)
	}
	return &d.last, nil
}

// viaConnection opens a connection as the app, for one request. carry returns the status that it
// has answered with, or an error if it has not.
func (d *door) viaConnection(stream message.Stream, to *path, carry func(message.Stream, *wire.Conn) (int, error)) {
	r := stream.Request()
	record := telemetry.Record{Start: time.Now(), Method: r.Method, Authority: r.URLHost, Path: r.Path(), Outcome: decide.Passthrough}
	ctx, cancel := context.WithTimeout(d.pod.ctx, dialTimeout)
	socket, err := to.instance.DialAsApp(ctx, to.address)
	if cancel(); err == nil {
		conn := wire.New(socket)
		conn.AbortWith(d.pod.ctx)
		record.Status, err = carry(stream, conn)
		conn.Close()
	}
	if err != nil {
		record.Status, record.Err = http.StatusServiceUnavailable, err
		_ = stream.Respond(message.Text(record.Status, "the connection failed, or was closed with no reply\n")) // the client has left
	}
	if to.instance.proxy == nil { // otherwise the sidecar tells of it
		namespace, name := d.pod.id.Split()
		record.Self, record.Hop, record.Duration = &planv1.Workload{Namespace: namespace, Name: name}, &decide.Hop{}, time.Since(record.Start)
		d.pod.mesh.log.Observe(&record)
	}
}

func tunnel(stream message.Stream, conn *wire.Conn) (int, error) {
	if client, err := stream.Switch(&message.Response{Status: http.StatusOK}); err == nil {
		wire.Splice(wire.New(client), conn)
	}
	return http.StatusOK, nil
}

func exchange(stream message.Stream, conn *wire.Conn) (int, error) {
	client := http1.NewClient(conn)
	response, err := client.RoundTrip(stream, message.Timing{Start: time.Now()})
	if err != nil {
		client.Finish()
		return 0, err
	}
	_, _ = client.Relay(response) // a reply that breaks off is passed on as such
	return response.Status, nil
}
