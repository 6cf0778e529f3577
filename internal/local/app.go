package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/local/process"
	"github.com/clewmesh/clew/internal/local/standin"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

const (
	// runAnnotation names the command that runs a workload under clew up.
	runAnnotation = "clew/run"
	// startupWait is how long a command has to start listening.
	startupWait = 15 * time.Second
)

// app is what answers as one instance of a pod: an attached server, a command, or else a stand-in.
type app struct {
	mesh     *Mesh
	id       plan.WorkloadID
	door     string
	attached string
	command  process.Command
	// declared lists the pod's ports, with those that Services lead to first. It is never empty.
	declared  []uint16
	isService bool
	// proxyless is set for a command whose gRPC does a sidecar's work. For a stand-in or an attached
	// server, which have no bootstrap file, a sidecar does as much as gRPC would.
	proxyless bool

	// ctx ends the command and the stand-in's connections.
	ctx  context.Context
	stop context.CancelFunc
	// started is closed once the command listens or has failed to, and stopped once it is gone.
	started, stopped chan struct{}
	// ports gives the local port for each declared one, once started is closed.
	ports  map[uint16]uint16
	exited atomic.Bool
}

// newApp returns the app that a workload asks for, not yet running.
func (p *pod) newApp(w *config.Workload, cluster *virtual.Cluster) *app {
	options := p.mesh.options
	a := &app{
		mesh: p.mesh, id: p.id, door: "http://" + p.door.Addr().String(), attached: options.Attach[p.id],
		command: process.Command{Line: options.Run[p.id]}, started: make(chan struct{}), stopped: make(chan struct{}),
	}
	annotated := cmp.Or(w.Spec.Annotations[runAnnotation], w.Annotations[runAnnotation])
	if a.attached+a.command.Line == "" && annotated != "" && w.Spec.Proxy != config.GatewayProxy {
		a.command = process.Command{Line: annotated, Dir: filepath.Dir(w.Source.Position("").File)}
	}
	if a.command.Line == "" {
		return a
	}
	a.proxyless = w.Spec.IsProxyless()
	targets := cluster.ServicePorts(w)
	declare := func(port uint32) {
		if !slices.Contains(a.declared, uint16(port)) {
			a.declared = append(a.declared, uint16(port))
		}
	}
	for _, port := range slices.Sorted(maps.Keys(targets)) {
		declare(targets[port])
	}
	for _, port := range w.Spec.Ports {
		declare(port.Number)
	}
	if a.isService = len(targets) > 0; len(a.declared) == 0 {
		declare(0)
	}
	return a
}

// serves reports whether a still is what wanted would be.
func (a *app) serves(wanted *app) bool {
	return a.command == wanted.command && a.proxyless == wanted.proxyless && slices.Equal(a.declared, wanted.declared) && !a.exited.Load()
}

func (a *app) describe() string {
	if a.attached != "" {
		return "attached at " + a.attached
	}
	return cmp.Or(a.command.Line, "stand-in")
}

// Dial implements [loopback.App]. It waits for a command that is starting.
func (a *app) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	switch {
	case a.attached != "":
		return a.mesh.options.Outside.DialContext(ctx, "tcp", a.attached)
	case a.command.Line == "":
		return a.mesh.network.Connect(func(conn net.Conn) error {
			go standin.App(a.id).Serve(a.ctx, conn)
			return nil
		})
	}
	if err := a.awaitStart(ctx); err != nil {
		return nil, err
	}
	return dialLocal(ctx, cmp.Or(a.ports[port], a.ports[a.declared[0]]))
}

// dialLocal tries both loopback addresses, since a server on "localhost" may have taken either.
func dialLocal(ctx context.Context, port uint16) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		if conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(netip.IPv6Loopback(), port).String()); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func (a *app) awaitStart(ctx context.Context) error {
	select {
	case <-a.started:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the command of %s: %w", a.id, ctx.Err())
	}
}

// run runs the app's command, if it has one, from when those before it have stopped until it is stopped.
func (i *instance) run(before []*app) {
	a := i.app
	defer close(a.stopped)
	if a.command.Line == "" {
		close(a.started)
		return
	}
	for _, old := range before {
		<-old.stopped
	}
	a.ports = map[uint16]uint16{}
	defer a.mesh.ports.release(a.ports)
	env, err := a.reservePorts()
	if err == nil && a.proxyless {
		var ofGRPC []string
		var undo func()
		if ofGRPC, undo, err = i.supplyGRPC(); err == nil {
			defer undo()
		}
		env = append(env, ofGRPC...)
	}
	var running *process.Process
	if err == nil {
		running, err = a.start(env)
	}
	if err != nil {
		a.exited.Store(true)
		a.mesh.log.say("cannot run %s: %v", a.id, err)
		close(a.started)
		return
	}
	if port := a.ports[a.declared[0]]; a.isService && !a.awaitListening(port, running) && a.ctx.Err() == nil {
		a.mesh.log.say("%s is not listening on port %d, which it was given as $PORT; its requests fail until it does", a.id, port)
	}
	close(a.started)
	<-a.ctx.Done()
	running.Stop()
}

// reservePorts returns the variables that name them.
func (a *app) reservePorts() (env []string, err error) {
	for _, port := range a.declared {
		if a.ports[port], err = a.mesh.ports.reserve(port); err != nil {
			return nil, err
		}
		env = append(env, fmt.Sprintf("PORT_%d=%d", port, a.ports[port]))
	}
	return env, nil
}

func (a *app) start(env []string) (*process.Process, error) {
	env = append(env, "NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1")
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"} {
		env = append(env, name+"="+a.door)
	}
	log, first := a.mesh.log, a.ports[a.declared[0]]
	log.say("running %s with PORT=%d: %s", a.id, first, a.command.Line)
	return process.Start(a.command, append(env, fmt.Sprint("PORT=", first)),
		func(line string) { log.output(string(a.id), line) },
		func(state *os.ProcessState) {
			a.exited.Store(true)
			log.say("the command of %s has ended: %s; saving a file starts it again", a.id, state)
		})
}

func (a *app) awaitListening(port uint16, running *process.Process) bool {
	ctx, cancel := context.WithTimeout(a.ctx, startupWait)
	defer cancel()
	for {
		if conn, err := dialLocal(ctx, port); err == nil {
			conn.Close()
			return true
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-running.Exited():
			return false
		case <-ctx.Done():
			return false
		}
	}
}
