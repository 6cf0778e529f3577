//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"
)

func helm(args ...string) result {
	return try("", "helm", append(args, "--namespace", system, "--wait", timeout)...)
}

func TestHelmInstallsUpgradesAndUninstalls(t *testing.T) {
	purge(t)
	explainFailure(t, system)
	release := func(values ...string) result {
		// No load balancer would give the gateway the address that --wait looks for.
		values = append(values, "gateways.istio-ingressgateway.type=NodePort", "meshConfig.accessLogFile=/dev/stdout")
		return helm("upgrade", "--install", "clew", os.Getenv("CLEW_CHART"), "--create-namespace", "--set", strings.Join(values, ","))
	}
	t.Cleanup(func() {
		helm("uninstall", "clew", "--ignore-not-found").must(t)
		kubectl(t, "delete", "crds", "-l", "app.kubernetes.io/managed-by=Helm", timeout)
	})
	wantParts(t, release("telemetry.enabled=true").must(t), "istio-injection=enabled", "no effect in Clew:\n  - telemetry")

	n := newNamespace(t, "istio-injection: enabled")
	n.deploy(workload{name: "client"}, gracefulServer())
	n.program(append(throughGateway("server"), strict)...)
	client, roots := n.pod("client"), n.roots()
	n.wantMutualTLS(client.reach("http://server/"), "client")
	n.tryApply(resource("VirtualService", "bad", "hosts: [server]")).fails(t, "denied")
	try("", "clew", "upgrade").fails(t, "helm upgrade")
	try("", "clew", "uninstall", "-y").fails(t, "helm uninstall")

	client.underLoad(func() { release("global.tag=e2e-next", "autoscaleMin=2", "cni.ambient.enabled=true").must(t) }, gatewayURL)
	for _, selector := range []string{controlPods, "istio=ingressgateway", "app=clew-node", "app=clew-ambient"} {
		wantParts(t, pods(t, system, selector)[0].Spec.Containers[0].Image, ":e2e-next")
	}
	ambient := newNamespace(t, "istio.io/dataplane-mode: ambient")
	ambient.deploy(workload{name: "caller"})
	ambient.wantMutualTLS(ambient.pod("caller").reach("http://server."+n.name+"/"), "caller")
	release().fails(t, ambient.name, "still in ambient mode")

	helm("uninstall", "clew").must(t)
	n.kubectl("get", "peerauthentication", "default")
	client.want("http://server/", http.StatusOK)
	// The node agent releases what it has captured as it leaves, and new pods start without it.
	kubectl(t, "-n", system, "wait", "--for=delete", "pods", "--all", timeout)
	ambient.deploy(workload{name: "later"})
	ambient.pod("caller").reach("http://later/")
	// The CA and the CRDs were kept, and the next release takes them up.
	release().must(t)
	n.program(resource("AuthorizationPolicy", "nobody", ""))
	client.want("http://server/", http.StatusForbidden)
	if n.roots() != roots {
		t.Error("the root changed")
	}
}
