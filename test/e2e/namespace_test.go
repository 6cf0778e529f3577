//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/test/e2e/remote"
)

const (
	appImage  = "localhost/clew/app:e2e"
	readiness = "readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 1, timeoutSeconds: 10}"
	noSidecar = `sidecar.istio.io/inject: "false"`
	strict    = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: default}, spec: {mtls: {mode: STRICT}}}"
)

// namespace is one test's own.
type namespace struct {
	t    *testing.T
	name string
}

func newNamespace(t *testing.T, labels string) *namespace {
	t.Helper()
	n := &namespace{t, "test-" + strings.ToLower(rand.Text()[:8])}
	n.apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", n.name, labels))
	t.Cleanup(func() { try("", "kubectl", "delete", "namespace", n.name, "--wait=false") })
	explainFailure(t, n.name)
	eventually(t, func() error { return n.try("get", "serviceaccount", "default").err })
	return n
}

func (n *namespace) try(args ...string) result {
	return try("", "kubectl", append([]string{"-n", n.name}, args...)...)
}

func (n *namespace) kubectl(args ...string) string {
	n.t.Helper()
	return n.try(args...).must(n.t)
}

func (n *namespace) tryApply(documents ...string) result {
	return try("---\n"+strings.Join(documents, "\n---\n"), "kubectl", "-n", n.name, "apply", "-f", "-")
}

func (n *namespace) apply(documents ...string) {
	n.t.Helper()
	n.tryApply(documents...).must(n.t)
}

// program applies Istio's resources, and waits as a pipeline would. What they say must hold from then on.
func (n *namespace) program(documents ...string) {
	n.t.Helper()
	n.apply(documents...)
	try("---\n"+strings.Join(documents, "\n---\n"), "kubectl", "-n", n.name, "wait", "--for=condition=Programmed", timeout, "-f", "-").must(n.t)
}

func resource(kind, name, spec string) string {
	group := "networking"
	switch kind {
	case "AuthorizationPolicy":
		group = "security"
	case "Telemetry":
		group = "telemetry"
	}
	return fmt.Sprintf("{apiVersion: %s.istio.io/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", group, kind, name, spec)
}

// workload is a Deployment of the test app. Its last three fields are entries of YAML maps.
type workload struct {
	name, app                      string
	replicas, minReadySeconds      int
	labels, annotations, container string
}

func entries(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(entry string) bool { return entry == "" }), ", ")
}

// template has a service account that is named after the app.
func (w workload) template(spec string) string {
	app := cmp.Or(w.app, w.name)
	return fmt.Sprintf(`{metadata: {labels: {%s}, annotations: {%s}}, spec: {%s}}`,
		entries("app: "+app, "workload: "+w.name, w.labels),
		entries(fmt.Sprintf(`traffic.sidecar.istio.io/excludeInboundPorts: "%d"`, remote.ControlPort), w.annotations),
		entries("serviceAccountName: "+app, spec, fmt.Sprintf("containers: [{%s}]", entries("name: app, image: "+appImage,
			fmt.Sprintf("ports: [{name: http, containerPort: %d}]", remote.HTTPPort),
			cmp.Or(w.container, readiness)))))
}

func (w workload) account() string {
	return fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}", cmp.Or(w.app, w.name))
}

func (w workload) deployment() string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, minReadySeconds: %d, selector: {matchLabels: {workload: %s}}, template: %s}}",
		w.name, max(w.replicas, 1), w.minReadySeconds, w.name, w.template(""))
}

func service(app, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}", app, entries(more, fmt.Sprintf(
		"selector: {app: %s}, ports: [{name: http, port: 80, targetPort: %d}, {name: tcp, port: %d}]", app, remote.HTTPPort, remote.TCPPort)))
}

// deploy runs workloads, each app behind a Service, and returns when all are ready.
func (n *namespace) deploy(workloads ...workload) {
	n.t.Helper()
	var documents, deployments []string
	for _, w := range workloads {
		documents = append(documents, w.account(), service(cmp.Or(w.app, w.name), ""), w.deployment())
		deployments = append(deployments, "deployment/"+w.name)
	}
	n.apply(documents...)
	n.awaitRollout(deployments...)
}

func (n *namespace) awaitRollout(workloads ...string) {
	n.t.Helper()
	awaitRollout(n.t, n.name, workloads...)
}

