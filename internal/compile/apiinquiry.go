package compile

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
)

// IsForeign reports whether an object is a valid one of Gateway API's, or an Ingress, that is another controller's.
func (q *Inquiry) IsForeign(ref config.Ref) bool {
	return ref.Kind.IsGatewayAPIOrIngress() && ref.Kind != config.KindReferenceGrant &&
		q.c.index.byRef.First(q.r, ref) != nil && q.c.standing.Get(q.r, ref) == nil
}

// Outline returns nil for anything but a valid route of Gateway API's, or an Ingress, that may be Clew's.
func (q *Inquiry) Outline(ref config.Ref) *gatewayapi.Outline { return q.c.index.api.Outline(q.r, ref) }

// Outlines returns those of some objects, oldest first.
func (q *Inquiry) Outlines(objects config.Set) (all []*gatewayapi.Outline) {
	routes := config.Set{}
	for ref, object := range objects {
		if ref.Kind.IsRoute() || ref.Kind == config.KindIngress {
			routes.Add(object)
		}
	}
	for _, object := range config.All[config.Object](routes) {
		if outline := q.Outline(object.Metadata().Ref); outline != nil {
			all = append(all, outline)
		}
	}
	return all
}

// HostsOf returns those of a Service or a ServiceEntry.
func (q *Inquiry) HostsOf(service config.Ref) []hostname.Name { return q.c.hostsOfParent(q.r, service) }

// MeshTables returns what Gateway API's routes have the sidecars of a namespace do with a Service or a ServiceEntry.
func (q *Inquiry) MeshTables(service config.Ref, viewer string) (tables []*planv1.RouteTable) {
	for _, table := range q.c.index.api.MeshTables(q.r, service, viewer) {
		tables = append(tables, table.RouteTable)
	}
	return tables
}
