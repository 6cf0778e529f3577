package decide

import (
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// claimant is a host that may answer to a name at a sidecar.
type claimant struct {
	*resource
	// asWritten is set where the name is the host's own, so that a route with no service will do.
	asWritten bool
	// alias is the ExternalName that has led here, if one has.
	alias *planv1.Host
}

// sidecarHost tries the name as written and as a service's other names, and then wildcards.
func (e *Engine) sidecarHost(name string, port uint32, trace *Trace) *namedHost {
	claimants := []claimant{{resource: e.host(name), asWritten: true}}
	// A service's full name is never taken for another's short one.
	if !portNumbered(claimants[0].GetHost().GetPorts(), port).GetHttp() {
		for _, full := range e.serviceNames(name) {
			claimants = append(claimants, claimant{resource: e.host(full)})
		}
	}
	if host := e.firstClaim(claimants, port, trace); host != nil {
		return host
	}
	for wildcard := range hostname.Name(name).Wildcards() {
		claimants = []claimant{{resource: e.host(string(wildcard)), asWritten: true}}
		if parent, wholeLabels := strings.CutPrefix(string(wildcard), "*."); wholeLabels {
			for _, full := range append(e.serviceNames(parent), parent) {
				if found := e.host(full); found.GetHost().GetHeadless() {
					claimants = append(claimants, claimant{resource: found})
				}
			}
		}
		if host := e.firstClaim(claimants, port, trace); host != nil {
			return host
		}
	}
	return nil
}

// firstClaim settles a name among its claimants and their aliases' targets. Routes come before
// services that have none, and go by their rank.
func (e *Engine) firstClaim(claimants []claimant, port uint32, trace *Trace) *namedHost {
	for _, c := range claimants {
		if host := c.GetHost(); host.GetAliasFor() != "" {
			claimants = append(claimants, claimant{resource: e.host(host.AliasFor), alias: host})
		}
	}
	claims, first := make([]*namedHost, len(claimants)), 0
	for i, c := range claimants {
		if claims[i] = e.claimedBy(c, port, nil); claims[i].outranks(claims[first]) {
			first = i
		}
	}
	for _, lost := range claims {
		if trace != nil && lost != nil && len(lost.tables) > 0 && lost.tables[0].Rank != claims[first].tables[0].Rank {
			traceUnused(lost.tables[0], claims[first].tables[0], trace)
		}
	}
	return e.claimedBy(claimants[first], port, trace)
}

// outranks compares two claims, either of which may be nil.
func (h *namedHost) outranks(other *namedHost) bool {
	if h == nil || other == nil {
		return h != nil
	}
	return len(h.tables) > 0 && (len(other.tables) == 0 || h.tables[0].Rank < other.tables[0].Rank)
}

// claimedBy returns how a claimant routes HTTP on a port, or nil if it does not.
func (e *Engine) claimedBy(c claimant, port uint32, trace *Trace) *namedHost {
	host := c.GetHost()
	isService := portNumbered(host.GetPorts(), port).GetHttp()
	if !isService && !c.asWritten {
		return nil
	}
	if c.alias != nil {
		trace.Add(c.alias.Service, "%s is another name for %s", Resource(c.alias.Service), c.alias.AliasFor)
	}
	if t := e.firstTable(c.resource, port, trace); t != nil {
		return &namedHost{name: host.Name, tables: []*table{t}}
	}
	if !isService || host.AliasFor != "" {
		return nil
	}
	trace.Add(host.Service, "no route applies, so %s gets the request", Resource(host.Service))
	return &namedHost{name: host.Name, service: []*planv1.Target{{Host: host.Name, Weight: 1}}}
}

// serviceNames returns the hosts that a name may mean: as an address, with a final dot, or cut short.
func (e *Engine) serviceNames(name string) []string {
	if ip, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil {
		return slices.DeleteFunc(slices.Clone(e.get(plan.AddressKey(ip)).GetAddress().GetHosts()), func(host string) bool {
			return e.host(host).GetHost().GetHeadless() // a pod's address is no name of its Service
		})
	}
	if absolute, ok := strings.CutSuffix(name, "."); ok {
		return []string{absolute}
	}
	if full, ok := hostname.Expand(name, e.Workload().Namespace, e.Workload().Settings.GetDomain()); ok {
		return []string{string(full)}
	}
	return nil
}

// portNumbered returns the port with that number, or nil.
func portNumbered[Port interface{ GetNumber() uint32 }](ports []Port, number uint32) (none Port) {
	for _, port := range ports {
		if port.GetNumber() == number {
			return port
		}
	}
	return none
}

// firstTable returns the one table that a sidecar uses for a host and port, or nil.
func (e *Engine) firstTable(found *resource, port uint32, trace *Trace) (first *table) {
	call := e.call(plan.MeshGateway, port)
	for _, t := range found.tables {
		switch {
		case !slices.Contains(t.HttpPorts, port):
		case first != nil:
			traceUnused(t, first, trace)
		case t.hasRuleFor(call):
			first = t
		case trace != nil:
			trace.Add(t.Origin, "%s has no rule for this caller and port", Resource(t.Origin))
			t.find(call, &message.Request{}, trace)
		}
	}
	return first
}

func traceUnused(lost, first *table, trace *Trace) {
	one := "one VirtualService"
	if lost.Merged || first.Merged {
		one = "one set of routes"
	}
	trace.Add(lost.Origin, "%s is not used: a sidecar takes %s for a name, and %s comes first", Resource(lost.Origin), one, Resource(first.Origin))
}

// Lookup returns the addresses that a sidecar's DNS gives for a full name, and the service that has
// them. With none, the name is for the pod's usual name servers.
func (e *Engine) Lookup(name string) (addresses []netip.Addr, service *planv1.Origin) {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	found := e.host(name)
	for wildcard := range hostname.Name(name).Wildcards() {
		if found.GetHost().GetService() != nil {
			break
		}
		found = e.host(string(wildcard))
	}
	for _, address := range found.GetDnsAddresses() {
		if ip, err := netip.ParseAddr(address); err == nil {
			addresses = append(addresses, ip)
		}
	}
	return addresses, found.GetHost().GetService()
}
