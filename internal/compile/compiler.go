// Package compile turns configuration into the plan and into findings. It does no I/O, and it is the
// only place that knows Istio's rules for which resource applies to whom.
//
// The work is split into functions by key whose look-ups are recorded, so a change compiles again
// only what it touches.
package compile

import (
	"errors"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// Compiler holds a configuration, and the plan of the workloads that are wanted. It is not safe for
// concurrent use.
type Compiler struct {
	graph   memo.Graph
	index   *index
	objects map[config.Ref]admitted
	wanted  map[plan.WorkloadID]func()
	checked map[config.Ref]func()
	guards  guards

	// Each function reads only the index and those above it.
	covering          *memo.Func[hostname.Name, []hostname.Name]
	routes            *memo.Func[*config.VirtualService, routes]
	policy            *memo.Func[*config.AuthorizationPolicy, *planv1.Policy]
	endpoints         *memo.Func[serviceKey, *planv1.Endpoints]
	egress            *memo.Func[scope, []egress]
	offer             *memo.Func[scoped[hostname.Name], *offer]
	routedPorts       *memo.Func[scoped[*config.VirtualService], []uint32]
	ordinary          *memo.Func[scoped[hostname.Name], bool]
	reach             *memo.Func[scope, reach]
	claims            *memo.Func[scope, map[uint32][]claim]
	encoded           *memo.Func[scoped[item], []byte]
	published         *memo.Func[scoped[item], *plan.Entry]
	hostItems         *memo.Func[scoped[hostname.Name], struct{}]
	layer             *memo.Func[scope, struct{}]
	expression        *memo.Func[string, *planv1.Expression]
	accessLog         *memo.Func[string, *planv1.AccessLog]
	grpcGaps          grpcGaps
	ambient           ambientLayers
	workload          *memo.Func[plan.WorkloadID, workloadOutput]
	gatewayNamespaces *memo.Func[config.Ref, []string]
	standing          *memo.Func[config.Ref, *gatewayapi.Standing]
	references        *memo.Func[config.Ref, []config.Finding]

	committed plan.Set
	pending   map[plan.Name]*plan.Entry // nil for one that is gone
	findings  findings
	standings map[config.Ref]*gatewayapi.Standing // those that have changed since the last commit
	err       error
}

// New returns a compiler with no configuration.
func New() *Compiler {
	c := &Compiler{
		objects:   map[config.Ref]admitted{},
		wanted:    map[plan.WorkloadID]func(){},
		pending:   map[plan.Name]*plan.Entry{},
		checked:   map[config.Ref]func(){},
		findings:  newFindings(),
		standings: map[config.Ref]*gatewayapi.Standing{},
	}
	g := &c.graph
	c.index = newIndex(g)
	c.covering = memo.NewFunc(g, c.index.covering, slices.Equal)
	c.routes = memo.NewFunc(g, c.compileRoutes, nil)
	c.policy = memo.NewFunc(g, c.compilePolicy, sameMessage)
	c.guards = newGuards(c)
	c.endpoints = memo.NewFunc(g, c.compileEndpoints, sameMessage)
	c.egress = memo.NewFunc(g, c.compileEgress, sameValue)
	c.offer = memo.NewFunc(g, c.compileOffer, sameValue)
	c.routedPorts = memo.NewFunc(g, c.compileRoutedPorts, slices.Equal)
	c.ordinary = memo.NewFunc(g, c.isOrdinary, sameValue)
	c.reach = memo.NewFunc(g, c.compileReach, sameValue)
	c.claims = memo.NewFunc(g, c.compileClaims, sameValue)
	c.encoded = memo.NewFunc(g, c.encodeItem, slices.Equal)
	c.published = memo.NewFunc(g, c.publishItem, nil)
	c.hostItems = memo.NewFunc(g, c.keepHostItems, nil)
	c.layer = memo.NewFunc(g, c.keepLayer, nil)
	c.expression = memo.NewFunc(g, compileExpression, nil)
	c.accessLog = memo.NewFunc(g, c.compileAccessLog, sameMessage)
	c.grpcGaps = newGRPCGaps(c)
	c.ambient = newAmbientLayers(c)
	c.workload = memo.NewFunc(g, c.compileWorkload, nil)
	c.gatewayNamespaces = memo.NewFunc(g, c.findGatewayNamespaces, slices.Equal)
	c.standing = memo.NewFunc(g, c.index.api.Standing, sameValue)
	c.references = memo.NewFunc(g, c.checkReferences, slices.Equal)

	c.published.Observe(func(_ scoped[item], before, after *plan.Entry) {
		c.record([]*plan.Entry{before}, []*plan.Entry{after})
	})
	c.workload.Observe(func(_ plan.WorkloadID, before, after workloadOutput) {
		c.record(before.entries, after.entries)
		c.findings.replace(before.findings, after.findings)
	})
	c.standing.Observe(func(ref config.Ref, _, after *gatewayapi.Standing) { c.standings[ref] = after })
	c.references.Observe(func(_ config.Ref, before, after []config.Finding) { c.findings.replace(before, after) })
	return c
}

func sameMessage[M proto.Message](a, b M) bool { return proto.Equal(a, b) }

func sameValue[V any](a, b V) bool { return reflect.DeepEqual(a, b) }

// Put adds an object, or replaces the one with its identity.
func (c *Compiler) Put(object config.Object) {
	ref := object.Metadata().Ref
	old, existed := c.objects[ref]
	if existed && old.given.Equal(object) {
		return
	}
	next := admit(object)
	c.objects[ref] = next
	c.findings.replace(old.findings, next.findings)
	// In this order, what both have in common never leaves the index.
	c.index.count(next.indexed, 1)
	c.index.count(old.indexed, -1)
	c.guards.replace(ref, next.indexed)
}

// Delete removes an object.
func (c *Compiler) Delete(ref config.Ref) {
	c.index.count(c.objects[ref].indexed, -1)
	c.findings.replace(c.objects[ref].findings, nil)
	delete(c.objects, ref)
	c.guards.replace(ref, nil)
	if unpin := c.checked[ref]; unpin != nil {
		unpin()
		delete(c.checked, ref)
	}
}

// Replace makes the configuration equal to objects.
func (c *Compiler) Replace(objects config.Set) {
	if len(c.objects) == 0 {
		c.objects = make(map[config.Ref]admitted, len(objects))
	}
	// A namespace's objects share their keys in the index. Taken together, they find those in the CPU's cache.
	byNamespace := map[string][]config.Object{}
	for ref, object := range objects {
		byNamespace[ref.Namespace] = append(byNamespace[ref.Namespace], object)
	}
	for _, neighbours := range byNamespace {
		for _, object := range neighbours {
			c.Put(object)
		}
	}
	for ref := range c.objects {
		if objects[ref] == nil {
			c.Delete(ref)
		}
	}
}

// Want has the plan hold all that a workload's proxy needs, whenever there is such a workload.
func (c *Compiler) Want(id plan.WorkloadID) {
	if c.wanted[id] == nil {
		c.graph.Settle()
		c.wanted[id] = c.workload.Pin(id)
	}
}

// Unwant undoes Want.
func (c *Compiler) Unwant(id plan.WorkloadID) {
	if unpin := c.wanted[id]; unpin != nil {
		unpin()
		delete(c.wanted, id)
	}
}

// WantOnly wants the given workloads, and no longer any others.
func (c *Compiler) WantOnly(ids []plan.WorkloadID) {
	kept := map[plan.WorkloadID]bool{}
	for _, id := range ids {
		kept[id] = true
		c.Want(id)
	}
	for id := range c.wanted {
		if !kept[id] {
			c.Unwant(id)
		}
	}
}

// CheckReferences has the findings tell of what an object names and the configuration lacks, until
// the object is deleted. It suits a configuration that is whole, as a cluster's is.
func (c *Compiler) CheckReferences(ref config.Ref) {
	if c.checked[ref] == nil {
		c.graph.Settle()
		c.checked[ref] = c.references.Pin(ref)
	}
}

func (c *Compiler) record(before, after []*plan.Entry) {
	for _, entry := range before {
		if entry != nil {
			c.pending[entry.Name] = nil
		}
	}
	for _, entry := range after {
		if entry != nil {
			c.pending[entry.Name] = entry
		}
	}
}

func (c *Compiler) encode(resource *planv1.Resource) []byte {
	encoded, err := plan.Marshal(resource)
	c.err = errors.Join(c.err, err)
	return encoded
}

// Output is the plan after some changes.
type Output struct {
	Plan plan.Set
	// Change leads to Plan from that of the last commit.
	Change plan.Change
	// Findings has all those of each object whose findings may have changed since the last commit.
	Findings map[config.Ref][]config.Finding
	// Standings has that of each object of Gateway API's, and of each Ingress, that may have changed since
	// the last commit. It is nil for one that is gone, or is not Clew's to speak for. Only those whose
	// references are being checked have one.
	Standings map[config.Ref]*gatewayapi.Standing
	// Work counts the functions that had to run since the last commit.
	Work int
}

// Commit compiles what has changed. With an error, the output lacks the resources that it names.
func (c *Compiler) Commit() (Output, error) {
	c.graph.Settle()
	c.guards.checkNew()
	out := Output{Work: c.graph.TakeRuns(), Findings: c.findings.takeChanged(), Standings: c.standings}
	c.standings = map[config.Ref]*gatewayapi.Standing{}
	for name, entry := range c.pending {
		switch old := c.committed.Get(name); {
		case entry == nil && old != nil:
			out.Change.Remove = append(out.Change.Remove, name)
		case entry != nil && (old == nil || old.Version != entry.Version):
			out.Change.Put = append(out.Change.Put, entry)
		}
	}
	c.committed = c.committed.Apply(out.Change)
	out.Plan = c.committed
	err := c.err
	c.pending, c.err = map[plan.Name]*plan.Entry{}, nil
	return out, err
}

// Findings returns those of every object, and of the workloads that are wanted, as of the last commit.
func (c *Compiler) Findings() []config.Finding { return c.findings.all() }
