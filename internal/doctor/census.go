package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// node is what the checks need of one.
type node struct {
	name, kubelet string
	labels        labels.Set
}

func (e *exam) readNodes(ctx context.Context) (nodes []node, err error) {
	err = kube.Each(ctx, e.cluster.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) {
		nodes = append(nodes, node{n.Name, n.Status.NodeInfo.KubeletVersion, n.Labels})
	})
	return nodes, err
}

// namespaces holds the labels of those that are examined, by name.
type namespaces map[string]labels.Set

func (n namespaces) names() []string { return slices.Sorted(maps.Keys(n)) }

func (e *exam) readNamespaces(ctx context.Context) (namespaces, error) {
	all, client := namespaces{}, e.cluster.CoreV1().Namespaces()
	if e.Namespace != "" {
		only, err := client.Get(ctx, e.Namespace, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return namespaces{only.Name: only.Labels}, nil
	}
	return all, kube.Each(ctx, client.List, metav1.ListOptions{}, func(n *corev1.Namespace) {
		if n.DeletionTimestamp == nil {
			all[n.Name] = n.Labels
		}
	})
}

// selectors are those of the injecting webhooks.
type selectors []struct{ namespace, pod labels.Selector }

func newSelectors(hooks []admissionv1.MutatingWebhook) (selectors, error) {
	all := make(selectors, len(hooks))
	for i, hook := range hooks {
		var namespaceErr, podErr error
		all[i].namespace, namespaceErr = metav1.LabelSelectorAsSelector(cmp.Or(hook.NamespaceSelector, &metav1.LabelSelector{}))
		all[i].pod, podErr = metav1.LabelSelectorAsSelector(cmp.Or(hook.ObjectSelector, &metav1.LabelSelector{}))
		if err := cmp.Or(namespaceErr, podErr); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// take reports whether the API server would show a pod to the injector.
func (s selectors) take(namespace, pod labels.Set) bool {
	for _, hook := range s {
		if hook.namespace.Matches(namespace) && hook.pod.Matches(pod) {
			return true
		}
	}
	return false
}

// pod is what the checks need of one that has this revision's proxy, or is due it.
type pod struct {
	name, node string
	owner      owner
	// revision is that of its proxy, or "" if it has none of Clew's.
	revision kube.Revision
	// image is its proxy's, and wantedImage the one that it would be given today, if that is known.
	image, wantedImage string
	// refusal is why the injector would not admit it today.
	refusal string
	// gatewayLabels are nil unless it is a gateway.
	gatewayLabels labels.Set
	// heldSince is when it began to wait for the node agent, or zero if it does not.
	heldSince time.Time
	// runningSince is when its proxy started, or zero. stuck is why that, or the step before it, does not run.
	runningSince time.Time
	stuck        string
	// debugged says that it has ephemeral containers, with which no pod can be created.
	debugged bool
}

// census is the pods that are in the mesh, or should be.
type census struct {
	sidecars []pod
	ambient  []ambientPod
}

// pods returns those that have this revision's proxy, or are due it.
func (e *exam) pods() ([]pod, error) {
	counted, err := e.census()
	return counted.sidecars, err
}

// takeCensus keeps little of each pod, since there may be very many.
func (e *exam) takeCensus(ctx context.Context) (counted census, err error) {
	injector, injectorErr := e.injector()
	hooks, hooksErr := e.selectors()
	namespaces, namespacesErr := e.namespaces()
	if err := cmp.Or(injectorErr, hooksErr, namespacesErr); err != nil {
		return counted, err
	}
	err = kube.Each(ctx, e.cluster.CoreV1().Pods(e.Namespace).List, metav1.ListOptions{}, func(live *corev1.Pod) {
		namespace, known := namespaces[live.Namespace]
		_, static := live.Annotations[corev1.MirrorPodAnnotationKey]
		if !known || static || live.DeletionTimestamp != nil || kube.HasFinished(live) {
			return
		}
		if p, bears := e.describeAmbient(live, namespace); bears {
			if counted.ambient = append(counted.ambient, p); p.captured || p.taken {
				return // it is in the mesh without a sidecar
			}
		}
		ours := live.Annotations[kube.RevisionAnnotation] == e.installation.Revision.String()
		if !ours && !hooks.take(namespace, live.Labels) {
			return
		}
		if p, due := describePod(live, injector); ours || due {
			counted.sidecars = append(counted.sidecars, p)
		}
	})
	return counted, err
}

// describePod also reports whether the injector, if it were asked, would want the pod.
func describePod(live *corev1.Pod, injector inject.Injector) (p pod, due bool) {
	p = pod{
		name: live.Name, node: live.Spec.NodeName, owner: ownerOf(live), revision: kube.Revision(live.Annotations[kube.RevisionAnnotation]),
		image: proxyImage(&live.Spec), heldSince: heldSince(live), debugged: len(live.Spec.EphemeralContainers) > 0,
	}
	for _, c := range slices.Concat(live.Status.InitContainerStatuses, live.Status.ContainerStatuses) {
		stuck := whyStuck(c.State)
		if c.Name == bootstrap.ProxyContainer || c.Name == bootstrap.CaptureContainer || c.Name == bootstrap.ValidationContainer && stuck == imagePullBackOff {
			p.stuck = cmp.Or(p.stuck, stuck)
		}
		if c.Name == bootstrap.ProxyContainer && c.State.Running != nil {
			p.runningSince = c.State.Running.StartedAt.Time
		}
	}
	if config.NewPodSpec(&corev1.PodTemplateSpec{Spec: live.Spec}).RunsRouter {
		p.gatewayLabels = labels.Merge(live.Labels, nil)
	}
	if live.Labels[manifest.GatewayLabel] != "" {
		return p, false // the installer chooses its image
	}
	result, err := injector.Refresh(live, p.owner.name)
	if err != nil {
		p.refusal = err.Error()
		return p, true
	}
	p.wantedImage = proxyImage(&result.Pod.Spec)
	return p, result.Skipped == "" && result.Pod.Annotations[kube.RevisionAnnotation] == injector.Settings.Installation.Revision.String()
}

// whyStuck returns the reason why a container keeps failing to run, or "".
func whyStuck(state corev1.ContainerState) string {
	switch waiting := cmp.Or(state.Waiting, &corev1.ContainerStateWaiting{}); waiting.Reason {
	case "ErrImagePull", imagePullBackOff:
		return imagePullBackOff
	case "CrashLoopBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError":
		return waiting.Reason
	}
	return ""
}

// proxyImage returns "" for a pod with no proxy.
func proxyImage(spec *corev1.PodSpec) string {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if c.Name == bootstrap.ProxyContainer {
			return c.Image
		}
	}
	return ""
}

func heldSince(live *corev1.Pod) time.Time {
	for _, c := range live.Status.InitContainerStatuses {
		switch last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); {
		case c.Name != bootstrap.ValidationContainer:
		case last != nil && last.ExitCode != 0:
			return live.CreationTimestamp.Time
		case c.State.Running != nil:
			return c.State.Running.StartedAt.Time
		}
	}
	return time.Time{}
}

// groupBy returns the items that have a key other than "", by that key, and the keys in order.
func groupBy[T any](items []T, key func(T) string) (keys []string, groups map[string][]T) {
	groups = map[string][]T{}
	for _, item := range items {
		if k := key(item); k != "" {
			groups[k] = append(groups[k], item)
		}
	}
	return slices.Sorted(maps.Keys(groups)), groups
}

// where returns a new slice of the items that keep takes.
func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}
