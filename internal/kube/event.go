package kube

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/clewmesh/clew/internal/printable"
)

// Kubernetes' limits for an Event.
const (
	maxEventWord = 128
	maxEventNote = 1024
	// maxEventPrefix is all of a generateName that the API server uses.
	maxEventPrefix = 57
)

// The control plane and the node agent, as their Events name them.
const (
	ControlController = "clew/control"
	NodeController    = "clew/node"
)

// Event is something that has happened to an object. Texts that are too long are cut.
type Event struct {
	About corev1.ObjectReference
	// Controller is the part of Clew that tells of it, and Instance that part's pod.
	Controller, Instance string
	// Type is [corev1.EventTypeNormal] or [corev1.EventTypeWarning].
	Type                    string
	Action, Reason, Message string
}

// Announce creates an Event. One in a namespace that is being deleted is dropped.
func Announce(ctx context.Context, cluster kubernetes.Interface, e Event) error {
	_, err := cluster.EventsV1().Events(e.About.Namespace).Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    e.About.Namespace,
			GenerateName: strings.TrimRight(e.About.Name[:min(len(e.About.Name), maxEventPrefix)], ".-") + "-",
		},
		EventTime:           metav1.NowMicro(),
		ReportingController: e.Controller,
		ReportingInstance:   printable.Cut(e.Instance, maxEventWord),
		Type:                e.Type,
		Action:              printable.Cut(e.Action, maxEventWord),
		Reason:              printable.Cut(e.Reason, maxEventWord),
		Note:                printable.Cut(e.Message, maxEventNote),
		Regarding:           e.About,
	}, metav1.CreateOptions{})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
