package install

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// Plan is an install or an upgrade against which nothing has been found.
type Plan struct {
	*manifest.Manifest
	// Prune is what the revision has and will no longer have.
	Prune []manifest.Ref
	// Dropped are the stored settings that the new ones leave out.
	Dropped []config.Path
	// Before is the image that the control plane has now, or "" if there is none.
	Before string
	// EndsAmbient says that ambient mode is on now, and will be off.
	EndsAmbient bool

	// live is what exists already of the manifest's objects.
	live map[manifest.Ref]*header
	// serving says that a control plane is injecting pods now.
	serving bool
}

// Plan finds out whether a manifest can be applied, and changes nothing. Its error gives every reason
// against it. takeGateways lets the revision take over gateways from Clew's other revisions.
func (in *Installer) Plan(ctx context.Context, m *manifest.Manifest, takeGateways bool) (*Plan, error) {
	if err := in.checkNotHelms(ctx, m.Installation); err != nil {
		return nil, err
	}
	p := &Plan{Manifest: m, live: map[manifest.Ref]*header{}}
	wanted := map[manifest.Ref]bool{}
	for _, object := range m.Objects {
		ref := manifest.RefOf(object)
		live, err := get[header](ctx, in.client, ref)
		if err != nil {
			return nil, err
		}
		p.live[ref], wanted[ref] = live, true
	}
	if err := errors.Join(
		in.checkPlace(ctx, p), p.checkOwners(takeGateways), in.checkWebhooks(ctx, p), in.checkGatewayLabels(ctx, p), in.checkPriorityClasses(ctx, p),
		in.checkNodeAgent(ctx, p), in.checkAmbient(ctx, p),
	); err != nil {
		return nil, err
	}
	if err := in.dryRun(ctx, p); err != nil {
		return nil, err
	}
	owned, err := in.owned(ctx, m.Installation.Revision)
	if err != nil {
		return nil, err
	}
	p.Prune = slices.DeleteFunc(owned, func(ref manifest.Ref) bool { return wanted[ref] })
	if p.EndsAmbient = slices.Contains(p.Prune, nodeProxyRef(m.Installation)); p.EndsAmbient {
		in.Warn("ambient pods will leave the mesh: they keep running, in plain text and under no policy")
	}
	if slices.ContainsFunc(p.Prune, func(ref manifest.Ref) bool { return isNodeAgent(ref, m.Installation.Revision) }) {
		in.Warn("pods with sidecars that the node agent has captured keep running, but cannot start again after their node has; restart them once this is done")
	}
	// Settings that are absent or unreadable are being replaced in any case.
	if stored, err := in.StoredChoices(ctx, m.Installation); err == nil {
		p.Dropped = m.Choices.Dropped(stored)
	}
	control, err := get[appsv1.Deployment](ctx, in.client, controlRef(m.Installation))
	if control != nil {
		p.Before, p.serving = control.Spec.Template.Spec.Containers[0].Image, control.Status.AvailableReplicas > 0
	}
	return p, err
}

func controlRef(installation kube.Installation) manifest.Ref {
	return manifest.Ref{Kind: deploymentKind, Namespace: installation.Namespace, Name: installation.Control()}
}

// leaves reports whether an object is used as it is: a namespace that exists, or someone else's CRD.
func (p *Plan) leaves(object manifest.Object) bool {
	ref := manifest.RefOf(object)
	live := p.live[ref]
	return live != nil && (ref.Kind == namespaceKind || ref.Kind == definitionKind && !isOurDefinition(live))
}

// isOurDefinition reports whether Clew made a CRD, and no other installer has written its own over it since.
func isOurDefinition(definition *header) bool {
	return definition.Labels[kube.ManagerLabel] == kube.Manager && definition.Labels["release"] != "istio"
}
