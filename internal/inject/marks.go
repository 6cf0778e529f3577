package inject

import (
	"maps"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

const (
	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
	// recordAnnotation holds a [record].
	recordAnnotation = "clew/undo"
)

// status is the value of sidecar.istio.io/status: what was added to the pod.
type status struct {
	InitContainers   []string `json:"initContainers"`
	Containers       []string `json:"containers"`
	Volumes          []string `json:"volumes"`
	ImagePullSecrets []string `json:"imagePullSecrets"`
	Revision         string   `json:"revision"`
}

func (s *status) noteContainers(pod *corev1.Pod) {
	for _, c := range containers(pod) {
		if bootstrap.IsMeshContainer(c.Name) && c.Init {
			s.InitContainers = append(s.InitContainers, c.Name)
		} else if bootstrap.IsMeshContainer(c.Name) {
			s.Containers = append(s.Containers, c.Name)
		}
	}
}

// record is what undoing an injection must know beside the [status].
type record struct {
	// Labels and Annotations name those that were added.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// Replaced has the earlier values of annotations.
	Replaced map[string]string `json:"replaced,omitempty"`
	// Places are those of the author's own istio-proxy and istio-init.
	Places map[string]place `json:"places,omitempty"`
	// Variables name those that were added to the author's containers, by container.
	Variables map[string][]string `json:"variables,omitempty"`
	// Mounts has the paths of those that were added to them.
	Mounts map[string][]string `json:"mounts,omitempty"`
	// LowPorts says that the sysctl was added.
	LowPorts bool `json:"lowPorts,omitzero"`
}

// place is where in a pod a container is.
type place struct {
	Init  bool `json:"init,omitzero"`
	Index int  `json:"index"`
}

// annotate sets an annotation in a way that can be undone.
func (j *injection) annotate(name, value string) {
	if earlier, set := j.pod.Annotations[name]; !set {
		j.record.Annotations = append(j.record.Annotations, name)
	} else if earlier != value {
		put(&j.record.Replaced, name, earlier)
	}
	put(&j.pod.Annotations, name, value)
}

// mark adds the labels and annotations of a pod in the mesh. The author's own stay.
func (j *injection) mark() {
	labels := derivedLabels(j.pod.Labels, j.workload, !j.options.gateway && !j.options.proxyless)
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if _, set := j.pod.Labels[name]; !set {
			put(&j.pod.Labels, name, labels[name])
			j.record.Labels = append(j.record.Labels, name)
		}
	}
	annotations := maps.Clone(j.Settings.Annotations)
	if name := defaultContainer(j.pod); name != "" {
		put(&annotations, defaultContainerAnnotation, name)
	}
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if _, set := j.pod.Annotations[name]; !set {
			j.annotate(name, annotations[name])
		}
	}
	j.annotate(annotation.IoIstioRev.Name, j.status.Revision)
	j.pod.Annotations[kube.RevisionAnnotation] = j.status.Revision
	j.pod.Annotations[annotation.SidecarStatus.Name] = toJSON(j.status)
}

func derivedLabels(own map[string]string, workload string, takesMutualTLS bool) map[string]string {
	// A workload's name may be longer than a label's value.
	workload = strings.Trim(workload[:min(len(workload), validation.LabelValueMaxLength)], "-_.")
	labels := config.CanonicalLabels(workload, own)
	if takesMutualTLS {
		labels[label.SecurityTlsMode.Name] = config.MutualTLSLabelValue
	}
	return labels
}

// defaultContainer returns the one that kubectl exec and logs should choose, or "" if there is only the proxy.
func defaultContainer(pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		if !bootstrap.IsMeshContainer(c.Name) {
			return c.Name
		}
	}
	return ""
}

// runsClew knows Clew's proxy by its container, which survives where labels and annotations do not.
func runsClew(pod *corev1.Pod) bool {
	_, set := variable(proxyOf(pod), bootstrap.ProxyVariable)
	return set
}

// markAgain gives back to a pod with Clew's proxy the marks that it has lost, as a copy made by
// kubectl debug has. The control plane would not serve it without them. Its spec stays as it is.
func markAgain(pod *corev1.Pod, workload string) (Result, error) {
	settings, err := proxySettings(pod)
	if settings.Captured && !slices.ContainsFunc(pod.Spec.InitContainers, isCaptureStep) {
		return Result{}, Refusal{{Field: "spec.initContainers", Message: "the pod has Clew's sidecar without the init container that sees to its capture, " +
			"so its traffic would pass the mesh by; a copy made by kubectl debug must keep its init containers"}}
	}
	if _, marked := pod.Annotations[kube.RevisionAnnotation]; marked {
		return Result{Pod: pod}, nil
	} else if err != nil {
		return Result{}, err
	}
	// The pod belongs to the control plane that its proxy will call, which need not be the one that is asked.
	service, _, _ := strings.Cut(settings.ControlPlane, ".")
	revision := kube.Revision(strings.TrimPrefix(strings.TrimPrefix(service, kube.ControlApp), "-"))
	j := &injection{pod: pod, workload: workload, status: status{Revision: revision.String(), Volumes: []string{tokenVolume, rootsVolume}}}
	j.options.gateway, j.options.proxyless = runsOwnGateway(pod), settings.Proxyless
	for _, volume := range j.options.grpcVolumes() {
		j.status.Volumes = append(j.status.Volumes, volume.Name)
	}
	j.status.noteContainers(pod)
	j.mark()
	return Result{Pod: pod}, nil
}
