package virtual

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/suggest"
)

// maxAliases bounds a chain of ExternalName Services, which may loop.
const maxAliases = 8

// Resolution is what the cluster's DNS makes of a name.
type Resolution struct {
	// Name is the full name, after any aliases.
	Name hostname.Name
	// Addresses is empty for a name that must be resolved outside the cluster.
	Addresses []netip.Addr
	// Within is the range in which a ServiceEntry expects such a name to resolve, if any.
	Within netip.Prefix
}

// Resolve looks a name up as a pod in the given namespace would.
func (c *Cluster) Resolve(namespace, name string) Resolution {
	if ip, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil {
		return Resolution{Name: hostname.Name(name), Addresses: []netip.Addr{ip.Unmap()}}
	}
	name, absolute := strings.CutSuffix(strings.ToLower(name), ".")
	if !absolute {
		for _, suffix := range config.SearchSuffixes(namespace) {
			if found, ok := c.resolveFull(hostname.Name(name + suffix)); ok {
				return found
			}
		}
	}
	found, _ := c.resolveFull(hostname.Name(name))
	return found
}

func (c *Cluster) resolveFull(name hostname.Name) (found Resolution, inCluster bool) {
	for range maxAliases {
		service := c.services[name]
		if service == nil || service.Spec.ExternalName == "" {
			break
		}
		name, inCluster = hostname.Name(strings.ToLower(strings.TrimSuffix(service.Spec.ExternalName, "."))), true
	}
	found.Name = name
	if service := c.services[name]; service != nil {
		if found.Addresses = service.Spec.Addresses; service.Spec.Headless {
			found.Addresses = c.endpoints(name)
		}
		return found, true
	}
	if service := c.services[name.Parent()]; service != nil && service.Spec.Headless {
		label, _, _ := strings.Cut(string(name), ".")
		found.Addresses = slices.DeleteFunc(c.endpoints(name.Parent()), func(ip netip.Addr) bool { return !hasHostname(c.workloadAt[ip], label) })
	}
	for _, subnet := range c.entries[name] {
		if subnet.IsSingleIP() {
			found.Addresses = append(found.Addresses, subnet.Addr())
		} else {
			found.Within = subnet
		}
	}
	return found, inCluster || len(found.Addresses) > 0
}

// NameHint suggests a Service that a pod in the given namespace may have meant by a name, as
// [suggest.Hint] does.
func (c *Cluster) NameHint(namespace, name string) string {
	var names []string
	for _, host := range slices.Sorted(maps.Keys(c.services)) {
		service := c.services[host]
		qualified := service.Name + "." + service.Namespace
		if service.Name == name && service.Namespace != namespace {
			return fmt.Sprintf("; did you mean %q?", qualified)
		}
		if names = append(names, qualified, string(host)); service.Namespace == namespace {
			names = append(names, service.Name)
		}
	}
	return suggest.Hint(name, slices.DeleteFunc(names, func(candidate string) bool { return candidate == name }))
}

// hasHostname reports whether one of a workload's pods has a name below a headless Service.
func hasHostname(w *config.Workload, label string) bool {
	if w == nil {
		return false
	}
	ordinal, isMember := strings.CutPrefix(label, w.Name+"-")
	_, err := strconv.ParseUint(ordinal, 10, 32)
	return label == w.Spec.Hostname || label == strings.ReplaceAll(w.Spec.Address, ".", "-") ||
		w.Kind == config.KindStatefulSet && isMember && err == nil
}

func (c *Cluster) endpoints(host hostname.Name) (addresses []netip.Addr) {
	for _, slice := range c.slices[host] {
		addresses = append(addresses, slice.Spec.Addresses...)
	}
	return addresses
}

func (c *Cluster) addEntry(entry *config.ServiceEntry) {
	subnets := config.EntrySubnets(entry)
	for _, host := range entry.Spec.Hosts {
		name := hostname.Name(strings.ToLower(host))
		c.entries[name] = append(c.entries[name], subnets...)
	}
}

// Service returns the Service with the given full name, or nil.
func (c *Cluster) Service(host hostname.Name) *config.Service { return c.services[host] }

// ServiceAt returns the Service with the given cluster address, or nil.
func (c *Cluster) ServiceAt(ip netip.Addr) *config.Service { return c.serviceAt[ip] }

// Backends returns where kube-proxy may deliver a connection: to one of a Service's endpoints, or
// for any other address, to that address.
func (c *Cluster) Backends(address netip.AddrPort) (backends []netip.AddrPort) {
	service := c.serviceAt[address.Addr()]
	if service == nil {
		return []netip.AddrPort{address}
	}
	for _, port := range service.Spec.Ports {
		for _, slice := range c.slices[config.ServiceHost(service.Name, service.Namespace)] {
			if target := slice.Spec.Ports[port.Name]; port.Number == uint32(address.Port()) && target != 0 {
				for _, ip := range slice.Spec.Addresses {
					backends = append(backends, netip.AddrPortFrom(ip, uint16(target)))
				}
			}
		}
	}
	return backends
}

// IsVirtual reports whether an address is that of a pod or a Service, and so means nothing outside.
func (c *Cluster) IsVirtual(ip netip.Addr) bool { return c.taken[ip] }
