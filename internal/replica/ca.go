package replica

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
)

// renewalInterval is how often the user's CA is read again.
const renewalInterval = time.Minute

// ownCAType is the type that Istio gives to the same Secret.
const ownCAType corev1.SecretType = "istio.io/ca-root"

// loadCA returns the user's CA if there is one, and otherwise the cluster's own, which the first
// replica makes. One that cannot be used is an error: another in its place would split the mesh.
func (r *replica) loadCA(ctx context.Context) (*identity.CA, error) {
	secrets := r.Cluster.CoreV1().Secrets(r.Installation.Namespace)
	name := kube.PluggedCASecret
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		name = kube.OwnCASecret
		secret, err = secrets.Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		if secret, err = newCASecret(); err == nil {
			secret, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		}
	}
	if apierrors.IsAlreadyExists(err) { // another replica was quicker
		secret, err = secrets.Get(ctx, name, metav1.GetOptions{})
	}
	var ca *identity.CA
	if err == nil {
		ca, err = identity.Load(secret.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("the CA in the Secret %s/%s cannot be used: %w", r.Installation.Namespace, name, err)
	}
	r.Log.Info("using a CA", "secret", name, "root", ca.Root().Subject.String(), "expiry", ca.Expiry())
	return ca, nil
}

// followCA takes up a renewed intermediate, as cert-manager writes one, until ctx ends.
func (r *replica) followCA(ctx context.Context) error {
	for last := identity.Stored(nil); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(renewalInterval):
		}
		secret, err := r.Cluster.CoreV1().Secrets(r.Installation.Namespace).Get(ctx, kube.PluggedCASecret, metav1.GetOptions{})
		if err != nil || maps.EqualFunc(last, identity.Stored(secret.Data), bytes.Equal) {
			continue
		}
		last = secret.Data
		ca, err := identity.Load(last)
		if err == nil {
			err = r.plane.SetCA(ca)
		}
		if err != nil {
			r.Log.Error("a CA cannot be taken up, so the one in use stays", "secret", secret.Name, "error", err)
		}
	}
}

func newCASecret() (*corev1.Secret, error) {
	ca, err := identity.NewCA()
	if err != nil {
		return nil, err
	}
	data, err := ca.Store()
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: kube.OwnCASecret}, Type: ownCAType, Data: data}, err
}
