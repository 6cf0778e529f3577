package status

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/kube"
)

// announce makes an Event of a condition that has changed for the worse. It is not tried again,
// since the condition says the same.
func (w *Writer) announce(ctx context.Context, resource *cluster.Resource, c condition) {
	err := kube.Announce(ctx, w.Cluster, kube.Event{
		Controller: kube.ControlController, Instance: w.Replica,
		Type: corev1.EventTypeWarning, Action: "Set" + string(c.Type), Reason: string(c.Reason), Message: c.Message,
		About: corev1.ObjectReference{
			APIVersion: resource.Type.GroupVersion().String(), Kind: string(resource.Kind.Written()),
			Namespace: resource.Namespace, Name: resource.Name, UID: resource.UID,
		},
	})
	if err != nil {
		w.Log.Warn("cannot create an Event", "resource", resource.String(), "error", err)
	}
}
