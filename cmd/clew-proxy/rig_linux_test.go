package main

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/sidecar"
)

const (
	// mainVariable has the test binary act as clew-proxy.
	mainVariable = "TEST_AS_CLEW_PROXY"
	// forever is longer than any test's patience.
	forever = bootstrap.Duration(time.Hour)
)

func TestMain(m *testing.M) {
	if os.Getenv(mainVariable) != "" {
		main()
		return
	}
	os.Exit(netnstest.Main(m))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
}

// cluster is a real control plane on the node, and the files that the kubelet would mount for proxies.
type cluster struct {
	*meshtest.Plane
	t *testing.T
}

// shop returns web and api under STRICT mutual TLS, at addresses that start with prefix.
func shop(prefix string, documents ...string) []string {
	for n, name := range []string{"web", "api"} {
		documents = append(documents, strings.Replace(configtest.App(name), "\n---", fmt.Sprintf("\nstatus: {podIP: '%s%d'}\n---", prefix, n+2), 1))
	}
	return append(documents, configtest.Object("PeerAuthentication", "default", "mtls: {mode: STRICT}"))
}

// newCluster returns a cluster whose control plane is down.
func newCluster(t *testing.T, documents ...string) *cluster {
	netnstest.RequireUsers(t)
	c := &cluster{meshtest.NewPlane(t, configtest.Read(t, documents...)), t}
	writeFile(t, bootstrap.TokenFile, meshtest.PlaneToken+"\n")
	writeFile(t, bootstrap.RootsFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Root.Raw})))
	writeFile(t, "/run/hosts", fmt.Sprintf("%s %s\n%s %[2]s\n", netnstest.Node4, meshtest.PlaneName, netnstest.Node6))
	check(t, syscall.Mount("/run/hosts", "/etc/hosts", "", syscall.MS_BIND, ""))
	return c
}

func (c *cluster) startControlPlane() *cluster {
	listener, err := net.Listen("tcp", ":15012")
	check(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	c.Serve(listener)
	return c
}

// api returns the HTTP port of that Service.
func (c *cluster) api() netip.AddrPort {
	return netip.AddrPortFrom(c.Cluster.Resolve("shop", "api").Addresses[0], 80)
}

type pod struct {
	*netnstest.Pod
	id plan.WorkloadID
	t  *testing.T
}

func (c *cluster) newPod(id plan.WorkloadID) *pod {
	workload, err := c.Cluster.Workload(id)
	check(c.t, err)
	return &pod{netnstest.NewPod(c.t, workload.Spec.IP()), id, c.t}
}

// startSidecar does what the kubelet does with an injected pod, up to the start of its app.
func (c *cluster) startSidecar(id plan.WorkloadID, settings bootstrap.Proxy) (*pod, *process) {
	p := c.newPod(id)
	everything := bootstrap.Capture{AllInbound: true, OutboundRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}}
	encoded, err := json.Marshal(everything)
	check(c.t, err)
	p.start(0, []string{bootstrap.CaptureVariable + "=" + string(encoded)}, "capture").exits(0)
	proxy := p.startProxy(sidecar.Sidecar, settings)
	p.hook("wait").exits(0)
	return p, proxy
}

func (p *pod) startProxy(role sidecar.Role, settings bootstrap.Proxy) *process {
	settings.ControlPlane = meshtest.PlaneName + ":15012"
	encoded, err := json.Marshal(settings)
	check(p.t, err)
	namespace, name := p.id.Split()
	return p.start(bootstrap.ProxyUser, []string{
		bootstrap.ProxyVariable + "=" + string(encoded), bootstrap.PodIPsVariable + "=" + p.Addresses[0].String(),
		bootstrap.PodNamespaceVariable + "=" + namespace, bootstrap.PodNameVariable + "=" + name,
	}, "proxy", string(role))
}

func (p *pod) hook(args ...string) *process { return p.start(bootstrap.ProxyUser, nil, args...) }

// process is a run of clew-proxy.
type process struct {
	cmd    *exec.Cmd
	output *meshtest.Log
	ended  chan struct{}
	t      *testing.T
}

func (p *pod) start(user uint32, env []string, args ...string) *process {
	r := &process{exec.Command("/proc/self/exe", args...), new(meshtest.Log), make(chan struct{}), p.t}
	r.cmd.Env, r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = append([]string{mainVariable + "=1"}, env...), "/", r.output, r.output
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	check(p.t, p.Do(r.cmd.Start))
	go func() {
		defer close(r.ended)
		_ = r.cmd.Wait() // exits looks at how
	}()
	p.t.Cleanup(func() {
		_ = r.cmd.Process.Kill() // it may have ended
		if <-r.ended; p.t.Failed() || strings.Contains(r.output.String(), "DATA RACE") {
			p.t.Errorf("%s of %s said:\n%s", args, p.id, r.output)
		}
	})
	return r
}

// terminate sends SIGTERM, and waits until that has been noticed.
func (r *process) terminate() {
	r.t.Helper()
	check(r.t, r.cmd.Process.Signal(syscall.SIGTERM))
	r.output.Await(r.t, "msg=stopping")
}

// exits waits for the process to end with the given status, and returns what it has said.
func (r *process) exits(status int) string {
	r.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(meshtest.Patience):
		r.t.Fatalf("%s has not ended", r.cmd.Args[1:])
	}
	if got := r.cmd.ProcessState.ExitCode(); got != status {
		r.t.Fatalf("%s ended with %s, want status %d", r.cmd.Args[1:], r.cmd.ProcessState, status)
	}
	return r.output.String()
}

// serve runs the pod's app on port 8080.
func (p *pod) serve(handler http.HandlerFunc) *http.Server {
	server, listener := &http.Server{Handler: handler}, p.Listen(":8080")
	go func() { _ = server.Serve(listener) }() // ends with Close
	p.t.Cleanup(func() { server.Close() })
	return server
}

func sayOK(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }

// connect dials as the pod's app.
func (p *pod) connect(to netip.AddrPort) *meshtest.Conn {
	p.t.Helper()
	conn, err := p.DialContext(p.t.Context(), "tcp", to.String())
	check(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	return meshtest.Wrap(p.t, conn)
}

// fromNode dials one of the pod's ports, as the kubelet or any other outsider would.
func (p *pod) fromNode(port uint16) *meshtest.Conn {
	p.t.Helper()
	conn, err := net.Dial("tcp", netip.AddrPortFrom(p.Addresses[0], port).String())
	check(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	return meshtest.Wrap(p.t, conn)
}

func send(conn *meshtest.Conn, method, path string) {
	conn.Send(method + " " + path + " HTTP/1.1\r\nHost: api\r\n\r\n")
}

// get checks the status of a GET, which is 0 for none, and returns the body.
func get(t *testing.T, conn *meshtest.Conn, path string, status int) string {
	t.Helper()
	send(conn, "GET", path)
	reply := conn.Reply("GET")
	if reply.Status != status {
		t.Errorf("%s gave %d %.200q (%v), want %d", path, reply.Status, reply.Body, reply.Err, status)
	}
	return reply.Body
}

// isAskedToMoveOn sends a request, and reports whether the response closes the connection.
func isAskedToMoveOn(t *testing.T, conn *meshtest.Conn) bool {
	t.Helper()
	send(conn, "GET", "/")
	head := conn.Head()
	if _, err := conn.Reader.Discard(len("ok")); err != nil || !strings.HasPrefix(head, "HTTP/1.1 200") {
		t.Fatalf("got %q (%v)", head, err)
	}
	return strings.Contains(head, "connection: close")
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
