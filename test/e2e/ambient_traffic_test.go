//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/doctor"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/status"
	"github.com/clewmesh/clew/test/e2e/remote"
)

func tcpURL(host string) string { return fmt.Sprint("tcp://", host, ":", remote.TCPPort) }

// from is a policy's source for an account of the namespace.
func (n *namespace) from(account string) string {
	return fmt.Sprintf("from: [{source: {principals: [cluster.local/ns/%s/sa/%s]}}]", n.name, account)
}

func ambientJoiningAndLeaving(t *testing.T) {
	n := newNamespace(t, "")
	n.deploy(steerable(workload{name: "client"}), steerable(workload{name: "server"}))
	client, server := n.pod("client"), n.pod("server")
	client.reachAs("", "http://server/")

	n.kubectl("label", "namespace", n.name, modeLabel+"=ambient")
	n.awaitCaptured(true, "client", "server")
	n.awaitOutput("Normal", "get", "events", "--field-selector=reason=Joined,involvedObject.name="+server.Name, "-o", "jsonpath={.items[0].type}")
	if from := client.reachAs(n.identity("client"), "http://server/").Echo.From; from != client.Status.PodIP {
		t.Errorf("the app saw %s, and the caller is %s", from, client.Status.PodIP)
	}
	eventually(t, func() error {
		p := n.proxies()[server.Name]
		return unless(p.Role == status.Ambient && p.State == status.Synced && p.Reserves != nil && p.Reserves.CPU.Sidecar.IsZero(), "%+v", p)
	})

	// A pod's own label wins, either way.
	n.kubectl("label", "pod", client.Name, modeLabel+"=none")
	n.awaitCaptured(false, "client")
	if from := client.reachAs("", "http://server/").Echo.From; from != client.Status.PodIP {
		t.Errorf("the app saw %s, and the outsider is %s", from, client.Status.PodIP)
	}
	n.program(strict)
	client.want("http://server/", 0)
	n.kubectl("label", "--overwrite", "pod", client.Name, modeLabel+"=ambient")
	n.kubectl("label", "namespace", n.name, modeLabel+"-")
	n.awaitCaptured(true, "client")
	n.awaitCaptured(false, "server")
	client.reachAs("", "http://server/")
	n.wantUndisturbed(client, server)
}

