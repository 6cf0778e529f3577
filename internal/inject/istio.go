package inject

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
)

// The variables in which Istio's injector keeps what it rewrote.
const (
	istioProbesVariable = "ISTIO_KUBE_APP_PROBERS"
	istioScrapeVariable = "ISTIO_PROMETHEUS_ANNOTATIONS"
)

// isIstioHelper reports whether this is an init container that only Istio's injector adds.
func isIstioHelper(name string) bool { return name == "enable-core-dump" }

// runsIstio reports whether Istio injected the pod. A copy made by kubectl debug has no annotations, so
// a sidecar is also known by a variable that no author writes.
func runsIstio(pod *corev1.Pod) bool {
	proxy := proxyOf(pod)
	if proxy == nil || proxy.Image == config.AutoImage || runsClew(pod) {
		return false
	}
	_, hasStatus := pod.Annotations[annotation.SidecarStatus.Name]
	_, listsPorts := variable(proxy, "ISTIO_META_POD_PORTS")
	return hasStatus || listsPorts && !runsOwnGateway(pod)
}

// readIstio finds out what Istio's injector did.
func (t *traces) readIstio(pod *corev1.Pod, workload string) error {
	var probes map[string]corev1.ProbeHandler
	if err := readVariable(pod, istioProbesVariable, &probes); err != nil {
		return err
	}
	for route, handler := range probes {
		// Istio leaves a request's host where it was, and has replaced the names of ports.
		if handler.HTTPGet != nil {
			handler.HTTPGet.Host = ""
		}
		if handler.TCPSocket != nil {
			handler.TCPSocket.Host = ""
		}
		if probe, err := describeProbe(&handler, &corev1.Container{}); err == nil && probe != nil {
			put(&t.probes, route, *probe)
		}
	}

	var scrape struct {
		Scrape, Path, Port string
		Targets            []struct{ Port, Path string }
	}
	if err := readVariable(pod, istioScrapeVariable, &scrape); err != nil {
		return err
	}
	var targets []string
	for _, target := range scrape.Targets {
		targets = append(targets, target.Port+":"+target.Path)
	}
	for name, value := range map[string]string{
		scrapeAnnotation: scrape.Scrape, scrapePathAnnotation: scrape.Path, scrapePortAnnotation: scrape.Port,
		scrapeTargetsAnnotation: strings.Join(targets, ","),
	} {
		if value != "" {
			put(&t.record.Replaced, name, value)
		}
	}
	t.guessRecord(pod, workload)
	return nil
}

// guessRecord stands in for a record where there is none. It takes a label or an annotation to be the
// injector's if the injector would have given it that value.
func (t *traces) guessRecord(pod *corev1.Pod, workload string) {
	others := maps.Clone(pod.Labels)
	delete(others, label.ServiceCanonicalName.Name)
	delete(others, label.ServiceCanonicalRevision.Name)
	for name, value := range derivedLabels(others, workload, true) {
		if pod.Labels[name] == value {
			t.record.Labels = append(t.record.Labels, name)
		}
	}

	t.record.Annotations = []string{annotation.IoIstioRev.Name, annotation.ProxyOverrides.Name}
	for _, name := range []string{defaultContainerAnnotation, "kubectl.kubernetes.io/default-logs-container"} {
		if pod.Annotations[name] == defaultContainer(pod) {
			t.record.Annotations = append(t.record.Annotations, name)
		}
	}
	if pod.Annotations[scrapePortAnnotation] == strconv.Itoa(bootstrap.StatusPort) {
		t.record.Annotations = slices.AppendSeq(t.record.Annotations, maps.Keys(mergedScrape()))
	}

	t.guessGRPC(pod)

	// A volume of the author's may be listed too, and the pod would be invalid without it.
	users := slices.Clone(t.overrides)
	for _, app := range apps(pod) {
		if !isIstioHelper(app.Name) {
			users = append(users, *app.Container)
		}
	}
	for _, c := range users {
		for _, mount := range c.VolumeMounts {
			t.status.Volumes = slices.DeleteFunc(t.status.Volumes, func(name string) bool {
				return name == mount.Name && !slices.Contains(t.record.Mounts[c.Name], mount.MountPath)
			})
		}
	}

	t.record.LowPorts = runsOwnGateway(pod)
	if len(pod.Spec.Containers) == 1 && len(apps(pod)) == 0 && len(t.overrides) == 0 {
		// A gateway's pod has no other container, and must keep one.
		t.overrides = []corev1.Container{{Name: bootstrap.ProxyContainer}}
	}
	for i := range t.overrides {
		// Istio saves an override in the list that it moved it to, and without the image auto.
		if own := &t.overrides[i]; bootstrap.IsMeshContainer(own.Name) {
			own.Image = cmp.Or(own.Image, config.AutoImage)
			put(&t.record.Places, own.Name, place{Init: own.Name != bootstrap.ProxyContainer || own.RestartPolicy != nil, Index: len(containers(pod))})
		}
	}
}
