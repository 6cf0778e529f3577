//go:build linux

// Package node is the agent on each node, which sets up capture for pods that have no right to do that
// themselves: as the CNI plugin hands them over, or later, for those that have started without it. In
// ambient mode it also captures labelled pods, running or new, and hands them to the node's proxy.
package node

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/node/chain"
	"github.com/clewmesh/clew/internal/node/plugin"
	"github.com/clewmesh/clew/internal/version"
)

// Config is what an agent is told.
type Config struct {
	Cluster  kubernetes.Interface
	Revision kube.Revision
	// Node is the name of the node, and Self the agent's own pod.
	Node string
	Self plugin.Pod
	// Program is the file that becomes the plugin.
	Program string
	Host    Host
	// Ambient is nil unless that mode is on.
	Ambient *Ambient
	// Monitoring takes probes and scrapes.
	Monitoring net.Listener
	Log        *slog.Logger
}

// Host is where the agent sees its node's folders.
type Host struct {
	Bin, Conf, Proc string
	// Sockets must have the same path on the node.
	Sockets string
}

type agent struct {
	Config
	// name is that of the DaemonSet, and of the plugin.
	name    string
	link    chain.Link
	pods    *pods
	members *members
	metrics *metrics
	// announcing counts the Events that are being made in the background.
	announcing sync.WaitGroup
	// notChained says why new pods do not come to the agent, or points to nil.
	notChained atomic.Pointer[error]
}

// Run serves until ctx ends. If its DaemonSet has been deleted by then, it takes the plugin off the node.
func Run(ctx context.Context, config Config) error {
	config.Log.Info("starting", "node", config.Node, "revision", config.Revision, "version", version.Get().Version)
	a := &agent{Config: config, name: kube.Installation{Revision: config.Revision}.Node(), pods: newPods(config)}
	a.members = newMembers(a)
	a.pods.changed = a.members.queue.Add
	defer a.announcing.Wait()
	a.notChained.Store(new(errStarting))
	a.metrics = newMetrics(func() bool { return *a.notChained.Load() == nil })
	socket := filepath.Join(a.Host.Sockets, a.name+".sock")
	item, err := json.Marshal(plugin.Config{Type: a.name, Socket: socket})
	if err != nil {
		return err
	}
	a.link = chain.Link{Name: a.name, Program: a.Program, Item: item, Versions: plugin.Versions(), BinFolder: a.Host.Bin, ConfFolder: a.Host.Conf}
	listener, err := plugin.Listen(socket)
	if err != nil {
		return fmt.Errorf("listening for the plugin: %w", err)
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return listener.Serve(running, a.handle) })
	group.Go(func() error { return a.monitor(running) })
	group.Go(func() error { a.keepChained(running); return nil })
	group.Go(func() error { a.pods.follow(running); return nil })
	group.Go(func() error { a.repair(running); return nil })
	group.Go(func() error { return a.members.run(running) })
	if err := group.Wait(); err != nil {
		return err
	}
	return a.leave(context.WithoutCancel(ctx))
}
