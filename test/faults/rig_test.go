//go:build faults && linux

package faults

import (
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/apitest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/sidecar"
)

var programs = flag.String("programs", "", "the `folder` that has clew and clew-proxy")

func TestMain(m *testing.M) { os.Exit(netnstest.Main(m)) }

const (
	namespace                    = "shop"
	httpPort, http2Port, tcpPort = 8080, 8081, 8082
	certificateLifetime          = time.Minute
)

var service = netip.MustParseAddr("10.96.1.1")

//go:embed mesh.yaml
var meshYAML string

// mesh has web and a gateway call api, which neither an intruder with a sidecar nor an outsider may.
type mesh struct {
	*apitest.Server
	t             *testing.T
	program       string
	replica       *podtest.Process
	web, intruder *pod
	outsider      *netnstest.Pod
	// These count what there has been.
	pods, editions int
	apis           []*pod
	gateways       balancer
	// newest is the address of the last of apis.
	newest atomic.Pointer[netip.Addr]
}

type pod struct {
	*netnstest.Pod
	name    string
	proxy   podtest.Proxy
	stopApp func()
}

func (m *mesh) check(err error) {
	if m.t.Helper(); err != nil {
		m.t.Fatal(err)
	}
}

func newMesh(t *testing.T) *mesh {
	netnstest.RequireUsers(t)
	m := &mesh{t: t, program: podtest.Expose(t, filepath.Join(*programs, "clew-proxy"), "clew-proxy")}
	m.Server = apitest.Start(t, filepath.Join(*programs, "clew"))
	m.startReplica()
	m.create(meshYAML)
	podtest.WriteFile(t, bootstrap.RootsFile, m.Roots())
	podtest.NameNode(t, apitest.Installation().Host())
	// Each proxy finds its own token at the one path that all share.
	podtest.WriteFile(t, bootstrap.TokenFile, "")
	m.check(os.Remove(bootstrap.TokenFile))
	m.check(os.Symlink("/proc/self/cwd/token", bootstrap.TokenFile))
	t.Cleanup(func() { m.check(os.Remove(bootstrap.TokenFile)) })

	m.addAPI()
	m.addAPI()
	m.web, m.intruder, m.outsider = m.run("web", sidecar.Sidecar), m.run("intruder", sidecar.Sidecar), netnstest.NewPod(t, m.nextAddress())
	m.gateways.add(m.run("gateway", sidecar.Gateway))
	m.awaitChange()
	return m
}

func (m *mesh) startReplica() {
	if m.replica = m.StartReplica(m.t, "--certificate-lifetime", certificateLifetime.String()); !apitest.AwaitReady(m.replica) {
		m.t.Fatal("the control plane has ended")
	}
}

func (m *mesh) create(manifests string) {
	objects, err := apitest.Decode([]byte(manifests))
	m.check(err)
	for _, object := range objects {
		// A CRD is served a moment after it is made.
		if !meshtest.Eventually(func() bool { err = m.Create(m.t.Context(), object); return err == nil }) {
			m.t.Fatal(err)
		}
	}
}

func (m *mesh) nextAddress() netip.Addr {
	m.pods++
	return netip.AddrFrom4([4]byte{10, 128, byte(m.pods / 250), byte(1 + m.pods%250)})
}

const podYAML = `{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: %s, labels: {app: %s, security.istio.io/tlsMode: istio}, annotations: {%s: default}},
spec: {serviceAccountName: %[2]s, nodeName: node, containers: [{name: istio-proxy, image: none, args: [proxy, %[4]s]}]},
status: {phase: Running, podIP: %s, conditions: [{type: Ready, status: "True"}]}}`

