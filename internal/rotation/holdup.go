package rotation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/status"
)

// Holdup is something that has yet to follow a rotation to its stage.
type Holdup struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

func (h Holdup) String() string { return fmt.Sprintf("%s %s %s", h.Kind, h.Name, h.Reason) }

// Kind is that of a holdup.
type Kind string

// The kinds.
const (
	ReplicaKind   Kind = "replica"
	WebhookKind   Kind = "webhook"
	ConfigMapKind Kind = "ConfigMap"
	PodKind       Kind = "pod"
)

// some names the first few.
func some(holdups []Holdup) string {
	const most = 3
	var named []string
	for _, h := range holdups[:min(len(holdups), most)] {
		named = append(named, h.String())
	}
	if len(holdups) > most {
		named = append(named, fmt.Sprintf("and %d more", len(holdups)-most))
	}
	return strings.Join(named, "; ")
}

// Pattern takes pods by "namespace/name", with a shell's wildcards.
type Pattern string

// ParsePattern returns the pattern that text spells.
func ParsePattern(text string) (Pattern, error) {
	if _, err := path.Match(text, ""); err != nil || strings.Count(text, "/") != 1 {
		return "", fmt.Errorf("%q is not NAMESPACE/POD, in which * stands for any text", text)
	}
	return Pattern(text), nil
}

func (p Pattern) matches(name string) bool {
	matched, _ := path.Match(string(p), name) // it has been parsed
	return matched
}

// goal is a stage of one rotation. The zero value is that none is under way.
type goal struct {
	stage     Stage
	successor identity.Fingerprint
}

// check finds holdups of one sort. It goes by the first replica, so all must be at the goal.
type check func(context.Context, status.Certificates, goal) ([]Holdup, error)

func replicasBehind(survey status.Certificates, want goal) (holdups []Holdup) {
	for _, name := range survey.SilentReplicas {
		holdups = append(holdups, Holdup{ReplicaKind, name, "does not answer"})
	}
	for _, replica := range survey.Replicas {
		switch ca := replica.CA; {
		case ca == nil:
			holdups = append(holdups, Holdup{ReplicaKind, replica.Name, "is of an earlier release; upgrade or uninstall the revision " + replica.Revision.String()})
		case goal{Stage(ca.Stage), ca.Successor} == want:
		case ca.Refusal != "":
			holdups = append(holdups, Holdup{ReplicaKind, replica.Name, "refuses: " + ca.Refusal})
		default:
			holdups = append(holdups, Holdup{ReplicaKind, replica.Name, "has yet to follow"})
		}
	}
	return holdups
}

func rootsOf(survey status.Certificates) (roots []identity.Fingerprint) {
	for _, root := range survey.Replicas[0].CA.Roots {
		roots = append(roots, root.Fingerprint)
	}
	return roots
}

func hasAll(held, wanted []identity.Fingerprint) bool {
	return !slices.ContainsFunc(wanted, func(root identity.Fingerprint) bool { return !slices.Contains(held, root) })
}

// copiesBehind finds the copies of the roots that the leaders have yet to write.
func (r *Rotator) copiesBehind(ctx context.Context, survey status.Certificates, _ goal) (holdups []Holdup, err error) {
	roots := rootsOf(survey)
	compare := func(kind Kind, name string, text []byte) {
		var held []identity.Fingerprint
		certificates, _ := identity.ParsePEM(text) // then it holds none
		for _, certificate := range certificates {
			held = append(held, identity.FingerprintOf(certificate))
		}
		if h := (Holdup{kind, name, "has yet to be given the roots"}); (!hasAll(held, roots) || !hasAll(roots, held)) && !slices.Contains(holdups, h) {
			holdups = append(holdups, h)
		}
	}
	admission := r.Cluster.AdmissionregistrationV1()
	for _, replica := range survey.Replicas {
		installation := kube.Installation{Namespace: r.Installation.Namespace, Revision: replica.Revision}
		if injector, err := admission.MutatingWebhookConfigurations().Get(ctx, installation.Injector(), metav1.GetOptions{}); err == nil {
			for _, webhook := range injector.Webhooks {
				compare(WebhookKind, injector.Name, webhook.ClientConfig.CABundle)
			}
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
		if validator, err := admission.ValidatingWebhookConfigurations().Get(ctx, installation.Validator(), metav1.GetOptions{}); err == nil {
			for _, webhook := range validator.Webhooks {
				compare(WebhookKind, validator.Name, webhook.ClientConfig.CABundle)
			}
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	configMaps, err := r.Cluster.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + bootstrap.RootsConfigMap})
	if err != nil {
		return nil, err
	}
	for _, configMap := range configMaps.Items {
		if configMap.DeletionTimestamp == nil {
			compare(ConfigMapKind, configMap.Namespace+"/"+configMap.Name, []byte(configMap.Data[bootstrap.RootsKey]))
		}
	}
	return holdups, nil
}

// podsBehind also finds the proxies that no replica knows to be running: those of pods that are not
// ready, of a revision that is gone, or of Istio.
func (r *Rotator) podsBehind(ctx context.Context, survey status.Certificates, want goal) ([]Holdup, error) {
	running := map[plan.WorkloadID]bool{}
	err := kube.Each(ctx, r.Cluster.CoreV1().Pods("").List, metav1.ListOptions{FieldSelector: kube.UnfinishedPods().String()}, func(pod *corev1.Pod) {
		if runsProxy(pod) {
			running[plan.NewWorkloadID(pod.Namespace, pod.Name)] = true
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return proxiesBehind(survey, want, running), nil
}

// runsProxy also counts a pod that a node proxy serves, but not the node proxy's own, which has no identity.
func runsProxy(pod *corev1.Pod) bool {
	if pod.Annotations[kube.CapturedAnnotation] != "" {
		return pod.DeletionTimestamp == nil
	} else if pod.Labels[kube.AppLabel] == kube.NodeProxyApp {
		return false
	}
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.Name == bootstrap.ProxyContainer && c.State.Running != nil
	})
}

// proxiesBehind is given the pods that are known to run a proxy, whether or not they are in the survey.
func proxiesBehind(survey status.Certificates, want goal, running map[plan.WorkloadID]bool) (holdups []Holdup) {
	roots, unserved := rootsOf(survey), maps.Clone(running)
	for _, proxy := range survey.Proxies {
		delete(unserved, proxy.Name)
		var reason string
		switch state := proxy.State; {
		case state == status.HolderDisconnected || state == status.HolderNotRunning && running[proxy.Name]:
			reason = "is not connected"
		case state == status.Unreported:
			reason = "has a proxy of an earlier release, which does not say what it trusts"
		case state == status.Outdated:
			reason = "has yet to renew its certificate"
		// From the next stage on, a proxy that restarts knows the control plane only by the new root.
		case state == status.Current && want.stage == Trust && !hasAll(proxy.Mounted, roots):
			reason = "has yet to get the new root from the kubelet, which takes a minute or two"
		default:
			continue
		}
		holdups = append(holdups, Holdup{PodKind, string(proxy.Name), reason})
	}
	for name := range unserved {
		holdups = append(holdups, Holdup{PodKind, string(name), "has a proxy that this control plane does not serve"})
	}
	slices.SortFunc(holdups, func(a, b Holdup) int { return cmp.Compare(a.Name, b.Name) })
	return holdups
}
