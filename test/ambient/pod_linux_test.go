package ambient

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
)

const appPort, probePort = 8080, 8081

// pod is one on a host, as the API server and the kernel have it.
type pod struct {
	*netnstest.Pod
	*host
	object *corev1.Pod
}

// newPod returns one that the API server has yet to hear of. Its app tells whom it takes the caller for.
func (h *host) newPod(name string) *pod {
	p := &pod{Pod: netnstest.NewPod(h.t, h.addresses[name]), host: h, object: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name + "-end")},
		Spec: corev1.PodSpec{NodeName: "here", Containers: []corev1.Container{{
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(probePort)}}},
		}}},
	}}
	check(h.t, p.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/conf/all/rp_filter", []byte("1"), 0) }))
	for _, port := range []int{appPort, probePort} {
		p.serve(port, tellCaller(name))
	}
	return p
}

func tellCaller(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintf(w, "%s from %s %s", name, caller, r.Header.Get("X-Forwarded-Client-Cert"))
	}
}

func (p *pod) serve(port int, handler http.HandlerFunc) {
	server, listener := &http.Server{Handler: handler}, p.Listen(fmt.Sprint(":", port))
	go func() { _ = server.Serve(listener) }() // ends with Close
	p.t.Cleanup(func() { server.Close() })
}

func (p *pod) store() *pod {
	check(p.t, p.api.Tracker().Add(p.object))
	return p
}

// runPod returns one that has been running since before anybody asked for ambient mode.
func (h *host) runPod(name string) *pod {
	p := h.newPod(name)
	h.addProcess("pod"+string(p.object.UID), p.Path())
	p.object.Status.PodIP = p.Addresses[0].String()
	return p.store()
}

func (p *pod) remove() {
	check(p.t, p.api.CoreV1().Pods("shop").Delete(p.t.Context(), p.object.Name, metav1.DeleteOptions{}))
}

// addNetwork does what a runtime does before it starts a pod's first container.
func (p *pod) addNetwork() error {
	list, err := libcni.ConfListFromFile(p.networkFile())
	check(p.t, err)
	_, err = libcni.NewCNIConfigWithCacheDir([]string{p.folders.Bin}, p.t.TempDir(), nil).AddNetworkList(p.t.Context(), list, &libcni.RuntimeConf{
		ContainerID: strings.Repeat("a", 64), NetNS: p.Path(), IfName: netnstest.Interface, Args: [][2]string{
			{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", "shop"}, {"K8S_POD_NAME", p.object.Name}, {"K8S_POD_UID", string(p.object.UID)},
		},
	})
	return err
}

func (p *pod) isCaptured() bool {
	captured, err := capture.IsMember(capture.Namespace(p.Path()))
	check(p.t, err)
	return captured
}

func awaitCapture(pods ...*pod) {
	for _, p := range pods {
		p.t.Helper()
		eventually(p.t, p.object.Name+" is captured", p.isCaptured)
	}
}

func (p *pod) at(port uint16) netip.AddrPort { return netip.AddrPortFrom(p.Addresses[0], port) }

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// fetch makes one request on a new connection, and returns the status and the body, or the error.
func fetch(dial dialer, address, path string) string {
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: meshtest.Patience}
	response, err := client.Get("http://" + address + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // what is cut short shows
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// status asks from the node. It returns 0 for no answer.
func status(address, path string) (code int) {
	_, _ = fmt.Sscan(fetch(nil, address, path), &code)
	return code
}

func (p *pod) get(to netip.AddrPort, path string) string {
	return fetch(p.DialContext, to.String(), path)
}

func (p *pod) connect(to netip.AddrPort) *meshtest.Conn {
	p.t.Helper()
	conn, err := p.DialContext(p.t.Context(), "tcp", to.String())
	check(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	return meshtest.Wrap(p.t, conn)
}

func identityOf(name string) string { return "spiffe://cluster.local/ns/shop/sa/" + name }

// wantMutual checks that an answer is from an app that has seen the caller's own address and identity.
func wantMutual(t testing.TB, answer string, from, to *pod) {
	t.Helper()
	start := fmt.Sprintf("200 %s from %s By=%s;", to.object.Name, from.Addresses[0], identityOf(to.object.Name))
	if !strings.HasPrefix(answer, start) || !strings.HasSuffix(answer, "URI="+identityOf(from.object.Name)) {
		t.Errorf("from %s to %s: %s", from.object.Name, to.object.Name, answer)
	}
}

func wantNoAnswer(t testing.TB, answer string) {
	t.Helper()
	if !strings.HasPrefix(answer, "Get ") || strings.Contains(answer, "Timeout") {
		t.Errorf("want a refused connection, got %s", answer)
	}
}
