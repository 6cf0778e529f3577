package compile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// tableRank sorts as Istio orders routing resources: by how a caller comes to see them, then by age and name.
func tableRank(class string, created time.Time, name, namespace string) string {
	return fmt.Sprintf("%s %s %s %s", class, created.UTC().Format(time.RFC3339), name, namespace)
}

// withAPITables puts the tables of Gateway API's routes for a service among those of its VirtualServices.
// As in Istio, a caller's own namespace's come before any VirtualService that is for all, and others go by age.
func (c *Compiler) withAPITables(r *memo.Reader, host scoped[hostname.Name], o *offer, tables []*planv1.RouteTable) []*planv1.RouteTable {
	// Where there is no contest, a service's own namespace sees what all do, and needs no copy of its own.
	contested := len(tables) > 0
	for _, table := range c.index.api.MeshTables(r, o.service, host.namespace) {
		table.HttpPorts = filter(table.HttpPorts, func(number uint32) bool { port := o.port(number); return port != nil && port.http })
		if len(table.HttpPorts)+len(table.StreamPorts) == 0 {
			continue
		}
		class, namespace := fmt.Sprint(public), table.Oldest.Namespace
		if namespace == host.namespace && (namespace != o.service.Namespace || contested) {
			class = fmt.Sprint(exported, "+")
		}
		table.Rank = tableRank(class, table.Oldest.Created, namespace+"~"+string(host.key), namespace)
		at := slices.IndexFunc(tables, func(t *planv1.RouteTable) bool { return t.Rank > table.Rank })
		if at < 0 {
			at = len(tables)
		}
		tables = slices.Insert(tables, at, table.RouteTable)
	}
	return tables
}

// hostsOfParent returns those of a Service or a ServiceEntry.
func (c *Compiler) hostsOfParent(r *memo.Reader, parent config.Ref) (hosts []hostname.Name) {
	if parent.Kind == config.KindService {
		return []hostname.Name{config.ServiceHost(parent.Name, parent.Namespace)}
	}
	if entry := lookup[*config.ServiceEntry](r, c.index, parent); entry != nil {
		for _, host := range entry.Spec.Hosts {
			hosts = append(hosts, entryHost(host))
		}
	}
	return hosts
}

// apiOverlaidHosts returns the hosts that a namespace's own routes may change for its callers alone.
func (c *Compiler) apiOverlaidHosts(r *memo.Reader, s scope) (hosts []hostname.Name) {
	for _, parent := range c.index.api.MeshParents(r, s.namespace) {
		for _, host := range c.hostsOfParent(r, parent) {
			if parent.Namespace != s.namespace || len(c.meshRoutes(r, s, c.overlapping(r, host))) > 0 {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// apiDestinations returns where Gateway API's routes for some hosts send a scope's traffic.
func (c *Compiler) apiDestinations(r *memo.Reader, s scope, hosts []hostname.Name) (destinations []hostname.Name) {
	for _, host := range hosts {
		if o := c.offer.Get(r, scoped[hostname.Name]{s, host}); o != nil {
			for _, table := range c.index.api.MeshTables(r, o.service, s.namespace) {
				destinations = append(destinations, routes{http: table.Http, tls: table.Tls}.destinations()...)
			}
		}
	}
	return destinations
}

// apiRivals tells of the other API's routes that sidecars take in place of an object's, which is a
// VirtualService or a route, for one of some hosts.
func (c *referenceCheck) apiRivals(hosts []hostname.Name, field config.Path) {
	for _, host := range hosts {
		if !slices.ContainsFunc(c.index.services.Get(c.r, host), func(s service) bool { return c.index.api.HasRoutes(c.r, s.meta().Ref) }) {
			continue
		}
		for _, viewer := range []string{c.object.Namespace, ""} {
			winner, found := rivalTable(c.compileHost(c.r, scoped[hostname.Name]{scope{namespace: viewer}, host}).GetTables(), c.object)
			if !found {
				continue
			}
			callers, why := "the callers in "+c.object.Namespace, "as in Istio, a namespace's own route comes first, and otherwise the older"
			if viewer == "" {
				callers = "the callers in other namespaces"
			}
			c.found = append(c.found, Reference{Finding: config.Finding{
				Severity: config.Warning, Reason: config.HostConflict, Object: c.object, Field: field,
				Message: fmt.Sprintf("%s also routes %s, and %s take that alone", winner, host, callers),
				Mend:    "keep a host to one of the two", Related: config.Related{Object: winner, Field: config.Spec, Note: why},
			}})
			break
		}
	}
}

// rivalTable returns the resource of the other API that comes before one of an object's tables on some port.
func rivalTable(tables []*planv1.RouteTable, object config.Ref) (config.Ref, bool) {
	isOwn := func(o *planv1.Origin) bool { ref, _ := Source(o); return ref == object }
	for i, own := range tables {
		if !isOwn(own.Origin) && !(own.Merged && slices.ContainsFunc(own.Http, func(rule *planv1.HTTPRule) bool { return isOwn(rule.Origin) })) {
			continue
		}
		for _, earlier := range tables[:i] {
			if earlier.Merged != own.Merged && slices.ContainsFunc(earlier.HttpPorts, func(port uint32) bool { return slices.Contains(own.HttpPorts, port) }) {
				winner, _ := Source(earlier.Origin)
				return winner, true
			}
		}
	}
	return config.Ref{}, false
}

// withBackendTLS has a variant start TLS on the ports for which a BackendTLSPolicy says so, and its
// DestinationRule says nothing.
func (c *Compiler) withBackendTLS(r *memo.Reader, s service, ports []servicePort, variant *planv1.Variant) *planv1.Variant {
	for _, port := range ports {
		tls := c.index.api.BackendTLS(r, s.meta().Ref, port.name)
		if tls == nil {
			continue
		}
		for _, subset := range variant.Subsets {
			i := slices.IndexFunc(subset.Ports, func(p *planv1.PortPolicy) bool { return p.Port == port.number })
			if i < 0 {
				i, subset.Ports = len(subset.Ports), append(subset.Ports, &planv1.PortPolicy{Port: port.number})
			}
			subset.Ports[i].Tls = cmp.Or(subset.Ports[i].Tls, tls)
		}
	}
	return variant
}
