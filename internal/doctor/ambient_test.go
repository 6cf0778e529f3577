package doctor

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/clewmesh/clew/internal/status"
)

const (
	ambient      = "profile=ambient"
	nodeProxyKey = "daemonsets.apps/istio-system/clew-ambient"
	ambientSpace = "{apiVersion: v1, kind: Namespace, metadata: {name: farm, labels: {istio.io/dataplane-mode: ambient}}}"
	marked       = "annotations: {clew/ambient: default, ambient.istio.io/redirection: enabled}"
	ready        = `conditions: [{type: Ready, status: "True"}]`
)

// runningPod has had its address for long, and is probed on its port 8080, which is named http.
func runningPod(namespace, name, metadata string) string {
	return strings.NewReplacer(
		"spec: {", "status: {podIP: 10.0.0.1}, spec: {",
		"image: app", "image: app, ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {port: http}}",
	).Replace(podOf(namespace, name, metadata))
}

func nodeProxyPod(name, status string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {namespace: istio-system, name: " + name + ", labels: {app: clew-ambient, istio.io/rev: default}}, spec: {nodeName: one}, status: {" + status + "}}"
}

func TestPodsThatAskForAmbientModeWhileItIsOff(t *testing.T) {
	c := newCluster(t, ambientSpace).install()
	c.add(runningPod("farm", "out", "labels: {istio.io/dataplane-mode: none}"))
	c.addInjected(podOf("farm", "sidecar", ""))
	c.want(Ambient, "", "")
	c.add(runningPod("farm", "web", ""), runningPod("default", "own", "labels: {istio.io/dataplane-mode: ambient}"))
	c.want(Ambient, Failed, "no policy guards default/own, farm/web", "clew upgrade --set components.ztunnel.enabled=true")
	c.install("components.cni.enabled=false").want(Ambient, Failed, "2 pods", "clew upgrade --set components.ztunnel.enabled=true --set components.cni.enabled=true")

	c.add(runningPod("farm", "web", "annotations: {clew/ambient: canary}"))
	c.want(Ambient, "", "")
	c.add(runningPod("default", "left", marked))
	c.want(Ambient, Failed, "mutual TLS to default/left", "kubectl -n default annotate pod left clew/ambient- ambient.istio.io/redirection-")
}

func TestAmbientPodsThatAreNotCaptured(t *testing.T) {
	c := newCluster(t, ambientSpace, runningPod("farm", "web", marked), podOf("farm", "starting", "")).install(ambient)
	c.want(Ambient, OK, "1 of 2 labelled pods captured")
	c.add(runningPod("farm", "odd", ""))
	c.proxies = []status.Proxy{{Name: "farm/web", State: status.Synced}, {Name: "farm/odd", State: status.NotCaptured, Message: "no way in", Replica: "one"}}
	c.want(Ambient, Failed, "1 pod on one not captured: farm/odd; no way in", "kubectl -n istio-system delete pod -l app=clew-node,istio.io/rev=default --field-selector=spec.nodeName=one")
	for field, why := range map[string]string{"runtimeClassName: kata": "no way in", "hostNetwork: true": "it uses its node's network"} {
		c.add(strings.Replace(runningPod("farm", "odd", ""), "nodeName:", field+", nodeName:", 1))
		c.want(Ambient, Warning, "farm/odd cannot be captured: "+why, "kubectl -n farm label pod odd --overwrite istio.io/dataplane-mode=none")
	}
	c.want(Proxies, OK, "1 of 1 proxy synced")
	c.install(ambient, "values.cni.excludeNamespaces=[kube-system,farm]").want(Ambient, Warning, "leaves them out", "clew upgrade --set 'values.cni.excludeNamespaces=[kube-system]'")
}

func TestAnAmbientPodLacksNoSidecarInANamespaceWithBothLabels(t *testing.T) {
	c := newCluster(t, strings.Replace(ambientSpace, "labels: {", "labels: {istio-injection: enabled, ", 1), runningPod("farm", "web", marked)).install(ambient)
	c.want(Sidecars, OK, "none is missing")
	c.want(Ambient, Warning, "farm: labelled both", "kubectl label --overwrite namespace farm istio-injection=disabled")
}

