package doctor

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/status"
)

// readNodeProxy returns its DaemonSet as it is or would be, or nil.
func (e *exam) readNodeProxy(ctx context.Context) (*appsv1.DaemonSet, error) {
	if e.stage == before || !e.isAmbient() {
		return plannedAs[*appsv1.DaemonSet](e, e.installation.NodeProxy()), nil
	}
	live, err := e.cluster.AppsV1().DaemonSets(e.installation.Namespace).Get(ctx, e.installation.NodeProxy(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

func (e *exam) checkNodeProxy(ctx context.Context, c *Check) error {
	if !e.isAmbient() {
		return nil
	}
	set, err := e.nodeProxy()
	if err != nil {
		return err
	} else if set == nil {
		c.summarize("there is no DaemonSet")
		c.add(Failed, NotReady, e.apply(), "the DaemonSet %s is missing, so the traffic of ambient pods is refused", e.installation.NodeProxy())
		return nil
	}
	c.summarize("ready on %d of %s", set.Status.NumberReady, count(int(set.Status.DesiredNumberScheduled), "node"))
	members, err := e.membersByNode(ctx, set)
	if err != nil {
		return err
	}
	if err := e.judgeMembers(ctx, c, set, members, e.mendNodeProxy); err != nil {
		return err
	}
	counted, err := e.census()
	if err != nil {
		return err
	}
	proxies, _ := e.proxies() // the check of the proxies reports that they cannot be read
	cutOff := map[plan.WorkloadID]bool{}
	for _, proxy := range proxies {
		cutOff[proxy.Name] = proxy.State == status.Disconnected || proxy.State == status.Stale
	}
	nodes, byNode := groupBy(where(counted.ambient, func(p ambientPod) bool { return p.asks && !p.hostNetwork }), func(p ambientPod) string { return p.node })
	for _, node := range nodes {
		pods := byNode[node]
		switch m, lost := members[node], where(pods, func(p ambientPod) bool { return cutOff[p.id()] }); {
		case m.name == "" && len(members) >= int(set.Status.DesiredNumberScheduled):
			state, remedy := e.bringTo(set, node, "node proxy")
			c.add(Failed, NotReady, remedy, "%s on %s, %s: %s", count(len(pods), "ambient pod"), node, state, some(pods))
		case m.ready && len(lost) > 0:
			// Deleting its pod would leave the node with none for a while.
			c.add(Failed, ProxyNotSynced, Remedy{Fix: []Command{e.kubectl(set.Namespace, "rollout", "restart", "daemonset/"+set.Name)}, Inspect: e.kubectl(set.Namespace, "logs", m.name)},
				"the node proxy on %s is not in touch with the control plane for %s", node, some(lost))
		}
	}
	return nil
}

// mendNodeProxy returns the remedy for a pod of the node proxy that is not ready.
func (e *exam) mendNodeProxy(set *appsv1.DaemonSet, m member, why string) Remedy {
	own, containers := plannedAs[*appsv1.DaemonSet](e, set.Name), set.Spec.Template.Spec.Containers
	switch {
	case own != nil && !slices.EqualFunc(own.Spec.Template.Spec.Containers, containers, runsAlike):
		return e.apply()
	case why == imagePullBackOff:
		return fix(pushImages(splitImage(containers[0].Image))).noting("Run that in your clone of Clew.")
	}
	return Remedy{Inspect: e.kubectl(set.Namespace, "logs", m.name), Note: "It needs its node's agent and the control plane. While a node has no node proxy, the traffic of its ambient pods is refused."}
}

// replaceOnNode returns the command that has a DaemonSet make its pod on one node anew.
func (e *exam) replaceOnNode(set *appsv1.DaemonSet, node string) Command {
	return e.kubectl(set.Namespace, "delete", "pod", "-l", metav1.FormatLabelSelector(set.Spec.Selector), "--field-selector=spec.nodeName="+node)
}
