package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/install/manifest"
)

// heldTime is how long a pod may wait for its capture before something is taken to be wrong.
const heldTime = 15 * time.Second

func (e *exam) readAgent(ctx context.Context) (*appsv1.DaemonSet, error) {
	own := plannedAs[*appsv1.DaemonSet](e, e.installation.Node())
	if e.stage == before {
		_, err := e.manifest()
		return own, err
	}
	if injector, err := e.injector(); err != nil || !injector.Settings.NodeAgent {
		return nil, err
	}
	places := []string{e.installation.Namespace, metav1.NamespaceSystem}
	if own != nil {
		places = slices.Insert(places, 0, own.Namespace)
	}
	for _, namespace := range places {
		if live, err := e.cluster.AppsV1().DaemonSets(namespace).Get(ctx, e.installation.Node(), metav1.GetOptions{}); err == nil {
			return live, nil
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return nil, nil
}

func (e *exam) checkNodeAgent(ctx context.Context, c *Check) error {
	injector, injectorErr := e.injector()
	agent, agentErr := e.agent()
	if err := cmp.Or(injectorErr, agentErr); err != nil {
		return err
	}
	pods, err := e.pods()
	held := where(pods, func(p pod) bool { return !p.heldSince.IsZero() && time.Since(p.heldSince) > heldTime })
	switch {
	case !injector.Settings.NodeAgent:
		if len(held) > 0 {
			c.summarize("turned off, with %s waiting for it", count(len(held), "pod"))
			c.addRestarts(Failed, PodsHeld, held, "held in "+bootstrap.ValidationContainer+", for a node agent that is gone")
		}
		return nil
	case agent == nil:
		c.summarize("there is no DaemonSet, and %s held", count(len(held), "pod"))
		c.add(Failed, NotReady, e.apply(), "the DaemonSet %s is missing, so new pods wait in %s", e.installation.Node(), bootstrap.ValidationContainer)
		return nil
	}
	c.unable(err)
	if c.summarize("ready on %d of %s", agent.Status.NumberReady, count(int(agent.Status.DesiredNumberScheduled), "node")); len(held) > 0 {
		c.Summary += fmt.Sprintf(", %s held", count(len(held), "pod"))
	}
	members, err := e.membersByNode(ctx, agent)
	if err != nil {
		return err
	}
	if err := e.judgeMembers(ctx, c, agent, members, e.mendAgent); err != nil {
		return err
	}
	nodes, byNode := groupBy(held, func(p pod) string { return p.node })
	for _, node := range nodes {
		state, remedy := e.releaseHeld(agent, members[node], node)
		c.add(Failed, PodsHeld, remedy, "%s held in %s on %s, %s: %s", count(len(byNode[node]), "pod"), bootstrap.ValidationContainer, node, state, some(byNode[node]))
	}
	return nil
}

// mendAgent returns the remedy for a pod of the agent that is not ready.
func (e *exam) mendAgent(agent *appsv1.DaemonSet, m member, why string) Remedy {
	own, spec := plannedAs[*appsv1.DaemonSet](e, agent.Name), agent.Spec.Template.Spec
	switch {
	case own != nil && !slices.EqualFunc(own.Spec.Template.Spec.Containers, spec.Containers, runsAlike),
		own != nil && (hostPath(own, manifest.ConfVolume) != hostPath(agent, manifest.ConfVolume) || hostPath(own, manifest.BinVolume) != hostPath(agent, manifest.BinVolume)):
		return e.apply()
	case why == imagePullBackOff:
		return fix(pushImages(splitImage(spec.Containers[0].Image))).noting("Run that in your clone of Clew.")
	case strings.Contains(why, "hostPath type check failed"):
		if settings, err := e.manifest(); err == nil && (settings.Choices.Sets("values.cni.cniBinDir") || settings.Choices.Sets("values.cni.cniConfDir")) {
			return e.apply("values.cni.cniBinDir=null", "values.cni.cniConfDir=null").noting("That goes back to the platform's folders. If the nodes have others, name those.")
		}
		return Remedy{Note: "Name the nodes' folders with values.cni.cniBinDir and cniConfDir, or their platform with values.global.platform."}
	}
	return Remedy{
		Inspect: e.kubectl(agent.Namespace, "logs", m.name),
		Note:    fmt.Sprintf("The agent chains itself once %s holds a sound CNI file. If the nodes' folders are others, set values.cni.cniConfDir and cniBinDir.", hostPath(agent, manifest.ConfVolume)),
	}
}

// releaseHeld says how the agent stands on a node where pods wait for it, and what lets them go on.
func (e *exam) releaseHeld(agent *appsv1.DaemonSet, m member, name string) (string, Remedy) {
	switch {
	case m.ready:
		return "whose agent is ready", Remedy{Fix: []Command{e.kubectl(agent.Namespace, "delete", "pod", m.name)}, Note: "A new agent goes through all the node's pods."}
	case m.name != "":
		return "whose agent is not ready", Remedy{Note: "They go on by themselves once it is."}
	}
	return e.bringTo(agent, name, "agent")
}

// hostPath returns the node's directory behind one of the agent's volumes, or "".
func hostPath(agent *appsv1.DaemonSet, volume string) string {
	for _, v := range agent.Spec.Template.Spec.Volumes {
		if v.Name == volume && v.HostPath != nil {
			return v.HostPath.Path
		}
	}
	return ""
}
