package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/status"
)

// ambientPod is what the checks need of a pod with no sidecar that asks for ambient mode, or is marked as in it.
type ambientPod struct {
	namespace, name, node string
	labels                labels.Set
	asks                  bool
	// captured says that this revision has marked it, and taken that another mesh has.
	captured, taken bool
	// A pod of either kind may be out of its node's reach.
	hostNetwork, hasClass bool
	// settled says that it has had its address for long enough to be captured.
	settled bool
	// probed are the ports to which the kubelet connects.
	probed []corev1.ContainerPort
}

func (p ambientPod) String() string      { return p.namespace + "/" + p.name }
func (p ambientPod) id() plan.WorkloadID { return plan.NewWorkloadID(p.namespace, p.name) }

// describeAmbient reports false for a pod on which ambient mode has no bearing.
func (e *exam) describeAmbient(live *corev1.Pod, namespace labels.Set) (ambientPod, bool) {
	mark := live.Annotations[kube.CapturedAnnotation]
	p := ambientPod{
		namespace: live.Namespace, name: live.Name, node: live.Spec.NodeName,
		hostNetwork: live.Spec.HostNetwork, hasClass: live.Spec.RuntimeClassName != nil,
		asks:     bootstrap.WantsAmbient(live.Labels, namespace),
		captured: mark == e.installation.Revision.String(),
		settled:  live.Status.PodIP != "" && time.Since(live.CreationTimestamp.Time) > heldTime,
	}
	if !p.asks && !p.captured || kube.HasOwnProxy(live) {
		return p, false
	}
	p.taken = !p.captured && (mark != "" || live.Annotations[annotation.AmbientRedirection.Name] == "enabled")
	p.labels, p.probed = labels.Merge(live.Labels, nil), kube.KubeletsPorts(&live.Spec)
	return p, true
}

// isAmbient reports whether the settings, as far as they can be read, turn ambient mode on.
func (e *exam) isAmbient() bool {
	m, err := e.manifest()
	return err == nil && m.Ambient != nil
}

func (e *exam) checkAmbient(ctx context.Context, c *Check) error {
	m, manifestErr := e.manifest()
	counted, censusErr := e.census()
	err, pods := cmp.Or(manifestErr, censusErr), counted.ambient
	switch {
	case err != nil && (len(pods) > 0 || e.isAmbient()):
		return err
	case err != nil:
		return nil //nolint:nilerr // other checks report it, and nothing says that this one has a bearing
	case m.Ambient == nil:
		e.judgeAmbientOff(c, pods)
		return nil
	}
	asking := where(pods, func(p ambientPod) bool { return p.asks })
	excluded := func(p ambientPod) bool { return slices.Contains(m.Ambient.Excluded, p.namespace) }
	names, byName := groupBy(where(asking, excluded), func(p ambientPod) string { return p.namespace })
	if len(names) > 0 {
		rest := where(m.Ambient.Excluded, func(name string) bool { return byName[name] == nil })
		c.add(Warning, NotCaptured, e.apply("values.cni.excludeNamespaces=["+strings.Join(rest, ",")+"]").noting("Or take the label off."),
			"pods in %s are labelled for ambient mode, but values.cni.excludeNamespaces leaves them out", some(names))
	}
	due := where(asking, func(p ambientPod) bool { return !excluded(p) })
	if c.summarize("%s would be captured", count(len(due), "pod")); e.stage == after {
		c.summarize("%d of %s captured", len(where(due, func(p ambientPod) bool { return p.captured })), count(len(asking), "labelled pod"))
		e.judgeUncaptured(c, where(due, func(p ambientPod) bool { return !p.captured }))
	}
	c.unable(e.judgeBothLabels(c))
	return e.judgeProbes(ctx, c, where(due, func(p ambientPod) bool { return !p.hostNetwork }))
}

// judgeAmbientOff finds pods that count on a mode which is off, unless another mesh provides it.
func (e *exam) judgeAmbientOff(c *Check, pods []ambientPod) {
	marked := where(pods, func(p ambientPod) bool { return p.captured })
	for _, chunk := range inChunks(marked) {
		c.summarize("turned off, with %s still marked", count(len(marked), "pod"))
		c.add(Failed, AmbientOff, fix(e.onPods("annotate", chunk, kube.CapturedAnnotation+"-", annotation.AmbientRedirection.Name+"-")),
			"ambient mode is off, but other proxies still send mutual TLS to %s", some(chunk))
	}
	asking := where(pods, func(p ambientPod) bool { return p.asks })
	if len(asking) == 0 || slices.ContainsFunc(pods, func(p ambientPod) bool { return p.taken }) {
		return
	}
	result := Failed
	if e.stage == before {
		result = Warning
	}
	c.summarize("turned off, with %s labelled for it", count(len(asking), "pod"))
	c.add(result, AmbientOff, e.apply(e.withAmbient()...), "ambient mode is off, so no policy guards %s", some(asking))
}

