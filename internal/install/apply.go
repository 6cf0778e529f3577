package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/util/retry"

	"github.com/clewmesh/clew/internal/install/manifest"
)

// Apply carries out a plan. Each stage is ready before the next begins, so the webhook never leads to a
// control plane that is still starting, and nothing is pruned before its successor works.
func (in *Installer) Apply(ctx context.Context, p *Plan) error {
	// An autoscaler that is on its way out would undo the number of replicas that is about to be set.
	if err := in.prune(ctx, p, func(ref manifest.Ref) bool { return ref.Kind == autoscalerKind }); err != nil {
		return err
	}
	for _, stage := range p.stages() {
		if stage == manifest.Nodes && p.EndsAmbient && p.Node != nil {
			if err := in.unmarkCaptured(ctx, p.Installation.Revision); err != nil {
				return err
			}
		}
		objects := slices.DeleteFunc(p.Stage(stage), p.leaves)
		for _, object := range objects {
			if err := in.applyObject(ctx, p, object); err != nil {
				return fmt.Errorf("applying %s: %w", manifest.RefOf(object), err)
			}
		}
		for _, object := range objects {
			if err := in.awaitReady(ctx, manifest.RefOf(object)); err != nil {
				return err
			}
		}
		if stage == manifest.Shared {
			in.reportDefinitions(p)
		}
	}
	return in.prune(ctx, p, func(ref manifest.Ref) bool { return ref.Kind != autoscalerKind })
}

func (p *Plan) stages() []manifest.Stage {
	control := []manifest.Stage{manifest.Injection, manifest.ControlPlane}
	if p.serving {
		// Until the new control plane has shown that the new images can be had, pods go on getting the old.
		slices.Reverse(control)
	}
	return slices.Concat([]manifest.Stage{manifest.Shared, manifest.Foundation, manifest.Nodes}, control, []manifest.Stage{manifest.NodeProxies, manifest.Webhook, manifest.Gateways})
}

func (in *Installer) prune(ctx context.Context, p *Plan, chosen func(manifest.Ref) bool) error {
	for _, ref := range p.Prune {
		if !chosen(ref) {
			continue
		}
		if ref.Kind == daemonSetKind && p.EndsAmbient {
			if err := in.unmarkCaptured(ctx, p.Installation.Revision); err != nil {
				return err
			}
		}
		if err := in.client.remove(ctx, ref); err != nil {
			return err
		}
		// The agent's pods need their rights and the node proxy, which go next, while they clear their nodes.
		if ref.Kind == daemonSetKind {
			if err := in.awaitGone(ctx, ref); err != nil {
				return err
			}
		} else {
			in.progressf("%s: removed", ref)
		}
	}
	return nil
}

func (in *Installer) reportDefinitions(p *Plan) {
	var applied, left int
	for _, object := range p.Stage(manifest.Shared) {
		switch {
		case manifest.RefOf(object).Kind != definitionKind:
		case p.leaves(object):
			left++
		default:
			applied++
		}
	}
	if applied > 0 {
		in.progressf("CRDs: %d applied", applied)
	}
	if left > 0 {
		in.progressf("CRDs: %d are not Clew's, and are used as they are", left)
	}
}

func (in *Installer) applyObject(ctx context.Context, p *Plan, object manifest.Object) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current := object
		if deployment, ok := object.Typed.(*appsv1.Deployment); ok {
			deployment = deployment.DeepCopy()
			if err := in.keepReplicas(ctx, p, deployment); err != nil {
				return err
			}
			current.Typed = deployment
		}
		fields, err := current.Unstructured()
		if err != nil {
			return err
		}
		return in.client.apply(ctx, fields)
	})
}

