package config

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"istio.io/api/label"
	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Workload is something that runs: a Pod, the pods of a template, or a machine outside the cluster.
type Workload = Resource[WorkloadSpec]

// Proxy says which proxy, if any, a workload runs.
type Proxy int

// The proxies.
const (
	NoProxy Proxy = iota
	SidecarProxy
	GatewayProxy
)

// MutualTLSLabelValue is the value of security.istio.io/tlsMode on a workload that takes mutual TLS.
const MutualTLSLabelValue = "istio"

// WorkloadSpec describes a workload.
type WorkloadSpec struct {
	// Labels and Annotations are those of its pods.
	Labels, Annotations map[string]string
	ServiceAccount      string
	// Address is an IP address. That of a WorkloadEntry may be a DNS name.
	Address             string
	Hostname, Subdomain string
	Ports               []WorkloadPort
	Proxy               Proxy
	// Ambient is for one whose SidecarProxy is its node's.
	Ambient AmbientState
	// RunsRouter is set for a gateway that brings its own proxy, and so needs no injection.
	RunsRouter bool
	// OptsOut is set for a running pod that would get no proxy, whatever its namespace says.
	OptsOut bool
	// HostNetwork is set for a pod whose address is its node's.
	HostNetwork bool
	Weight      uint32
	// Locality is "region/zone/subzone", or the start of that. A pod that has none takes its Node's.
	Locality      string
	Node, Network string
	// Template is nil for a workload that was not read from a file.
	Template *PodTemplate
	// Sizing is what [NewSizing] keeps of its pods. It is nil for one that is watched in a cluster.
	Sizing *corev1.PodSpec
	// UnnamedExitCodes is what the function of that name finds in a Job or a CronJob.
	UnnamedExitCodes []Path

	// Owner is the name of a running pod's Deployment or the like.
	Owner string
	// Unready is set for a running pod that is to get no traffic.
	Unready bool
	// Ending is set for one that has been told to end.
	Ending bool
	// AppEnded is set for one that has only its sidecar left to wait for.
	AppEnded bool
	// ExplicitProxy is set for one whose sidecar gets only the connections that are made to it.
	ExplicitProxy bool
	// GRPCAgent is set for a pod of [ProxylessTemplate]. See [WorkloadSpec.IsProxyless].
	GRPCAgent bool
}

// GatewayTemplate is the value of inject.istio.io/templates for a gateway.
const GatewayTemplate = "gateway"

// AutoImage is the image of a container that the injector is to fill in.
const AutoImage = "auto"

// PodTemplate is as much of a workload's pod as says whether injection will work.
type PodTemplate struct {
	corev1.PodTemplateSpec
	// Path leads to it within its object. It is empty for a Pod.
	Path Path
}

// NewPodTemplate cuts a pod down, so that a new image or variable does not make its workload another.
func NewPodTemplate(pod *corev1.PodTemplateSpec, path Path) *PodTemplate {
	template := &PodTemplate{Path: path}
	template.Labels, template.Annotations = pod.Labels, pod.Annotations
	template.Spec = corev1.PodSpec{SecurityContext: pod.Spec.SecurityContext, HostNetwork: pod.Spec.HostNetwork}
	if len(pod.Annotations) > 0 {
		template.Spec.Volumes = pod.Spec.Volumes // an annotation may name them
	}
	for _, container := range pod.Spec.Containers {
		cut := corev1.Container{Name: container.Name, SecurityContext: container.SecurityContext}
		if container.Image == AutoImage {
			cut.Image = AutoImage
		}
		template.Spec.Containers = append(template.Spec.Containers, cut)
	}
	return template
}

// WorkloadName returns the name by which people and telemetry know a workload.
func WorkloadName(w *Workload) string { return cmp.Or(w.Spec.Owner, w.Name) }

// WorkloadPort is a port that a workload declares.
type WorkloadPort struct {
	Name   string
	Number uint32
}

// IP returns the workload's address, which is invalid if it is not an IP address.
func (w *WorkloadSpec) IP() netip.Addr {
	ip, _ := netip.ParseAddr(w.Address)
	return ip
}

// NamedPort returns the number of the port with the given name, or 0.
func (w *WorkloadSpec) NamedPort(name string) uint32 {
	for _, port := range w.Ports {
		if port.Name == name {
			return port.Number
		}
	}
	return 0
}

