package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"istio.io/api/label"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// This file keeps an installation from harming Istio, another revision, or anything else that is there.

const useARevision = "install beside it under a revision of its own, such as --revision clew"

// checkNotHelms refuses to change a revision behind the back of Helm, whose next upgrade would undo that.
func (in *Installer) checkNotHelms(ctx context.Context, installation kube.Installation) error {
	binding, err := get[header](ctx, in.client, manifest.Ref{Kind: bindingKind, Name: installation.Control()})
	if binding == nil || binding.Labels[kube.ManagerLabel] != "Helm" {
		return err
	}
	return fmt.Errorf("revision %s was installed by Clew's Helm chart; change it with helm upgrade, or remove it with helm uninstall", installation.Revision)
}

// checkOwners refuses to write over what is not this revision's. It has one line for the control plane
// and one for each gateway, since one remedy serves all their objects.
func (p *Plan) checkOwners(takeGateways bool) error {
	var errs []error
	reported := map[string]bool{}
	// The Deployment is the object that users know a gateway by.
	objects := slices.Clone(p.Objects)
	slices.SortStableFunc(objects, func(a, b manifest.Object) int { return cmp.Compare(rank(a), rank(b)) })
	for _, object := range objects {
		ref := manifest.RefOf(object)
		live, gateway := p.live[ref], object.GetLabels()[manifest.GatewayLabel]
		if live == nil || reported[ref.Namespace+"/"+gateway] {
			continue
		}
		switch revision := live.Labels[manifest.OwnerLabel]; {
		case live.DeletionTimestamp != nil:
			errs = append(errs, fmt.Errorf("%s is being deleted; try again when it is gone", ref))
		case object.Stage == manifest.Shared, revision == p.Installation.Revision.String(), gateway != "" && revision != "" && takeGateways:
			continue
		case gateway == "":
			errs = append(errs, fmt.Errorf("%s belongs to %s; %s", ref, owner(live), useARevision))
		case revision != "":
			errs = append(errs, about(object, "name", "%s belongs to %s; move it to this one with --take-gateways, or leave it out with --set profile=minimal", ref, owner(live)))
		default:
			errs = append(errs, about(object, "name", "%s belongs to %s; give Clew's gateway another name and label, or leave it out with --set profile=minimal", ref, owner(live)))
		}
		reported[ref.Namespace+"/"+gateway] = true
	}
	return errors.Join(errs...)
}

func rank(object manifest.Object) int {
	if manifest.RefOf(object).Kind == deploymentKind {
		return 0
	}
	return 1
}

// owner says whose an object is.
func owner(object metav1.Object) string {
	switch marks := object.GetLabels(); {
	case marks[manifest.OwnerLabel] != "":
		return "Clew's revision " + marks[manifest.OwnerLabel]
	case isIstios(object):
		return "Istio"
	case marks[kube.ManagerLabel] != "":
		return marks[kube.ManagerLabel]
	}
	return "someone else"
}

// isIstios knows the work of istioctl and of Istio's charts.
func isIstios(object metav1.Object) bool {
	marks := object.GetLabels()
	return marks["operator.istio.io/component"] != "" || marks["app.kubernetes.io/part-of"] == "istio" || marks["release"] == "istio"
}

// istiods returns Istio's control planes.
func (in *Installer) istiods(ctx context.Context) ([]*header, error) {
	return list[header](ctx, in.client, deploymentKind, "", kube.AppLabel+"=istiod")
}

