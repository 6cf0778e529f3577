package validate

import (
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
)

// Istio has none of these limits. Compiling multiplies some of an object's lists by others, so without
// them one that an API server stores could fill the control plane's memory, or keep it busy for hours.
const (
	// MaxCopiedSize bounds an object's size in the plan, which has it once for each of its hosts.
	MaxCopiedSize = 64 << 20

	maxSidecarHosts    = 1024
	maxListedHosts     = 10_000
	maxSubsets         = 4096
	maxEgressListeners = 256
)

// What the estimates go by.
const (
	// itemSize is what a rule, a match or the like takes in the plan, beside its text.
	itemSize = 64
	// endpointSize is the same for an endpoint, without its ports.
	endpointSize = 256
	// An object is judged alone, so it is not known what its wildcards cover, nor how many ports that has.
	servicesInCluster, servicesInNamespace, portsOfService = 1000, 100, 4
)

func (c *checker) copiedSize(size int64, what string) {
	c.require(size <= MaxCopiedSize, config.Spec, "is over the limit of %d MiB once %s; split it", MaxCopiedSize>>20, what)
}

// namedItemSize is for an item that also carries its object's name.
func (c *checker) namedItemSize() int64 {
	return int64(itemSize + len(c.meta.Namespace) + len(c.meta.Name))
}

// servicesUnder returns how many services a host is taken to stand for.
func servicesUnder(host string) int64 {
	switch name := hostname.Name(strings.ToLower(host)); {
	case !name.IsWildcard():
		return 1
	case name.Covers("a.b" + config.ServiceSuffix):
		return servicesInCluster
	case strings.HasSuffix(string(name), config.ServiceSuffix):
		return servicesInNamespace
	}
	return 1
}

// Copies returns how many times the plan has the rules of a VirtualService.
func Copies(vs *networking.VirtualService) (copies int64) {
	if !IsForSidecars(vs) {
		return int64(len(vs.Hosts))
	}
	for _, host := range vs.Hosts {
		copies += servicesUnder(host)
	}
	return copies
}

func (c *checker) routeCopies(vs *networking.VirtualService) {
	if IsForSidecars(vs) {
		c.maxEntries(len(vs.Hosts), maxSidecarHosts, "spec.hosts")
	} else {
		c.maxEntries(len(vs.Hosts), maxListedHosts, "spec.hosts")
	}
	size := int64(len(vs.Gateways)+len(vs.ExportTo)) * itemSize
	ruleSize := func(rule proto.Message, items int) int64 {
		return int64(proto.Size(rule)) + int64(1+items)*c.namedItemSize()
	}
	for _, rule := range vs.Http {
		size += ruleSize(rule, len(rule.Match)+len(rule.Route)+len(rule.Mirrors))
	}
	for _, rule := range vs.Tcp {
		size += ruleSize(rule, len(rule.Route))
	}
	var servers int64
	for _, rule := range vs.Tls {
		own := ruleSize(rule, len(rule.Route))
		// At a gateway, each match is a server with the whole rule.
		size, servers = size+own, servers+own*int64(len(rule.Match))
	}
	c.copiedSize(size*max(Copies(vs), 1)+servers, "its rules are copied for each host")
}

func (c *checker) subsetCopies(rule *networking.DestinationRule) {
	c.maxEntries(len(rule.Subsets), maxSubsets, "spec.subsets")
	inherited := c.namedItemSize() + int64(proto.Size(rule.TrafficPolicy))
	size := int64(proto.Size(rule)) + int64(1+len(rule.Subsets))*inherited*portsOfService
	c.copiedSize(size*servicesUnder(rule.Host), "its traffic policy is copied for each subset of each service")
}

func (c *checker) entryCopies(entry *networking.ServiceEntry) {
	endpoints, ports := int64(len(entry.Endpoints)), int64(len(entry.Ports))
	items := ports*(endpoints+int64(len(entry.Addresses))) + int64(len(entry.ExportTo))
	size := int64(proto.Size(entry)) + endpoints*endpointSize + items*itemSize
	c.copiedSize(size*int64(len(entry.Hosts)), "its endpoints and addresses are copied for each port of each host")
}

// listedHosts bounds those of all a Gateway's servers, or of all a Sidecar's listeners.
func listedHosts[L interface{ GetHosts() []string }](c *checker, lists []L, path config.Path) {
	hosts := 0
	for _, list := range lists {
		hosts += len(list.GetHosts())
	}
	c.require(hosts <= maxListedHosts, path, "have %d hosts in all, more than the limit of %d", hosts, maxListedHosts)
}
