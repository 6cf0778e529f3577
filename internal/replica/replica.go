// Package replica is clew control: one replica of the control plane, in a cluster. Every replica
// compiles the whole mesh and serves any proxy. One of them, the leader, also writes to the cluster.
package replica

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	livev1 "github.com/clewmesh/clew/api/live/v1"
	replicav1 "github.com/clewmesh/clew/api/replica/v1"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/live/hub"
	"github.com/clewmesh/clew/internal/provision"
	"github.com/clewmesh/clew/internal/signer"
	"github.com/clewmesh/clew/internal/status"
)

const (
	// drainTime is for kube-proxy to stop sending new connections to a pod that is ending.
	drainTime          = 5 * time.Second
	connectionLifetime = 30 * time.Minute
)

// Config is what a replica is started with.
type Config struct {
	Cluster      *kube.Cluster
	Installation kube.Installation
	// Name is that of its pod.
	Name                string
	CertificateLifetime time.Duration
	// Signer says which outside CA signs for workloads, if any does.
	Signer signer.Settings
	// DeployGateways is false where users give Gateways their pods themselves.
	DeployGateways bool
	Log            *slog.Logger
}

type replica struct {
	Config
	plane       *control.Plane
	authority   *authority
	choices     choices
	ledger      *status.Ledger
	orders      *provision.Orders
	pods        *pods
	reviewer    *reviewer
	nodeProxies nodeProxies
	events      *announcer
	peers       *peers
	injector    *injector
	metrics     *metrics
	ready       atomic.Bool
	// keysChanged has the goroutine that compiles take up issuers' keys, so that the ledger hears of all in order.
	keysChanged chan struct{}
}

// Run serves until ctx ends, and for a few seconds more.
func Run(ctx context.Context, cfg Config) error {
	r := &replica{Config: cfg, ledger: status.NewLedger(), orders: provision.NewOrders(), pods: newPods(), injector: newInjector(cfg), metrics: newMetrics()}
	r.reviewer, r.events, r.keysChanged = newReviewer(cfg.Cluster), newAnnouncer(cfg), make(chan struct{}, 1)

	monitoring, err := listen(kube.MonitoringPort)
	if err != nil {
		return err
	}

	// Serving outlasts ctx, by drainTime.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, serving := errgroup.WithContext(serving)
	group.Go(func() error { return r.serveHTTP(serving, monitoring, r.monitoring()) })
	group.Go(func() error {
		defer stop()
		active, cancel := context.WithCancel(ctx)
		defer cancel()
		context.AfterFunc(serving, cancel)
		if err := r.start(active, serving, group); err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		r.ready.Store(true)
		r.Log.Info("ready", "revision", r.Installation.Revision.String())
		r.campaign(active)
		r.ready.Store(false)
		select {
		case <-serving.Done():
		case <-time.After(drainTime):
		}
		return nil
	})
	return group.Wait()
}

// start opens no port before the whole configuration is compiled: a proxy that reconnected to a
// replica with half of it would drop the other half, policies included.
func (r *replica) start(starting, serving context.Context, group *errgroup.Group) error {
	if err := r.makePlane(starting); err != nil {
		return err
	}
	context.AfterFunc(serving, r.plane.Stop)
	r.peers = newPeers(r)
	replicav1.RegisterReplicaServer(r.plane, r.peers)
	livev1.RegisterRelayServer(r.plane, hub.Relay{Feed: r.plane.Hub().Watch, Admit: r.peers.admit})
	r.metrics.watch(r.plane)

	compiled := make(chan struct{})
	group.Go(func() error { return r.follow(serving, compiled) })
	group.Go(func() error { return r.injector.follow(serving) })
	group.Go(func() error {
		r.followCA(serving)
		return nil
	})
	for _, done := range []<-chan struct{}{compiled, r.injector.configured} {
		select {
		case <-done:
		case <-starting.Done():
			return starting.Err()
		}
	}

	discovery, err := listen(kube.DiscoveryPort)
	if err != nil {
		return err
	}
	webhook, err := listen(kube.WebhookPort)
	if err != nil {
		discovery.Close()
		return err
	}
	context.AfterFunc(serving, r.peers.close)
	group.Go(func() error { return r.plane.Serve(discovery) })
	group.Go(func() error {
		r.markCaptures(serving)
		return nil
	})
	group.Go(func() error { return r.serveHTTP(serving, r.secureListener(webhook), r.routes(serving)) })
	return nil
}

func (r *replica) makePlane(ctx context.Context) error {
	stored, err := r.loadCA(ctx)
	if err != nil {
		return err
	}
	logCA(r.Log, stored)
	outside, err := r.signerConfig()
	if err != nil {
		return err
	}
	r.plane, err = control.New(control.Config{
		CA: stored.CA, ServerName: r.Installation.Host(), PeerName: r.Installation.PeerName(), Authorize: r.authorize,
		CertificateLifetime: r.CertificateLifetime, ConnectionLifetime: connectionLifetime, KeysChanged: r.noteKeys, Observer: r.metrics.pushes, Log: r.Log,
	})
	if err != nil {
		return err
	}
	r.authority = &authority{plane: r.plane, outside: outside, log: r.Log, stored: stored}
	r.authority.setMesh(nil) // a mesh may have no settings, and its CA must not stand in for an outside one
	return nil
}

func listen(port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return nil, fmt.Errorf("opening port %d: %w", port, err)
	}
	return listener, nil
}