func ambientRoutesAndPolicies(t *testing.T) {
	n := newNamespace(t, inAmbient)
	n.deployAmbient(workload{name: "web"}, workload{name: "reviews-v1", app: "reviews", labels: "version: v1"}, workload{name: "reviews-v2", app: "reviews", labels: "version: v2"})
	web, stranger := n.pod("web"), n.pod("reviews-v1")
	answered := map[string]bool{}
	eventually(t, func() error {
		answered[web.reachAs(n.identity("web"), "http://reviews/").Echo.Pod] = true
		return unless(len(answered) == 2, "only %v answered", answered)
	})
	n.program(strict,
		resource("DestinationRule", "reviews", "host: reviews, subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]"),
		resource("VirtualService", "reviews", "hosts: [reviews], http: [{route: [{destination: {host: reviews, subset: v1}, weight: 80}, {destination: {host: reviews, subset: v2}, weight: 20}]}]"),
		resource("AuthorizationPolicy", "reviews", "selector: {matchLabels: {app: reviews}}, rules: [{"+n.from("web")+`, to: [{operation: {methods: [GET], paths: ["/books*"]}}]}]`))
	toV2 := 0
	for range 500 {
		if strings.HasPrefix(web.want("http://reviews/books", http.StatusOK).Echo.Pod, "reviews-v2-") {
			toV2++
		}
	}
	// 100 are expected, and these bounds lie more than six standard deviations away.
	if toV2 < 45 || toV2 > 160 {
		t.Errorf("%d of 500 requests went to the subset with 20%%", toV2)
	}
	web.want("http://reviews/admin", http.StatusForbidden)
	stranger.want("http://reviews/books", http.StatusForbidden)

	for path, allowed := range map[string]bool{"/books": true, "/admin": false} {
		var got []string
		for _, d := range decode[inspect.Answer](t, try("", "clew", "explain", "--from", n.name+"/web", "-o", "json", "http://reviews"+path).out).Destinations {
			for _, w := range d.Workloads {
				got = append(got, fmt.Sprintf("%v%% mtls=%v allowed=%v", d.Percent, w.MTLS, w.Allowed))
			}
		}
		if want := fmt.Sprintf("80%% mtls=true allowed=%v; 20%% mtls=true allowed=%[1]v", allowed); strings.Join(got, "; ") != want {
			t.Errorf("of %s, explain says %q, want %q", path, got, want)
		}
	}

	var out, messages meshtest.Log
	tap := exec.CommandContext(t.Context(), os.Getenv("CLEW"), "tap", "-n", n.name, "--path=/books/tapped", "-o", "json")
	tap.Stdout, tap.Stderr = &out, &messages
	if err := tap.Start(); err != nil {
		t.Fatal(err)
	}
	for _, p := range []pod{web, n.pod("reviews-v1")} {
		eventually(t, func() error {
			web.want("http://reviews/books/tapped", http.StatusOK)
			return unless(strings.Contains(out.String(), `"pod":"`+n.name+"/"+p.Name+`"`), "%s has not reported: %s%s", p.Name, &out, &messages)
		})
	}
	if err := errors.Join(tap.Process.Signal(os.Interrupt), tap.Wait()); err != nil {
		t.Fatal(err, &messages)
	}
	for line := range strings.Lines(out.String()) {
		if event := decode[live.Event](t, line); event.From.Name != "web" || !strings.HasPrefix(event.To.Name, "reviews-v") || !event.MTLS {
			t.Error(line)
		}
	}
	wantParts(t, fetch("http://"+nodeProxy(t).Status.PodIP+":15020/stats/prometheus").Text, "istio_requests_total{", `source_workload="web"`, `destination_workload="reviews-v2"`)
}

func ambientWaypoint(t *testing.T) {
	installGatewayAPI(t)
	n := newNamespace(t, inAmbient)
	n.deployAmbient(workload{name: "client"}, workload{name: "server"})
	client, server := n.pod("client"), n.pod("server")
	n.kubectl("label", "namespace", n.name, "istio.io/use-waypoint=waypoint")
	n.program(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: waypoint, labels: {istio.io/waypoint-for: service}},
		spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}}`)
	n.apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: server}, spec: {parentRefs: [{group: "", kind: Service, name: server, port: 80}],
		rules: [{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-Routed, value: "yes"}]}}], backendRefs: [{name: server, port: 80}]}]}}`)
	n.program(
		resource("AuthorizationPolicy", "service", `targetRefs: [{group: "", kind: Service, name: server}], rules: [{`+n.from("client")+"}]"),
		resource("AuthorizationPolicy", "waypoint", "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}], action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
		// As Istio's docs have it, so that nobody gets round the waypoint.
		resource("AuthorizationPolicy", "pods", "selector: {matchLabels: {app: server}}, rules: [{"+n.from("waypoint")+"}]"))
	eventually(t, func() error {
		reply := client.call("http://server/")
		return unless(reply.Echo.Header.Get("X-Routed") == "yes", "%s", reply)
	})
	client.want("http://server/admin", http.StatusForbidden)
	server.want("http://server/", http.StatusForbidden)
	if reply := client.call(server.url(remote.HTTPPort, "/")); reply.Status == http.StatusOK {
		t.Errorf("a call to the pod's address got round the waypoint: %s", reply)
	}
	if running := n.kubectl("get", "deployments", "-o", "name"); running != "deployment.apps/client\ndeployment.apps/server\n" {
		t.Errorf("the namespace runs:\n%s", running)
	}
}

