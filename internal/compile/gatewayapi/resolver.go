// Package gatewayapi holds the rules of Gateway API and of Ingress: which routes attach to which
// listeners, in what order their matches are tried, and what each object's status must say. It is pure,
// and speaks the plan's terms.
package gatewayapi

import (
	"cmp"
	"reflect"

	meshv1 "istio.io/api/mesh/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// Surroundings is the rest of the configuration.
type Surroundings interface {
	// Object returns the valid object with the given identity, or nil.
	Object(*memo.Reader, config.Ref) config.Object
	// Defines reports whether a Service or a ServiceEntry defines a host.
	Defines(*memo.Reader, hostname.Name) bool
	// Selected returns the workloads of a namespace that have some labels.
	Selected(r *memo.Reader, namespace string, selector map[string]string) []*config.Workload
}

// Resolver answers questions about the objects that it has counted. Its answers must not be changed.
// It is not safe for concurrent use.
type Resolver struct {
	around Surroundings

	grants       *memo.Index[string, *config.ReferenceGrant]
	listenerSets *memo.Index[config.Ref, *config.ListenerSet] // by Gateway
	// byService has the Gateways that are not deployed for, by each Service that they name.
	byService *memo.Index[config.Ref, *config.APIGateway]
	children  *memo.Index[config.Ref, config.Object] // routes, by parent
	senders   *memo.Index[config.Ref, config.Object] // routes, by backend
	// byHostname has the routes that name hosts, and forAnyHost the others, by parent. They are only for notes.
	byHostname *memo.Index[hostname.Name, config.Object]
	forAnyHost *memo.Index[config.Ref, config.Object]
	// meshParents has the Services and ServiceEntries that are parents of a namespace's routes.
	meshParents  *memo.Index[string, config.Ref]
	backendTLS   *memo.Index[config.Ref, *config.BackendTLSPolicy] // by target
	ingresses    *memo.Index[struct{}, *config.Ingress]
	classesInUse *memo.Index[struct{}, gatewayv1.ObjectName]

	// Each function reads only the indexes and those above it.
	hasWaypoints   *memo.Func[struct{}, bool]
	gateway        *memo.Func[config.Ref, *gateway]
	attachments    *memo.Func[config.Ref, []attachment]
	rules          *memo.Func[ruleQuery, *rules]
	servers        *memo.Func[config.Ref, []Server]
	ingress        *memo.Func[config.Ref, *ingressRules]
	ingressServers *memo.Func[string, []Server] // by the gateway's namespace
}

// New returns a resolver whose functions are part of a graph.
func New(g *memo.Graph, around Surroundings) *Resolver {
	x := &Resolver{
		around:       around,
		grants:       memo.NewIndex[string](g, oldestFirst[*config.ReferenceGrant]),
		listenerSets: memo.NewIndex[config.Ref](g, oldestFirst[*config.ListenerSet]),
		byService:    memo.NewIndex[config.Ref](g, oldestFirst[*config.APIGateway]),
		children:     memo.NewIndex[config.Ref](g, oldestFirst[config.Object]),
		senders:      memo.NewIndex[config.Ref](g, oldestFirst[config.Object]),
		byHostname:   memo.NewIndex[hostname.Name](g, oldestFirst[config.Object]),
		forAnyHost:   memo.NewIndex[config.Ref](g, oldestFirst[config.Object]),
		meshParents:  memo.NewIndex[string](g, compareRefs),
		backendTLS:   memo.NewIndex[config.Ref](g, oldestFirst[*config.BackendTLSPolicy]),
		ingresses:    memo.NewIndex[struct{}](g, oldestFirst[*config.Ingress]),
		classesInUse: memo.NewIndex[struct{}](g, cmp.Compare[gatewayv1.ObjectName]),
	}
	x.hasWaypoints = memo.NewFunc(g, x.findWaypoints, func(a, b bool) bool { return a == b })
	x.gateway = memo.NewFunc(g, x.resolveGateway, nil)
	x.attachments = memo.NewFunc(g, x.attach, func(a, b []attachment) bool { return reflect.DeepEqual(a, b) })
	x.rules = memo.NewFunc(g, x.compileRules, nil)
	x.servers = memo.NewFunc(g, x.compileServers, nil)
	x.ingress = memo.NewFunc(g, x.compileIngress, nil)
	x.ingressServers = memo.NewFunc(g, x.compileIngressServers, nil)
	return x
}

// oldestFirst is Gateway API's order of precedence: by age, then by "namespace/name".
func oldestFirst[O config.Object](a, b O) int {
	x, y := a.Metadata(), b.Metadata()
	return cmp.Or(x.Created.Compare(y.Created), compareRefs(x.Ref, y.Ref))
}

func compareRefs(a, b config.Ref) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace+"/", b.Namespace+"/")
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// Count files an object if delta is 1, and takes it out if delta is -1. It passes over other kinds.
func (x *Resolver) Count(object config.Object, delta int) {
	switch o := object.(type) {
	case *config.ReferenceGrant:
		x.grants.Count(o.Namespace, o, delta)
	case *config.ListenerSet:
		x.listenerSets.Count(gatewayOfSet(o), o, delta)
	case *config.APIGateway:
		x.classesInUse.Count(struct{}{}, o.Spec.GatewayClassName, delta)
		if !config.DeploysItself(o) {
			for _, service := range ServicesOf(o) {
				x.byService.Count(service, o, delta)
			}
		}
	case *config.BackendTLSPolicy:
		for _, target := range o.Spec.TargetRefs {
			x.backendTLS.Count(targetOf(o, target), o, delta)
		}
	case *config.Ingress:
		x.ingresses.Count(struct{}{}, o, delta)
	case *config.HTTPRoute, *config.GRPCRoute, *config.TLSRoute, *config.TCPRoute:
		route := asRoute(o)
		for _, named := range route.parents {
			parent := parentOf(route.Namespace, named)
			if x.children.Count(parent, o, delta); isInMesh(parent) {
				x.meshParents.Count(route.Namespace, parent, delta)
			} else if len(route.hostnames) == 0 {
				x.forAnyHost.Count(parent, o, delta)
			}
		}
		for _, host := range route.hosts() {
			x.byHostname.Count(host, o, delta)
		}
		for _, backend := range route.backends() {
			x.senders.Count(backend, o, delta)
		}
	}
}

// find returns the valid object with the given identity, or nil.
func find[O config.Object](r *memo.Reader, x *Resolver, ref config.Ref) O {
	object, _ := x.around.Object(r, ref).(O)
	return object
}

// mesh returns the mesh-wide settings, or nil.
func (x *Resolver) mesh(r *memo.Reader) *meshv1.MeshConfig {
	if mesh := find[*config.Mesh](r, x, config.MeshRef()); mesh != nil {
		return mesh.Spec
	}
	return nil
}
