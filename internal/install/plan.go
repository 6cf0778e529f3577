package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/suggest"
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

	// live is what exists already of the manifest's objects.
	live map[manifest.Ref]*header
	// serving says that a control plane is injecting pods now.
	serving bool
}

// Plan finds out whether a manifest can be applied, and changes nothing. Its error gives every reason
// against it. takeGateways lets the revision take over gateways from Clew's other revisions.
func (in *Installer) Plan(ctx context.Context, m *manifest.Manifest, takeGateways bool) (*Plan, error) {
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
	return definition.Labels[manifest.ManagerLabel] == manifest.Manager && definition.Labels["release"] != "istio"
}

// dryRun has the API server judge every object, with its validation, admission and the user's rights.
func (in *Installer) dryRun(ctx context.Context, p *Plan) error {
	var errs []error
	for _, object := range p.Objects {
		if p.leaves(object) {
			continue
		}
		fields, err := object.Unstructured()
		if err != nil {
			return err
		}
		// Nothing can be tried in a namespace that is yet to be made, but another will do to validate.
		namespace := object.GetNamespace()
		elsewhere := namespace != "" && p.live[manifest.Ref{Kind: namespaceKind, Name: namespace}] == nil
		if elsewhere {
			fields.SetNamespace(metav1.NamespaceDefault)
		}
		switch err := in.client.apply(ctx, fields, metav1.DryRunAll); {
		case err == nil, elsewhere && apierrors.IsForbidden(err):
		case apierrors.IsNotFound(err) && strings.HasSuffix(fields.GetKind(), "RoleBinding"): // its role is yet to be made
		case !isStatus(err):
			return fmt.Errorf("trying %s: %w", manifest.RefOf(object), err)
		default:
			errs = append(errs, refusal(object, err))
		}
	}
	return errors.Join(errs...)
}

func isStatus(err error) bool {
	_, ok := errors.AsType[*apierrors.StatusError](err)
	return ok
}

// refusal says that the cluster does not take an object, and where its settings are.
func refusal(object manifest.Object, err error) error {
	why := err.Error()
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		var causes []string
		for _, cause := range status.ErrStatus.Details.Causes {
			causes = append(causes, cause.Field+": "+cause.Message)
		}
		why = cmp.Or(strings.Join(causes, "; "), why)
	}
	return about(object, "the cluster refuses %s: %s", manifest.RefOf(object), why)
}

// about returns an error that starts with the position of an object's settings, if it has any.
func about(object manifest.Object, format string, args ...any) error {
	return tree.Note{At: object.Origin, Message: fmt.Sprintf(format, args...)}
}

// checkPriorityClasses finds what no dry run of a Deployment does: that its pods would be refused.
func (in *Installer) checkPriorityClasses(ctx context.Context, p *Plan) error {
	var errs []error
	for _, object := range p.Objects {
		deployment, ok := object.Typed.(*appsv1.Deployment)
		if !ok || deployment.Spec.Template.Spec.PriorityClassName == "" {
			continue
		}
		classes, err := list[header](ctx, in.client, priorityClassKind, "", "")
		if err != nil {
			return err
		}
		var names []string
		for _, class := range classes {
			names = append(names, class.Name)
		}
		if name := deployment.Spec.Template.Spec.PriorityClassName; !slices.Contains(names, name) {
			errs = append(errs, about(object, "%s needs the PriorityClass %q, which the cluster lacks%s", manifest.RefOf(object), name, suggest.Hint(name, names)))
		}
	}
	return errors.Join(errs...)
}