// keepReplicas leaves the number of replicas to an autoscaler, be it ours or the user's. Leaving the
// field out would not do: where the installer set it last, that resets it to 1.
func (in *Installer) keepReplicas(ctx context.Context, p *Plan, deployment *appsv1.Deployment) error {
	autoscaler, err := in.autoscalerOf(ctx, p, deployment)
	if err != nil || autoscaler == nil {
		return err
	}
	replicas := *cmp.Or(autoscaler.Spec.MinReplicas, new(int32(1)))
	live, err := get[appsv1.Deployment](ctx, in.client, manifest.RefOf(deployment))
	if live != nil && live.Spec.Replicas != nil {
		// The version makes the write fail, and be tried again, if the autoscaler gets in between.
		replicas, deployment.ResourceVersion = max(replicas, *live.Spec.Replicas), live.ResourceVersion
	}
	deployment.Spec.Replicas = &replicas
	return err
}

// autoscalerOf returns the one that a Deployment will have once the plan is carried out, or nil.
func (in *Installer) autoscalerOf(ctx context.Context, p *Plan, deployment *appsv1.Deployment) (*autoscalingv2.HorizontalPodAutoscaler, error) {
	scales := func(autoscaler *autoscalingv2.HorizontalPodAutoscaler) bool {
		target := autoscaler.Spec.ScaleTargetRef
		return autoscaler.Namespace == deployment.Namespace && target.Kind == deploymentKind.Kind && target.Name == deployment.Name
	}
	for _, object := range p.Objects {
		if autoscaler, ok := object.Typed.(*autoscalingv2.HorizontalPodAutoscaler); ok && scales(autoscaler) {
			return autoscaler, nil
		}
	}
	others, err := list[autoscalingv2.HorizontalPodAutoscaler](ctx, in.client, autoscalerKind, deployment.Namespace, "!"+manifest.OwnerLabel)
	if i := slices.IndexFunc(others, scales); i >= 0 {
		return others[i], err
	}
	return nil, err
}

// awaitReady waits for an object of one of the kinds that take time.
func (in *Installer) awaitReady(ctx context.Context, ref manifest.Ref) error {
	switch ref.Kind {
	case definitionKind:
		return in.await(ctx, ref, "", func(ctx context.Context) (state, error) { return in.definitionState(ctx, ref) })
	case deploymentKind:
		return in.await(ctx, ref, "ready", steadily(func(ctx context.Context) (state, error) { return in.rolloutState(ctx, ref) }))
	case daemonSetKind:
		return in.await(ctx, ref, "ready", steadily(func(ctx context.Context) (state, error) { return in.daemonsState(ctx, ref) }))
	case webhookKind, validatorKind:
		return in.await(ctx, ref, "ready", func(ctx context.Context) (state, error) { return in.webhookState(ctx, ref) })
	}
	return nil
}

func (in *Installer) definitionState(ctx context.Context, ref manifest.Ref) (state, error) {
	definition, err := get[apiextensions.CustomResourceDefinition](ctx, in.client, ref)
	if err != nil || definition == nil {
		return vanished, err
	}
	for _, condition := range definition.Status.Conditions {
		switch {
		case condition.Type == apiextensions.Established && condition.Status == apiextensions.ConditionTrue:
			return state{done: true}, nil
		case condition.Type == apiextensions.NamesAccepted && condition.Status == apiextensions.ConditionFalse:
			return state{why: condition.Message, hopeless: true}, nil
		}
	}
	return state{why: "not served yet"}, nil
}

func (in *Installer) webhookState(ctx context.Context, ref manifest.Ref) (state, error) {
	// A validating webhook has no field that a mutating one lacks.
	configuration, err := get[admissionv1.MutatingWebhookConfiguration](ctx, in.client, ref)
	if err != nil || configuration == nil {
		return vanished, err
	}
	untrusted := slices.ContainsFunc(configuration.Webhooks, func(hook admissionv1.MutatingWebhook) bool { return len(hook.ClientConfig.CABundle) == 0 })
	return state{done: !untrusted, why: "the control plane has not filled in its caBundle"}, nil
}