// run does for a new pod what its kubelet would.
func (m *mesh) run(app string, role sidecar.Role) *pod {
	address := m.nextAddress()
	p := &pod{name: fmt.Sprint(app, "-", m.pods), stopApp: func() {}}
	if role == sidecar.Gateway {
		p.Pod = netnstest.NewPod(m.t, address)
	} else {
		p.Pod = podtest.NewCapturedPod(m.t, address)
	}
	m.create(fmt.Sprintf(podYAML, p.name, app, kube.RevisionAnnotation, role, address))
	token, err := m.Token(m.t.Context(), namespace, app, p.name)
	m.check(err)
	settings, err := json.Marshal(bootstrap.Proxy{
		ControlPlane: apitest.Installation().DiscoveryAddress(), Grace: bootstrap.Duration(30 * time.Second), Drain: bootstrap.Duration(2 * time.Second),
	})
	m.check(err)
	cmd := podtest.AsProxy(m.program, "proxy", string(role))
	cmd.Env, cmd.Dir = []string{bootstrap.ProxyVariable + "=" + string(settings)}, "/run/pods/"+p.name
	podtest.WriteFile(m.t, cmd.Dir+"/token", token)
	p.proxy = podtest.StartProxy(m.t, p.Pod, plan.NewWorkloadID(namespace, p.name), cmd)
	p.proxy.AwaitReady()
	return p
}

// end tells a pod's proxy to stop at the moment that it is deleted. Its app has a preStop hook of a second.
func (m *mesh) end(p *pod, leaveService func()) {
	pods := m.CoreV1().Pods(namespace)
	m.check(pods.Delete(m.t.Context(), p.name, metav1.DeleteOptions{}))
	m.check(p.proxy.Cmd.Process.Signal(syscall.SIGTERM))
	leaveService()
	time.Sleep(time.Second)
	p.stopApp()
	if <-p.proxy.Ended; !p.proxy.ProcessState.Success() {
		m.t.Errorf("the proxy of %s has ended with %v", p.name, p.proxy.ProcessState)
	}
	m.check(pods.Delete(m.t.Context(), p.name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
}

func (m *mesh) addAPI() {
	p := m.run("api", sidecar.Sidecar)
	p.stopApp, m.apis = serveApp(m.t, p.Pod), append(m.apis, p)
	m.newest.Store(&p.Addresses[0])
	m.listEndpoints()
}

func (m *mesh) listEndpoints() {
	var slice struct {
		Endpoints []discoveryv1.Endpoint `json:"endpoints"`
	}
	for _, p := range m.apis {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{p.Addresses[0].String()}, TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: p.name},
		})
	}
	patch, err := json.Marshal(slice)
	m.check(err)
	_, err = m.DiscoveryV1().EndpointSlices(namespace).Patch(m.t.Context(), "api", types.MergePatchType, patch, metav1.PatchOptions{})
	m.check(err)
}

// rollAPI replaces the oldest of api's pods.
func (m *mesh) rollAPI() {
	m.addAPI()
	m.end(m.apis[0], func() {
		m.apis = slices.Delete(m.apis, 0, 1)
		m.listEndpoints()
	})
}

// rollGateway replaces the gateway. Its load balancer hears of that half a second late.
func (m *mesh) rollGateway() {
	old := m.gateways.pick()
	m.gateways.add(m.run("gateway", sidecar.Gateway))
	m.end(old, func() {
		time.Sleep(500 * time.Millisecond)
		m.gateways.remove(old)
	})
}

// change edits the route that web's requests take, and returns the edition that their responses will name.
func (m *mesh) change() string {
	m.editions++
	routes := m.Dynamic.Resource(schema.GroupVersionResource{Group: config.NetworkingGroup, Version: "v1", Resource: "virtualservices"})
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/http/1/headers/response/set/x-edition", "value": "%d"}]`, m.editions)
	_, err := routes.Namespace(namespace).Patch(m.t.Context(), "api", types.JSONPatchType, patch, metav1.PatchOptions{})
	m.check(err)
	return fmt.Sprint(m.editions)
}

func (m *mesh) edition() string {
	response, _ := get(newClient(m.t, m.web.DialContext, httpPort, false), url(service, httpPort, "/"))
	return response.header.Get("x-edition")
}

// awaitChange shows that the whole way from the API server to a sidecar works.
func (m *mesh) awaitChange() { m.awaitEdition(m.change()) }

func (m *mesh) awaitEdition(edition string) {
	for deadline := time.Now().Add(2 * time.Minute); m.edition() != edition; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatal("a change has not reached web's sidecar")
		}
	}
}
