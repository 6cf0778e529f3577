package podtest

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/plan"
)

// PlanePort is the node's port at which [ServePlane] listens.
const PlanePort = ":15012"

// WriteFile makes the file's folder too. Any user may read both.
func WriteFile(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

// ServePlane runs a control plane on the node, and gives every pod what its proxy needs to reach that.
func ServePlane(t testing.TB, input files.Result) *meshtest.Plane {
	t.Helper()
	netnstest.Require(t)
	plane := meshtest.NewPlane(t, input)
	WriteFile(t, bootstrap.TokenFile, meshtest.PlaneToken)
	WriteFile(t, bootstrap.RootsFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: plane.Root.Raw})))
	NameNode(t, meshtest.PlaneName)
	listener, err := net.Listen("tcp", PlanePort)
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	plane.Serve(listener)
	return plane
}

// NameNode has a name lead every pod to the node.
func NameNode(t testing.TB, name string) {
	WriteFile(t, "/run/hosts", fmt.Sprintln(netnstest.Node4, name)+"127.0.0.1 localhost\n")
	check(t, syscall.Mount("/run/hosts", "/etc/hosts", "", syscall.MS_BIND, ""))
}

// Proxy is a process that has a proxy's environment.
type Proxy struct {
	*Process
	Address netip.Addr
}

// StartProxy runs a command as the proxy of a pod. Its own environment wins.
func StartProxy(t testing.TB, in *netnstest.Pod, id plan.WorkloadID, cmd *exec.Cmd) Proxy {
	t.Helper()
	settings, err := json.Marshal(bootstrap.Proxy{ControlPlane: meshtest.PlaneName + PlanePort, Grace: bootstrap.Duration(time.Hour), Drain: bootstrap.Duration(time.Second)})
	check(t, err)
	namespace, name := id.Split()
	cmd.Env = append([]string{
		bootstrap.ProxyVariable + "=" + string(settings), bootstrap.PodIPsVariable + "=" + in.Addresses[0].String(),
		bootstrap.PodNamespaceVariable + "=" + namespace, bootstrap.PodNameVariable + "=" + name,
	}, cmd.Env...)
	return Proxy{Start(t, in, string(id), cmd), in.Addresses[0]}
}

// IsReady asks as the kubelet does.
func (p Proxy) IsReady() bool {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get("http://" + netip.AddrPortFrom(p.Address, bootstrap.HealthPort).String() + bootstrap.ReadyPath)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// AwaitReady returns within a millisecond or two of the proxy's being so.
func (p Proxy) AwaitReady() {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !p.IsReady(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("the proxy is not ready")
		}
	}
}

// NewCapturedPod returns a pod whose connections go to whatever [AsProxy] runs in it.
func NewCapturedPod(t testing.TB, address netip.Addr) *netnstest.Pod {
	t.Helper()
	netnstest.RequireUsers(t)
	pod := netnstest.NewPod(t, address)
	settings := bootstrap.Capture{AllInbound: true, OutboundRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, ExcludeInboundPorts: []uint16{bootstrap.HealthPort, bootstrap.MetricsPort}}
	check(t, capture.Apply(capture.Namespace(pod.Path()), settings))
	return pod
}

// AsProxy returns a command that runs as the user whose connections are not captured.
func AsProxy(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: bootstrap.ProxyUser, Gid: bootstrap.ProxyUser}}
	return cmd
}

// StartSidecar runs clew-proxy in a pod that is captured, and waits until it is ready.
func StartSidecar(t testing.TB, program string, in *netnstest.Pod, id plan.WorkloadID) Proxy {
	t.Helper()
	p := StartProxy(t, in, id, AsProxy(program, "proxy", "sidecar"))
	p.AwaitReady()
	return p
}
