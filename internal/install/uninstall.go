package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// Removal is an uninstall that has been planned.
type Removal struct {
	Installation kube.Installation
	// Owned is what the revision owns, in the order of removal.
	Owned []manifest.Ref
	// Purged is what goes only with a purge: the CA, the CRDs with every resource of their kinds, and
	// the GatewayClasses and namespaces that Clew made.
	Purged []manifest.Ref
	// Spared are the namespaces that a purge leaves although Clew made them, since others' pods run there.
	Spared []string
	// Sidecars are users' pods that the revision serves, as namespace/name.
	Sidecars []string
	// AmbientPods counts those that leave the mesh without a restart.
	AmbientPods int
	// Neighbour is a control plane that stays, and needs the CA, the CRDs and the roots; or "".
	Neighbour string

	// Roots are the ConfigMaps with the root certificate that no pod will mount.
	Roots []manifest.Ref
}

// IsEmpty reports whether there is nothing to remove.
func (r *Removal) IsEmpty() bool { return len(r.Owned)+len(r.Purged)+len(r.Roots) == 0 }

// PlanRemoval finds what uninstalling a revision would remove, and changes nothing. The namespace of
// target counts only if the revision is gone already, and has left its CA behind.
func (in *Installer) PlanRemoval(ctx context.Context, target kube.Installation, purge bool) (*Removal, error) {
	target.Revision = cmp.Or(target.Revision, kube.DefaultRevision)
	if err := in.checkNotHelms(ctx, target); err != nil {
		return nil, err
	}
	installations, err := in.installations(ctx)
	if err != nil {
		return nil, err
	}
	r := &Removal{Installation: cmp.Or(installations[target.Revision], target)}
	if r.Owned, err = in.owned(ctx, target.Revision); err != nil {
		return nil, err
	}
	delete(installations, target.Revision)
	switch others := slices.Sorted(maps.Keys(installations)); {
	case len(others) > 0 && len(r.Owned) == 0:
		return nil, fmt.Errorf("revision %s is not installed; with --revision, name one of: %s", target.Revision, join(others))
	case len(others) > 0 && purge:
		return nil, fmt.Errorf("--purge removes the CA and the CRDs, which other revisions need; first uninstall: %s", join(others))
	case len(others) > 0:
		r.Neighbour = "Clew's revision " + others[0].String()
	}
	if istiods, err := in.istiods(ctx); err != nil {
		return nil, err
	} else if len(istiods) > 0 {
		r.Neighbour = "Istio"
	}
	shared, err := in.shared(ctx)
	if err != nil || len(r.Owned)+len(shared) == 0 {
		return r, err // with no trace of Clew, the CA and the roots are someone else's
	}
	pods, err := in.takeCensus(ctx, r)
	if r.Sidecars, r.AmbientPods = pods.sidecars, pods.ambient; err != nil || r.Neighbour != "" {
		return r, err
	}
	if purge {
		if r.Purged, err = in.authority(ctx, r.Installation.Namespace); err != nil {
			return nil, err
		}
		for _, ref := range shared {
			if ref.Kind == namespaceKind && pods.inhabited[ref.Name] {
				r.Spared = append(r.Spared, ref.Name)
			} else {
				r.Purged = append(r.Purged, ref)
			}
		}
	}
	named := metav1.ListOptions{FieldSelector: "metadata.name=" + bootstrap.RootsConfigMap}
	return r, each(ctx, in.client, configMapKind, "", named, func(roots *header) {
		if !pods.needRoots[roots.Namespace] {
			r.Roots = append(r.Roots, manifest.Ref{Kind: configMapKind, Namespace: roots.Namespace, Name: roots.Name})
		}
	})
}

