package ambient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/ambient"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
	"github.com/clewmesh/clew/internal/node"
	"github.com/clewmesh/clew/internal/node/plugin"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy"
	"github.com/clewmesh/clew/internal/sidecar"
)

// self is this program, which is also the plugin and the node proxy.
const self = "/proc/self/exe"

func TestMain(m *testing.M) {
	switch {
	case plugin.IsCalled():
		plugin.Main()
	case os.Getenv(bootstrap.NodeSocketVariable) != "":
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		config, err := sidecar.ReadConfig(sidecar.Node, os.Getenv)
		if err == nil {
			err = ambient.Run(ctx, config, os.Getenv, slog.Default())
		}
		if stop(); err != nil {
			panic(err)
		}
	default:
		os.Exit(netnstest.Main(m))
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !meshtest.Eventually(holds) {
		t.Fatal("never came true:", what)
	}
}

// cluster is a control plane in the test's own network namespace, which routes between all others.
type cluster struct {
	*meshtest.Plane
	t         testing.TB
	documents []string
	addresses map[string]netip.Addr
	// proxies counts the node proxies that have been started.
	proxies int
}

var strict = configtest.Object("PeerAuthentication", "default", "mtls: {mode: STRICT}")

// newCluster has a pod and a Service for each name in the ambient namespace shop, and the given documents.
// One whose name ends in "v6" has an IPv6 address.
func newCluster(t testing.TB, names []string, documents ...string) *cluster {
	netnstest.Require(t)
	featurestesting.SetFeatureDuringTest(t, features.WatchListClient, false) // the fake cannot stream a list
	c := &cluster{t: t, addresses: map[string]netip.Addr{}}
	c.documents = []string{"apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {istio.io/dataplane-mode: ambient}}"}
	for i, name := range names {
		c.addresses[name] = netip.AddrFrom4([4]byte{10, 1, 0, byte(i + 2)})
		if strings.HasSuffix(name, "v6") {
			c.addresses[name] = netip.MustParseAddr(fmt.Sprint("2001:db8:1::", i+2))
		}
		c.documents = append(c.documents, strings.Replace(configtest.App(name), "\n---", fmt.Sprintf("\nstatus: {podIP: '%s'}\n---", c.addresses[name]), 1))
	}
	c.Plane = podtest.ServePlane(t, configtest.Read(t, slices.Concat(c.documents, documents)...))
	// As Calico has it: a packet must come from where the answer to it would go.
	podtest.WriteFile(t, "/proc/sys/net/ipv4/conf/all/rp_filter", "1")
	return c
}

// service returns the HTTP port of one.
func (c *cluster) service(name string) netip.AddrPort {
	namespace, local, found := strings.Cut(name, "/")
	if !found {
		namespace, local = "shop", name
	}
	return netip.AddrPortFrom(c.Cluster.Resolve(namespace, local).Addresses[0], 80)
}

// host is a node, with an API server that knows only of its pods.
type host struct {
	*cluster
	api       *fake.Clientset
	folders   node.Host
	stopAgent func()
	processes int

	mu     sync.Mutex
	events []string
}

func (c *cluster) newHost() *host {
	t := c.t
	sockets, err := os.MkdirTemp("/run", "") // a socket's path must be short
	check(t, err)
	h := &host{cluster: c, folders: node.Host{Bin: t.TempDir(), Conf: t.TempDir(), Proc: t.TempDir(), Sockets: sockets}, api: fake.NewClientset(
		&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "istio-system", Name: "clew-node"}}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}},
	)}
	podtest.WriteFile(t, filepath.Join(h.folders.Bin, "primary"), "#!/bin/sh\ncat >/dev/null\necho '{\"cniVersion\": \"1.0.0\"}'\n")
	check(t, os.Chmod(filepath.Join(h.folders.Bin, "primary"), 0o700))
	podtest.WriteFile(t, h.networkFile(), `{"cniVersion": "1.0.0", "name": "net", "plugins": [{"type": "primary"}]}`)
	h.addProcess("init", "/proc/self/ns/net")
	h.api.PrependReactor("create", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
		event := action.(clienttesting.CreateAction).GetObject().(*eventsv1.Event)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.events = append(h.events, fmt.Sprint(event.Regarding.Name, " ", event.Type, ": ", event.Note))
		return true, event, nil
	})
	h.startAgent()
	return h
}

