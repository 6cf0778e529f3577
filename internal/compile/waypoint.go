package compile

import (
	"cmp"
	"slices"

	"istio.io/api/label"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

func (c *Compiler) namespaceLabels(r *memo.Reader, name string) labels {
	if namespace := lookup[*config.Namespace](r, c.index, config.Ref{Kind: config.KindNamespace, Name: name}); namespace != nil {
		return namespace.Labels
	}
	return nil
}

// waypointFor returns the one that an object's labels or else its namespace's name, if that takes it. It may be nil.
func (c *Compiler) waypointFor(r *memo.Reader, namespace string, own labels, traffic gatewayapi.Traffic) *config.APIGateway {
	if !c.index.api.HasWaypoints(r) {
		return nil
	}
	if own[label.IoIstioUseWaypoint.Name] == "" {
		own = c.namespaceLabels(r, namespace)
	}
	name := own[label.IoIstioUseWaypoint.Name]
	if name == "" || name == "none" {
		return nil
	}
	ref := config.Ref{Kind: config.KindAPIGateway, Namespace: cmp.Or(own[label.IoIstioUseWaypointNamespace.Name], namespace), Name: name}
	return c.index.api.Waypoint(r, ref, namespace, traffic)
}

// waypointOfService returns nil for a headless Service, whose callers dial its pods.
func (c *Compiler) waypointOfService(r *memo.Reader, s service) *config.APIGateway {
	if s.headless() {
		return nil
	}
	return c.waypointFor(r, s.meta().Namespace, s.meta().Labels, gatewayapi.ToServices)
}

func (c *Compiler) waypointOfPod(r *memo.Reader, w *config.Workload) *config.APIGateway {
	return c.waypointFor(r, w.Namespace, w.Spec.Labels, gatewayapi.ToWorkloads)
}

// waypointTargets returns what a policy may name to apply at a waypoint. service is the zero value for traffic to a pod.
func waypointTargets(waypoint *config.APIGateway, service config.Ref, root string) []config.Ref {
	return []config.Ref{waypointClassIn(root), waypoint.Ref, service}
}

func waypointClassIn(root string) config.Ref {
	return config.Ref{Kind: config.KindGatewayClass, Namespace: root, Name: config.WaypointClass}
}

// compileWaypoint returns what a waypoint, which may be nil, enforces for a service or a pod. As in Istio,
// that is only the policies that name their targets.
func (c *Compiler) compileWaypoint(r *memo.Reader, waypoint *config.APIGateway, service config.Ref) *planv1.Waypoint {
	if waypoint == nil {
		return nil
	}
	mesh := c.index.mesh(r)
	out := &planv1.Waypoint{Origin: origin(waypoint.Ref, ""), Identity: config.Identity(mesh, waypoint.Namespace, config.WaypointAccount(waypoint))}
	targets := waypointTargets(waypoint, service, config.RootNamespace(mesh))
	for _, policy := range c.index.policies.targeting(r, targets) {
		out.Policies = append(out.Policies, c.policy.Get(r, policy))
	}
	for _, policy := range c.index.tokenRules.targeting(r, targets) {
		out.Tokens = append(out.Tokens, c.guards.tokenRules.Get(r, policy).rules...)
	}
	return out
}

// waypointBefore returns what is enforced on the way to a host, or nil if it has no waypoint.
func (c *Compiler) waypointBefore(r *memo.Reader, of definedHost) *planv1.Waypoint {
	definitions := filter(c.index.services.Get(r, of.host), func(s service) bool { return s.meta().Namespace == of.namespace })
	if len(definitions) == 0 {
		return nil
	}
	s := definitions[max(slices.IndexFunc(definitions, func(s service) bool { return s.kubernetes != nil }), 0)]
	waypoint := c.compileWaypoint(r, c.waypointOfService(r, s), s.meta().Ref)
	if forGateways := label.IoIstioIngressUseWaypoint.Name; waypoint != nil {
		waypoint.ForGateways = cmp.Or(s.meta().Labels[forGateways], c.namespaceLabels(r, s.meta().Namespace)[forGateways]) == "true"
	}
	return waypoint
}

// Waypoint returns what is enforced on the way to a host as one namespace defines it, or nil if it has no waypoint.
func (q *Inquiry) Waypoint(namespace string, host hostname.Name) *planv1.Waypoint {
	if !q.c.index.api.HasWaypoints(q.r) {
		return nil
	}
	return q.c.waypointBefore(q.r, definedHost{namespace, host})
}

// PodWaypoint is [Inquiry.Waypoint] for the way to a workload's own address.
func (q *Inquiry) PodWaypoint(w *config.Workload) *planv1.Waypoint {
	if w.Spec.Ambient == config.NotAmbient {
		return nil
	}
	return q.c.compileWaypoint(q.r, q.c.waypointOfPod(q.r, w), config.Ref{})
}

// waypointsAround returns the targets of every waypoint on the way to an ambient pod.
func (c *Compiler) waypointsAround(r *memo.Reader, w *config.Workload) (targets []config.Ref) {
	if w.Spec.Ambient == config.NotAmbient {
		return nil
	}
	root := config.RootNamespace(c.index.mesh(r))
	if waypoint := c.waypointOfPod(r, w); waypoint != nil {
		targets = waypointTargets(waypoint, config.Ref{}, root)
	}
	for _, s := range c.index.servicesOf(r, w) {
		if waypoint := c.waypointOfService(r, s); waypoint != nil {
			targets = append(targets, waypointTargets(waypoint, s.meta().Ref, root)...)
		}
	}
	return targets
}

// withoutWaypoint tells of a service that a policy names, if that is missing or nothing would enforce the policy for it.
func (c *referenceCheck) withoutWaypoint(path config.Path, target config.Ref) {
	for _, host := range c.hostsOfParent(c.r, target) {
		if named := filter(c.index.services.Get(c.r, host), func(s service) bool { return s.meta().Ref == target }); len(named) > 0 {
			if c.waypointOfService(c.r, named[0]) == nil {
				c.warn(path, miss{
					reason: config.GatewayNotFound, message: target.String() + " has no waypoint that takes it, so as in Istio this policy does nothing for it",
					mend: "label it " + label.IoIstioUseWaypoint.Name + " with a Gateway of the class " + config.WaypointClass + ", or select its pods in place of targetRefs",
				})
			}
			return
		}
	}
	c.warn(path, miss{reason: config.TargetNotFound, message: target.String() + " is missing", mend: "correct the name, or create it"})
	c.found[len(c.found)-1].Missing = target
}