// TargetPort returns the port of a workload that a Service's port leads to, or 0 if it has none.
func TargetPort(w *Workload, port ServicePort) uint32 {
	switch {
	case port.Target.Type == intstr.String:
		return w.Spec.NamedPort(port.Target.StrVal)
	case w.Kind == KindWorkloadEntry:
		return cmp.Or(w.Spec.NamedPort(port.Name), uint32(port.Target.IntVal))
	}
	return uint32(port.Target.IntVal)
}

// NewPodSpec describes the workload of a pod or a pod template, taking it to be in the mesh unless
// it opts out.
func NewPodSpec(pod *corev1.PodTemplateSpec) *WorkloadSpec {
	spec := &WorkloadSpec{
		Labels:         pod.Labels,
		Annotations:    pod.Annotations,
		ServiceAccount: cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, "default"),
		Hostname:       pod.Spec.Hostname,
		Subdomain:      pod.Spec.Subdomain,
		Locality:       labelledLocality(pod.Labels),
		Node:           pod.Spec.NodeName,
		HostNetwork:    pod.Spec.HostNetwork,
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, port := range container.Ports {
			spec.Ports = append(spec.Ports, WorkloadPort{port.Name, uint32(port.ContainerPort)})
		}
		if runsRouter(slices.Concat(container.Command, container.Args)) {
			spec.Proxy, spec.RunsRouter = GatewayProxy, true
		}
	}
	inject, labelled := pod.Labels[label.SidecarInject.Name]
	if !labelled {
		inject = pod.Annotations[annotation.SidecarInject.Name]
	}
	if spec.Proxy == NoProxy && inject != "false" && !pod.Spec.HostNetwork {
		templates := SplitList(pod.Annotations[annotation.InjectTemplates.Name])
		spec.Proxy, spec.GRPCAgent = SidecarProxy, slices.Contains(templates, ProxylessTemplate)
		if slices.Contains(templates, GatewayTemplate) {
			spec.Proxy = GatewayProxy
		}
	}
	return spec
}

// CanonicalLabels returns the labels by which telemetry knows a workload and its version.
func CanonicalLabels(workload string, labels map[string]string) map[string]string {
	name, revision := label.ServiceCanonicalName.Name, label.ServiceCanonicalRevision.Name
	return map[string]string{
		name:     cmp.Or(labels[name], labels["app.kubernetes.io/name"], labels["app"], workload),
		revision: cmp.Or(labels[revision], labels["app.kubernetes.io/version"], labels["version"], "latest"),
	}
}

// labelledLocality reads the label that overrides a Node's. A label cannot hold a slash, so it has dots.
func labelledLocality(labels map[string]string) string {
	locality := cmp.Or(labels["topology.istio.io/locality"], labels["istio-locality"])
	if strings.Contains(locality, "/") {
		return locality
	}
	return strings.ReplaceAll(locality, ".", "/")
}

func runsRouter(args []string) bool {
	i := slices.Index(args, "proxy")
	return i >= 0 && i+1 < len(args) && args[i+1] == "router"
}

// EntryWorkload returns the workload that a WorkloadEntry, or a ServiceEntry's endpoint, describes.
func EntryWorkload(meta Meta, entry *networking.WorkloadEntry) *Workload {
	spec := &WorkloadSpec{Labels: map[string]string{}, ServiceAccount: entry.ServiceAccount, Address: entry.Address, Weight: entry.Weight}
	if entry.ServiceAccount != "" {
		spec.Labels[label.SecurityTlsMode.Name] = MutualTLSLabelValue
	}
	maps.Copy(spec.Labels, entry.Labels)
	maps.Copy(spec.Labels, meta.Labels)
	spec.Locality, spec.Network = cmp.Or(entry.Locality, labelledLocality(spec.Labels)), entry.Network
	if spec.TakesMutualTLS() {
		spec.Proxy = SidecarProxy
	}
	for _, name := range slices.Sorted(maps.Keys(entry.Ports)) {
		spec.Ports = append(spec.Ports, WorkloadPort{name, entry.Ports[name]})
	}
	return &Workload{Meta: meta, Spec: spec}
}

// TakesMutualTLS reports whether the workload is labelled as ready for the mesh's mutual TLS.
func (w *WorkloadSpec) TakesMutualTLS() bool {
	return w.Labels[label.SecurityTlsMode.Name] == MutualTLSLabelValue
}
