package survey

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// scheme is that of a question's URL.
type scheme string

const (
	plainHTTP  scheme = "http"
	secureHTTP scheme = "https"
	ownTLS     scheme = "tls"
	plainTCP   scheme = "tcp"
)

// UnknownHost stands for every host that the mesh does not know.
const UnknownHost = "unknown.invalid"

const (
	// unknownPort does the same for ports.
	unknownPort = 65001
	httpPort    = 80
	// anyLabel stands for the names that a wildcard covers.
	anyLabel = "any-name"
)

// target is a port of a host that can be called.
type target struct {
	// name is a host's own, one that a wildcard covers, or an address.
	name     string
	wildcard hostname.Name
	port     uint32
	// namespace is set for a Service.
	namespace string
	// schemes are those that the port is meant for.
	schemes []scheme
	// roots are where the plan is first looked at. changed is for what Kubernetes does, outside the plan.
	roots   []place
	changed bool
}

type hostPort struct {
	host hostname.Name
	port uint32
}

// offers collects the schemes that hosts are meant to be called with.
type offers map[hostPort][]scheme

func (o offers) add(host string, port uint32, schemes ...scheme) {
	key := hostPort{hostname.Name(strings.ToLower(host)), port}
	o[key] = append(o[key], schemes...)
}

func (o offers) addAddresses(subnets []string, port uint32) {
	for _, ip := range edges(subnets) {
		if name := ip.String(); ip.Is6() {
			o.add("["+name+"]", port, plainTCP)
		} else {
			o.add(name, port, plainTCP)
		}
	}
}

func (o offers) targets() (targets []target) {
	byName := func(a, b hostPort) int { return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.port, b.port)) }
	for _, key := range slices.SortedFunc(maps.Keys(o), byName) {
		to := target{name: string(key.host), port: key.port, schemes: o[key]}
		switch _, taken := o[hostPort{"*", key.port}]; {
		case key.host == UnknownHost && taken:
			continue
		case key.host == "*":
			to.name, to.wildcard = UnknownHost, key.host
		case key.host.IsWildcard():
			to.name, to.wildcard = anyLabel+to.name[len("*"):], key.host
		}
		targets = append(targets, to)
	}
	return targets
}

func schemesOf(protocol planv1.Protocol) []scheme {
	switch protocol {
	case planv1.Protocol_PROTOCOL_HTTP:
		return []scheme{plainHTTP}
	case planv1.Protocol_PROTOCOL_TCP:
		return []scheme{plainTCP}
	case planv1.Protocol_PROTOCOL_TLS:
		return []scheme{ownTLS}
	default:
		return []scheme{plainHTTP, plainTCP}
	}
}

// covering returns a name, and every wildcard that could cover it.
func covering(name string) []hostname.Name {
	return slices.AppendSeq([]hostname.Name{hostname.Name(name)}, hostname.Name(name).Wildcards())
}

// meshTargets returns what apps can call.
func (s *survey) meshTargets() []target {
	known, ports := offers{}, map[uint32]bool{httpPort: true, unknownPort: true}
	for _, r := range s.atlas.resources("") {
		if host := r.GetHost(); host != nil {
			known.addHost(host)
		}
	}
	for _, side := range s.sides {
		known.addServices(side.Cluster())
	}
	for key := range known {
		ports[key.port] = true
	}
	// These are the ports on which something takes the calls to any address, and one where nothing does.
	open := []uint32{unknownPort}
	for port := range ports {
		if known.add(UnknownHost, port); port == httpPort {
			known.add(UnknownHost, port, plainHTTP)
		}
		for _, r := range s.atlas.site(shared(plan.PortKey(port))).resources {
			for _, claim := range r.GetPort().GetClaims() {
				if known.addAddresses(claim.Subnets, port); len(claim.Subnets) == 0 && !slices.Contains(open, port) {
					open = append(open, port)
				}
			}
		}
	}
	for _, side := range s.sides {
		s.addUndeclaredPorts(known, side.Cluster(), open)
	}
	targets := known.targets()
	for i := range targets {
		s.locate(&targets[i])
	}
	return targets
}

