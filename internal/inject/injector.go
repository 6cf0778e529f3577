package inject

import (
	"slices"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// Injector adds the proxy to pods. It changes none of its fields, so it is safe for concurrent use.
type Injector struct {
	Settings Settings
	// Mesh may be nil. Its defaultConfig and enablePrometheusMerge bear on pods.
	Mesh *meshv1.MeshConfig
	// NativeSidecars says that every node can run an init container beside the app.
	NativeSidecars bool
	// Surroundings may be nil. Capture is then chosen with no regard to a pod's class and namespace.
	Surroundings Surroundings
}

// Result is a pod after injection, or after its undoing.
type Result struct {
	// Pod shares nothing with the one that was given.
	Pod *corev1.Pod
	// Skipped says why the pod takes no proxy, if it takes none.
	Skipped string
	// Warnings name what the pod asks for and does not get. Their paths start at the pod.
	Warnings []config.Flaw
	// Bypassers are the containers that run as the proxy's user or group. Each has a warning.
	Bypassers []config.Path
}

// Refusal is why a pod cannot be given a proxy. Its paths start at the pod.
type Refusal []config.Flaw

func (r Refusal) Error() string {
	messages := make([]string, len(r))
	for i, flaw := range r {
		messages[i] = flaw.Message
	}
	return strings.Join(messages, "; ")
}

// Pod is [Injector.Inject] for callers that want only the pod.
func (in Injector) Pod(pod *corev1.Pod, workload string) (*corev1.Pod, error) {
	result, err := in.Inject(pod, workload)
	return result.Pod, err
}

// Inject returns a copy of the pod with its proxy, which takes the place of Istio's. A pod that has
// Clew's already keeps it. workload is the name of the pod's owner. An error is a [Refusal].
func (in Injector) Inject(pod *corev1.Pod, workload string) (Result, error) {
	if runsClew(pod) {
		return markAgain(pod.DeepCopy(), workload)
	}
	if why := in.Settings.whySkip(pod); why != "" {
		return Result{Pod: pod.DeepCopy(), Skipped: why}, nil
	}
	original, err := Remove(pod, workload)
	if err != nil {
		return Result{}, err
	}
	return newInjection(in, original, workload).run()
}

// Refresh is [Injector.Inject], except that a proxy of Clew's is made anew from today's settings and
// annotations. That suits a manifest, which is injected again after every edit and upgrade.
func (in Injector) Refresh(pod *corev1.Pod, workload string) (Result, error) {
	if why := in.Settings.whySkip(pod); why != "" && runsClew(pod) {
		kept := config.Flaw{Field: config.Spec, Message: "its proxy is left as it is, though " + why}
		return Result{Pod: pod.DeepCopy(), Warnings: []config.Flaw{kept}}, nil
	}
	// Without the record, what the author wrote could not be told from what was added.
	if _, recorded := pod.Annotations[recordAnnotation]; recorded && runsClew(pod) {
		original, err := Remove(pod, workload)
		if err != nil {
			return Result{}, err
		}
		pod = original
	}
	return in.Inject(pod, workload)
}

// injection is the work on one pod, which it changes in place.
type injection struct {
	Injector
	report
	pod      *corev1.Pod
	workload string
	options  options
	status   status
	record   record
}

func newInjection(in Injector, pod *corev1.Pod, workload string) *injection {
	j := &injection{Injector: in, pod: pod, workload: workload}
	j.status.Revision = in.Settings.Installation.Revision.String()
	return j
}

func (j *injection) run() (Result, error) {
	j.options = readOptions(j.Injector, j.pod.Annotations, j.chooseWay, &j.report)
	// A pod needs one container that is not an init container.
	j.options.native = j.options.native && slices.ContainsFunc(apps(j.pod), func(c placed) bool { return !c.Init })
	j.warnOfThePod()
	if j.options.way == asExplicitProxy {
		j.pointAppsAtTheSidecar()
	} else if j.options.proxyless {
		j.pointAppsAtTheAgent()
	}
	proxy := bootstrap.Proxy{Probes: j.rewriteProbes(), AppMetrics: j.mergeMetrics()}
	overrides := j.takeOverrides()
	j.addContainers(proxy, overrides)
	j.addVolumes()
	j.addPullSecrets()
	if j.options.gateway {
		j.allowLowPorts()
	}
	j.mark()
	j.pod.Annotations[recordAnnotation] = toJSON(j.record)
	if len(j.refusal) > 0 {
		return Result{}, j.refusal
	}
	return Result{Pod: j.pod, Warnings: j.warnings, Bypassers: j.bypassers}, nil
}