func ambientBesideOtherProxies(t *testing.T) {
	n := newNamespace(t, inAmbient)
	n.deployAmbient(workload{name: "server"}, workload{name: "client"}, workload{name: "sidecar", labels: withSidecar}, workload{name: "outsider", labels: notAmbient})
	server, client, sidecar, outsider := n.pod("server"), n.pod("client"), n.pod("sidecar"), n.pod("outsider")
	outsider.reach("http://server/")
	host := n.name + ".example"
	n.program(strict,
		resource("Gateway", "edge", "selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["+host+"]}]"),
		resource("VirtualService", "server", "hosts: ["+host+"], gateways: [edge], http: [{route: [{destination: {host: server, port: {number: 80}}}]}]"))

	sidecar.reachAs(n.identity("sidecar"), "http://server/")
	client.reachAs(n.identity("client"), "http://sidecar/")
	client.reachAs("", "http://outsider/")
	for _, url := range []string{tcpURL("server"), server.url(remote.HTTPPort, "/"), tcpURL(server.Status.PodIP)} {
		client.want(url, http.StatusOK)
	}
	sidecar.want(tcpURL("server"), http.StatusOK)
	client.want(tcpURL("sidecar"), http.StatusOK)
	for _, url := range []string{"http://server/", tcpURL("server"), server.url(remote.HTTPPort, "/"), server.url(remote.ControlPort, "/")} {
		outsider.want(url, 0)
	}
	gateway := get[corev1.Service](t, "-n", system, "service", "istio-ingressgateway").Spec.ClusterIP
	if reply := remote.Send(newClient(), remote.Request{URL: "http://" + gateway + "/", Host: host}); reply.Echo.Pod != server.Name ||
		reply.Echo.Caller() != "spiffe://cluster.local/ns/istio-system/sa/istio-ingressgateway-service-account" {
		t.Errorf("through the gateway: %s", reply)
	}
	n.awaitCaptured(false, "sidecar", "outsider")
	n.wantEchoOf("client", n.debug("", client.Name, "--", "sh", "-c", wgetServer).must(t))
	toDoctor(t, "-n", n.name).passes(doctor.NodeProxy, doctor.Ambient, doctor.Sidecars, doctor.Proxies)
}

func ambientNewPods(t *testing.T) {
	n := newNamespace(t, inAmbient)
	// It turns ready only if the kubelet's probes get past STRICT, and past a policy that has no rule for them.
	n.program(strict, resource("AuthorizationPolicy", "callers", "rules: [{from: [{source: {namespaces: ["+n.name+"]}}]}]"))
	n.deployAmbient(workload{name: "server"})
	server := n.pod("server")
	server.reachAs(n.identity("server"), "http://server/")

	// The init container calls at once, and its pod fails if that does.
	early := workload{name: "early"}
	n.apply(early.account(),
		`{apiVersion: v1, kind: Pod, metadata: {name: early}, spec: {serviceAccountName: early, restartPolicy: Never,
			initContainers: [{name: first, image: `+appImage+`, args: [-first, "http://server/first", -once]}], containers: [{name: app, image: `+appImage+`, args: [-once]}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: host}, spec: {hostNetwork: true, terminationGracePeriodSeconds: 0,
			containers: [{name: app, image: "testcluster/busybox:1", command: [sleep, "600"]}]}}`)
	eventually(t, func() error {
		phase := n.podNamed("early").Status.Phase
		return unless(phase == corev1.PodSucceeded || phase == corev1.PodFailed, "the pod is %s", phase)
	})
	if first := ask[remote.Echo](server, remote.SeenPath, "/first"); first.Caller() != n.identity("early") {
		t.Errorf("the first request arrived as %+v", first)
	}

	n.awaitEvent("CaptureFailed", "host", "network")
	eventually(t, func() error {
		p := n.proxies()["host"]
		return unless(p.Role == status.Ambient && p.State == status.NotCaptured && strings.Contains(p.Message, "network"), "%+v", p)
	})
	n.apply("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}")
	visit := toDoctor(t, "-n", n.name)
	visit.paste(visit.finds(doctor.Ambient, doctor.ProbesBlocked, "closed", server.Name))
	visit.cures(doctor.Ambient, doctor.NotCaptured, n.name+"/host cannot be captured")
}
