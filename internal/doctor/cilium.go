package doctor

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// hiddenAddress is what balancing at the socket does to a mesh.
const hiddenAddress = "so its proxy sees a pod's address in place of the Service's, and routes and mutual TLS do not apply"

// networkAgent returns the DaemonSet whose label k8s-app has one of some values, or nil.
func (e *exam) networkAgent(ctx context.Context, apps string) (*appsv1.DaemonSet, error) {
	found, err := e.cluster.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{LabelSelector: "k8s-app in (" + apps + ")"})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

func (e *exam) checkCilium(ctx context.Context, c *Check) error {
	const settingsName = "cilium-config"
	cilium, err := e.networkAgent(ctx, "cilium")
	if err != nil || cilium == nil {
		return err
	}
	settings, err := e.cluster.CoreV1().ConfigMaps(cilium.Namespace).Get(ctx, settingsName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// The agent takes each of these keys as false when it is absent, whatever Helm's default.
	isSet := func(key string) bool {
		on, _ := strconv.ParseBool(settings.Data[key])
		return on
	}
	// Dataplane V2 is a Cilium whose settings GKE keeps writing back.
	managed := cilium.Name == "anetd"
	set := func(key, helmValue string, value bool) Remedy {
		return fix(
			e.kubectl(cilium.Namespace, "patch", "configmap", settingsName, "--type=merge", "-p", fmt.Sprintf(`{"data":{%q:"%t"}}`, key, value)),
			e.kubectl(cilium.Namespace, "rollout", "restart", "daemonset/"+cilium.Name),
		).noting("With Helm, also set %s=%t, or its next upgrade undoes that.", helmValue, value)
	}

	// Replacing kube-proxy turns balancing on, even where bpf-lb-sock is false.
	balances := isSet("bpf-lb-sock") || isSet("kube-proxy-replacement") || slices.Contains([]string{"strict", "probe"}, settings.Data["kube-proxy-replacement"])
	switch {
	case !balances:
		c.summarize("socket balancing is off")
	case isSet("bpf-lb-sock-hostns-only"):
		c.summarize("socket balancing leaves pods alone")
	default:
		c.summarize("socket balancing applies to pods")
		remedy := set("bpf-lb-sock-hostns-only", "socketLB.hostNamespaceOnly", true)
		if managed {
			remedy = Remedy{Note: "GKE owns this setting of Dataplane V2, bpf-lb-sock-hostns-only, and would undo a change: ask its support."}
		}
		c.add(Failed, SocketBalancing, remedy, "Cilium balances when a pod connects, %s", hiddenAddress)
	}
	if managed {
		c.Summary = "Dataplane V2: " + c.Summary
	}

	if e.isAmbient() && isSet("enable-bpf-masquerade") {
		remedy := set("enable-bpf-masquerade", "bpf.masquerade", false)
		if managed {
			remedy = Remedy{Note: "GKE owns this setting of Dataplane V2, enable-bpf-masquerade, and would undo a change: use sidecars, or probes that run a command."}
		}
		c.Summary += ", it masquerades with eBPF"
		c.add(Failed, BPFMasquerade, remedy, "Cilium masquerades with eBPF, so ambient pods' answers to the kubelet's probes, which come from %s, are lost", bootstrap.ProbeSource)
	}

	injector, err := e.injector()
	if err == nil && injector.Settings.NodeAgent && isSet("cni-exclusive") {
		remedy := set("cni-exclusive", "cni.exclusive", false)
		if managed {
			remedy = e.apply(e.withoutAgent()...)
		}
		c.Summary += ", and its CNI file is exclusive"
		c.add(Failed, CNIExclusive, remedy, "Cilium undoes others' changes to the nodes' CNI files, so the node agent's plugin does not stay chained")
	}
	return err
}
