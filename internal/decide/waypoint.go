package decide

import (
	"cmp"
	"net/netip"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Via is how a caller's proxy says that it has come. It is only a claim: one that leaves a waypoint out is
// judged as itself by the receiver's own policies, as is a caller that goes round a waypoint of Istio's.
type Via struct {
	// Service is the one that was called, if that has a waypoint, and Port is that service's.
	Service Service
	Port    uint16
	// Address is set where an ambient pod has dialled the receiver's own.
	Address bool
}

// Service is a host as one namespace defines it. The zero value is none.
type Service struct{ Namespace, Host string }

// Checkpoint is a waypoint's part in one connection.
type Checkpoint struct {
	// Guard has the waypoint's policies and rules for tokens in place of the workload's.
	Guard *Engine
	// Hop is the connection as the waypoint would see it.
	Hop Hop
	// onward is whom the receiver's own policies then take the caller for.
	onward Peer
}

// Onward returns a hop as it comes from the waypoint.
func (c *Checkpoint) Onward(hop Hop, trace *Trace) *Hop {
	if c.onward != hop.Peer && trace != nil {
		trace.Add(nil, "the pod's own policies then see the waypoint's identity, %s", c.onward.Principal)
	}
	hop.Peer = c.onward
	return &hop
}

// Follow keeps what a checkpoint has said of a request that it let pass, where the decision does not say more.
func (d *Decision) Follow(passed *Decision) {
	if d.Outcome != Reject {
		d.Policy = cmp.Or(d.Policy, passed.Policy)
	}
	d.Clearance, d.ResponseHeader = cmp.Or(d.Clearance, passed.Clearance), append(d.ResponseHeader, passed.ResponseHeader...)
}

// judgeInTurn has a connection's checkpoint judge it, if it has one, and then the workload's own policies.
func (e *Engine) judgeInTurn(hop *Hop, trace *Trace, judge func(*Engine, *Hop) Verdict) Verdict {
	c := e.Arrival(hop, trace)
	if c == nil {
		return judge(e, hop)
	}
	passed := judge(c.Guard, &c.Hop)
	if !passed.Allowed {
		return passed
	}
	verdict := judge(e, c.Onward(*hop, trace))
	if verdict.Clearance = cmp.Or(verdict.Clearance, passed.Clearance); verdict.Allowed {
		verdict.Rule = cmp.Or(verdict.Rule, passed.Rule)
	}
	return verdict
}

// ReferStream is [Engine.Referrals] for a connection, with those of its checkpoint.
func (e *Engine) ReferStream(hop *Hop) []Referral {
	if c := e.Arrival(hop, nil); c != nil {
		return append(c.Guard.Referrals(&c.Hop, nil, nil), e.Referrals(c.Onward(*hop, nil), nil, nil)...)
	}
	return e.Referrals(hop, nil, nil)
}

// waypoint is one of the plan's, made ready for one engine.
type waypoint struct {
	*planv1.Waypoint
	guard   *Engine
	service Service
}

// IsAmbient reports whether the workload's proxy is its node's.
func (e *Engine) IsAmbient() bool { return e.Workload().Ambient != nil }

// waypointOf returns that of a service or, for none, of the workload's own address. It may be nil.
func (e *Engine) waypointOf(service Service) *waypoint {
	w, known := e.waypoints.get(service)
	if known {
		return w
	}
	given := e.Workload().Ambient.GetWaypoint()
	if service != (Service{}) {
		given = e.get(plan.WaypointKey(service.Namespace, hostname.Name(service.Host))).GetWaypoint()
	}
	if given != nil {
		own := &resource{Resource: e.own.Resource}
		own.prepareGuards(given.Policies, given.Tokens)
		w = &waypoint{given, &Engine{id: e.id, set: e.set, layers: e.layers, own: own}, service}
	}
	if len(service.Namespace)+len(service.Host) <= 2*maxHostLength {
		e.waypoints.put(service, w)
	}
	return w
}

// Arrival returns the checkpoint that a connection must pass before the workload's own policies, or nil.
func (e *Engine) Arrival(hop *Hop, trace *Trace) *Checkpoint {
	if hop.Via == (Via{}) || hop.Side != Arriving || !e.IsAmbient() {
		return nil
	}
	w := e.waypointOf(hop.Via.Service)
	if w == nil {
		return nil
	}
	c := &Checkpoint{Guard: w.guard, Hop: *hop, onward: hop.Peer}
	if hop.Via.Service != (Service{}) {
		c.Hop.Destination = netip.AddrPortFrom(hop.Destination.Addr(), hop.Via.Port)
	}
	if trace != nil {
		trace.Add(w.Origin, "it comes by way of the waypoint %s, whose policies this proxy enforces first", Resource(w.Origin))
	}
	// A caller could otherwise name some open service or port of the same waypoint, and so pass for that.
	if hop.Via.Service == (Service{}) || e.leadsHere(hop.Via, hop.Destination.Port()) {
		c.onward = NewPeer(w.Identity)
	}
	return c
}

// leadsHere reports whether a service's port, or one of its routes, sends to a port of the workload.
func (e *Engine) leadsHere(via Via, port uint16) bool {
	// number is 0 for any.
	isOwn := func(host string, number uint32) bool {
		return slices.ContainsFunc(e.Workload().Ambient.Served, func(p *planv1.ServedPort) bool {
			return p.Host == host && p.Target == uint32(port) && (number == 0 || p.Number == number)
		})
	}
	reaches := func(targets []*planv1.Target) bool {
		return slices.ContainsFunc(targets, func(t *planv1.Target) bool { return isOwn(t.Host, t.Port) })
	}
	forwards := func(rule *planv1.HTTPRule) bool {
		return reaches(rule.GetForward().GetTargets()) || reaches(rule.GetForward().GetMirrors())
	}
	called, host := uint32(via.Port), e.host(via.Service.Host)
	if namespace, _ := e.id.Split(); called != 0 && via.Service.Namespace == namespace && isOwn(via.Service.Host, called) {
		return true
	}
	return via.Service == e.serviceNamed(via.Service.Host) && slices.ContainsFunc(host.tables, func(t *table) bool {
		return slices.Contains(t.HttpPorts, called) && slices.ContainsFunc(t.Http, forwards) ||
			slices.Contains(t.StreamPorts, called) &&
				slices.ContainsFunc(slices.Concat(t.Tcp, t.Tls), func(rule *planv1.StreamRule) bool { return reaches(rule.Targets) })
	})
}

// serviceNamed returns the definition of a host that this workload sees.
func (e *Engine) serviceNamed(host string) Service {
	return Service{e.destination(host).GetService().GetNamespace(), host}
}

// waypointBefore returns that of a host which this workload calls, or nil.
func (e *Engine) waypointBefore(host string) *waypoint {
	w, known := e.departures.get(host)
	if !known {
		w = e.waypointOf(e.serviceNamed(host))
		e.departures.put(host, w)
	}
	return w
}

// UsesWaypoints reports whether [Engine.Departure] can have anything to say.
func (e *Engine) UsesWaypoints() bool { return e.usesWaypoints }

// Departure says how traffic that a caller's proxy has routed comes to its target, which may be nil. Where
// some receiver would not enforce the service's waypoint, it returns a checkpoint for this proxy to do so.
func (e *Engine) Departure(hop *Hop, d *Decision, target *Target, trace *Trace) (Via, *Checkpoint) {
	if !e.usesWaypoints || hop.Side == Arriving || d.Outcome == Reject || d.Outcome == Passthrough {
		return Via{}, nil
	}
	service, dialled := d.Host, hop.Destination
	if target != nil && (service == "" || e.IsGateway()) {
		service, dialled = target.Host, netip.AddrPortFrom(dialled.Addr(), uint16(target.Port))
	}
	var w *waypoint
	if service != "" {
		w = e.waypointBefore(service)
	}
	switch {
	case w == nil || e.IsGateway() && !w.ForGateways:
		return Via{Address: target != nil && target.Cluster != nil && target.Cluster.KeepsAddress}, nil
	case target != nil && (target.Cluster == nil || target.Cluster.allAmbient):
		return Via{Service: w.service, Port: dialled.Port()}, nil
	}
	trace.Add(w.Origin, "%s has the waypoint %s, whose policies this proxy enforces, since not all of this goes to a node's proxy", service, Resource(w.Origin))
	self := Connection{Source: hop.Source, Destination: dialled, Peer: NewPeer(e.Workload().Identity)}
	c := &Checkpoint{Guard: w.guard, Hop: Hop{Connection: self, Side: Arriving}}
	// Those of its receivers that are ambient may insist on the waypoint, and so must enforce it as well.
	if c.Hop.keepsTokens = target != nil && target.Cluster.someAmbient; c.Hop.keepsTokens {
		return Via{Service: w.service, Port: dialled.Port()}, c
	}
	return Via{}, c
}

// Prepare readies a request that has been received for the checkpoint.
func (c *Checkpoint) Prepare(r *message.Request) { c.Guard.dropClaimHeaders(r) }

// Pass is for explanations, as [Engine.Request] is. It judges a request or, if r is nil, a connection.
func (c *Checkpoint) Pass(r *message.Request, trace *Trace) (d Decision) {
	if r == nil {
		verdict := c.Guard.authorize(&c.Hop, nil, trace)
		if d.Policy, d.Clearance = verdict.Rule, verdict.Clearance; verdict.Allowed {
			d.Outcome = Passthrough
		}
		return d
	}
	c.Prepare(r)
	return c.Guard.settleUnasked(&c.Hop, r, trace)
}
