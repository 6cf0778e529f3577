package compile

import (
	"maps"
	"net/netip"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// ambientLayers keeps the two that only ambient pods need, and gateways the second of.
type ambientLayers struct {
	pod      *memo.Func[netip.Addr, *plan.Entry]
	podShard *memo.Func[byte, struct{}]
	pods     *memo.Func[struct{}, struct{}]

	waypoint  *memo.Func[definedHost, *plan.Entry]
	waypoints *memo.Func[struct{}, struct{}]
}

// definedHost is a host as one namespace defines it. Another's ServiceEntry for it has no say in its waypoint.
type definedHost struct {
	namespace string
	host      hostname.Name
}

func newAmbientLayers(c *Compiler) (l ambientLayers) {
	g := &c.graph
	l.pod = memo.NewFunc(g, c.publishPod, nil)
	// A pod that comes or goes then has only its share of the addresses looked at again.
	l.podShard = memo.NewFunc(g, func(r *memo.Reader, shard byte) struct{} {
		for _, ip := range c.index.podAddresses.Get(r, shard) {
			l.pod.Keep(r, ip)
		}
		return struct{}{}
	}, nil)
	l.pods = memo.NewFunc(g, func(r *memo.Reader, _ struct{}) struct{} {
		for shard := range 1 << 8 {
			l.podShard.Keep(r, byte(shard))
		}
		return struct{}{}
	}, nil)
	l.waypoint = memo.NewFunc(g, c.publishWaypoint, nil)
	l.waypoints = memo.NewFunc(g, func(r *memo.Reader, _ struct{}) struct{} {
		if c.index.api.HasWaypoints(r) {
			for _, host := range c.index.covered(r, "*") {
				for _, s := range c.index.services.Get(r, host) {
					l.waypoint.Keep(r, definedHost{s.meta().Namespace, host})
				}
			}
		}
		return struct{}{}
	}, nil)
	l.pod.Observe(func(_ netip.Addr, before, after *plan.Entry) { c.record([]*plan.Entry{before}, []*plan.Entry{after}) })
	l.waypoint.Observe(func(_ definedHost, before, after *plan.Entry) {
		c.record([]*plan.Entry{before}, []*plan.Entry{after})
	})
	return l
}

func shardOf(ip netip.Addr) byte { return ip.As16()[15] }

// addAmbient gives a workload what it needs for ambient mode: as one of its pods, or as a gateway to those.
func (c *Compiler) addAmbient(r *memo.Reader, w *config.Workload, workload *planv1.Workload) {
	if w.Spec.Ambient == config.NotAmbient && (w.Spec.Proxy != config.GatewayProxy || !c.index.api.HasWaypoints(r)) {
		return
	}
	c.ambient.waypoints.Keep(r, struct{}{})
	if workload.Layers = append(workload.Layers, string(plan.WaypointsLayer)); w.Spec.Ambient == config.NotAmbient {
		return
	}
	c.ambient.pods.Keep(r, struct{}{})
	workload.Layers, workload.CapturesDns = append(workload.Layers, string(plan.PodsLayer)), false
	workload.Ambient = &planv1.Ambient{Waypoint: c.compileWaypoint(r, c.waypointOfPod(r, w), config.Ref{})}
	for _, s := range c.index.servicesOf(r, w) {
		for _, port := range s.ports() {
			workload.Ambient.Served = append(workload.Ambient.Served, &planv1.ServedPort{Host: string(s.host), Number: port.number, Target: port.target(w)})
		}
	}
	if w.Spec.Ambient == config.LeavingAmbient {
		// Its callers are already going over to plain text.
		for _, port := range append(slices.Clip(workload.Inbound), workload.DefaultInbound) {
			if port.Mode == planv1.InboundPort_STRICT {
				port.Mode, port.ModeOrigin = planv1.InboundPort_PERMISSIVE, nil
			}
		}
	}
}

// publishPod returns how an ambient pod reaches the pod at an address, or nil if that is in plain text.
func (c *Compiler) publishPod(r *memo.Reader, ip netip.Addr) *plan.Entry {
	mesh, w := c.index.mesh(r), c.index.podAt(r, ip)
	if w == nil || !hasAutoMTLS(mesh) || !w.Spec.TakesMutualTLS() || w.Kind == config.KindWorkloadEntry {
		return nil
	}
	modes := c.peerModes(r, w.Namespace, w.Spec.Labels)
	pod := &planv1.Endpoint{
		Workload: string(OwnerID(w)), Labels: w.Spec.Labels,
		Identity: identityOf(mesh, w), EagerMtls: modes.general.mode != planv1.InboundPort_DISABLE,
	}
	if w.Spec.ExplicitProxy {
		pod.SidecarPort = bootstrap.InboundPort
	}
	for _, number := range slices.Sorted(maps.Keys(modes.ports)) {
		pod.Ports = append(pod.Ports, &planv1.EndpointPort{TargetPort: number, Mtls: modes.on(number).mode != planv1.InboundPort_DISABLE})
	}
	return plan.NewEntry(plan.Name{Layer: plan.PodsLayer, Key: plan.PodKey(ip)}, c.encode(&planv1.Resource{Body: &planv1.Resource_Pod{Pod: pod}}))
}

func (c *Compiler) publishWaypoint(r *memo.Reader, of definedHost) *plan.Entry {
	waypoint := c.waypointBefore(r, of)
	if waypoint == nil {
		return nil
	}
	return plan.NewEntry(plan.Name{Layer: plan.WaypointsLayer, Key: plan.WaypointKey(of.namespace, of.host)}, c.encode(&planv1.Resource{Body: &planv1.Resource_Waypoint{Waypoint: waypoint}}))
}
