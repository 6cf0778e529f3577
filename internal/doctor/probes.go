package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
)

// judgeProbes finds NetworkPolicies that keep the kubelet's probes from ambient pods. Kubernetes exempts
// only the node's own address from them.
func (e *exam) judgeProbes(ctx context.Context, c *Check, pods []ambientPod) error {
	namespaces, probed := groupBy(where(pods, func(p ambientPod) bool { return len(p.probed) > 0 }), func(p ambientPod) string { return p.namespace })
	if len(namespaces) == 0 {
		return nil
	}
	policies := map[string][]*networkingv1.NetworkPolicy{}
	if err := kube.Each(ctx, e.cluster.NetworkingV1().NetworkPolicies(e.Namespace).List, metav1.ListOptions{}, func(policy *networkingv1.NetworkPolicy) {
		// The API server fills in the types.
		if probed[policy.Namespace] != nil && slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			policies[policy.Namespace] = append(policies[policy.Namespace], policy.DeepCopy())
		}
	}); err != nil {
		return err
	}
	for _, namespace := range namespaces {
		names, blocked := groupBy(probed[namespace], func(p ambientPod) string { return blocker(policies[namespace], p) })
		for _, policy := range where(policies[namespace], func(policy *networkingv1.NetworkPolicy) bool { return slices.Contains(names, policy.Name) }) {
			c.add(Warning, ProbesBlocked, fix(e.admitProbes(policy)).noting("Add the same rule where the policy is kept."),
				"the NetworkPolicy %s does not let in %s, from which the kubelet probes %s", policy.Name, bootstrap.ProbeSource, some(blocked[policy.Name]))
		}
	}
	return nil
}

// blocker names a policy that isolates a pod while none lets all its probes in, or returns "".
func blocker(policies []*networkingv1.NetworkPolicy, p ambientPod) string {
	isolating := where(policies, func(policy *networkingv1.NetworkPolicy) bool {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		return err == nil && selector.Matches(p.labels)
	})
	var open []networkingv1.NetworkPolicyIngressRule
	for _, policy := range isolating {
		open = append(open, where(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return len(rule.From) == 0 || slices.ContainsFunc(rule.From, hasProbeSource)
		})...)
	}
	for _, port := range p.probed {
		if len(isolating) > 0 && !slices.ContainsFunc(open, func(rule networkingv1.NetworkPolicyIngressRule) bool { return opens(rule, port) }) {
			return isolating[0].Name
		}
	}
	return ""
}

func hasProbeSource(peer networkingv1.NetworkPolicyPeer) bool {
	has := func(cidr string) bool {
		block, err := netip.ParsePrefix(cidr)
		return err == nil && block.Contains(netip.MustParseAddr(bootstrap.ProbeSource))
	}
	return peer.IPBlock != nil && has(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, has)
}

func opens(rule networkingv1.NetworkPolicyIngressRule, probed corev1.ContainerPort) bool {
	return len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(open networkingv1.NetworkPolicyPort) bool {
		switch {
		case *cmp.Or(open.Protocol, new(corev1.ProtocolTCP)) != corev1.ProtocolTCP:
			return false
		case open.Port != nil && open.EndPort != nil:
			return open.Port.IntVal <= probed.ContainerPort && probed.ContainerPort <= *open.EndPort
		}
		return open.Port == nil || kube.NamesPort(*open.Port, probed)
	})
}

func (e *exam) admitProbes(policy *networkingv1.NetworkPolicy) Command {
	path, value := "/spec/ingress/-", `{"from":[{"ipBlock":{"cidr":"`+bootstrap.ProbeSource+`/32"}}]}`
	if len(policy.Spec.Ingress) == 0 {
		path, value = "/spec/ingress", "["+value+"]"
	}
	return e.kubectl(policy.Namespace, "patch", "networkpolicy", policy.Name, "--type=json", "-p", fmt.Sprintf(`[{"op":"add","path":%q,"value":%s}]`, path, value))
}
