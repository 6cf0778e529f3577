package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"istio.io/api/annotation"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

func nodeProxyRef(installation kube.Installation) manifest.Ref {
	return manifest.Ref{Kind: daemonSetKind, Namespace: installation.Namespace, Name: installation.NodeProxy()}
}

// isNodeAgent reports whether an object is the DaemonSet of a revision's agent, in whichever namespace.
func isNodeAgent(ref manifest.Ref, revision kube.Revision) bool {
	return ref.Kind == daemonSetKind && ref.Name == kube.Installation{Revision: revision}.Node()
}

// checkAmbient refuses to turn on ambient mode where another would capture the same pods: the label
// that asks for it names no revision.
func (in *Installer) checkAmbient(ctx context.Context, p *Plan) error {
	if p.Ambient == nil {
		return nil
	}
	errs := []error{in.checkPrivileged(ctx, p.Installation.Namespace, "the node proxy; label it "+enforcedLevel+"=privileged")}
	if p.live[nodeProxyRef(p.Installation)] != nil {
		return errs[0] // what has come since must not stand in the way of an upgrade
	}
	sets, err := list[appsv1.DaemonSet](ctx, in.client, daemonSetKind, "", "")
	for _, set := range sets {
		switch marks := set.Spec.Template.Labels; {
		case marks[kube.AppLabel] == kube.NodeProxyApp:
			errs = append(errs, fmt.Errorf("ambient mode is on in revision %s, and can be in only one; first run clew upgrade --revision %[1]s --set components.ztunnel.enabled=false", marks[kube.RevisionLabel]))
		case marks[kube.AppLabel] == "ztunnel":
			errs = append(errs, fmt.Errorf("Istio's ztunnel runs as %s/%s, and would serve the same pods; first turn off Istio's ambient mode", set.Namespace, set.Name)) //nolint:staticcheck // a name
		case marks["k8s-app"] == "istio-cni-node":
			errs = append(errs, in.checkIstiosAgent(ctx, set))
		}
	}
	return errors.Join(append(errs, err)...)
}

func (in *Installer) checkIstiosAgent(ctx context.Context, agent *appsv1.DaemonSet) error {
	settings, err := get[corev1.ConfigMap](ctx, in.client, manifest.Ref{Kind: configMapKind, Namespace: agent.Namespace, Name: "istio-cni-config"})
	if settings != nil && settings.Data["AMBIENT_ENABLED"] == "true" {
		return fmt.Errorf("%s/%s runs in ambient mode, and would capture the same pods; first set Istio's values.cni.ambient.enabled=false", agent.Namespace, agent.Name)
	}
	return err
}

// unmarkCaptured takes off the annotations that have other proxies call a pod with mutual TLS. It
// comes before the agent releases them, and after the control plane has lost the right to put them back.
func (in *Installer) unmarkCaptured(ctx context.Context, revision kube.Revision) error {
	var marked []manifest.Ref
	if err := each(ctx, in.client, podKind, "", metav1.ListOptions{}, func(pod *header) {
		if pod.Annotations[kube.CapturedAnnotation] == revision.String() {
			marked = append(marked, manifest.Ref{Kind: podKind, Namespace: pod.Namespace, Name: pod.Name})
		}
	}); err != nil {
		return err
	}
	var removal struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	removal.Metadata.Annotations = map[string]*string{kube.CapturedAnnotation: nil, annotation.AmbientRedirection.Name: nil}
	patch, err := json.Marshal(removal)
	if err != nil {
		return err
	}
	for _, pod := range marked {
		_, err := in.client.resource(podKind, pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("taking the annotation %s off %s: %w", kube.CapturedAnnotation, pod, err)
		}
	}
	if len(marked) > 0 {
		in.progressf("ambient pods: %d taken out of the mesh", len(marked))
	}
	return nil
}

// withdrawAmbient is the start of an uninstall, and returns what is left to remove. The control plane
// must outlive it, to tell the sidecars that stay to call the released pods in plain text.
func (in *Installer) withdrawAmbient(ctx context.Context, r *Removal) (rest []manifest.Ref, err error) {
	proxy := slices.Index(r.Owned, nodeProxyRef(r.Installation))
	if proxy < 0 {
		return r.Owned, nil
	}
	if err := in.forbidMarking(ctx, r.Installation); err != nil {
		return nil, err
	}
	// The agent comes before the node proxy. The second look is for pods that were marked at the last moment.
	for _, refs := range [][]manifest.Ref{r.Owned[:proxy], r.Owned[proxy : proxy+1]} {
		if err := in.unmarkCaptured(ctx, r.Installation.Revision); err != nil {
			return nil, err
		}
		if err := in.removeAll(ctx, refs); err != nil {
			return nil, err
		}
	}
	return r.Owned[proxy+1:], nil
}

// forbidMarking takes away the control plane's right to patch pods. With it, it would mark each again
// for as long as a node proxy runs.
func (in *Installer) forbidMarking(ctx context.Context, installation kube.Installation) error {
	ref := manifest.Ref{Kind: clusterRoleKind, Name: installation.Control()}
	live, err := get[rbacv1.ClusterRole](ctx, in.client, ref)
	if live == nil {
		return err
	}
	role := manifest.Object{Typed: &rbacv1.ClusterRole{
		TypeMeta: live.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: live.Name, Labels: live.Labels},
		Rules: slices.DeleteFunc(live.Rules, func(rule rbacv1.PolicyRule) bool { return reflect.DeepEqual(rule, manifest.MarkingRule()) }),
	}}
	fields, err := role.Unstructured()
	if err == nil {
		err = in.client.apply(ctx, fields)
	}
	if err != nil {
		return fmt.Errorf("applying %s: %w", ref, err)
	}
	return nil
}
