package inject

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	nodev1 "k8s.io/api/node/v1"

	"github.com/clewmesh/clew/internal/config"
)

// CaptureAnnotation says on a RuntimeClass how the traffic of its pods comes to their sidecars.
const CaptureAnnotation = "clew/capture"

// The values of CaptureAnnotation.
const (
	nodeCapture  = "node"
	podCapture   = "pod"
	proxyCapture = "proxy"
	noCapture    = "none"
)

const classPath config.Path = "spec.runtimeClassName"

// sandbox is a runtime under which some ways of capture cannot work.
type sandbox struct {
	// words are those by which its handlers are known, as "kata" is in kata-qemu.
	words []string
	// ways are those that work, the best first.
	ways []captureWay
	// why says what rules out the others.
	why string
}

func sandboxOf(handler string) (sandbox, bool) {
	known := []sandbox{
		{[]string{"runsc", "gvisor"}, []captureWay{asExplicitProxy}, "gVisor has a network stack of its own, with no nftables"},
		{[]string{"kata"}, []captureWay{inPod, asExplicitProxy}, "Kata's network is inside a virtual machine, out of the node agent's reach"},
		{[]string{"wcow"}, nil, "it runs Windows containers, and the sidecar is one for Linux"},
	}
	words := strings.Split(handler, "-")
	for _, s := range known {
		if slices.ContainsFunc(s.words, func(word string) bool { return slices.Contains(words, word) }) {
			return s, true
		}
	}
	return sandbox{}, false
}

// OutOfNodesReach returns why the node agent cannot capture the pods of a class, or "" if it can.
func OutOfNodesReach(class *nodev1.RuntimeClass) string {
	if box, sandboxed := sandboxOf(class.Handler); sandboxed {
		return box.why
	}
	if asked, annotated := class.Annotations[CaptureAnnotation]; annotated && asked != nodeCapture {
		return fmt.Sprintf("its annotation %s is %.200q", CaptureAnnotation, asked)
	}
	return ""
}

// chooseWay returns how a pod that is to be captured will be, and refuses it if there is no way.
func (j *injection) chooseWay() captureWay {
	way, class := j.Settings.usualWay(), j.runtimeClass()
	if class != nil {
		var err error
		if way, err = j.Settings.wayFor(class); err != nil {
			j.refuse(classPath, fmt.Sprintf("the pod's traffic cannot be captured under the RuntimeClass %s: %v", class.Name, err))
			return j.Settings.usualWay()
		}
	}
	if way == inPod {
		j.checkPodSecurity(class)
	}
	return way
}

func (s *Settings) usualWay() captureWay {
	if s.NodeAgent {
		return byNodeAgent
	}
	return inPod
}

// runtimeClass returns the pod's, or nil.
func (j *injection) runtimeClass() *nodev1.RuntimeClass {
	name := j.pod.Spec.RuntimeClassName
	if name == nil || *name == "" || j.Surroundings == nil {
		return nil
	}
	class, err := j.Surroundings.RuntimeClass(*name)
	switch {
	case err != nil:
		j.refuse(classPath, fmt.Sprintf("the RuntimeClass %q says how to capture the pod's traffic, and cannot be read: %v", *name, err))
	case class == nil:
		j.warn(classPath, fmt.Sprintf("the RuntimeClass %q is not known, so capture is chosen as if that were also the name of its handler", *name))
		class = &nodev1.RuntimeClass{Handler: *name}
		class.Name = *name
	}
	return class
}

func (s *Settings) wayFor(class *nodev1.RuntimeClass) (captureWay, error) {
	asked, annotated := class.Annotations[CaptureAnnotation]
	way, understood := map[string]captureWay{nodeCapture: byNodeAgent, podCapture: inPod, proxyCapture: asExplicitProxy}[asked]
	box, sandboxed := sandboxOf(class.Handler)
	switch says := fmt.Sprintf("its annotation %s is %.200q", CaptureAnnotation, asked); {
	case asked == noCapture:
		return 0, errors.New(says + "; to run the pod outside the mesh, label it sidecar.istio.io/inject=false")
	case annotated && !understood:
		return 0, fmt.Errorf("%s, and must be %s, %s, %s or %s", says, nodeCapture, podCapture, proxyCapture, noCapture)
	case sandboxed && len(box.ways) == 0:
		return 0, fmt.Errorf("its handler is %s: %s", class.Handler, box.why)
	case !annotated && sandboxed:
		return box.ways[0], nil
	case !annotated:
		return s.usualWay(), nil
	case sandboxed && !slices.Contains(box.ways, way):
		return 0, fmt.Errorf("%s, but its handler is %s: %s; without the annotation, a way that works is chosen", says, class.Handler, box.why)
	case way == byNodeAgent && !s.NodeAgent:
		return 0, errors.New(says + ", but the node agent is not installed; " + installNodeAgent)
	}
	return way, nil
}

const installNodeAgent = "clew upgrade --set components.cni.enabled=true installs it"

// checkPodSecurity is for a pod that gets istio-init. class may be nil.
//
// An API server's exemptions from PodSecurity cannot be read. So the pod is refused only where its
// handler alone brought istio-init on it, and otherwise left to the API server with a warning.
func (j *injection) checkPodSecurity(class *nodev1.RuntimeClass) {
	if j.Surroundings == nil {
		return
	}
	level := j.Surroundings.PodSecurity(j.pod.Namespace)
	if !level.ForbidsCapture() {
		return
	}
	problem := fmt.Sprintf("the namespace %s enforces the PodSecurity level %s, which forbids the NET_ADMIN that istio-init needs", j.pod.Namespace, level)
	if class == nil {
		class = new(nodev1.RuntimeClass)
	}
	switch box, sandboxed := sandboxOf(class.Handler); {
	case class.Annotations[CaptureAnnotation] == podCapture:
		j.warn(classPath, problem+", unless the RuntimeClass "+class.Name+" is exempt")
	case sandboxed:
		j.refuse(classPath, fmt.Sprintf("the pod's traffic cannot be captured under the RuntimeClass %s: %s, and %s; annotate the class with %s=%s, or with %[4]s=%[6]s if it is exempt from PodSecurity",
			class.Name, box.why, problem, CaptureAnnotation, proxyCapture, podCapture))
	default:
		j.warn(config.Spec, problem+"; with the node agent no pod does, and "+installNodeAgent)
	}
}