func TestANodeWithoutAReadyNodeProxy(t *testing.T) {
	c := newCluster(t, ambientSpace, runningPod("farm", "web", marked)).install(ambient, "values.ztunnel.nodeSelector.mesh=on")
	c.want(NodeProxy, Failed, "on one, which the node proxy's nodeSelector leaves out: farm/web", "kubectl label --overwrite node one kubernetes.io/os=linux mesh=on")
	set := parse[appsv1.DaemonSet](toJSON(c.objects[nodeProxyKey]))
	set.Status.DesiredNumberScheduled = 1
	c.add(toJSON(set), nodeProxyPod("new", "containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]"))
	c.want(NodeProxy, Failed, "clew-ambient is not ready on one: ImagePullBackOff", "make images HUB=localhost/clew TAG=v1.2.0 PUSH=1")
	c.add(nodeProxyPod("an-old", ready))
	c.want(NodeProxy, Warning, "ImagePullBackOff", "make images HUB=localhost/clew TAG=v1.2.0 PUSH=1")
	delete(c.objects, "pods/istio-system/new")
	c.want(NodeProxy, OK, "1 node")
	c.proxies = []status.Proxy{{Name: "farm/web", State: status.Stale}}
	c.want(NodeProxy, Failed, "not in touch with the control plane for farm/web", "kubectl -n istio-system rollout restart daemonset/clew-ambient")
	delete(c.objects, nodeProxyKey)
	c.want(NodeProxy, Failed, "is missing", "clew upgrade")
}

func TestNetworkPoliciesThatBlockProbes(t *testing.T) {
	const (
		rule     = `{"from":[{"ipBlock":{"cidr":"169.254.7.127/32"}}]}`
		patch    = `kubectl -n farm patch networkpolicy a --type=json -p '[{"op":"add","path":"/spec/ingress`
		appended = patch + `/-","value":` + rule + `}]'`
	)
	for spec, want := range map[string]Command{
		"":                                       patch + `","value":[` + rule + `]}]'`,
		"ingress: [{from: [{podSelector: {}}]}]": appended,
		"ingress: [{ports: [{port: 80}]}]":       appended,
		"ingress: [{ports: [{port: 8080, protocol: UDP}]}]":                           appended,
		"ingress: [{from: [{ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}}]}]": appended,

		"podSelector: {matchLabels: {app: other}}":                            "",
		"ingress: [{ports: [{port: http}]}]":                                  "",
		"ingress: [{ports: [{port: 8000, endPort: 9000}]}]":                   "",
		"ingress: [{from: [{ipBlock: {cidr: 169.254.7.127/32}}], ports: []}]": "",
	} {
		t.Run(spec, func(t *testing.T) {
			c := newCluster(t, ambientSpace, runningPod("farm", "web", ""),
				fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: farm, name: a}, spec: {policyTypes: [Ingress], %s}}", spec),
				"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: farm, name: 0-egress}, spec: {policyTypes: [Egress]}}")
			if c.Request.Assignments = []string{ambient, "components.base.enabled=false"}; want == "" {
				c.want(Ambient, OK, "1 pod would be captured")
			} else {
				c.want(Ambient, Warning, "the kubelet probes farm/web", want)
			}
		})
	}
}

func TestCiliumsMasqueradingMattersOnlyInAmbientMode(t *testing.T) {
	c := newCluster(t, ciliumOf("cilium", `enable-bpf-masquerade: "true"`)...)
	c.install().want(Cilium, OK, "socket balancing is off")
	c.install(ambient).want(Cilium, Failed, "bpf.masquerade=false", `kubectl -n kube-system patch configmap cilium-config --type=merge -p '{"data":{"enable-bpf-masquerade":"false"}}'`, restartCilium)
}

func TestTheNodeProxyOnGKE(t *testing.T) {
	c := onGKE(t).install(ambient, "values.global.platform=gke")
	c.want(GKE, OK, "Standard")
	delete(c.objects, "resourcequotas/istio-system/clew-ambient")
	c.want(GKE, Failed, "of clew-ambient in istio-system", "clew upgrade")
	c.add(nodeOf("gk3-prod-pool-1-0a1b2c3d-x9yz", "v1.33.2-gke.1240000", ""))
	c.want(GKE, Failed, "Autopilot lets no DaemonSet", "clew upgrade --set components.cni.enabled=false --set components.ztunnel.enabled=false")
}
