package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrNotInstalled is for a cluster that lacks the control plane that was looked for.
var ErrNotInstalled = errors.New("found no control plane of Clew's")

// Find returns the installation that is wanted. If that names no revision, it is the default one or,
// failing that, the first by name. A user who may not look is given what was wanted.
func (c *Cluster) Find(ctx context.Context, wanted Installation) (Installation, error) {
	services, err := c.CoreV1().Services(wanted.Namespace).List(ctx, metav1.ListOptions{LabelSelector: AppLabel + "=" + ControlApp})
	if apierrors.IsForbidden(err) {
		return wanted, nil
	} else if err != nil {
		return wanted, fmt.Errorf("looking for the control plane: %w", err)
	}
	switch found := services.Items; {
	case slices.ContainsFunc(found, func(s corev1.Service) bool { return s.Name == wanted.Control() }):
		return wanted, nil
	case wanted.Revision != "":
		return wanted, fmt.Errorf("%w with the revision %s in the namespace %s", ErrNotInstalled, wanted.Revision, wanted.Namespace)
	case len(found) == 0:
		return wanted, fmt.Errorf("%w in the namespace %s", ErrNotInstalled, wanted.Namespace)
	default:
		first := slices.MinFunc(found, func(a, b corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
		return Installation{wanted.Namespace, Revision(first.Labels[RevisionLabel])}, nil
	}
}
