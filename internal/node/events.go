//go:build linux

package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/node/plugin"
)

// The reasons of the agent's Events.
const (
	reasonNotChained    = "NotChained"
	reasonRepaired      = "Repaired"
	reasonCaptureFailed = "CaptureFailed"
	reasonJoined        = "Joined"
	reasonLeft          = "Left"
)

// announce makes an Event on a pod. It is not tried again, since the log says the same.
func (a *agent) announce(ctx context.Context, about plugin.Pod, severity, reason, message string) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err := kube.Announce(ctx, a.Cluster, kube.Event{
		Controller: kube.NodeController, Instance: a.Self.Name, Type: severity, Action: "Capture", Reason: reason, Message: message,
		About: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: about.Namespace, Name: about.Name, UID: about.UID},
	})
	if err != nil {
		a.Log.Warn("cannot create an Event", "reason", reason, "message", message, "error", err)
	}
}
