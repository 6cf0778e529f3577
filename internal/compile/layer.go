package compile

import (
	"maps"
	"net/netip"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// reach bounds what a scope's layer can hold. It may list too much, never too little.
type reach struct {
	hosts []hostname.Name // sorted
	// routedTo holds the destinations of a narrowed scope's routes, which it reaches even where its
	// Sidecar does not import them, with the ports of the listeners that bring those routes.
	routedTo map[hostname.Name][]uint32
}

func (c *Compiler) compileReach(r *memo.Reader, s scope) reach {
	switch {
	case s.narrowed():
		return c.narrowedReach(r, s)
	case s.overlays():
		return reach{hosts: c.overlaidHosts(r, s)}
	}
	return reach{hosts: c.index.covered(r, "*")}
}

// overlaidHosts returns the hosts that a namespace's callers may see differently from the rest.
func (c *Compiler) overlaidHosts(r *memo.Reader, s scope) (hosts []hostname.Name) {
	mesh := c.index.mesh(r)
	if slices.Contains(slices.Concat(mesh.GetDefaultServiceExportTo(), mesh.GetDefaultVirtualServiceExportTo()), s.namespace) {
		return c.index.covered(r, "*")
	}
	hosts = c.apiOverlaidHosts(r, s)
	for _, host := range c.index.hostsOf.Get(r, s.namespace) {
		if c.ordinary.Get(r, scoped[hostname.Name]{s, host}) {
			continue
		}
		hosts = append(append(hosts, c.index.covered(r, host)...), c.covering.Get(r, host)...)
		if !host.IsWildcard() && sameValue(c.offer.Get(r, scoped[hostname.Name]{s, host}), c.offer.Get(r, scoped[hostname.Name]{key: host})) {
			continue
		}
		// Which services there are bears on the other hosts of the routes that name them.
		for _, vs := range c.meshRoutes(r, s, c.overlapping(r, host)) {
			hosts = append(hosts, routedHosts(vs)...)
		}
	}
	return sortedSet(hosts)
}

// isOrdinary reports whether what names a host means the same to a namespace as to everybody. So it is
// for most, which then need not be compiled a second time only to come out the same.
func (c *Compiler) isOrdinary(r *memo.Reader, host scoped[hostname.Name]) bool {
	services, visibility := c.index.services.Get(r, host.key), c.routeVisibility(r, host.namespace)
	if host.key.IsWildcard() || len(services) != 1 || c.serviceVisibility(r, host.namespace)(services[0]) != public ||
		slices.ContainsFunc(c.index.virtualServices.Get(r, host.key), func(vs *config.VirtualService) bool { return visibility(vs) != public }) {
		return false
	}
	return slices.EqualFunc(c.destinationRules(r, host.namespace, services[0]), c.destinationRules(r, "", services[0]),
		func(a, b mergedRule) bool { return slices.Equal(a.from, b.from) })
}

func (c *Compiler) narrowedReach(r *memo.Reader, s scope) (out reach) {
	out.routedTo = map[hostname.Name][]uint32{}
	for _, e := range c.egress.Get(r, s) {
		var hosts []hostname.Name
		for _, pattern := range e.included {
			if pattern.namespace == anyNamespace {
				hosts = append(hosts, c.overlapping(r, pattern.host)...)
			} else {
				hosts = append(hosts, filter(c.index.hostsOf.Get(r, pattern.namespace), pattern.host.Overlaps)...)
			}
		}
		out.hosts = append(out.hosts, c.index.withAliases(r, hosts)...)
		destinations := c.apiDestinations(r, s, hosts)
		for _, vs := range filter(c.meshRoutes(r, s, hosts), e.importsRoutes) {
			out.hosts, destinations = append(out.hosts, routedHosts(vs)...), append(destinations, c.routes.Get(r, vs).destinations()...)
		}
		for _, host := range destinations {
			out.hosts, out.routedTo[host] = append(out.hosts, host), sortedSet(append(out.routedTo[host], e.port))
		}
	}
	out.hosts = sortedSet(out.hosts)
	return out
}

// meshRoutes returns the VirtualServices for sidecars that name one of the hosts and that are
// exported to a scope, in order of precedence.
func (c *Compiler) meshRoutes(r *memo.Reader, s scope, hosts []hostname.Name) []*config.VirtualService {
	forSidecars := filter(c.index.routesNaming(r, hosts), isForSidecars)
	return visibleTo(forSidecars, c.routeVisibility(r, s.namespace))
}

func (x *index) routesNaming(r *memo.Reader, hosts []hostname.Name) (found []*config.VirtualService) {
	for _, host := range hosts {
		found = append(found, x.virtualServices.Get(r, host)...)
	}
	slices.SortFunc(found, config.OldestFirst)
	return slices.Compact(found)
}

// item is one resource of a shared layer.
type item struct {
	kind itemKind
	host hostname.Name
	ip   netip.Addr
	port uint32
}

type itemKind int

const (
	hostItem itemKind = iota
	destinationItem
	endpointsItem
	addressItem
	portItem
)

func (i item) planKey() plan.Key {
	switch i.kind {
	case hostItem:
		return plan.HostKey(i.host)
	case destinationItem:
		return plan.DestinationKey(i.host)
	case endpointsItem:
		return plan.EndpointsKey(i.host)
	case addressItem:
		return plan.AddressKey(i.ip)
	default:
		return plan.PortKey(i.port)
	}
}

// keepLayer holds all of a scope's resources in the plan.
func (c *Compiler) keepLayer(r *memo.Reader, s scope) struct{} {
	ports := slices.Collect(maps.Keys(c.claims.Get(r, s)))
	for _, host := range c.reach.Get(r, s).hosts {
		c.hostItems.Keep(r, scoped[hostname.Name]{s, host})
		if s.overlays() {
			ports = slices.AppendSeq(ports, maps.Keys(c.offer.Get(r, scoped[hostname.Name]{key: host}).claims()))
		}
	}
	for _, port := range sortedSet(ports) {
		c.published.Keep(r, scoped[item]{s, item{kind: portItem, port: port}})
	}
	return struct{}{}
}

func (c *Compiler) keepHostItems(r *memo.Reader, host scoped[hostname.Name]) struct{} {
	for _, kind := range []itemKind{hostItem, destinationItem, endpointsItem} {
		c.published.Keep(r, scoped[item]{host.scope, item{kind: kind, host: host.key}})
	}
	// An overlay must also be able to hide what lies beneath it.
	for _, s := range host.stack() {
		for _, ip := range c.ownAddresses(r, scoped[hostname.Name]{s, host.key}) {
			c.published.Keep(r, scoped[item]{host.scope, item{kind: addressItem, ip: ip}})
		}
	}
	return struct{}{}
}

// publishItem returns what a scope's layer holds for an item, or nil.
func (c *Compiler) publishItem(r *memo.Reader, i scoped[item]) *plan.Entry {
	var beneath []byte
	if i.overlays() {
		beneath = c.encoded.Get(r, scoped[item]{key: i.key})
	}
	encoded := c.encoded.Get(r, i)
	if slices.Equal(encoded, beneath) {
		return nil
	}
	return plan.NewEntry(plan.Name{Layer: i.layer(), Key: i.key.planKey()}, encoded)
}

// encodeItem returns an item as a scope sees it. No bytes mean that there is no such thing.
func (c *Compiler) encodeItem(r *memo.Reader, i scoped[item]) []byte {
	var resource planv1.Resource
	switch host := (scoped[hostname.Name]{i.scope, i.key.host}); i.key.kind {
	case hostItem:
		if body := c.compileHost(r, host); body != nil {
			resource.Body = &planv1.Resource_Host{Host: body}
			for _, ip := range c.offer.Get(r, host).fixedAddresses() {
				resource.DnsAddresses = append(resource.DnsAddresses, ip.String())
			}
		}
	case destinationItem:
		if body := c.compileDestination(r, host); body != nil {
			resource.Body = &planv1.Resource_Destination{Destination: body}
		}
	case endpointsItem:
		if definitions := c.reachable(r, host); len(definitions) > 0 {
			key := serviceKey{definitions[0].meta().Namespace, host.key}
			resource.Body = &planv1.Resource_Endpoints{Endpoints: c.endpoints.Get(r, key)}
		}
	case addressItem:
		if body := c.compileAddress(r, i.scope, i.key.ip); body != nil {
			resource.Body = &planv1.Resource_Address{Address: body}
		}
	case portItem:
		if body := c.compilePort(r, i.scope, i.key.port); body != nil {
			resource.Body = &planv1.Resource_Port{Port: body}
		}
	}
	return c.encode(&resource)
}