// checkPlace refuses a namespace in which the control plane would make a second root of trust. Every
// control plane writes its root into the same ConfigMaps, and the others' pods would then trust nobody.
func (in *Installer) checkPlace(ctx context.Context, p *Plan) error {
	here := p.Installation.Namespace
	installations, err := in.installations(ctx)
	if err != nil {
		return err
	}
	if own, ok := installations[p.Installation.Revision]; ok {
		if own.Namespace != here {
			return fmt.Errorf("revision %s is installed in %s, and cannot move to %s; use --set values.global.istioNamespace=%[2]s", own.Revision, own.Namespace, here)
		}
		return nil
	}
	others := map[string]string{}
	for _, other := range installations {
		others[other.Namespace] = "Clew's revision " + other.Revision.String()
	}
	istiods, err := in.istiods(ctx)
	for _, istiod := range istiods {
		others[istiod.Namespace] = "Istio"
	}
	if err != nil || len(others) == 0 || others[here] != "" {
		return err
	}
	if plugged, err := get[header](ctx, in.client, manifest.Ref{Kind: secretKind, Namespace: here, Name: kube.PluggedCASecret}); err != nil || plugged != nil {
		return err
	}
	there := slices.Min(slices.Collect(maps.Keys(others)))
	return fmt.Errorf("%s runs in %s, and a control plane in %s would replace its root in every %s; share its CA with --set values.global.istioNamespace=%[2]s, or put a Secret %[5]s of the same root into %[3]s",
		others[there], there, here, bootstrap.RootsConfigMap, kube.PluggedCASecret)
}

// checkWebhooks refuses to inject pods that another injector takes.
func (in *Installer) checkWebhooks(ctx context.Context, p *Plan) error {
	ours := p.Stage(manifest.Webhook)[0].Typed.(*admissionv1.MutatingWebhookConfiguration)
	all, err := list[admissionv1.MutatingWebhookConfiguration](ctx, in.client, webhookKind, "", "")
	errs := []error{err}
	for _, other := range all {
		injectors := slices.DeleteFunc(other.Webhooks, func(hook admissionv1.MutatingWebhook) bool {
			return other.Name == ours.Name || other.Labels[manifest.OwnerLabel] == "" && !strings.HasSuffix(hook.Name, "sidecar-injector.istio.io")
		})
		if pods, overlap := sharedPods(ours.Webhooks, injectors, p.Installation.Revision); overlap {
			errs = append(errs, fmt.Errorf("%s %s already injects %s; %s", webhookKind.Kind, other.Name, pods, useARevision))
		}
	}
	return errors.Join(errs...)
}

// sharedPods tries each way in which a pod can ask a revision for a sidecar, and describes the first
// that both injectors answer.
func sharedPods(ours, theirs []admissionv1.MutatingWebhook, revision kube.Revision) (string, bool) {
	byRevision := labels.Set{kube.RevisionLabel: revision.String()}
	for _, try := range []struct{ namespace, pod labels.Set }{
		{namespace: labels.Set{config.InjectionLabel: "enabled"}},
		{namespace: byRevision},
		{pod: labels.Set{label.SidecarInject.Name: "true"}},
		{pod: byRevision},
		{},
	} {
		takes := func(hook admissionv1.MutatingWebhook) bool {
			return selects(hook.NamespaceSelector, try.namespace) && selects(hook.ObjectSelector, try.pod)
		}
		switch {
		case !slices.ContainsFunc(ours, takes) || !slices.ContainsFunc(theirs, takes):
		case try.namespace != nil:
			return "the pods of namespaces labelled " + try.namespace.String(), true
		case try.pod != nil:
			return "pods labelled " + try.pod.String(), true
		default:
			return "the pods of every namespace", true
		}
	}
	return "", false
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}

// checkGatewayLabels refuses a gateway that would be sent a share of the traffic of one of Istio's.
func (in *Installer) checkGatewayLabels(ctx context.Context, p *Plan) error {
	var errs []error
	for _, object := range p.Stage(manifest.Gateways) {
		gateway, ok := object.Typed.(*appsv1.Deployment)
		if !ok {
			continue
		}
		services, err := list[corev1.Service](ctx, in.client, serviceKind, gateway.Namespace, "")
		if err != nil {
			return err
		}
		for _, service := range services {
			selector := service.Spec.Selector
			if isIstios(service) && service.Name != gateway.Name && len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(gateway.Spec.Template.Labels)) {
				errs = append(errs, about(object, "name", "Istio's Service %s/%s would send traffic to the gateway %s; give that a label of its own, such as istio: %[3]s",
					service.Namespace, service.Name, gateway.Name))
			}
		}
	}
	return errors.Join(errs...)
}
