package gatewayapi

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// MeshTable is what one namespace's routes say of some ports of a service.
type MeshTable struct {
	*planv1.RouteTable
	// Oldest is the first of those routes.
	Oldest *config.Meta
}

// MeshParents returns the Services and ServiceEntries that a namespace's routes name as their parents.
func (x *Resolver) MeshParents(r *memo.Reader, namespace string) []config.Ref {
	return x.meshParents.Get(r, namespace)
}

// HasRoutes reports whether any route names a Service or a ServiceEntry as its parent.
func (x *Resolver) HasRoutes(r *memo.Reader, service config.Ref) bool {
	return len(x.children.Get(r, service)) > 0
}

// MeshTables returns how the sidecars of a namespace route a service, with no rank. On each port, routes
// of their own namespace take the place of those of the service's. No other namespace has a say.
func (x *Resolver) MeshTables(r *memo.Reader, service config.Ref, viewer string) (tables []MeshTable) {
	if !x.HasRoutes(r, service) {
		return nil
	}
	ports, _ := x.portsOf(r, service)
	for _, streams := range []bool{false, true} {
		own, owners := x.routesByPort(r, service, viewer, streams), x.routesByPort(r, service, service.Namespace, streams)
		// Ports with the same routes share a table.
		var groups [][]config.Ref
		var numbers [][]uint32
		for _, port := range ports {
			routes := own[port.number]
			if routes == nil {
				routes = owners[port.number]
			}
			if i := slices.IndexFunc(groups, func(group []config.Ref) bool { return slices.Equal(group, routes) }); i >= 0 {
				numbers[i] = append(numbers[i], port.number)
			} else if routes != nil {
				groups, numbers = append(groups, routes), append(numbers, []uint32{port.number})
			}
		}
		for i, routes := range groups {
			if streams {
				tables = append(tables, x.streamTables(r, routes, numbers[i])...)
			} else if rules := x.merged(r, routes, true); len(rules) > 0 {
				table := x.newMeshTable(r, routes[0])
				table.HttpPorts, table.Http = numbers[i], rules
				tables = append(tables, table)
			}
		}
	}
	return tables
}

// routesByPort returns one namespace's routes for a service, of HTTP or of whole connections.
func (x *Resolver) routesByPort(r *memo.Reader, service config.Ref, namespace string, streams bool) map[uint32][]config.Ref {
	byPort := map[uint32][]config.Ref{}
	for _, child := range x.children.Get(r, service) {
		ref := child.Metadata().Ref
		if ref.Namespace != namespace || routesStreams(ref.Kind) != streams {
			continue
		}
		for _, a := range x.attachments.Get(r, ref) {
			for _, port := range a.ports {
				if a.parent == service && !slices.Contains(byPort[port], ref) {
					byPort[port] = append(byPort[port], ref)
				}
			}
		}
	}
	return byPort
}

func (x *Resolver) newMeshTable(r *memo.Reader, first config.Ref) MeshTable {
	table := &planv1.RouteTable{Origin: planpart.Origin(first, ""), Gateway: plan.MeshGateway, Merged: true}
	return MeshTable{table, x.around.Object(r, first).Metadata()}
}

func (x *Resolver) streamTables(r *memo.Reader, routes []config.Ref, ports []uint32) (tables []MeshTable) {
	for _, ref := range routes {
		var names []string
		for _, name := range asRoute(x.around.Object(r, ref)).hostnames {
			names = append(names, string(name))
		}
		rule := x.rules.Get(r, ruleQuery{ref, true}).matching(names...)
		if rule == nil {
			continue
		}
		// With no names, a rule suits a port of either protocol.
		table := x.newMeshTable(r, ref)
		if table.StreamPorts, table.Tls = ports, []*planv1.StreamRule{rule}; ref.Kind == config.KindTCPRoute {
			table.Tcp = table.Tls
		}
		tables = append(tables, table)
	}
	return tables
}
