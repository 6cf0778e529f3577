package compile

import (
	"fmt"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// Note tells of configuration that is not in a workload's plan, and why. Notes are worked out on
// request, as of the last commit, and are never sent to a proxy.
type Note struct {
	Origin *planv1.Origin
	Text   string
}

func withAPINotes(notes []Note, more []gatewayapi.Note) []Note {
	for _, note := range more {
		notes = append(notes, Note(note))
	}
	return notes
}

func (c *Compiler) notes(id plan.WorkloadID, collect func(*memo.Reader, *config.Workload, scope) []Note) (notes []Note) {
	c.graph.Query(func(r *memo.Reader) {
		if w := c.index.workloads.First(r, id); w != nil {
			notes = collect(r, w, scopeOf(w, c.sidecarOf(r, w)))
		}
	})
	return notes
}

// HostNotes tells which services and routes for a host a workload does not see.
func (c *Compiler) HostNotes(id plan.WorkloadID, host hostname.Name) []Note {
	return c.notes(id, func(r *memo.Reader, w *config.Workload, s scope) []Note {
		routes := c.index.routesNaming(r, sortedSet(append(c.overlapping(r, host), "*")))
		if w.Spec.Proxy == config.GatewayProxy {
			return withAPINotes(c.gatewayNotes(r, w, routes), c.index.api.GatewayNotes(r, c.apiGatewaysOf(r, w), host))
		}
		key := scoped[hostname.Name]{s, host}
		notes := slices.Concat(c.serviceNotes(r, key), c.sidecarRouteNotes(r, key, routes))
		if o := c.offer.Get(r, key); o != nil {
			notes = withAPINotes(notes, c.index.api.MeshNotes(r, o.service, w.Namespace))
		}
		return notes
	})
}

func notExported(ref config.Ref, path config.Path, namespace string) Note {
	return Note{origin(ref, path), fmt.Sprintf("%s is not exported to the namespace %s", ref, namespace)}
}

func notImported(ref config.Ref, s scope) Note {
	return Note{origin(s.sidecar, "spec.egress"), fmt.Sprintf("%s does not import %s", s.sidecar, ref)}
}

func (c *Compiler) serviceNotes(r *memo.Reader, host scoped[hostname.Name]) (notes []Note) {
	chosen := c.reachable(r, host)
	for _, s := range c.index.services.Get(r, host.key) {
		imported := slices.ContainsFunc(c.egress.Get(r, host.scope), func(e egress) bool { return e.importsService(s) })
		switch ref := s.meta().Ref; {
		case c.serviceVisibility(r, host.namespace)(s) == hidden:
			notes = append(notes, notExported(ref, "spec.exportTo", host.namespace))
		case !imported:
			notes = append(notes, notImported(ref, host.scope))
		case len(chosen) > 0 && !slices.Contains(chosen, s):
			notes = append(notes, Note{origin(ref, ""), fmt.Sprintf("%s also defines this host, but %s takes precedence", ref, chosen[0].meta().Ref)})
		}
	}
	return notes
}

func (c *Compiler) sidecarRouteNotes(r *memo.Reader, host scoped[hostname.Name], candidates []*config.VirtualService) (notes []Note) {
	tables := c.compileHost(r, host).GetTables()
	for _, vs := range candidates {
		used := slices.ContainsFunc(tables, func(t *planv1.RouteTable) bool { ref, _ := Source(t.Origin); return ref == vs.Ref })
		named := slices.Contains(routedHosts(vs), host.key)
		switch {
		case used:
			notes = append(notes, c.routes.Get(r, vs).dropped...)
		case !isForSidecars(vs):
			if named {
				notes = append(notes, Note{origin(vs.Ref, "spec.gateways"), fmt.Sprintf(`%s is not for sidecars: its gateways lack "mesh"`, vs.Ref)})
			}
		case c.routeVisibility(r, host.namespace)(vs) == hidden:
			notes = append(notes, notExported(vs.Ref, "spec.exportTo", host.namespace))
		case !slices.ContainsFunc(c.egress.Get(r, host.scope), func(e egress) bool { return e.importsRoutes(vs) }):
			notes = append(notes, notImported(vs.Ref, host.scope))
		case !named && len(tables) > 0:
			notes = append(notes, Note{origin(vs.Ref, "spec.hosts"), fmt.Sprintf("%s covers this host by a wildcard, but another is narrower or older", vs.Ref)})
		}
	}
	return notes
}

func (c *Compiler) gatewayNotes(r *memo.Reader, w *config.Workload, candidates []*config.VirtualService) (notes []Note) {
	for _, vs := range candidates {
		bound := slices.ContainsFunc(c.index.gateways.selecting(r, "", w.Spec.Labels), func(gateway *config.Gateway) bool {
			return slices.Contains(boundGateways(vs), gateway.Namespace+"/"+gateway.Name)
		})
		switch {
		case !bound:
			notes = append(notes, Note{origin(vs.Ref, "spec.gateways"), fmt.Sprintf("%s is bound to no Gateway that selects this workload", vs.Ref)})
		case c.routeVisibility(r, w.Namespace)(vs) == hidden:
			notes = append(notes, notExported(vs.Ref, "spec.exportTo", w.Namespace))
		default:
			notes = append(notes, c.routes.Get(r, vs).dropped...)
		}
	}
	return notes
}

// DestinationNotes tells why a workload cannot send to a host, or which DestinationRules for that
// host do not apply to it.
func (c *Compiler) DestinationNotes(id plan.WorkloadID, host hostname.Name) []Note {
	return c.notes(id, func(r *memo.Reader, _ *config.Workload, s scope) (notes []Note) {
		key := scoped[hostname.Name]{s, host}
		definitions := c.reachable(r, key)
		if len(definitions) == 0 {
			return c.serviceNotes(r, key)
		}
		var used []*config.DestinationRule
		for _, merged := range c.destinationRules(r, s.namespace, definitions[0]) {
			used = append(used, merged.from...)
		}
		why := "it is not exported to the namespace " + s.namespace
		if len(used) > 0 {
			why = fmt.Sprintf("%s is found first", used[0].Ref)
		}
		for _, namespace := range sortedSet([]string{s.namespace, definitions[0].meta().Namespace, config.RootNamespace(c.index.mesh(r))}) {
			for _, name := range c.covering.Get(r, host) {
				for _, rule := range c.index.destinationRules.Get(r, serviceKey{namespace, name}) {
					if !slices.Contains(used, rule) {
						notes = append(notes, Note{origin(rule.Ref, ""), fmt.Sprintf("%s does not apply: %s", rule.Ref, why)})
					}
				}
			}
		}
		return notes
	})
}
