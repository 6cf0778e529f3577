//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/clewmesh/clew/internal/ambient/handover"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/node/plugin"
)

// startPatience is how long a new pod waits for the proxy to have its plan. If it starts before that, its first
// connections wait instead.
const startPatience = time.Second

// run keeps pods in ambient mode until ctx ends. With that off, it only takes out those that are still in.
func (ms *members) run(ctx context.Context) error {
	defer ms.queue.ShutDown()
	if ms.Ambient == nil {
		if ms.enrolment.wasOn() && cache.WaitForCacheSync(ctx.Done(), ms.pods.informer.HasSynced) {
			return ms.dismissAll(ctx)
		}
		return nil
	}
	listener, err := plugin.Listen(filepath.Join(ms.Host.Sockets, filepath.Base(kube.Installation{Revision: ms.Revision}.NodeProxySocket())))
	if err != nil {
		return fmt.Errorf("listening for the node proxy: %w", err)
	}
	var running sync.WaitGroup
	defer ms.letGo()
	defer running.Wait()
	defer ms.queue.ShutDown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, informer := range ms.enrolment.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), ms.knowsAll) {
			running.Go(func() { ms.settleAll(ctx) })
			running.Go(func() { ms.keepProbes(ctx) })
			ms.enrolment.keepHolds(ctx, func(err error) {
				ms.Log.Warn("cannot tell the plugin which pods must wait for the agent", "error", err)
			})
		}
	})
	return listener.Accept(ctx, func(conn *net.UnixConn) { ms.attend(ctx, handover.Conn{UnixConn: conn}) })
}

func (ms *members) knowsAll() bool {
	return ms.pods.informer.HasSynced() && !slices.ContainsFunc(ms.enrolment.informers, func(i cache.Controller) bool { return !i.HasSynced() })
}

// letGo closes what the agent has of every pod, and leaves them as they are.
func (ms *members) letGo() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range ms.all {
		m.Close()
	}
	clear(ms.all)
}

// dismissAll takes capture out of every pod and of the node, for when no proxy is to come.
func (ms *members) dismissAll(ctx context.Context) error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.closing, ms.unseen = true, map[types.NamespacedName]bool{}
	var errs []error
	for _, name := range ms.pods.names("") {
		p, _ := ms.pods.get(name)
		ms.unseen[name] = true
		errs = append(errs, ms.settle(ctx, name, p))
		delete(ms.unseen, name)
	}
	if err := errors.Join(append(errs, ms.passProbes())...); err != nil {
		return fmt.Errorf("taking pods out of ambient mode: %w", err)
	}
	return ms.enrolment.dropHolds()
}

// handle answers the plugin for a pod that has no sidecar. p is the zero value if that is not known.
func (ms *members) handle(ctx context.Context, request plugin.Request, p pod, namespace *os.File) error {
	if ms.Ambient == nil || p.ownProxy {
		return nil
	}
	hold := func(err error) error {
		if request.Verb == plugin.Add && ms.enrolment.mayHold(request.Pod.Namespace) {
			return plugin.HoldError{Err: err}
		}
		return nil
	}
	if p.Name == "" || !ms.enrolment.await(ctx, p) || !ms.hasStarted() {
		return hold(errors.New("the node agent cannot tell yet whether the pod is in ambient mode"))
	}
	if wanted, obstacle := ms.enrolment.wants(p); !wanted || obstacle != nil {
		return nil //nolint:nilerr // it starts outside the mesh, and settle tells why
	}
	if request.Verb != plugin.Add {
		return ms.check(p, namespace)
	}
	served, err := ms.start(ctx, p, namespace)
	if err != nil {
		return hold(fmt.Errorf("the pod is in ambient mode, and its traffic cannot be captured: %w", err))
	}
	select {
	case <-served:
	case <-time.After(startPatience):
	}
	return nil
}

func (ms *members) hasStarted() bool {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.unseen != nil
}

// start captures a pod whose containers are about to run, and returns its member's served.
func (ms *members) start(ctx context.Context, p pod, lent *os.File) (served <-chan struct{}, _ error) {
	own, err := unix.FcntlInt(lent.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	defer ms.queue.Add(p.name()) // it may be gone already, or still lack its listeners
	m, err := ms.enter(p.name(), p.UID, handover.Sockets{Namespace: os.NewFile(uintptr(own), lent.Name())})
	if err == nil {
		err = ms.admit(ctx, m, p, byPlugin)
	}
	if err != nil {
		ms.metrics.count(byPlugin, err)
		return nil, err
	}
	return m.served, nil
}

// check fails only for a pod that has lost its rules. A runtime may end a pod for it, and one that is joining has none yet.
func (ms *members) check(p pod, namespace *os.File) error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if isMember, err := capture.IsMember(capture.NamespaceOf(namespace)); err != nil || isMember || !ms.all[p.name()].isCaptured() {
		return err
	}
	return errNotCaptured
}
