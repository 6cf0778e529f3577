package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/kube"
)

// member is one of a DaemonSet's pods.
type member struct {
	name, node string
	uid        types.UID
	ready      bool
	// waiting is the reason why its container does not run, if it has one.
	waiting string
	// covered says that another pod serves the node meanwhile, as in a rollout with a surge.
	covered bool
}

// membersByNode has, of two pods on one node, the one that is not ready.
func (e *exam) membersByNode(ctx context.Context, set *appsv1.DaemonSet) (map[string]member, error) {
	members := map[string]member{}
	own := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)}
	return members, kube.Each(ctx, e.cluster.CoreV1().Pods(set.Namespace).List, own, func(p *corev1.Pod) {
		m := member{name: p.Name, node: cmp.Or(p.Spec.NodeName, "a node that has no room for "+p.Name), uid: p.UID, ready: kube.IsReady(p)}
		for _, c := range p.Status.ContainerStatuses {
			if c.State.Waiting != nil {
				m.waiting = c.State.Waiting.Reason
			}
		}
		if p.DeletionTimestamp != nil {
			return
		}
		if other, surges := members[m.node]; surges {
			covered := m.ready || other.ready
			if m.ready {
				m = other
			}
			m.covered = covered
		}
		members[m.node] = m
	})
}

// judgeMembers adds a finding for each cause that keeps a DaemonSet's pods from being made or being ready.
func (e *exam) judgeMembers(ctx context.Context, c *Check, set *appsv1.DaemonSet, members map[string]member, mend func(*appsv1.DaemonSet, member, string) Remedy) error {
	unready := where(slices.Collect(maps.Values(members)), func(m member) bool { return !m.ready })
	absent := int(set.Status.DesiredNumberScheduled) - len(members)
	if len(unready) == 0 && absent <= 0 {
		return nil
	}
	warnings, err := e.latestWarnings(ctx, set.Namespace)
	if err != nil {
		return err
	}
	if why := warnings[set.UID]; absent > 0 {
		remedy := Remedy{Inspect: e.kubectl(set.Namespace, "describe", "daemonset", set.Name)}
		if strings.Contains(why, violation) {
			remedy = fix(e.allowPrivileged(set.Namespace), e.kubectl(set.Namespace, "rollout", "restart", "daemonset/"+set.Name))
		} else if strings.Contains(why, "insufficient quota to match these scopes") {
			remedy = e.addQuota()
		}
		c.add(Failed, NotReady, remedy, "%s has no pod on %s: %s", set.Name, count(absent, "node"), cmp.Or(why, "Kubernetes has yet to make one"))
	}
	slices.SortFunc(unready, func(a, b member) int { return cmp.Compare(a.node, b.node) })
	causes, byCause := groupBy(unready, func(m member) string {
		if m.waiting == "ErrImagePull" || m.waiting == imagePullBackOff {
			return imagePullBackOff
		}
		return cmp.Or(warnings[m.uid], m.waiting, "it is starting")
	})
	for _, why := range causes {
		result := Warning
		if slices.ContainsFunc(byCause[why], func(m member) bool { return !m.covered }) {
			result = Failed
		}
		c.add(result, NotReady, mend(set, byCause[why][0], why), "%s is not ready on %s: %s", set.Name, some(namesOf(byCause[why], func(m member) string { return m.node })), why)
	}
	return nil
}

const imagePullBackOff = "ImagePullBackOff"

// bringTo says why a DaemonSet has no pod on a node, and how it gets one. what is its name in prose.
func (e *exam) bringTo(set *appsv1.DaemonSet, name, what string) (string, Remedy) {
	nodes, _ := e.nodes() // the check of Kubernetes reports that they cannot be read
	wanted := labels.Set(set.Spec.Template.Spec.NodeSelector)
	if i := slices.IndexFunc(nodes, func(n node) bool { return n.name == name }); i >= 0 && !wanted.AsSelector().Matches(nodes[i].labels) {
		return "which the " + what + "'s nodeSelector leaves out", fix(e.kubectl("", append([]string{"label", "--overwrite", "node", name}, strings.Split(wanted.String(), ",")...)...))
	}
	return "which has no " + what, Remedy{Inspect: e.kubectl(set.Namespace, "describe", "daemonset", set.Name), Note: "The " + what + " must fit and tolerate every node that runs pods of the mesh."}
}

// latestWarnings returns the message of each object's latest warning. One that gives the agent's own
// cause wins over the failed probes that follow from it.
func (e *exam) latestWarnings(ctx context.Context, namespace string) (map[types.UID]string, error) {
	type warning struct {
		own bool
		at  time.Time
	}
	latest, messages := map[types.UID]warning{}, map[types.UID]string{}
	return messages, kube.Each(ctx, e.cluster.CoreV1().Events(namespace).List, metav1.ListOptions{FieldSelector: "type=Warning"}, func(event *corev1.Event) {
		about := event.InvolvedObject.UID
		w, old := warning{event.ReportingController == kube.NodeController, cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)}, latest[about]
		if w.own && !old.own || w.own == old.own && !w.at.Before(old.at) {
			latest[about], messages[about] = w, event.Message
		}
	})
}
