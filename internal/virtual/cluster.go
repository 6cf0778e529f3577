// Package virtual works out what Kubernetes would make of a set of files: the addresses of pods and
// Services, their endpoints, and what DNS and kube-proxy would do with them. It does no I/O.
package virtual

import (
	"fmt"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"istio.io/api/label"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

var (
	serviceRange = netip.MustParsePrefix("10.96.0.0/12")
	podRange     = netip.MustParsePrefix("10.128.0.0/9")
)

// Cluster is a configuration, completed as a cluster would. It is immutable.
type Cluster struct {
	// Objects is what is Given, with addresses, endpoints and assumed gateways added.
	Given, Objects config.Set
	Findings       []config.Finding

	observed   bool
	workloads  map[plan.WorkloadID]*config.Workload
	owned      map[plan.WorkloadID]*config.Workload // one running pod for each Deployment or the like
	labelled   map[podLabel][]*config.Workload      // without WorkloadEntries
	pods       func() []*config.Workload
	workloadAt map[netip.Addr]*config.Workload
	services   map[hostname.Name]*config.Service
	selectors  map[podLabel][]*config.Service // each under one label of its selector
	serviceAt  map[netip.Addr]*config.Service
	slices     map[hostname.Name][]*config.EndpointSlice
	entries    map[hostname.Name][]netip.Prefix
	taken      map[netip.Addr]bool
}

func newCluster(given config.Set) *Cluster {
	c := &Cluster{
		Given:   given,
		Objects: maps.Clone(given),

		owned:      map[plan.WorkloadID]*config.Workload{},
		workloads:  map[plan.WorkloadID]*config.Workload{},
		labelled:   map[podLabel][]*config.Workload{},
		selectors:  map[podLabel][]*config.Service{},
		workloadAt: map[netip.Addr]*config.Workload{},
		services:   map[hostname.Name]*config.Service{},
		serviceAt:  map[netip.Addr]*config.Service{},
		slices:     map[hostname.Name][]*config.EndpointSlice{},
		entries:    map[hostname.Name][]netip.Prefix{},
		taken:      map[netip.Addr]bool{},
	}
	c.pods = sync.OnceValue(c.listPods)
	for _, slice := range valid[*config.EndpointSlice](given) {
		host := config.ServiceHost(slice.Spec.Service, slice.Namespace)
		c.slices[host] = append(c.slices[host], slice)
	}
	for _, entry := range valid[*config.ServiceEntry](given) {
		c.addEntry(entry)
	}
	return c
}

// Observed takes what was read from a real cluster, and adds nothing to it.
func Observed(given config.Set) *Cluster {
	c := newCluster(given)
	c.observed = true
	for _, w := range valid[*config.Workload](given) {
		c.addWorkload(w)
		// A name stands for the newest pod that takes traffic, as the one most like its template.
		if id := plan.NewWorkloadID(w.Namespace, w.Spec.Owner); c.owned[id] == nil || c.owned[id].Spec.Unready || !w.Spec.Unready {
			c.owned[id] = w
		}
	}
	for _, entry := range valid[*config.WorkloadEntry](given) {
		c.addWorkload(config.EntryWorkload(entry.Meta, entry.Spec))
	}
	for _, service := range valid[*config.Service](given) {
		c.indexService(service)
	}
	return c
}

// IsObserved reports whether the objects are all that a real cluster has, and not those of some files.
func (c *Cluster) IsObserved() bool { return c.observed }

// New completes a configuration. An object keeps its address from one call to the next, unless a new
// object happens to want the same.
func New(given config.Set) *Cluster {
	c := newCluster(given)
	workloads, services := valid[*config.Workload](given), valid[*config.Service](given)
	c.reserveAddresses(workloads, services)
	for _, w := range workloads {
		c.addPod(w)
	}
	for _, entry := range valid[*config.WorkloadEntry](given) {
		c.addWorkload(config.EntryWorkload(entry.Meta, entry.Spec))
	}
	services = append(services, c.deployGateways()...)
	for _, service := range append(services, c.assumeGateways(services)...) {
		c.addService(service)
	}
	return c
}

func valid[O config.Object](objects config.Set) []O {
	return slices.DeleteFunc(config.All[O](objects), func(o O) bool { return len(validate.Flaws(o)) > 0 })
}

func (c *Cluster) reserveAddresses(workloads []*config.Workload, services []*config.Service) {
	for _, w := range workloads {
		c.taken[w.Spec.IP()] = true
	}
	for _, service := range services {
		for _, ip := range service.Spec.Addresses {
			c.taken[ip] = true
		}
	}
}

// allocate returns a free address that follows from the key.
func (c *Cluster) allocate(within netip.Prefix, key string) netip.Addr {
	hash := fnv.New32a()
	hash.Write([]byte(key))
	for n := hash.Sum32(); ; n++ {
		offset, ip := n&(1<<(32-within.Bits())-1), within.Addr().As4()
		for i := range ip {
			ip[i] |= byte(offset >> (24 - 8*i))
		}
		if address := netip.AddrFrom4(ip); !c.taken[address] {
			c.taken[address] = true
			return address
		}
	}
}

// addPod does the work of the injector and of the network plugin.
func (c *Cluster) addPod(given *config.Workload) {
	var namespaceLabels map[string]string
	if namespace := c.Objects[config.Ref{Kind: config.KindNamespace, Name: given.Namespace}]; namespace != nil {
		namespaceLabels = namespace.Metadata().Labels
	}
	w := config.Edit(inMesh(given, namespaceLabels), func(spec *config.WorkloadSpec) {
		if !spec.IP().IsValid() {
			// Another identity or proxy makes another pod, which can then take over as in a rolling update.
			spec.Address = c.allocate(podRange, fmt.Sprint(given.Namespace, "/", given.Name, "/", spec.ServiceAccount, "/", spec.Proxy)).String()
		}
		if spec.Proxy == config.SidecarProxy {
			spec.Labels = map[string]string{label.SecurityTlsMode.Name: config.MutualTLSLabelValue}
			if spec.GRPCAgent {
				clear(spec.Labels) // only its author can know whether the app takes mutual TLS
			}
			maps.Copy(spec.Labels, config.CanonicalLabels(given.Name, given.Spec.Labels))
			maps.Copy(spec.Labels, given.Spec.Labels)
		}
	})
	if c.addWorkload(w) {
		c.Objects.Add(w)
		for key, value := range w.Spec.Labels {
			label := podLabel{w.Namespace, key, value}
			c.labelled[label] = append(c.labelled[label], w)
		}
	}
}

func (c *Cluster) addWorkload(w *config.Workload) bool {
	id := plan.NewWorkloadID(w.Namespace, w.Name)
	if first := c.workloads[id]; first != nil {
		delete(c.Objects, w.Ref)
		c.Findings = append(c.Findings, config.Finding{
			Severity: config.Warning, Reason: config.Duplicate, Object: first.Ref,
			Message: fmt.Sprintf("%s has the same name, and is left out", w.Ref),
		})
		return false
	}
	c.workloads[id], c.workloadAt[w.Spec.IP()] = w, w
	return true
}

// addService gives a Service its address and, unless the files do, its endpoints.
func (c *Cluster) addService(service *config.Service) {
	if spec := service.Spec; len(spec.Addresses) == 0 && !spec.Headless && spec.ExternalName == "" {
		address := c.allocate(serviceRange, service.Namespace+"/"+service.Name)
		service = config.Edit(service, func(spec *config.ServiceSpec) { spec.Addresses = []netip.Addr{address} })
	}
	c.Objects.Add(service)
	host := c.indexService(service)
	if len(c.slices[host]) > 0 {
		return
	}
	for _, w := range c.labelled[c.rarestLabel(service)] {
		if !selects(service, w) {
			continue
		}
		slice := &config.EndpointSlice{
			Meta: config.Meta{Ref: config.Ref{Kind: config.KindEndpointSlice, Namespace: service.Namespace, Name: service.Name + "." + w.Name}},
			Spec: &config.EndpointSliceSpec{Service: service.Name, Ports: map[string]uint32{}, Addresses: []netip.Addr{w.Spec.IP()}},
		}
		for _, port := range service.Spec.Ports {
			slice.Spec.Ports[port.Name] = config.TargetPort(w, port)
		}
		c.Objects.Add(slice)
		c.slices[host] = append(c.slices[host], slice)
	}
}

func (c *Cluster) indexService(service *config.Service) hostname.Name {
	host := config.ServiceHost(service.Name, service.Namespace)
	label := c.rarestLabel(service)
	c.services[host], c.selectors[label] = service, append(c.selectors[label], service)
	for _, ip := range service.Spec.Addresses {
		c.serviceAt[ip] = service
	}
	return host
}
