// Package local is clew up: a whole mesh in one process, with the same compiler, discovery stream,
// CA and proxies as in a cluster. It needs no privileges, and listens only on 127.0.0.1.
package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

const (
	controlPlaneName = "istiod." + config.SystemNamespace + ".svc"
	applyTimeout     = time.Minute
)

// Options say how to run a mesh.
type Options struct {
	// Port is the local port of the ingress gateway's first server, or 0 for any.
	Port uint16
	// Run gives a shell command for a workload, and Attach the "host:port" of a server that is running.
	Run, Attach map[plan.WorkloadID]string
	// Log gets one line for each request, and every message.
	Log io.Writer
	// Outside reaches what is not in the mesh, attached servers too. nil means this machine's network.
	Outside loopback.Outside
	// CertificateLifetime is a day if it is 0.
	CertificateLifetime time.Duration
	// MakeSecrets has a certificate made for each Secret that a Gateway or an Ingress names and the files lack.
	MakeSecrets bool
	// Traffic has sample requests sent among the workloads.
	Traffic bool
}

type machineNetwork struct {
	net.Dialer
	net.Resolver
}

// Mesh is a running mesh. Its methods must not be called concurrently.
type Mesh struct {
	options   Options
	log       *logger
	network   *loopback.Network
	plane     *control.Plane
	agent     *agent.Agent
	ports     portBook
	secrets   madeSecrets
	libraries libraries

	// ctx ends what runs in the background, and hurries what is draining.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	inForce files.Result
	// refused tells of the objects whose last good version is in force.
	refused  error
	findings findingLog
	pods     map[plan.WorkloadID]*pod
	traffic  *traffic
}

// Start runs a mesh, and returns once traffic flows.
func Start(ctx context.Context, input files.Result, options Options) (*Mesh, error) {
	if options.Outside == nil {
		options.Outside = new(machineNetwork)
	}
	if err := checkOptions(virtual.New(input.Objects), options); err != nil {
		return nil, err
	}
	m := &Mesh{options: options, log: newLogger(options.Log), pods: map[plan.WorkloadID]*pod{}}
	m.log.skipsSamples = options.Traffic
	m.ctx, m.stop = context.WithCancel(context.Background())
	err := m.startControlPlane()
	var change rollout
	if err == nil {
		change, err = m.apply(ctx, input)
	}
	if err = cmp.Or(err, m.checkAttached()); err != nil {
		m.Close()
		return nil, err
	}
	m.roll(change)
	for _, p := range m.pods {
		_ = p.instance.Load().app.awaitStart(ctx) // a command that fails to start has said so
	}
	m.startTraffic()
	m.log.sync()
	return m, nil
}

func checkOptions(cluster *virtual.Cluster, options Options) error {
	if len(cluster.Pods()) == 0 {
		return errors.New("the files have no workload to run: no Pod, Deployment or the like, and no Gateway")
	}
	for flag, apps := range map[string]map[plan.WorkloadID]string{"--run": options.Run, "--attach": options.Attach} {
		for _, id := range slices.Sorted(maps.Keys(apps)) {
			switch w, err := cluster.Workload(id); {
			case err != nil:
				return fmt.Errorf("%s: %w", flag, err)
			case w.Spec.Proxy == config.GatewayProxy || w.Kind == config.KindWorkloadEntry:
				return fmt.Errorf("%s: %s has no app to replace: it is a gateway or another machine", flag, id)
			case options.Run[id] != "" && options.Attach[id] != "":
				return fmt.Errorf("%s has both --run and --attach", id)
			}
		}
	}
	return nil
}

func (m *Mesh) startControlPlane() error {
	ca, err := identity.NewCA()
	if err != nil {
		return err
	}
	token, keysChanged := rand.Text(), make(chan struct{}, 1)
	m.plane, err = control.New(control.Config{
		Network: m.options.Outside, CA: ca, ServerName: controlPlaneName, Authorize: control.SharedToken(token), CertificateLifetime: m.options.CertificateLifetime,
		Addresses: &m.libraries,
		KeysChanged: func() {
			select {
			case keysChanged <- struct{}{}:
			default:
			}
		},
	})
	if err != nil {
		return err
	}
	m.running.Go(func() { m.followKeys(keysChanged) })
	if m.network, err = loopback.New(m.options.Outside); err != nil {
		return err
	}
	listener, err := loopback.Listen(0)
	if err != nil {
		return err
	}
	m.running.Go(func() { _ = m.plane.Serve(listener) }) // ends with Stop; the agent reports any other end
	m.agent, err = agent.Start(agent.Config{
		Address: listener.Addr().String(), ServerName: controlPlaneName, Roots: agent.Trust(ca.Root()), Token: agent.FixedToken(token),
		Report: func(err error) { m.log.say("%v", err) },
	})
	return err
}

// Apply makes the running mesh that of the given files, and loses no request on the way. It reports
// whether traffic is now handled differently.
func (m *Mesh) Apply(ctx context.Context, input files.Result) (changed bool, err error) {
	m.traffic.stop()
	change, err := m.apply(ctx, input)
	// After an error, some proxies may route by another version than the samples were made for.
	if m.roll(change); err == nil {
		m.startTraffic()
	}
	return change.planChanged || len(change.added)+len(change.removed) > 0, err
}

// apply does all but start and stop apps, which is left to roll.
func (m *Mesh) apply(ctx context.Context, input files.Result) (rollout, error) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	cluster := virtual.New(m.keepLastGood(input))
	objects, err := m.withMadeSecrets(cluster)
	if err != nil {
		return rollout{}, fmt.Errorf("making a certificate for a gateway: %w", err)
	}

	// New pods are reachable before any proxy hears of them, and old ones until none knows them.
	change, err := m.placePods(cluster)
	if err != nil {
		return change, err
	}
	m.findings.mu.Lock()
	applied, err := m.plane.Apply(objects, slices.Collect(maps.Keys(m.pods)))
	m.findings.objects, m.findings.ofFiles = cluster.Objects, slices.Concat(input.Findings, cluster.Findings)
	m.followReferences(objects)
	m.reportFindings(m.plane.Findings())
	m.findings.mu.Unlock()
	errs := []error{err}
	change.planChanged = applied.Changed
	for _, i := range change.added {
		if i.proxy != nil {
			errs = append(errs, i.proxy.AwaitStart(ctx))
		}
	}
	errs = append(errs, m.plane.AwaitProxies(ctx))
	m.network.SetCluster(cluster)
	errs = append(errs, m.openGateways(cluster, applied.Plan, change.removed))
	return change, errors.Join(errs...)
}

// Close ends everything that the mesh has started.
func (m *Mesh) Close() {
	m.stop()
	for _, p := range m.pods {
		m.running.Go(p.close)
	}
	if m.agent != nil {
		m.agent.Close()
	}
	if m.plane != nil {
		m.plane.Stop()
	}
	m.running.Wait()
	if m.network != nil {
		m.network.Close()
	}
	m.secrets.close()
	m.log.sync()
}

// Follow applies each save of the files until ctx ends. After each, it tells saved why some or all of
// that is not in force, or nil.
func (m *Mesh) Follow(ctx context.Context, inputs *Files, saved func(problem error)) {
	for input, err := range inputs.Saves(ctx) {
		if err != nil {
			m.log.say("%v\nthe last good mesh stays in place", err)
			saved(err)
			continue
		}
		changed, err := m.Apply(ctx, input)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			m.log.say("%v", err)
		case changed:
			m.log.say("applied the saved files")
		default:
			m.log.say("the saved files change nothing for the proxies")
		}
		m.log.sync()
		saved(errors.Join(err, m.refused))
	}
}
