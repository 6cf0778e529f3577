//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/node/plugin"
)

// failuresBeforeReport passes over a repair that fails only because the pod's status lags.
const failuresBeforeReport = 4

var errNotCaptured = errors.New("the pod's traffic is not captured")

// handle answers the plugin.
func (a *agent) handle(ctx context.Context, request plugin.Request, namespace *os.File) error {
	p := a.pods.await(ctx, request.Pod)
	switch {
	case p.capture == "":
		return a.members.handle(ctx, request, p, namespace)
	case request.Verb == plugin.Add:
		_, err := a.capture(p, namespace, byPlugin)
		return err
	case request.Verb == plugin.Check:
		return check(p, namespace)
	}
	return fmt.Errorf("the agent does not know the verb %q", request.Verb)
}

// repair captures the pods that wait for it, until the pods are no longer followed.
func (a *agent) repair(ctx context.Context) {
	held := a.pods.held
	for name, ended := held.Get(); !ended; name, ended = held.Get() {
		p, _ := a.pods.get(name)
		if err := a.repairPod(ctx, p); err == nil {
			held.Forget(name)
		} else if held.AddRateLimited(name); held.NumRequeues(name) == failuresBeforeReport {
			a.announce(ctx, p.Pod, corev1.EventTypeWarning, reasonCaptureFailed, "The pod is held back, since its traffic cannot be captured: "+err.Error())
		}
		held.Done(name)
	}
}

func (a *agent) repairPod(ctx context.Context, p pod) error {
	if p.waiting == "" {
		return nil
	}
	namespace, err := namespaceOf(a.Host.Proc, p.waiting)
	if err != nil {
		return err
	}
	defer namespace.Close()
	changed, err := a.capture(p, namespace, byRepair)
	if changed {
		a.announce(ctx, p.Pod, corev1.EventTypeNormal, reasonRepaired, "The pod started without the CNI plugin, and was held back until its traffic was captured")
	}
	return err
}

// capture puts a pod's rules into its network namespace, and reports whether they were not there yet.
func (a *agent) capture(p pod, namespace *os.File, by trigger) (changed bool, err error) {
	if check(p, namespace) == nil {
		return false, nil
	}
	settings, err := p.settings()
	if err == nil {
		err = a.refuseHost(namespace)
	}
	if err == nil {
		err = capture.Apply(capture.NamespaceOf(namespace), settings)
	}
	a.metrics.count(by, err)
	if name := p.Namespace + "/" + p.Name; err != nil {
		a.Log.Warn("cannot capture a pod's traffic", "pod", name, "by", by, "error", err)
	} else {
		a.Log.Info("captured a pod's traffic", "pod", name, "by", by)
	}
	return err == nil, err
}

// check fails unless a pod's rules are in its network namespace.
func check(p pod, namespace *os.File) error {
	settings, err := p.settings()
	if err != nil {
		return err
	}
	if holds, err := capture.Holds(capture.NamespaceOf(namespace), settings); err != nil || holds {
		return err
	}
	return errNotCaptured
}

// refuseHost keeps the rules out of the node's own network, where they would cut off every pod.
func (a *agent) refuseHost(namespace *os.File) error {
	host, err := os.Stat(filepath.Join(a.Host.Proc, "1/ns/net"))
	if err != nil {
		return fmt.Errorf("looking at the node's network namespace: %w", err)
	}
	if given, err := namespace.Stat(); err != nil || !os.SameFile(host, given) {
		return err
	}
	return errors.New("it is in the node's own network namespace")
}
