package status

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config/cluster"
	"github.com/clewmesh/clew/internal/printable"
)

// Kubernetes' limits for an Event.
const (
	maxEventWord = 128
	maxEventNote = 1024
	// maxEventPrefix is all of a generateName that the API server uses.
	maxEventPrefix = 57
)

// announce makes an Event of a condition that has changed for the worse. It is not tried again,
// since the condition says the same.
func (w *Writer) announce(ctx context.Context, resource *cluster.Resource, c condition) {
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    resource.Namespace,
			GenerateName: strings.TrimRight(resource.Name[:min(len(resource.Name), maxEventPrefix)], ".-") + "-",
		},
		EventTime:           metav1.NowMicro(),
		ReportingController: "clew/control",
		ReportingInstance:   printable.Cut(w.Replica, maxEventWord),
		Type:                corev1.EventTypeWarning,
		Action:              printable.Cut("Set"+string(c.Type), maxEventWord),
		Reason:              printable.Cut(string(c.Reason), maxEventWord),
		Note:                printable.Cut(c.Message, maxEventNote),
		Regarding: corev1.ObjectReference{
			APIVersion: resource.Type.GroupVersion().String(), Kind: string(resource.Kind),
			Namespace: resource.Namespace, Name: resource.Name, UID: resource.UID,
		},
	}
	_, err := w.Cluster.EventsV1().Events(resource.Namespace).Create(ctx, event, metav1.CreateOptions{})
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		w.Log.Warn("cannot create an Event", "resource", resource.String(), "error", err)
	}
}