// shared returns the CRDs, the GatewayClasses and the namespaces that Clew made.
func (in *Installer) shared(ctx context.Context) (refs []manifest.Ref, err error) {
	ours := metav1.ListOptions{LabelSelector: kube.ManagerLabel + "=" + kube.Manager}
	if err := each(ctx, in.client, definitionKind, "", ours, func(definition *header) {
		if isOurDefinition(definition) {
			refs = append(refs, manifest.Ref{Kind: definitionKind, Name: definition.Name})
		}
	}); err != nil {
		return nil, err
	}
	if err := each(ctx, in.client, gatewayClassKind, "", ours, func(class *header) {
		refs = append(refs, manifest.Ref{Kind: gatewayClassKind, Name: class.Name})
	}); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	err = each(ctx, in.client, namespaceKind, "", ours, func(namespace *header) {
		refs = append(refs, manifest.Ref{Kind: namespaceKind, Name: namespace.Name})
	})
	return refs, err
}

// authority returns the Secrets of the CA that exist.
func (in *Installer) authority(ctx context.Context, namespace string) (refs []manifest.Ref, err error) {
	for _, name := range kube.CASecrets() {
		ref := manifest.Ref{Kind: secretKind, Namespace: namespace, Name: name}
		if secret, err := get[header](ctx, in.client, ref); err != nil {
			return nil, err
		} else if secret != nil {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// Remove carries out a removal. The webhook goes first, so that no pod is refused for want of the
// control plane.
func (in *Installer) Remove(ctx context.Context, r *Removal) error {
	owned, err := in.withdrawAmbient(ctx, r)
	if err != nil {
		return err
	}
	// What the control plane writes can go only once it has stopped, or it would be written again.
	stopped := 0
	for i, ref := range owned {
		if slices.Index(ownedKinds, ref.Kind) <= slices.Index(ownedKinds, deploymentKind) {
			stopped = i + 1
		}
	}
	if err := in.removeAll(ctx, owned[:stopped]); err != nil {
		return err
	}
	// Pods may have been injected since the plan was made.
	pods, err := in.takeCensus(ctx, r)
	if err != nil {
		return err
	}
	if r.Sidecars = pods.sidecars; pods.ambient > 0 {
		if err := in.unmarkCaptured(ctx, r.Installation.Revision); err != nil {
			return err
		}
	}
	roots := slices.DeleteFunc(slices.Clone(r.Roots), func(ref manifest.Ref) bool { return pods.needRoots[ref.Namespace] })
	lease := manifest.Ref{Kind: leaseKind, Namespace: r.Installation.Namespace, Name: r.Installation.Control()}
	for _, ref := range append(roots, lease) {
		if err := in.client.remove(ctx, ref); err != nil {
			return err
		}
	}
	if len(roots) > 0 {
		in.progressf("ConfigMap %s: removed wherever no pod mounts it", bootstrap.RootsConfigMap)
	}
	if err := in.removeAll(ctx, owned[stopped:]); err != nil {
		return err
	}
	return in.removeAll(ctx, r.Purged)
}

// removeAll deletes objects in order, and waits until they are gone.
func (in *Installer) removeAll(ctx context.Context, refs []manifest.Ref) error {
	for _, ref := range refs {
		if err := in.client.remove(ctx, ref); err != nil {
			return err
		}
	}
	for _, ref := range refs {
		if err := in.awaitGone(ctx, ref); err != nil {
			return err
		}
	}
	return nil
}

func (in *Installer) awaitGone(ctx context.Context, ref manifest.Ref) error {
	return in.await(ctx, ref, "removed", func(ctx context.Context) (state, error) {
		if ref.Kind == daemonSetKind {
			return in.daemonsGone(ctx, ref)
		}
		object, err := get[header](ctx, in.client, ref)
		switch {
		case object == nil:
			return state{done: true}, err
		case ref.Kind == deploymentKind:
			return state{why: "its pods are stopping"}, nil
		case len(object.Finalizers) > 0:
			return state{why: "held by " + join(object.Finalizers)}, nil
		}
		return state{why: "what it holds is being deleted"}, nil
	})
}
