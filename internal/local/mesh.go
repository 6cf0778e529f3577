// Package local is clew up: a whole mesh in one process, with the same compiler, discovery stream,
// CA and proxies as in a cluster. It needs no privileges, and listens only on 127.0.0.1.
package local

import (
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
}

type machineNetwork struct {
	net.Dialer
	net.Resolver
}

// Mesh is a running mesh. Its methods must not be called concurrently.
type Mesh struct {
	options Options
	log     *logger
	network *loopback.Network
	plane   *control.Plane
	agent   *agent.Agent
	ports   portBook

	// ctx ends what runs in the background, and hurries what is draining.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	objects  config.Set
	findings []config.Finding
	pods     map[plan.WorkloadID]*pod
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
	m.ctx, m.stop = context.WithCancel(context.Background())
	err := m.startControlPlane()
	if err == nil {
		_, err = m.Apply(ctx, input)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	m.awaitApps(ctx)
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
	token := rand.Text()
	m.plane, err = control.New(control.Config{
		CA: ca, ServerName: controlPlaneName, Authorize: control.SharedToken(token), CertificateLifetime: m.options.CertificateLifetime,
	})
	if err != nil {
		return err
	}
	if m.network, err = loopback.New(m.options.Outside); err != nil {
		return err
	}
	listener, err := loopback.Listen(0)
	if err != nil {
		return err
	}
	m.running.Go(func() { _ = m.plane.Serve(listener) }) // ends with Stop; the agent reports any other end
	m.agent, err = agent.Start(agent.Config{
		Address: listener.Addr().String(), ServerName: controlPlaneName, Root: ca.Root(), Token: token,
		Report: func(err error) { m.log.say("%v", err) },
	})
	return err
}

// Apply makes the running mesh that of the given files, and loses no request on the way. It reports
// whether traffic is now handled differently.
func (m *Mesh) Apply(ctx context.Context, input files.Result) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	cluster := virtual.New(m.keepLastGood(input.Objects))

	// New pods are reachable before any proxy hears of them, and old ones until none knows them.
	retired, err := m.placePods(cluster)
	defer m.retire(retired)
	if err != nil {
		return false, err
	}
	applied, err := m.plane.Apply(cluster.Objects, slices.Collect(maps.Keys(m.pods)))
	errs := []error{err}
	m.reportFindings(cluster.Objects, slices.Concat(input.Findings, cluster.Findings, applied.Findings))
	for _, p := range m.pods {
		errs = append(errs, p.awaitProxy(ctx))
	}
	errs = append(errs, m.plane.AwaitProxies(ctx))
	m.network.SetCluster(cluster)
	if err := errors.Join(append(errs, m.openGateways(cluster, applied.Plan))...); err != nil {
		return applied.Changed, err
	}
	return applied.Changed, m.startApps(cluster)
}

// placePods starts a pod for each workload that has none, and returns those that are no longer wanted.
func (m *Mesh) placePods(cluster *virtual.Cluster) (retired []*pod, err error) {
	wanted := map[plan.WorkloadID]*config.Workload{}
	for _, w := range cluster.Pods() {
		wanted[plan.NewWorkloadID(w.Namespace, w.Name)] = w
	}
	for id, p := range m.pods {
		if wanted[id] == nil {
			m.agent.Remove(id)
			delete(m.pods, id)
			retired = append(retired, p)
		}
	}
	for id, w := range wanted {
		if m.pods[id] == nil {
			p, err := m.newPod(id)
			if err != nil {
				return retired, fmt.Errorf("starting %s: %w", id, err)
			}
			m.pods[id] = p
		}
		m.pods[id].place(w)
	}
	return retired, nil
}

func (m *Mesh) retire(pods []*pod) {
	for _, p := range pods {
		m.running.Go(p.close)
	}
}

// Close ends everything that the mesh has started.
func (m *Mesh) Close() {
	m.stop()
	m.retire(slices.Collect(maps.Values(m.pods)))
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
	m.log.sync()
}