// addServices adds the names that DNS has and the plan lacks.
func (o offers) addServices(cluster *virtual.Cluster) {
	ports := map[hostname.Name][]uint32{}
	for key := range o {
		ports[key.host] = append(ports[key.host], key.port)
	}
	for _, service := range config.All[*config.Service](cluster.Objects) {
		host := config.ServiceHost(service.Name, service.Namespace)
		found := cluster.Resolve("", string(host)+".")
		if found.Name != host { // an alias need not declare its target's ports
			for _, port := range ports[found.Name] {
				o.add(string(host), port, o[hostPort{found.Name, port}]...)
			}
		}
		for _, port := range service.Spec.Ports {
			if o[hostPort{host, port.Number}] == nil { // no sidecar sees it
				o.add(string(host), port.Number, plainHTTP)
			}
			for _, ip := range found.Addresses {
				if w := cluster.WorkloadAt(ip); w != nil && w.Kind == config.KindStatefulSet {
					o.add(w.Name+"-0."+string(host), port.Number)
				} else if w != nil && w.Spec.Hostname != "" {
					o.add(w.Spec.Hostname+"."+string(host), port.Number)
				}
			}
		}
	}
}

// addUndeclaredPorts is for headless Services, whose names lead to every port of their pods. It adds the
// given ones, and those that the pods' rules name.
func (s *survey) addUndeclaredPorts(o offers, cluster *virtual.Cluster, ports []uint32) {
	for _, service := range config.All[*config.Service](cluster.Objects) {
		if !service.Spec.Headless {
			continue
		}
		host := string(config.ServiceHost(service.Name, service.Namespace))
		for _, port := range ports {
			o.add(host, port)
		}
		for _, ip := range cluster.Resolve("", host+".").Addresses {
			if w := cluster.WorkloadAt(ip); w != nil {
				for _, port := range s.atlas.site(workloadPlace(compile.OwnerID(w))).namedPorts() {
					o.add(host, port)
				}
			}
		}
	}
}

func (o offers) addHost(host *planv1.Host) {
	for _, port := range host.Ports {
		o.add(host.Name, port.Number, schemesOf(port.Protocol)...)
	}
	for _, table := range host.Tables {
		for _, port := range table.HttpPorts {
			if o.add(host.Name, port); len(host.Ports) == 0 {
				o.add(host.Name, port, plainHTTP)
			}
		}
		for _, port := range table.StreamPorts {
			o.add(host.Name, port)
			for _, rule := range slices.Concat(table.Tcp, table.Tls) {
				for _, match := range rule.Matches {
					o.addAddresses(match.Subnets, port)
					for _, name := range match.SniHosts {
						o.add(name, port, ownTLS)
					}
				}
			}
		}
	}
}

// locate finds where a call from an app begins in the plan, and where it goes without any.
func (s *survey) locate(to *target) {
	to.roots = []place{shared(plan.PortKey(to.port))}
	// What a name with no dot means depends on who asks.
	to.changed = len(s.sides) == 1 || !strings.Contains(to.name, ".")
	var ends [2][]netip.AddrPort
	for i, side := range s.sides {
		cluster := side.Cluster()
		found := cluster.Resolve("", to.name)
		if service := cluster.Service(hostname.Name(to.name)); service != nil {
			if to.namespace = service.Namespace; cluster.Given[service.Ref] == nil {
				to.schemes = nil // an assumed gateway is there to be called from outside
			}
		}
		for _, name := range slices.Concat(covering(to.name), []hostname.Name{found.Name, found.Name.Parent()}) {
			to.roots = append(to.roots, shared(plan.HostKey(name)))
		}
		for _, ip := range append(slices.Clone(found.Addresses), found.Within.Addr()) {
			dialled := netip.AddrPortFrom(ip, uint16(to.port))
			backends := cluster.Backends(dialled)
			ends[i], to.roots = slices.Concat(ends[i], backends, []netip.AddrPort{dialled}), append(to.roots, shared(plan.AddressKey(ip)), shared(plan.PodKey(ip)))
			for _, backend := range backends {
				if w := cluster.WorkloadAt(backend.Addr()); w != nil {
					to.roots = append(to.roots, receiverPlace(compile.OwnerID(w)))
				}
			}
		}
		other := s.sides[len(s.sides)-1-i].Cluster()
		if service := cluster.Service(found.Name); found.Name != other.Resolve("", to.name).Name || service != nil && !service.Equal(other.Objects[service.Ref]) {
			to.changed = true
		}
	}
	to.changed = to.changed || !slices.Equal(ends[0], ends[1])
}
