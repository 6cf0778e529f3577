//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/test/e2e/remote"
)

func TestSidecarRoutesByWeightAndBySourceLabels(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "web"}, workload{name: "beta", labels: "track: beta"},
		workload{name: "reviews-v1", app: "reviews", labels: "version: v1", replicas: 2}, workload{name: "reviews-v2", app: "reviews", labels: "version: v2"})
	n.program(
		resource("DestinationRule", "reviews", "host: reviews, subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]"),
		resource("VirtualService", "reviews", `hosts: [reviews], http: [
			{match: [{sourceLabels: {track: beta}}], route: [{destination: {host: reviews, subset: v2}}]},
			{route: [{destination: {host: reviews, subset: v1}, weight: 80}, {destination: {host: reviews, subset: v2}, weight: 20}]}]`))
	toV2 := func(from pod, requests int) (count int) {
		for range requests {
			if strings.HasPrefix(from.want("http://reviews/", http.StatusOK).Echo.Pod, "reviews-v2-") {
				count++
			}
		}
		return count
	}
	// 100 are expected, and these bounds lie more than six standard deviations away.
	if got := toV2(n.pod("web"), 500); got < 45 || got > 160 {
		t.Errorf("%d of 500 requests went to the subset with 20%%", got)
	}
	if got := toV2(n.pod("beta"), 50); got != 50 {
		t.Errorf("%d of the beta caller's 50 requests went to its subset", got)
	}

	var got []string
	answer := decode[inspect.Answer](t, clew(t, "explain", "--from", n.name+"/web", "-o", "json", "http://reviews/"))
	for _, d := range answer.Destinations {
		for _, w := range d.Workloads {
			got = append(got, fmt.Sprintf("%v%% %s mtls=%v allowed=%v", d.Percent, strings.TrimPrefix(string(w.Name), n.name+"/"), w.MTLS, w.Allowed))
		}
	}
	if want := "80% reviews-v1 mtls=true allowed=true; 20% reviews-v2 mtls=true allowed=true"; strings.Join(got, "; ") != want {
		t.Errorf("explain says %q, want %q", got, want)
	}
	wantParts(t, clew(t, "explain", "-n", n.name, "--from", n.pod("beta").Name, "http://reviews/"), "http[0] wins", "100%")
}

func TestSidecarStrictRefusesAPodWithNoSidecar(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "server"}, workload{name: "client"}, workload{name: "outsider", labels: noSidecar})
	client, outsider := n.pod("client"), n.pod("outsider")
	if len(outsider.Spec.InitContainers) > 0 || len(outsider.Spec.Containers) > 1 {
		t.Fatal("the pod that opted out was injected")
	}
	outsider.reach("http://server/")
	client.reach("http://outsider/")

	n.program(strict)
	for _, url := range []string{"http://server/", fmt.Sprint("tcp://server:", remote.TCPPort), n.pod("server").url(remote.HTTPPort, "/")} {
		outsider.want(url, 0)
	}
	n.wantMutualTLS(client.want("http://server/", http.StatusOK), "client")
	client.want(fmt.Sprint("tcp://server:", remote.TCPPort), http.StatusOK)
	client.want("http://outsider/", http.StatusOK)
	wantParts(t, clew(t, "explain", "--from", n.name+"/outsider", "http://server/"), "has no sidecar", "REFUSED")
}

func TestSidecarPolicyGoesByIdentity(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "payments"}, workload{name: "checkout"}, workload{name: "stranger"})
	checkout, stranger := n.pod("checkout"), n.pod("stranger")
	stranger.reach("http://payments/")
	n.program(resource("AuthorizationPolicy", "payments", fmt.Sprintf(
		"selector: {matchLabels: {app: payments}}, rules: [{from: [{source: {principals: [cluster.local/ns/%s/sa/checkout]}}]}]", n.name)))
	stranger.want("http://payments/", http.StatusForbidden)
	stranger.want(fmt.Sprint("tcp://payments:", remote.TCPPort), 0)
	checkout.want("http://payments/", http.StatusOK)
	checkout.want(fmt.Sprint("tcp://payments:", remote.TCPPort), http.StatusOK)

	n.kubectl("delete", "authorizationpolicy", "payments")
	stranger.reach("http://payments/")
}