// withAmbient returns the assignments that turn ambient mode on, and leave the gateways as they are.
func (e *exam) withAmbient() []string {
	assignments := []string{"components.ztunnel.enabled=true"}
	if m, err := e.manifest(); err == nil && m.Node == nil && (m.Choices.Sets("components.cni.enabled") || m.Choices.Sets("values.cni.enabled")) {
		assignments = append(assignments, "components.cni.enabled=true")
	}
	return assignments
}

// withoutAgent returns the assignments that turn off the node agent, and what needs it.
func (e *exam) withoutAgent() []string {
	if e.isAmbient() {
		return []string{"components.cni.enabled=false", "components.ztunnel.enabled=false"}
	}
	return []string{"components.cni.enabled=false"}
}

// judgeUncaptured tells pods that cannot be captured from those that should have been.
func (e *exam) judgeUncaptured(c *Check, pods []ambientPod) {
	if len(pods) == 0 {
		return
	}
	proxies, _ := e.proxies() // the check of the proxies reports that they cannot be read
	causes := map[plan.WorkloadID]string{}
	for _, proxy := range proxies {
		if proxy.State == status.NotCaptured && proxy.Replica != "" { // otherwise the node has said nothing of it
			causes[proxy.Name] = proxy.Message
		}
	}
	obstacle := func(p ambientPod) string {
		if p.hostNetwork {
			return "it uses its node's network"
		} else if p.hasClass {
			return causes[p.id()]
		}
		return ""
	}
	whys, byWhy := groupBy(pods, obstacle)
	for _, why := range whys {
		for _, chunk := range inChunks(byWhy[why]) {
			optOut := e.onPods("label", chunk, "--overwrite", bootstrap.DataplaneLabel+"="+bootstrap.NoDataplane)
			c.add(Warning, NotCaptured, fix(optOut).noting("That says so of the pods that run. Put the label into their template too."), "%s cannot be captured: %s", some(chunk), why)
		}
	}
	missed := where(pods, func(p ambientPod) bool { return obstacle(p) == "" && p.settled })
	nodes, byNode := groupBy(missed, func(p ambientPod) string { return p.node })
	for _, node := range nodes {
		first := byNode[node][0]
		remedy := Remedy{Inspect: e.kubectl(first.namespace, "events", "--for", "pod/"+first.name)}
		if agent, err := e.agent(); err == nil && agent != nil {
			remedy.Fix = []Command{e.replaceOnNode(agent, node)}
			remedy.Note = "A new agent goes through all the node's pods. It needs the node proxy and the control plane."
		}
		c.add(Failed, NotCaptured, remedy, "%s on %s not captured: %s%s", count(len(byNode[node]), "pod"), node, some(byNode[node]), strings.TrimSuffix("; "+causes[first.id()], "; "))
	}
}

func (e *exam) judgeBothLabels(c *Check) error {
	hooks, hooksErr := e.selectors()
	namespaces, namespacesErr := e.namespaces()
	if err := cmp.Or(hooksErr, namespacesErr); err != nil {
		return err
	}
	both := where(namespaces.names(), func(name string) bool {
		return bootstrap.WantsAmbient(nil, namespaces[name]) && hooks.take(namespaces[name], nil)
	})
	for chunk := range slices.Chunk(both, maxNamed) {
		remedy := fix(e.kubectl("", slices.Concat([]string{"label", "--overwrite", "namespace"}, chunk, []string{config.InjectionLabel + "=disabled"})...))
		c.add(Warning, BothModes, remedy.noting("Pods keep their sidecars until they are restarted. To stay with sidecars, take off the label %s instead.", bootstrap.DataplaneLabel),
			"%s: labelled both for sidecars and for ambient mode, so new pods get a sidecar", some(chunk))
	}
	return nil
}

// inChunks returns the pods in groups that one command can name.
func inChunks(pods []ambientPod) (chunks [][]ambientPod) {
	namespaces, byNamespace := groupBy(pods, func(p ambientPod) string { return p.namespace })
	for _, namespace := range namespaces {
		chunks = slices.AppendSeq(chunks, slices.Chunk(byNamespace[namespace], maxNamed))
	}
	return chunks
}

// onPods returns a command for one of [inChunks]' groups.
func (e *exam) onPods(verb string, pods []ambientPod, args ...string) Command {
	return e.kubectl(pods[0].namespace, slices.Concat([]string{verb, "pod"}, namesOf(pods, func(p ambientPod) string { return p.name }), args)...)
}
