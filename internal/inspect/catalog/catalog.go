// Package catalog sorts a mesh's configuration by service: what stands behind each, which routes and
// policies bear on it, and what is wrong with those.
package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clewmesh/clew/internal/check"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// Catalog is a whole mesh. It is immutable, and its lists are sorted.
type Catalog struct {
	Services  []*Service  `json:"services"`
	Workloads []*Workload `json:"workloads"`
	Links     []Link      `json:"links"`
	Findings  []Finding   `json:"findings"`

	details map[hostname.Name]*Detail
}

// Link is a call that the configuration provides for, by a route or by a policy that names the caller.
// It starts at a workload or, for a route from one host to another, at a service.
type Link struct {
	Workload plan.WorkloadID `json:"workload,omitempty"`
	Service  hostname.Name   `json:"service,omitempty"`
	To       hostname.Name   `json:"to"`
}

// Place is a field of an object.
type Place struct {
	// Kind is as a manifest has it. Group is set for Gateway API's Gateway, since Istio has one too.
	Kind      config.Kind `json:"kind"`
	Group     string      `json:"group,omitempty"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Field     config.Path `json:"field,omitempty"`
	// At is its file and line, if it has any.
	At string `json:"at,omitempty"`
}

// PlaceIn returns the place of a field of one of some objects.
func PlaceIn(objects config.Set, ref config.Ref, field config.Path) Place {
	p := Place{Kind: ref.Kind.Written(), Namespace: ref.Namespace, Name: ref.Name, Field: field, At: objects.Position(ref, field).String()}
	if ref.Kind == config.KindAPIGateway {
		p.Group = config.GatewayAPIGroup
	}
	return p
}

// Ref returns the object's identity.
func (p Place) Ref() config.Ref {
	ref := config.Ref{Kind: p.Kind, Namespace: p.Namespace, Name: p.Name}
	if p.Kind == config.KindGateway && p.Group == config.GatewayAPIGroup {
		ref.Kind = config.KindAPIGateway
	}
	return ref
}

// Finding is one of clew check's.
type Finding struct {
	Severity config.Severity `json:"severity"`
	Reason   config.Reason   `json:"reason"`
	Message  string          `json:"message"`
	Mend     string          `json:"mend,omitempty"`
	Place    Place           `json:"place"`
	// Services are those on which its object bears.
	Services []hostname.Name `json:"services,omitempty"`
}

// New sorts a mesh. ofReading are the findings that came of reading it.
func New(mesh *inspect.Mesh, ofReading []config.Finding) (*Catalog, error) {
	findings, err := check.Run(mesh)
	if err != nil {
		return nil, err
	}
	b := &builder{
		Catalog: &Catalog{details: map[hostname.Name]*Detail{}},
		cluster: mesh.Cluster(), workloads: map[plan.WorkloadID]*Workload{}, byIdentity: map[string][]plan.WorkloadID{},
		bearing: map[config.Ref][]hostname.Name{}, links: map[Link]bool{}, apiRoutes: map[config.Ref]Route{},
	}
	mesh.Compiler().Inquire(func(q *compile.Inquiry) {
		b.Inquiry = q
		b.addWorkloads()
		b.addServices()
		b.addRoutes()
		b.addAPIRoutes()
		b.addGateways()
		b.addDestinationRules()
		b.addPolicies()
	})
	for _, entry := range check.NewReport(b.cluster.Given, slices.Concat(ofReading, findings), check.Filter{}).Entries {
		b.Findings = append(b.Findings, Finding{entry.Severity, entry.Reason, entry.Message, entry.Mend, b.place(entry.Object, entry.Field), b.bearing[entry.Object]})
	}
	b.Links = slices.SortedFunc(maps.Keys(b.links), func(a, b Link) int {
		return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Service, b.Service))
	})
	return b.Catalog, nil
}

// Detail returns what bears on a service, or nil if there is no such host.
func (c *Catalog) Detail(host hostname.Name) *Detail { return c.details[host] }

// builder holds the state of one call of [New].
type builder struct {
	*Catalog
	*compile.Inquiry
	cluster *virtual.Cluster

	workloads map[plan.WorkloadID]*Workload
	// byIdentity is keyed by SPIFFE ID.
	byIdentity map[string][]plan.WorkloadID
	bearing    map[config.Ref][]hostname.Name
	links      map[Link]bool
	apiRoutes  map[config.Ref]Route
}

func (b *builder) place(ref config.Ref, field config.Path) Place {
	return PlaceIn(b.cluster.Objects, ref, field)
}

// bears notes that an object bears on a service, and reports whether that is news.
func (b *builder) bears(ref config.Ref, on *Detail) bool {
	i, known := slices.BinarySearch(b.bearing[ref], on.Host)
	if !known {
		b.bearing[ref] = slices.Insert(b.bearing[ref], i, on.Host)
	}
	return !known
}

// named returns the services that a name, which may be a wildcard, stands for.
func (b *builder) named(name hostname.Name) (found []*Detail) {
	hosts := []hostname.Name{name}
	if name.IsWildcard() {
		hosts = append(hosts, b.Covered(name)...)
	}
	for _, host := range hosts {
		if detail := b.details[host]; detail != nil {
			found = append(found, detail)
		}
	}
	return found
}

func (b *builder) link(link Link) {
	if b.details[link.To] != nil && link.Service != link.To {
		b.links[link] = true
	}
}
