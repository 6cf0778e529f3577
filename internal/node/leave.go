//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// leave takes the plugin off the node, unless another agent is to come. Without an agent the plugin does no harm.
func (a *agent) leave(ctx context.Context) error {
	if !a.isUninstalled(ctx) {
		a.Log.Info("stopped; the CNI plugin stays for the next agent")
		return nil
	}
	if a.members.enrolment.wasOn() {
		if err := errors.Join(a.members.enrolment.dropHolds(), a.members.dismissAll(ctx)); err != nil {
			a.Log.Error("some pods stay captured, and are cut off until they are restarted", "error", err)
		}
	}
	err := a.link.Unchain()
	if time.Sleep(restTime); err != nil {
		// The file may have been half written.
		if err := a.link.Unchain(); err != nil {
			return fmt.Errorf("the CNI plugin stays on the node: %w", err)
		}
		time.Sleep(restTime)
	}
	// CRI-O takes a pod's network down with the plugins that it was set up with, and fails without one.
	if _, err := os.Stat(filepath.Join(a.Host.Proc, "1/root/run/crio")); err == nil {
		a.Log.Info("unchained the CNI plugin; its program stays, since CRI-O needs it to stop the pods that run now")
		return nil
	}
	a.Log.Info("unchained the CNI plugin, and removing its program")
	return a.link.RemoveProgram()
}

func (a *agent) isUninstalled(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	set, err := a.Cluster.AppsV1().DaemonSets(a.Self.Namespace).Get(ctx, a.name, metav1.GetOptions{})
	switch {
	case err == nil:
		return set.DeletionTimestamp != nil
	case apierrors.IsUnauthorized(err):
		// A token dies with its account, but also with its pod. One that is deleted by force has a successor.
		own, _ := a.pods.get(types.NamespacedName{Namespace: a.Self.Namespace, Name: a.Self.Name})
		return own.Pod == a.Self
	default:
		// Deleting a whole manifest may take the agent's rights before it has stopped.
		return apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
	}
}
