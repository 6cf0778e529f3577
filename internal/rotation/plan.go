package rotation

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/status"
)

// ErrInUse is for a rotation to the CA that the control plane has already.
var ErrInUse = errors.New("that CA is in use already")

// Plan is what Run would do.
type Plan struct {
	*State
	// Resumed says that the rotation is under way.
	Resumed bool
}

// Plan finds the rotation that is under way, or else prepares one. It changes nothing.
func (r *Rotator) Plan(ctx context.Context) (Plan, error) {
	plan, err := r.resume(ctx)
	if !errors.Is(err, ErrNoCA) {
		return plan, err
	}
	state, err := r.prepare(ctx)
	if err != nil {
		// It may be another run that has unsettled the replicas, by starting just now.
		if plan, again := r.resume(ctx); again == nil {
			return plan, nil
		}
	}
	return Plan{State: state}, err
}

func (r *Rotator) resume(ctx context.Context) (Plan, error) {
	stored, err := ReadSecret(ctx, r.secrets(), kube.RotationSecret)
	if err != nil {
		return Plan{}, err
	}
	if state := stored.Rotation; r.New != nil && r.New.Fingerprint() != state.New.Fingerprint() {
		return Plan{}, fmt.Errorf("a rotation to another CA, %s, is at stage %s; first finish that one, without --from", state.New.Fingerprint(), state.Stage)
	}
	return Plan{stored.Rotation, true}, nil
}

func (r *Rotator) prepare(ctx context.Context) (*State, error) {
	survey, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	if behind := replicasBehind(survey, goal{}); len(behind) > 0 {
		return nil, fmt.Errorf("the control plane is not ready for a rotation: %s", some(behind))
	}
	if err := r.checkAlone(ctx); err != nil {
		return nil, err
	}
	old, err := r.inUse(ctx, survey)
	if err != nil {
		return nil, err
	}
	state := &State{Stage: Trust, Target: kube.PluggedCASecret, Old: old, OldRoots: old.Trusted(), New: r.New}
	plugged, err := ReadSecret(ctx, r.secrets(), kube.PluggedCASecret)
	switch {
	case plugged.Secret == nil && !errors.Is(err, ErrNoCA):
		return nil, err
	case r.New != nil && r.New.Fingerprint() == old.Fingerprint() && old.HasRoots(r.New.RootsPEM()):
		return nil, ErrInUse
	case r.New != nil:
	case plugged.Secret == nil:
		state.Target = kube.OwnCASecret
		if state.New, err = identity.NewCA(); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, fmt.Errorf("%w; mend it, or give a new CA with --from", err)
	case plugged.CA.Fingerprint() == old.Fingerprint():
		return nil, fmt.Errorf("the CA in the Secret %s is your own, so Clew makes no other; give the new one with --from", kube.PluggedCASecret)
	default: // it has been replaced, and the control plane has held back
		state.New = plugged.CA
	}
	if target, _ := ReadSecret(ctx, r.secrets(), state.Target); target.Secret != nil && target.Secret.Immutable != nil && *target.Secret.Immutable {
		return nil, fmt.Errorf("the Secret %s is immutable, and the new CA could not be put there", state.Target)
	}
	return state, r.checkServes(state.New)
}

// checkAlone refuses to start beside a control plane that would go on publishing the old root.
func (r *Rotator) checkAlone(ctx context.Context) error {
	pods, err := r.Cluster.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		LabelSelector: fmt.Sprintf("%s in (istiod,%s)", kube.AppLabel, kube.ControlApp), FieldSelector: kube.UnfinishedPods().String(),
	})
	if err != nil {
		return fmt.Errorf("looking for other control planes: %w", err)
	}
	for _, pod := range pods.Items {
		if pod.Namespace != r.Installation.Namespace || pod.Labels[kube.AppLabel] != kube.ControlApp {
			return fmt.Errorf("the pod %s/%s is of another control plane, which shares the root and would not follow; first remove it", pod.Namespace, pod.Name)
		}
	}
	return nil
}

// inUse finds the key of the CA that every replica signs with.
func (r *Rotator) inUse(ctx context.Context, survey status.Certificates) (*identity.CA, error) {
	first := survey.Replicas[0]
	for _, other := range survey.Replicas {
		if other.CA.Chain[0].Fingerprint != first.CA.Chain[0].Fingerprint {
			return nil, fmt.Errorf("the replicas %s and %s sign with different CAs; see clew ca status", first.Name, other.Name)
		}
	}
	for _, name := range []string{kube.PluggedCASecret, kube.OwnCASecret, kube.LastCASecret} {
		stored, err := ReadSecret(ctx, r.secrets(), name)
		if stored.Secret == nil && !errors.Is(err, ErrNoCA) {
			return nil, err
		}
		if err == nil && stored.CA.Fingerprint() == first.CA.Chain[0].Fingerprint {
			return stored.CA, nil
		}
	}
	return nil, fmt.Errorf("the CA in use, %s, has expired or is in no Secret", first.CA.Chain[0].Fingerprint)
}

// checkServes refuses a CA whose constraints would lock every proxy, and the API server, out of the control plane.
func (r *Rotator) checkServes(ca *identity.CA) error {
	certificate, err := ca.ServerCertificate(r.Installation.Host(), r.Installation.PeerName())
	if err != nil {
		return err
	}
	intermediates := x509.NewCertPool()
	for _, each := range ca.Chain() {
		intermediates.AddCert(each)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: ca.Roots(), Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			return fmt.Errorf("the new CA cannot vouch for the control plane: %w", err)
		}
	}
	return nil
}
