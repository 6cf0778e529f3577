package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/local/process"
	"github.com/clewmesh/clew/internal/local/standin"
	"github.com/clewmesh/clew/internal/virtual"
)

const (
	// runAnnotation names the command that runs a workload under clew up.
	runAnnotation = "clew/run"
	// startupWait is how long the table waits for a command to start listening.
	startupWait = 15 * time.Second
)

// app is what answers as a pod: an attached server, a command, or else a stand-in.
type app struct {
	pod     *pod
	running atomic.Pointer[runningCommand]
}

type runningCommand struct {
	*process.Process
	command process.Command
	// ports gives the local port for each that the pod declares. first is the one in $PORT.
	ports map[uint16]uint16
	first uint16
}

func (a *app) attached() string { return a.pod.mesh.options.Attach[a.pod.id] }

// Dial implements [loopback.App].
func (a *app) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	m := a.pod.mesh
	if address := a.attached(); address != "" {
		return m.options.Outside.DialContext(ctx, "tcp", address)
	}
	if running := a.running.Load(); running != nil {
		return running.dial(ctx, cmp.Or(running.ports[port], running.first))
	}
	return m.network.Connect(func(conn net.Conn) error {
		go standin.App(a.pod.id).Serve(a.pod.ctx, conn)
		return nil
	})
}

// dial tries both loopback addresses, since a server on "localhost" may have taken either.
func (*runningCommand) dial(ctx context.Context, port uint16) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		if conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("::1", strconv.Itoa(int(port)))); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func (a *app) describe() string {
	if running := a.running.Load(); running != nil {
		return fmt.Sprintf("%s (port %d)", running.command.Line, running.first)
	}
	if address := a.attached(); address != "" {
		return "attached at " + address
	}
	return "stand-in"
}

// wanted returns the pod's command, if it has one. That of an annotation runs in its file's folder.
func (a *app) wanted() process.Command {
	w := a.pod.workload
	if line := a.pod.mesh.options.Run[a.pod.id]; line != "" || a.attached() != "" {
		return process.Command{Line: line}
	}
	command := process.Command{Line: cmp.Or(w.Spec.Annotations[runAnnotation], w.Annotations[runAnnotation])}
	if command.Line != "" && w.Source != nil {
		command.Dir = filepath.Dir(w.Source.Position("").File)
	}
	return command
}

// startApps starts each command that is new or has changed.
func (m *Mesh) startApps(cluster *virtual.Cluster) error {
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(m.pods)) {
		a := m.pods[id].app
		command, running := a.wanted(), a.running.Load()
		if running != nil && running.command == command {
			continue
		}
		if a.stopProcess(); command.Line == "" {
			a.running.Store(nil)
		} else if err := a.start(command, cluster); err != nil {
			errs = append(errs, fmt.Errorf("running %s: %w", id, err))
		}
	}
	return errors.Join(errs...)
}

// declaredPorts lists the ports that Services lead to, by their own order, then the containers' other ones.
func (a *app) declaredPorts(cluster *virtual.Cluster) (ports []uint16) {
	targets := cluster.ServicePorts(a.pod.workload)
	add := func(port uint32) {
		if !slices.Contains(ports, uint16(port)) {
			ports = append(ports, uint16(port))
		}
	}
	for _, port := range slices.Sorted(maps.Keys(targets)) {
		add(targets[port])
	}
	for _, port := range a.pod.workload.Spec.Ports {
		add(port.Number)
	}
	return ports
}

func (a *app) start(command process.Command, cluster *virtual.Cluster) (err error) {
	m, id := a.pod.mesh, a.pod.id
	running := &runningCommand{command: command, ports: map[uint16]uint16{}}
	door := "http://" + a.pod.door.Addr().String()
	env := []string{"HTTP_PROXY=" + door, "http_proxy=" + door, "HTTPS_PROXY=" + door, "https_proxy=" + door, "NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1"}
	declared := a.declaredPorts(cluster)
	if len(declared) == 0 {
		declared = []uint16{0}
	}
	for _, port := range declared {
		if running.ports[port], err = m.ports.reserve(port); err != nil {
			return err
		}
		env = append(env, fmt.Sprintf("PORT_%d=%d", port, running.ports[port]))
	}
	running.first = running.ports[declared[0]]
	m.log.say("running %s with PORT=%d: %s", id, running.first, command.Line)
	running.Process, err = process.Start(command, append(env, fmt.Sprint("PORT=", running.first)),
		func(line string) { m.log.output(string(id), line) },
		func(state *os.ProcessState) { m.log.say("the command of %s has ended: %s", id, state) })
	if err == nil {
		a.running.Store(running)
	}
	return err
}

func (a *app) stopProcess() {
	if running := a.running.Load(); running != nil {
		running.Stop()
		a.pod.mesh.ports.release(running.ports)
	}
}

// awaitApps waits until each command that a Service leads to listens, has ended, or has taken too long.
func (m *Mesh) awaitApps(parent context.Context) {
	ctx, cancel := context.WithTimeout(parent, startupWait)
	defer cancel()
	for id, p := range m.pods {
		running := p.app.running.Load()
		if running != nil && len(m.network.Cluster().ServicePorts(p.workload)) > 0 && !running.await(ctx) && parent.Err() == nil {
			m.log.say("%s is not listening on port %d, which it was given as $PORT; its requests fail until it does", id, running.first)
		}
	}
}

func (r *runningCommand) await(ctx context.Context) bool {
	for {
		if conn, err := r.dial(context.WithoutCancel(ctx), r.first); err == nil {
			conn.Close()
			return true
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-r.Exited():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// portBook remembers the local ports given to commands, which may not be listening yet. The zero
// value is ready to use.
type portBook struct {
	given sync.Map
}

// reserve returns the port that the pod declares if that is free here, so that an app which ignores
// $PORT is found too, and any free port otherwise.
func (b *portBook) reserve(declared uint16) (uint16, error) {
	for want := declared; ; want = 0 {
		listener, err := loopback.Listen(want)
		if err != nil && want == 0 {
			return 0, err
		}
		if err == nil {
			port := loopback.Address(listener).Port()
			listener.Close()
			if _, taken := b.given.LoadOrStore(port, true); !taken {
				return port, nil
			}
		}
	}
}

func (b *portBook) release(ports map[uint16]uint16) {
	for _, port := range ports {
		b.given.Delete(port)
	}
}