func TestSidecarGateway(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "web"})
	host, server := n.name+".example", newCertificate(nil, n.name+".example")
	kubectl(t, "-n", system, "create", "secret", "tls", n.name,
		"--cert", writeFile(t, "cert", server.certificatePEM()), "--key", writeFile(t, "key", server.keyPEM()))
	n.program(strict,
		resource("Gateway", "edge", fmt.Sprintf(`selector: {istio: ingressgateway}, servers: [
			{port: {number: 80, name: http, protocol: HTTP}, hosts: [%s]},
			{port: {number: 443, name: https, protocol: HTTPS}, hosts: [%s], tls: {mode: SIMPLE, credentialName: %s}}]`, host, host, n.name)),
		resource("VirtualService", "web", fmt.Sprintf("hosts: [%s], gateways: [edge], http: [{route: [{destination: {host: web, port: {number: 80}}}]}]", host)))

	address := get[corev1.Service](t, "-n", system, "service", "istio-ingressgateway").Spec.ClusterIP
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate)
	client := newClient()
	client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: host}, DisableKeepAlives: true}
	for _, scheme := range []string{"http", "https"} {
		reply := remote.Send(client, remote.Request{URL: scheme + "://" + address + "/basket", Host: host})
		if reply.Status != http.StatusOK || reply.Echo.Target != "/basket" || reply.Echo.Header.Get("X-Forwarded-Proto") != scheme {
			t.Errorf("%s: %s", scheme, reply)
		}
		wantParts(t, reply.Echo.Header.Get("X-Forwarded-Client-Cert"), "/ns/istio-system/sa/istio-ingressgateway-service-account")
	}
	if reply := remote.Send(client, remote.Request{URL: "http://" + address + "/", Host: "other.example"}); reply.Status != http.StatusNotFound {
		t.Errorf("another host got %s", reply)
	}
}

func TestSidecarGatewayOfOnesOwnWithImageAuto(t *testing.T) {
	n := inSharedMesh(t)
	n.deploy(workload{name: "web"})
	n.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: edge}, spec: {selector: {matchLabels: {workload: edge}}, template: {
		metadata: {labels: {workload: edge, gateway: %s}, annotations: {inject.istio.io/templates: gateway}},
		spec: {containers: [{name: istio-proxy, image: auto}]}}}}`, n.name))
	n.awaitRollout("deployment/edge")
	gateway := func(port int) string {
		return resource("Gateway", "edge", fmt.Sprintf(`selector: {gateway: %s}, servers: [{port: {number: %d, name: http, protocol: HTTP}, hosts: ["*"]}]`, n.name, port))
	}
	n.program(gateway(80), resource("VirtualService", "web", `hosts: ["*"], gateways: [edge], http: [{route: [{destination: {host: web, port: {number: 80}}}]}]`))
	n.wantMutualTLS(fetch(n.pod("edge").url(80, "/")), "default")

	// The proxy's own health checks have this port.
	n.apply(gateway(15021))
	n.awaitCondition("gateway/edge", "Programmed", "False", "Rejected", "spec.servers[0]", "15021")
	n.program(gateway(80))
}

func TestSidecarHeadlessServiceKeepsThePodThatWasChosen(t *testing.T) {
	n := inSharedMesh(t)
	db := workload{name: "db"}
	n.apply(db.account(), service("db", "clusterIP: None"), fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
		spec: {serviceName: db, replicas: 2, podManagementPolicy: Parallel, selector: {matchLabels: {app: db}}, template: %s}}`, db.template("")))
	n.deploy(workload{name: "client"})
	n.awaitRollout("statefulset/db")
	n.program(strict)
	// The second of these calls itself too.
	for account, from := range map[string]pod{"client": n.pod("client"), "db": n.pod("db")} {
		for _, member := range []string{"db-0", "db-1"} {
			url := fmt.Sprintf("tcp://%s.db:%d", member, remote.TCPPort)
			from.reach(url)
			for range 10 {
				if reply := from.want(url, http.StatusOK); reply.Echo.Pod != member {
					t.Fatalf("%s called %s, and %s answered", account, member, reply.Echo.Pod)
				}
			}
		}
	}

	n.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {app: db}, ports: [{name: http, port: %d}]}}", remote.HTTPPort))
	reply := n.pod("client").reach(fmt.Sprintf("http://db-1.db:%d/", remote.HTTPPort))
	if n.wantMutualTLS(reply, "client"); reply.Echo.Pod != "db-1" {
		t.Errorf("%s answered for db-1", reply.Echo.Pod)
	}
}

func TestSidecarRollingUpdateFailsNoRequest(t *testing.T) {
	t.Parallel()
	for name, annotations := range sidecarKinds() {
		t.Run(name, func(t *testing.T) {
			n := inSharedMesh(t)
			server := gracefulServer()
			server.annotations = annotations
			n.deploy(workload{name: "client"}, server, workload{name: "abrupt", replicas: 2, annotations: annotations})
			n.program(strict)
			tally := n.pod("client").underLoad(func() {
				n.restart("server")
				n.restart("abrupt")
			}, "http://abrupt/")
			if len(tally.Answers) < 5 {
				t.Errorf("the load did not span the update: %v", tally.Answers)
			}
		})
	}
}

// restart replaces a workload's pods, and returns when the old ones are gone.
func (n *namespace) restart(workload string) {
	n.t.Helper()
	restart(n.t, n.name, workload, "workload="+workload)
}

func restart(t *testing.T, namespace, deployment, selector string) {
	t.Helper()
	old := strings.Fields(kubectl(t, "-n", namespace, "get", "pods", "-l", selector, "-o", "name"))
	kubectl(t, "-n", namespace, "rollout", "restart", "deployment/"+deployment)
	awaitRollout(t, namespace, "deployment/"+deployment)
	kubectl(t, append([]string{"-n", namespace, "wait", "--for=delete", timeout}, old...)...)
}
