//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"
)

const gatewayURL = "http://istio-ingressgateway." + system + "/"

// throughGateway returns the resources that lead gatewayURL to a Service.
func throughGateway(service string) []string {
	const hosts = "hosts: [istio-ingressgateway." + system + "]"
	return []string{
		resource("Gateway", "edge", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, "+hosts+"}]"),
		resource("VirtualService", "edge", hosts+", gateways: [edge], http: [{route: [{destination: {host: "+service+", port: {number: 80}}}]}]"),
	}
}

func TestSidecarsMoveToANewRevisionAndBackUnderLoad(t *testing.T) {
	install(t)
	first, second := newNamespace(t, "istio.io/rev: default"), newNamespace(t, "istio.io/rev: default")
	for _, n := range []*namespace{first, second} {
		n.deploy(workload{name: "client"}, gracefulServer())
		n.program(strict)
	}
	first.program(throughGateway("server")...)
	authority := func() string {
		return kubectl(t, "-n", system, "get", "secret", "istio-ca-secret", "-o", "jsonpath={.data}") + first.roots() + second.roots()
	}
	before := authority()

	// A client cannot count while it is being replaced, so the load comes from the namespace that stays as it is.
	underLoad := func(from, to *namespace, change func()) {
		t.Helper()
		from.pod("client").underLoad(change, "http://server."+to.name+"/", gatewayURL)
	}
	move := func(n *namespace, revision, tag string) {
		t.Helper()
		kubectl(t, "label", "namespace", n.name, "istio.io/rev="+revision, "--overwrite")
		n.kubectl("rollout", "restart", "deployment/client")
		n.restart("server")
		n.awaitRollout("deployment/client")
		for _, p := range []pod{n.pod("client"), n.pod("server")} {
			if image := p.Spec.InitContainers[1].Image; p.Annotations["clew/revision"] != revision || !strings.HasSuffix(image, ":"+tag) {
				t.Errorf("%s has %s of the revision %s", p.Name, image, p.Annotations["clew/revision"])
			}
		}
	}
	gatewayRuns := func(tag string) {
		t.Helper()
		for _, p := range pods(t, system, "istio=ingressgateway") {
			if image := p.Spec.Containers[0].Image; !strings.HasSuffix(image, ":"+tag) {
				t.Errorf("the gateway runs %s", image)
			}
		}
	}

	t.Cleanup(func() { try("", "clew", "uninstall", "--revision", "next", "-y") }) // if the test got no further
	underLoad(second, first, func() {
		clew(t, "install", "--revision", "next", "--set", "tag=e2e-next", "--set", "profile=minimal")
		move(first, "next", "e2e-next")
	})
	underLoad(first, second, func() {
		move(second, "next", "e2e-next")
		clew(t, "upgrade", "--revision", "next", "--set", "profile=default", "--take-gateways")
		gatewayRuns("e2e-next")

		clew(t, "upgrade", "--revision", "default", "--take-gateways")
		gatewayRuns("e2e")
		move(second, "default", "e2e")
	})
	underLoad(second, first, func() {
		move(first, "default", "e2e")
		clew(t, "uninstall", "--revision", "next", "-y")
	})

	second.wantMutualTLS(second.pod("client").want("http://server."+first.name+"/", http.StatusOK), "client")
	if authority() != before {
		t.Error("the CA or a namespace's roots changed")
	}
}