func (h *host) networkFile() string { return filepath.Join(h.folders.Conf, "10-net.conflist") }

func (h *host) socket() string {
	return filepath.Join(h.folders.Sockets, filepath.Base(kube.Installation{}.NodeProxySocket()))
}

func (h *host) addProcess(cgroup, namespace string) {
	h.processes++
	folder := filepath.Join(h.folders.Proc, fmt.Sprint(h.processes))
	podtest.WriteFile(h.t, filepath.Join(folder, "cgroup"), "0::/kubepods/"+cgroup+"\n")
	check(h.t, errors.Join(os.Mkdir(filepath.Join(folder, "ns"), 0o700), os.Symlink(namespace, filepath.Join(folder, "ns/net"))))
}

func (h *host) log() *slog.Logger {
	if _, quiet := h.t.(*testing.B); quiet {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(h.t.Output(), nil))
}

func (h *host) startAgent() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(h.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended, watched := make(chan error), h.watches()
	go func() {
		ended <- node.Run(ctx, node.Config{
			Cluster: h.api, Node: "here", Self: plugin.Pod{Namespace: "istio-system", Name: "agent"},
			Program: self, Host: h.folders, Ambient: &node.Ambient{}, Monitoring: listener, Log: h.log(),
		})
	}()
	h.stopAgent = sync.OnceFunc(func() {
		cancel()
		check(h.t, <-ended)
	})
	h.t.Cleanup(h.stopAgent)
	// The fake loses what changes between a list and its watch.
	eventually(h.t, "the agent is ready", func() bool {
		return status(listener.Addr().String(), kube.ReadyPath) == 200 && h.watches() >= watched+2
	})
}

func (h *host) watches() int {
	return len(slices.DeleteFunc(h.api.Actions(), func(a clienttesting.Action) bool {
		return !a.Matches("watch", "pods") && !a.Matches("watch", "namespaces")
	}))
}

// label gives the namespace shop a value of the label for ambient mode.
func (h *host) label(value string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{bootstrap.DataplaneLabel: value}}}
	_, err := h.api.CoreV1().Namespaces().Update(h.t.Context(), namespace, metav1.UpdateOptions{})
	check(h.t, err)
}

func (h *host) awaitEvent(start string) {
	h.t.Helper()
	eventually(h.t, "the event "+start, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return slices.ContainsFunc(h.events, func(event string) bool { return strings.HasPrefix(event, start) })
	})
}

// startProxy runs a node proxy in a network namespace of its own, and waits until it is ready.
func (h *host) startProxy(program string) podtest.Proxy {
	h.proxies++
	cmd := exec.Command(program, "proxy", string(sidecar.Node))
	cmd.Env = []string{bootstrap.NodeSocketVariable + "=" + h.socket()}
	p := podtest.StartProxy(h.t, netnstest.NewPod(h.t, netip.AddrFrom4([4]byte{10, 2, 0, byte(h.proxies)})), plan.NewWorkloadID("istio-system", fmt.Sprint("proxy-", h.proxies)), cmd)
	p.AwaitReady()
	return p
}

// embedProxy runs a node proxy in this process.
func (h *host) embedProxy(limits proxy.Limits) {
	n, err := ambient.Start(ambient.Config{
		ControlPlane: agent.Config{
			Address: "127.0.0.1:15012", ServerName: meshtest.PlaneName, Roots: agent.Trust(h.Root), Token: agent.FixedToken(meshtest.PlaneToken), Report: func(error) {},
		},
		Socket: h.socket(), Limits: limits, Log: h.log(),
	})
	check(h.t, err)
	var serving sync.WaitGroup
	serving.Go(func() { n.Serve(h.t.Context()) })
	h.t.Cleanup(serving.Wait)
	eventually(h.t, "the node proxy is ready", func() bool { return n.Ready() == nil })
}
