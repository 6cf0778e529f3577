package ambient

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/proxy"
)

func TestRunningPodsJoinAndLeave(t *testing.T) {
	h := newCluster(t, []string{"web", "api", "web-v6", "api-v6"}, strict,
		configtest.Object("AuthorizationPolicy", "api", "action: DENY, rules: [{to: [{operation: {ports: ['8080'], paths: [/admin]}}]}]")).newHost()
	h.startProxy(self)
	web, api, web6, api6 := h.runPod("web"), h.runPod("api"), h.runPod("web-v6"), h.runPod("api-v6")
	plain := fmt.Sprintf("200 api from %s ", web.Addresses[0])
	if got := web.get(api.at(appPort), "/admin"); got != plain {
		t.Fatal("before joining:", got)
	}
	before := web.connect(api.at(appPort))

	h.label(bootstrap.AmbientDataplane)
	awaitCapture(web, api, web6, api6)
	wantMutual(t, web.get(h.service("api"), "/"), web, api)
	wantMutual(t, web.get(api.at(appPort), "/"), web, api)
	wantMutual(t, web6.get(api6.at(appPort), "/"), web6, api6)
	wantMutual(t, api.get(h.service("api"), "/"), api, api)
	if got := web.get(h.service("api"), "/admin"); !strings.HasPrefix(got, "403") {
		t.Error("the policy has let through", got)
	}
	if before.Send("GET /admin HTTP/1.1\r\nHost: api\r\n\r\n"); before.Reply("GET").Status != 0 {
		t.Error("a connection from before joining still passes the proxy by")
	}

	t.Log("under STRICT the node gets to the probes' ports, and to no other")
	for _, p := range []*pod{api, api6} {
		eventually(t, "the probe passes", func() bool { return status(p.at(probePort).String(), "/") == 200 })
		wantNoAnswer(t, fetch(nil, p.at(appPort).String(), "/"))
	}

	t.Log("and does again after its firewall was reloaded")
	check(t, capture.PassProbes(capture.Namespace(filepath.Join(h.folders.Proc, "1/ns/net")), nil))
	eventually(t, "the probe passes", func() bool { return status(api.at(probePort).String(), "/") == 200 })

	h.label("")
	h.awaitEvent("web Normal: The pod's new connections pass")
	h.awaitEvent("api Normal: The pod's new connections pass")
	if got := web.get(api.at(appPort), "/admin"); got != plain {
		t.Error("after leaving:", got)
	}
}

func TestOnlyThePodsThatAskAndCanAreCaptured(t *testing.T) {
	h := newCluster(t, []string{"web", "out", "injected", "host"}, strict).newHost()
	h.startProxy(self)
	h.label(bootstrap.AmbientDataplane)
	out, injected, onHost := h.newPod("out"), h.newPod("injected"), h.newPod("host")
	out.object.Labels = map[string]string{bootstrap.DataplaneLabel: bootstrap.NoDataplane}
	injected.object.Spec.InitContainers = []corev1.Container{{Name: bootstrap.ProxyContainer}}
	onHost.object.Spec.HostNetwork = true
	web := h.runPod("web")
	awaitCapture(web)
	for _, p := range []*pod{out, injected, onHost} {
		p.store()
		if eventually(t, "it starts", func() bool { return p.addNetwork() == nil }); p.isCaptured() {
			t.Errorf("%s is captured", p.object.Name)
		}
	}
	h.awaitEvent("host Warning: The pod is outside the mesh, since its traffic cannot be captured: it uses its node's network")

	t.Log("another pod cannot use the way in that probes have")
	wantNoAnswer(t, out.get(web.at(probePort), "/"))
}

func TestANewPodSendsNothingBeforeItIsCaptured(t *testing.T) {
	h := newCluster(t, []string{"first", "web", "api"}, strict).newHost()
	h.label(bootstrap.AmbientDataplane)
	first, api := h.newPod("first").store(), h.newPod("api")
	eventually(t, "it is captured as it starts", func() bool { return first.addNetwork() == nil && first.isCaptured() })
	wantNoAnswer(t, first.get(api.at(appPort), "/"))

	h.startProxy(self)
	web := h.newPod("web").store()
	for _, p := range []*pod{api.store(), web} {
		eventually(t, "it starts", func() bool { return p.addNetwork() == nil })
	}
	wantMutual(t, web.get(h.service("api"), "/"), web, api)
	wantMutual(t, first.get(h.service("api"), "/"), first, api)

	eventually(t, "the plugin knows of the namespace", func() bool {
		files, _ := filepath.Glob(filepath.Join(h.folders.Bin, "clew-node.*"))
		holds, _ := os.ReadFile(strings.Join(files, ""))
		return strings.Contains(string(holds), "shop")
	})
	if h.stopAgent(); web.addNetwork() == nil {
		t.Error("a pod may start with no agent to capture it")
	}
}

// held counts this process's descriptors of sockets and network namespaces.
func held() (count int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "net:") {
			count++
		}
	}
	return count
}

func TestAPodThatIsDeletedWhileJoiningLeavesNothingBehind(t *testing.T) {
	h := newCluster(t, []string{"settled", "brief"}).newHost()
	h.embedProxy(proxy.Limits{})
	h.label(bootstrap.AmbientDataplane)
	settled := h.runPod("settled")
	awaitCapture(settled)
	// The control plane never hears of this one, which so stays halfway.
	h.addresses["unknown"] = h.addresses["brief"].Next()
	pods := []*pod{h.runPod("brief"), h.runPod("unknown")}
	for _, p := range pods {
		p.remove()
	}
	eventually(t, "the pod is served", func() bool { return strings.HasPrefix(settled.get(settled.at(appPort), "/"), "200") })

	descriptors, goroutines := held(), runtime.NumGoroutine()
	for round := range 12 {
		for _, p := range pods {
			if p.store(); round%2 == 0 {
				_ = p.addNetwork() // which may find it gone
			}
			p.remove()
		}
	}
	// Each round would leak at least one, and a few may have been at rest when they were counted.
	const slack = 4
	defer func() {
		t.Logf("descriptors: %d, then %d; goroutines: %d, then %d", descriptors, held(), goroutines, runtime.NumGoroutine())
	}()
	eventually(t, "all is given back", func() bool { return held() <= descriptors+slack && runtime.NumGoroutine() <= goroutines+slack })
}
