package install

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// enforcedLevel is the label of a namespace that says which pods PodSecurity lets in.
const enforcedLevel = "pod-security.kubernetes.io/enforce"

// checkNodeAgent finds what no dry run of its DaemonSet does.
func (in *Installer) checkNodeAgent(ctx context.Context, p *Plan) error {
	if p.Node == nil {
		return nil
	}
	// Two agents of one name would each take the other's plugin off the nodes.
	running, err := list[header](ctx, in.client, daemonSetKind, "", manifest.OwnerLabel+"="+p.Installation.Revision.String())
	if err != nil {
		return err
	}
	for _, set := range running {
		if set.Name == p.Installation.Node() && set.Namespace != p.Node.Namespace {
			return fmt.Errorf("the node agent runs in %s, and cannot move to %s; keep it with --set components.cni.namespace=%[1]s, or first turn it off", set.Namespace, p.Node.Namespace)
		}
	}
	return in.checkPrivileged(ctx, p.Node.Namespace, "the node agent; put that elsewhere, as with --set components.cni.namespace=kube-system")
}

// checkPrivileged refuses a namespace that lets in no pod with capabilities. whomAndRemedy ends the error.
func (in *Installer) checkPrivileged(ctx context.Context, name, whomAndRemedy string) error {
	namespace, err := get[header](ctx, in.client, manifest.Ref{Kind: namespaceKind, Name: name})
	if err != nil || namespace == nil {
		return err
	}
	if level := namespace.Labels[enforcedLevel]; level != "" && level != "privileged" {
		return fmt.Errorf("the namespace %s enforces PodSecurity's %s, which refuses %s", name, level, whomAndRemedy)
	}
	return nil
}

// daemonsState is done when every node that is up has a new pod that is ready, and otherwise looks for the cause.
func (in *Installer) daemonsState(ctx context.Context, ref manifest.Ref) (state, error) {
	set, err := get[appsv1.DaemonSet](ctx, in.client, ref)
	if err != nil || set == nil {
		return vanished, err
	}
	status, want := set.Status, set.Status.DesiredNumberScheduled
	switch {
	case status.ObservedGeneration < set.Generation:
		return state{why: "Kubernetes has not seen the change yet"}, nil
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && status.UpdatedNumberScheduled < status.CurrentNumberScheduled:
		in.Warn(ref.String() + ": its strategy is OnDelete, so each pod is replaced only when you delete it")
		return state{done: true}, nil
	case status.UpdatedNumberScheduled >= want && status.NumberAvailable >= want:
		return state{done: true}, nil
	}
	count := fmt.Sprintf("%d of %d nodes have a new pod, and %d a ready one", status.UpdatedNumberScheduled, want, status.NumberAvailable)
	pods, err := list[corev1.Pod](ctx, in.client, podKind, ref.Namespace, metav1.FormatLabelSelector(set.Spec.Selector))
	if err != nil {
		return state{}, err
	}
	if len(pods) == 0 {
		refusal, err := in.lastWarning(ctx, set)
		return state{why: count + "; " + refusal.Message, hopeless: refusal.Message != ""}, err
	}
	var down []string
	for _, pod := range slices.DeleteFunc(pods, kube.IsReady) {
		if up, err := in.isUp(ctx, pod); err != nil {
			return state{}, err
		} else if !up {
			down = append(down, pod.Name)
			continue
		}
		trouble, err := in.podTrouble(ctx, pod)
		if trouble.why != "" {
			count += "; " + pod.Name + ": " + trouble.why
		}
		return state{why: count, hopeless: trouble.hopeless}, err
	}
	switch missing := int32(len(down)); {
	case missing == 0:
		return state{why: count}, nil
	case status.NumberAvailable+missing < want || status.UpdatedNumberScheduled+missing < want:
		limit := "values.cni.rollingMaxUnavailable"
		if set.Labels[kube.AppLabel] == kube.NodeProxyApp {
			limit = "values.ztunnel.updateStrategy.rollingUpdate.maxSurge"
		}
		return state{why: count + "; the pods of nodes that are not ready count against " + limit + ": " + join(down)}, nil
	}
	return in.passOver(ref, down), nil
}

// daemonsGone is done when a deleted DaemonSet has no pods but those of nodes that are down, which
// Kubernetes keeps until the node is back or deleted.
func (in *Installer) daemonsGone(ctx context.Context, ref manifest.Ref) (state, error) {
	set, err := get[appsv1.DaemonSet](ctx, in.client, ref)
	if set == nil {
		return state{done: true}, err
	}
	stopping := state{why: "its pods are stopping"}
	pods, err := list[corev1.Pod](ctx, in.client, podKind, ref.Namespace, metav1.FormatLabelSelector(set.Spec.Selector))
	if err != nil || len(pods) == 0 {
		return stopping, err
	}
	var down []string
	for _, pod := range pods {
		if up, err := in.isUp(ctx, pod); up || err != nil {
			return stopping, err
		}
		down = append(down, pod.Name)
	}
	return in.passOver(ref, down), nil
}

// passOver ends the wait for a DaemonSet, and names the pods that were not waited for.
func (in *Installer) passOver(ref manifest.Ref, down []string) state {
	in.Warn(fmt.Sprintf("%s: not waiting for the pods of nodes that are not ready: %s", ref, join(down)))
	return state{done: true}
}

// isUp reports whether the node of a DaemonSet's pod is ready, or the pod has none yet.
func (in *Installer) isUp(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if pod.Spec.NodeName == "" {
		return true, nil
	}
	node, err := get[corev1.Node](ctx, in.client, manifest.Ref{Kind: nodeKind, Name: pod.Spec.NodeName})
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}), err
}

// lastWarning returns an object's, or a zero Event. One of the node agent's comes first: it has the
// cause, where the kubelet has only a probe that fails.
func (in *Installer) lastWarning(ctx context.Context, object metav1.Object) (corev1.Event, error) {
	var ours, others corev1.Event
	warnings := metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(object.GetUID())}
	err := each(ctx, in.client, eventKind, object.GetNamespace(), warnings, func(event *corev1.Event) {
		if event.ReportingController == kube.NodeController && !event.EventTime.Before(&ours.EventTime) {
			ours = *event
		} else if !event.LastTimestamp.Before(&others.LastTimestamp) {
			others = *event
		}
	})
	if ours.Message != "" {
		return ours, err
	}
	return others, err
}
