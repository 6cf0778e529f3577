//go:build linux

package node_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/capture"
	"github.com/clewmesh/clew/internal/kube"
)

func TestThePluginHasOnlyTheAgentsOwnPodsCaptured(t *testing.T) {
	r := newRig(t)
	meshed, bare, foreign, successor := r.newPod("meshed"), r.newPod("bare"), r.newPod("foreign"), r.newPod("successor")
	bare.Spec.InitContainers = nil
	foreign.Annotations[kube.RevisionAnnotation] = "canary"
	for _, p := range []pod{meshed, bare, foreign, successor} {
		p.store()
	}
	successor.UID = "newer than the agent knows"
	r.startAgent()

	// On a very busy machine the plugin may not have waited.
	r.eventually("the pod is captured", meshed.start().isCaptured)
	for _, p := range []pod{bare, foreign, successor} {
		if p.start().isCaptured() {
			t.Errorf("%s is captured", p.Name)
		}
	}
	r.must(errors.Join(meshed.check(), bare.check()))
	r.must(capture.Apply(capture.Namespace(meshed.namespace), bootstrap.Capture{}))
	r.eventually("CHECK fails", func() bool { err := meshed.check(); return err != nil && strings.Contains(err.Error(), "not captured") })
	list, sandbox := meshed.sandbox()
	r.must(r.runtime.DelNetworkList(t.Context(), list, sandbox))

	for _, action := range r.cluster.Actions() {
		if listing, ok := action.(clienttesting.ListAction); ok && listing.GetListRestrictions().Fields.String() != "spec.nodeName=here" {
			t.Errorf("the agent has looked beyond its node: %v", action)
		}
	}
}

func TestAnAgentThatIsGoneOrHangsBlocksNoPod(t *testing.T) {
	r := newRig(t)
	r.startAgent().stop()
	if !strings.Contains(r.readNetwork(), "clew-node") {
		t.Fatal("the plugin has gone with an agent that is only being replaced")
	}
	r.must(r.newPod("gone").start().check())

	silent, err := net.Listen("unixpacket", filepath.Join(r.host.Sockets, "clew-node.sock"))
	r.must(err)
	defer silent.Close()
	r.newPod("hangs").start()
}

// The two overlap when an agent's pod is deleted by force, or its DaemonSet surges.
func TestAnAgentThatStopsLeavesTheSocketOfItsSuccessor(t *testing.T) {
	r := newRig(t)
	meshed := r.newPod("meshed").store()
	first := r.startAgent()
	r.startAgent()
	first.stop()
	_, err := os.Stat(filepath.Join(r.host.Sockets, "clew-node.sock"))
	r.must(err)
	r.eventually("the pod is captured", meshed.start().isCaptured)
}

func TestAPodThatStartedBeforeTheAgentIsRepairedInPlace(t *testing.T) {
	r := newRig(t)
	early := r.newPod("early").hold().store().start()
	broken := r.newPod("broken").hold()
	broken.Spec.InitContainers[0].Env[0].Value = "{"
	broken.store()
	onHost := r.newPod("on-host")
	onHost.namespace = "/proc/self/ns/net"
	onHost.hold().store()
	r.startAgent()

	r.awaitEvent("early Normal Repaired", "")
	if !early.isCaptured() {
		t.Error("the pod is not captured")
	}
	r.awaitEvent("broken Warning CaptureFailed", "CLEW_CAPTURE of container istio-validation")
	r.awaitEvent("on-host Warning CaptureFailed", "the node's own network namespace")
	if onHost.isCaptured() {
		t.Error("the node is captured")
	}
}

func TestTheFileIsChainedAgainAndABrokenOneReported(t *testing.T) {
	r := newRig(t)
	a := r.startAgent()
	chained := r.readNetwork()

	const broken = "{\n  \"plugins\": [oops]\n}"
	r.writeNetwork(broken)
	r.awaitEvent("agent Warning NotChained", "10-net.conflist is left as it is: line 2")
	if a.isReady() || r.readNetwork() != broken {
		t.Errorf("the agent is ready, or has written %q", r.readNetwork())
	}

	r.writeNetwork(network)
	r.eventually("the plugin is chained again", func() bool { return r.readNetwork() == chained && a.isReady() })
}

func TestTheAgentTakesThePluginAwayWithItsDaemonSet(t *testing.T) {
	for runtime, programStays := range map[string]bool{"containerd": false, "crio": true} {
		r := newRig(t)
		r.must(os.MkdirAll(filepath.Join(r.host.Proc, "1/root/run", runtime), 0o700))
		a := r.startAgent()
		r.must(r.cluster.Tracker().Delete(appsv1.SchemeGroupVersion.WithResource("daemonsets"), "istio-system", "clew-node"))
		a.stop()
		_, err := os.Stat(filepath.Join(r.host.Bin, "clew-node"))
		if sockets, _ := os.ReadDir(r.host.Sockets); r.readNetwork() != network || errors.Is(err, fs.ErrNotExist) == programStays || len(sockets) > 0 {
			t.Errorf("under %s, it has left %s, the sockets %v and a program (%v)", runtime, r.readNetwork(), sockets, err)
		}
	}
}

func TestARefusedTokenMeansAnUninstallOnlyIfTheAgentsPodIsStillThere(t *testing.T) {
	for _, forced := range []bool{true, false} {
		r := newRig(t)
		if !forced {
			r.must(r.cluster.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "istio-system", Name: "agent"}}))
		}
		r.cluster.PrependReactor("get", "daemonsets", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewUnauthorized("")
		})
		r.startAgent().stop()
		if stays := strings.Contains(r.readNetwork(), "clew-node"); stays != forced {
			t.Errorf("with its pod deleted by force: %v, the plugin stays: %v", forced, stays)
		}
	}
}

func TestThePluginAnswersEveryOtherCommandWithNoAgentAndNoNamespace(t *testing.T) {
	r := newRig(t)
	r.writeNetwork(strings.Replace(network, "1.0.0", "1.1.0", 1))
	r.startAgent().stop()
	list, sandbox := r.newPod("gone").sandbox()
	for _, sandbox.NetNS = range []string{"", "", filepath.Join(t.TempDir(), "gone")} {
		r.must(r.runtime.DelNetworkList(t.Context(), list, sandbox))
	}
	r.must(r.runtime.GCNetworkList(t.Context(), list, &libcni.GCArgs{}))
	r.must(r.runtime.GetStatusNetworkList(t.Context(), list))
	info, err := r.runtime.GetVersionInfo(t.Context(), "clew-node")
	if r.must(err); !slices.Equal(info.SupportedVersions(), []string{"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"}) {
		t.Error(info.SupportedVersions())
	}
}