// awaitRollout returns when the pods of workloads, each KIND/NAME, are new and ready. It asks twice, since
// a kubelet may call a new pod ready, take that back within milliseconds, and put it right a second later.
func awaitRollout(t *testing.T, namespace string, workloads ...string) {
	t.Helper()
	ask := append([]string{"-n", namespace, "rollout", "status", timeout}, workloads...)
	kubectl(t, ask...)
	time.Sleep(300 * time.Millisecond)
	kubectl(t, ask...)
}

// pods returns those that a selector takes and that are not ending.
func pods(t *testing.T, namespace, selector string) []corev1.Pod {
	t.Helper()
	return slices.DeleteFunc(get[corev1.PodList](t, "pods", "-n", namespace, "-l", selector).Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// pod is one that runs the test app.
type pod struct {
	corev1.Pod
	t *testing.T
}

func (n *namespace) pod(workload string) pod {
	n.t.Helper()
	found := pods(n.t, n.name, "workload="+workload)
	if len(found) == 0 {
		n.t.Fatalf("%s has no pod", workload)
	}
	return pod{found[0], n.t}
}

func (p pod) url(port int, path string) string {
	return fmt.Sprintf("http://%s:%d%s", p.Status.PodIP, port, path)
}

func newClient() *http.Client {
	return &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
}

// fetch sends a request from outside the mesh.
func fetch(url string) remote.Reply { return remote.Send(newClient(), remote.Request{URL: url}) }

func ask[Out, In any](p pod, path string, in In) Out {
	p.t.Helper()
	text, err := json.Marshal(in)
	if err != nil {
		p.t.Fatal(err)
	}
	response, err := newClient().Post(p.url(remote.ControlPort, path), "application/json", bytes.NewReader(text))
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return decode[Out](p.t, string(body))
}

// call has the pod's app send a request.
func (p pod) call(url string) remote.Reply {
	p.t.Helper()
	return ask[remote.Reply](p, remote.CallPath, remote.Request{URL: url})
}

// reach waits until a URL answers, and so until endpoints and DNS have caught up.
func (p pod) reach(url string) (reply remote.Reply) {
	p.t.Helper()
	eventually(p.t, func() error {
		reply = p.call(url)
		return unless(reply.Status == http.StatusOK, "%s from %s: %s", url, p.Name, reply)
	})
	return reply
}

func (p pod) want(url string, status int) remote.Reply {
	p.t.Helper()
	reply := p.call(url)
	if reply.Status != status {
		p.t.Errorf("%s from %s: got %s, want %d", url, p.Name, reply, status)
	}
	return reply
}

// gracefulServer serves on for a moment when it is told to end. A server that does not may read a POST
// and close the connection, and then no proxy can know whether to send it again. Nor is it told to end
// while the kubelet may still take back that its successor is ready.
func gracefulServer() workload {
	return workload{name: "server", minReadySeconds: 2, container: readiness + ", lifecycle: {preStop: {sleep: {seconds: 3}}}"}
}

// underLoad has the pod send GETs and POSTs to the graceful server, and GETs to any other URLs, for
// as long as disturb runs. It demands that every request is answered.
func (p pod) underLoad(disturb func(), urls ...string) remote.Tally {
	p.t.Helper()
	requests := []remote.Request{{URL: "http://server/", Method: http.MethodPost, Body: strings.Repeat("x", 512)}}
	for _, url := range append(urls, "http://server/") {
		p.reach(url)
		requests = append(requests, remote.Request{URL: url})
	}
	ask[bool](p, remote.StartLoadPath, requests)
	disturb()
	tally, total := ask[remote.Tally](p, remote.StopLoadPath, struct{}{}), 0
	for _, count := range tally.Answers {
		total += count
	}
	p.t.Logf("%d requests were answered, by %d pods", total, len(tally.Answers))
	if len(tally.Failures) > 0 || total == 0 {
		p.t.Errorf("failures: %v", tally.Failures)
	}
	return tally
}

func (n *namespace) identity(account string) string {
	return "spiffe://cluster.local/ns/" + n.name + "/sa/" + account
}

// wantMutualTLS demands that a request arrived with its caller's identity proved.
func (n *namespace) wantMutualTLS(reply remote.Reply, account string) {
	n.t.Helper()
	wantParts(n.t, reply.Echo.Header.Get("X-Forwarded-Client-Cert"), "URI="+n.identity(account))
}
