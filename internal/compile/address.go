package compile

import (
	"maps"
	"net/netip"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// fixedAddresses returns the single addresses that are not those of endpoints, in order. o may be nil.
func (o *offer) fixedAddresses() (addresses []netip.Addr) {
	if o == nil {
		return nil
	}
	if o.allocated.IsValid() {
		addresses = append(addresses, o.allocated, inIPv6(o.allocated))
	}
	for _, port := range o.ports {
		for _, address := range filter(port.addresses, netip.Prefix.IsSingleIP) {
			addresses = append(addresses, address.Addr())
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// ownAddresses returns the single addresses by which a scope's callers reach a host.
func (c *Compiler) ownAddresses(r *memo.Reader, host scoped[hostname.Name]) []netip.Addr {
	o := c.offer.Get(r, host)
	if o == nil {
		return nil
	}
	found := map[netip.Addr]bool{}
	for _, ip := range o.fixedAddresses() {
		found[ip] = true
	}
	if slices.ContainsFunc(o.ports, func(p offeredPort) bool { return p.byEndpoint }) {
		for _, endpoint := range c.endpoints.Get(r, serviceKey{o.service.Namespace, host.key}).Endpoints {
			if ip, err := netip.ParseAddr(endpoint.Address); err == nil {
				found[ip] = true
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}

// ownsAddress reports whether ip is among [Compiler.ownAddresses]. It is asked for each of those, and so lists none.
func (c *Compiler) ownsAddress(r *memo.Reader, host scoped[hostname.Name], ip netip.Addr) bool {
	o, single := c.offer.Get(r, host), netip.PrefixFrom(ip, ip.BitLen())
	if o == nil {
		return false
	}
	if o.allocated == inIPv4(ip) || slices.ContainsFunc(o.ports, func(p offeredPort) bool { return slices.Contains(p.addresses, single) }) {
		return true
	}
	return slices.ContainsFunc(o.ports, func(p offeredPort) bool { return p.byEndpoint }) &&
		slices.ContainsFunc(c.endpoints.Get(r, serviceKey{o.service.Namespace, host.key}).Endpoints, func(endpoint *planv1.Endpoint) bool {
			parsed, err := netip.ParseAddr(endpoint.Address)
			return err == nil && parsed == ip
		})
}

func (c *Compiler) compileAddress(r *memo.Reader, s scope, ip netip.Addr) *planv1.Address {
	hosts := slices.Clone(c.index.hostsAt.Get(r, ip))
	for _, candidate := range c.index.mayBeAllocated.Get(r, inIPv4(ip)) {
		hosts = append(hosts, candidate.host)
	}
	for _, w := range c.index.workloadsAt.Get(r, ip) {
		for _, selecting := range c.index.servicesOf(r, w) {
			hosts = append(hosts, selecting.host)
		}
	}
	var owners []rank
	for _, host := range sortedSet(hosts) {
		if key := (scoped[hostname.Name]{s, host}); c.ownsAddress(r, key, ip) {
			owners = append(owners, c.offer.Get(r, key).rank)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	slices.SortFunc(owners, rank.compare)
	address := &planv1.Address{}
	for _, owner := range owners {
		address.Hosts = append(address.Hosts, string(owner.host))
	}
	return address
}
