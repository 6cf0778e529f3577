package catalog

import (
	"cmp"
	"slices"
	"strings"

	"istio.io/api/label"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Service is a Service, or one host of a ServiceEntry.
type Service struct {
	Host hostname.Name `json:"host"`
	// Name is the short one of a Service, and otherwise the host.
	Name      string            `json:"name"`
	Namespace string            `json:"namespace"`
	Role      Role              `json:"role"`
	Ports     []Port            `json:"ports,omitempty"`
	Workloads []plan.WorkloadID `json:"workloads,omitempty"`
}

// Role is what a service is to the mesh.
type Role string

// The roles.
const (
	App      Role = "service"
	Gateway  Role = "gateway"
	External Role = "external"
)

// Port is one of a service's.
type Port struct {
	Number   uint32          `json:"number"`
	Name     string          `json:"name,omitempty"`
	Protocol config.Protocol `json:"protocol,omitempty"`
}

// Workload is a Deployment or the like, with all of its pods.
type Workload struct {
	ID       plan.WorkloadID `json:"id"`
	Proxy    Proxy           `json:"proxy"`
	Version  string          `json:"version,omitempty"`
	Identity string          `json:"identity,omitempty"`
	// Pods and Ready count those that run in a cluster.
	Pods  int `json:"pods,omitempty"`
	Ready int `json:"ready,omitempty"`
	// Home is the service that it is best known by, if any selects it.
	Home hostname.Name `json:"home,omitempty"`

	// pod stands for all of them.
	pod *config.Workload
}

// Proxy is what does the mesh's work for a workload.
type Proxy string

// The proxies.
const (
	NoProxy      Proxy = "none"
	SidecarProxy Proxy = "sidecar"
	GatewayProxy Proxy = "gateway"
	NodeProxy    Proxy = "ambient"
	OwnGRPC      Proxy = "proxyless"
)

func proxyOf(spec *config.WorkloadSpec) Proxy {
	switch {
	case spec.Proxy == config.NoProxy:
		return NoProxy
	case spec.Proxy == config.GatewayProxy:
		return GatewayProxy
	case spec.IsProxyless():
		return OwnGRPC
	case spec.HasSidecar():
		return SidecarProxy
	}
	return NodeProxy
}

// Detail is all that bears on one service.
type Detail struct {
	*Service
	// Place is nil for one that is assumed, as a gateway's may be.
	Place *Place `json:"place,omitempty"`
	// Servers are those of a gateway.
	Servers          []Server          `json:"servers,omitempty"`
	Routes           []Route           `json:"routes,omitempty"`
	DestinationRules []DestinationRule `json:"destinationRules,omitempty"`
	Policies         []*Policy         `json:"policies,omitempty"`
}

func (b *builder) addWorkloads() {
	for _, pod := range b.cluster.Pods() {
		if w := b.workload(pod); b.cluster.IsObserved() {
			if w.Pods++; !pod.Spec.Unready {
				w.Ready++
			}
		}
	}
}

// workload returns the one that a pod belongs to, and adds it if it is new.
func (b *builder) workload(pod *config.Workload) *Workload {
	id := compile.OwnerID(pod)
	if known := b.workloads[id]; known != nil {
		return known
	}
	if chosen, err := b.cluster.Workload(id); err == nil {
		pod = chosen
	}
	w := &Workload{ID: id, pod: pod, Proxy: proxyOf(pod.Spec), Version: plan.NewParty(pod.Namespace, pod.Name, pod.Spec.Labels, "").Version}
	if pod.Spec.Proxy != config.NoProxy {
		w.Identity = config.Identity(b.Mesh(), pod.Namespace, pod.Spec.ServiceAccount)
		b.byIdentity[w.Identity] = append(b.byIdentity[w.Identity], id)
	}
	b.workloads[id], b.Workloads = w, append(b.Workloads, w)
	return w
}

func (b *builder) addServices() {
	for _, given := range config.All[*config.Service](b.cluster.Objects) {
		s := &Service{Host: config.ServiceHost(given.Name, given.Namespace), Name: given.Name, Namespace: given.Namespace, Role: App}
		if given.Spec.ExternalName != "" {
			s.Role = External
		}
		for _, port := range given.Spec.Ports {
			s.Ports = append(s.Ports, Port{port.Number, port.Name, port.Protocol()})
		}
		b.addService(s, given.Ref, given.Spec.Selector)
	}
	for _, entry := range config.All[*config.ServiceEntry](b.cluster.Objects) {
		for _, host := range entry.Spec.GetHosts() {
			s := &Service{Host: hostname.Name(strings.ToLower(host)), Name: host, Namespace: entry.Namespace, Role: External}
			for _, port := range entry.Spec.Ports {
				s.Ports = append(s.Ports, Port{port.GetNumber(), port.GetName(), config.ParseProtocol(port.GetProtocol())})
			}
			b.addService(s, entry.Ref, entry.Spec.WorkloadSelector.GetLabels())
		}
	}
	slices.SortFunc(b.Services, func(a, b *Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(b.Workloads, func(a, b *Workload) int { return cmp.Compare(a.ID, b.ID) })
	for _, s := range b.Services {
		for _, id := range s.Workloads {
			if w := b.workloads[id]; w.Home == "" || w.fit(s) > w.fit(b.details[w.Home].Service) {
				w.Home = s.Host
			}
		}
	}
}

// fit is highest for the service that has the name of the workload's app, and then for the widest.
func (w *Workload) fit(s *Service) int {
	if s.Name == config.CanonicalLabels(w.pod.Name, w.pod.Spec.Labels)[label.ServiceCanonicalName.Name] {
		return 1 << 30
	}
	return len(s.Workloads)
}

// addService keeps the first definition of a host. A later one only bears on it.
func (b *builder) addService(s *Service, ref config.Ref, selector map[string]string) {
	if first := b.details[s.Host]; first != nil {
		b.bears(ref, first)
		return
	}
	detail := &Detail{Service: s}
	if b.cluster.Given[ref] != nil {
		detail.Place = new(b.place(ref, ""))
	}
	b.details[s.Host], b.Services = detail, append(b.Services, s)
	b.bears(ref, detail)

	// The selector also finds pods that are not ready, and the endpoints those that it does not select.
	var pods []*config.Workload
	if len(selector) > 0 {
		pods = slices.Clone(b.Selected(s.Namespace, selector))
	}
	if destination := b.Destination(s.Namespace, s.Host); destination != nil {
		pods = append(pods, b.Backends(destination)...)
	}
	for _, pod := range pods {
		if pod.Name == "" {
			continue // a bare address
		}
		s.Workloads = append(s.Workloads, b.workload(pod).ID)
		if b.bears(pod.Ref, detail); pod.Spec.Proxy == config.GatewayProxy {
			s.Role = Gateway
		}
	}
	slices.Sort(s.Workloads)
	s.Workloads = slices.Compact(s.Workloads)
}
