package survey

import (
	"cmp"
	"maps"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// place is a key of the plan, in any shared layer or, with an owner, in that workload's own.
type place struct {
	owner plan.WorkloadID
	key   plan.Key
}

func shared(key plan.Key) place { return place{key: key} }

func workloadPlace(id plan.WorkloadID) place { return place{id, plan.WorkloadKey} }

// receiverPlace leads to all that a workload's proxy holds for itself.
func receiverPlace(id plan.WorkloadID) place { return place{owner: id} }

// virtualHostPlace leaves out the group, since a request names none.
func virtualHostPlace(id plan.WorkloadID, name hostname.Name) place {
	return place{id, plan.VirtualHostKey("", name)}
}

// site is what all sides hold at one place.
type site struct {
	resources []*planv1.Resource
	changed   bool
	// leads are the places that a request may go on to.
	leads []place
	// limits and conditions are what is asked there of who calls.
	limits     []*planv1.Caller
	conditions []*planv1.Condition
	// guards has what each side enforces there. It is nil for one that lacks the workload.
	guards [2]*guards
}

// guards are the policies of a workload's proxy, or of the waypoint before a service.
type guards struct {
	policies  []*planv1.Policy
	atGateway bool
	// ofAddress is the waypoint for those who dial a workload's own address, or nil.
	ofAddress *planv1.Waypoint
}

// atlas is the plans of all sides, laid over each other. It errs on the side of too many leads.
type atlas struct {
	sites map[place]*site
	// waypoints has the identities by which receivers know those.
	waypoints map[string]bool
}

func newAtlas(sides []side) *atlas {
	a := &atlas{sites: map[place]*site{}, waypoints: map[string]bool{}}
	for i, own := range sides {
		owners := map[plan.Layer]plan.WorkloadID{}
		for _, w := range own.Cluster().Pods() {
			owners[compile.PodID(w).Layer()] = compile.OwnerID(w)
		}
		other := sides[len(sides)-1-i]
		for layer := range own.plan.Layers() {
			for shard := range own.plan.Shards(layer) {
				for entry := range own.plan.Entries(shard) {
					twin := other.plan.Get(entry.Name)
					if same := len(sides) > 1 && twin != nil && twin.Version == entry.Version; !same || i == 0 {
						a.add(owners[layer], entry, i, !same)
					}
				}
			}
		}
		// A workload with no proxy is in no plan.
		for _, w := range config.All[*config.Workload](own.Cluster().Objects) {
			if w.Spec.Proxy == config.NoProxy && !w.Equal(other.Cluster().Objects[w.Ref]) {
				a.site(receiverPlace(compile.OwnerID(w))).changed = true
			}
		}
	}
	return a
}

func (a *atlas) site(at place) *site {
	if a.sites[at] == nil {
		a.sites[at] = new(site)
	}
	return a.sites[at]
}

// add takes an entry of one side. One that has not changed comes only once.
func (a *atlas) add(owner plan.WorkloadID, entry *plan.Entry, side int, changed bool) {
	r, _ := entry.Decode() // it has just been encoded
	at := place{owner, entry.Name.Key}
	if host := r.GetVirtualHost(); host != nil {
		at = virtualHostPlace(owner, hostname.Name(host.Name))
	} else if r.GetWorkload() == nil {
		at.owner = ""
	}
	if at.owner != "" {
		whole := a.site(receiverPlace(owner))
		whole.leads = append(whole.leads, at)
	}
	s := a.site(at)
	s.resources, s.changed = append(s.resources, r), s.changed || changed

	for _, table := range slices.Concat(r.GetHost().GetTables(), r.GetVirtualHost().GetTables()) {
		s.addTable(table)
	}
	if host := r.GetHost(); host != nil {
		s.leadTo(plan.DestinationKey, host.Name)
		s.leadTo(plan.HostKey, host.AliasFor)
	}
	if destination := r.GetDestination(); destination != nil {
		s.leadTo(plan.EndpointsKey, destination.Host)
		s.leadTo(plan.DestinationKey, destination.AliasFor)
		s.leads = append(s.leads, shared(plan.WaypointKey(destination.Service.GetNamespace(), hostname.Name(destination.Host))))
		for _, variant := range destination.Variants {
			s.addLimit(variant.Caller)
		}
	}
	for _, endpoint := range r.GetEndpoints().GetEndpoints() {
		s.leads = append(s.leads, receiverPlace(plan.WorkloadID(endpoint.Workload)))
	}
	s.leadTo(plan.HostKey, r.GetAddress().GetHosts()...)
	for _, claim := range r.GetPort().GetClaims() {
		s.leadTo(plan.HostKey, claim.Host)
	}
	s.addListeners(r.GetWorkload().GetListeners())
	if w := r.GetWorkload(); w != nil {
		s.guards[side] = &guards{w.Policies, w.Role == planv1.Workload_GATEWAY, w.Ambient.GetWaypoint()}
		s.addConditions(w.Policies)
		a.addWaypoint(s, w.Ambient.GetWaypoint())
	} else if waypoint := r.GetWaypoint(); waypoint != nil {
		// A side that lacks the waypoint has no policies there.
		s.guards[side], s.guards[1-side] = &guards{policies: waypoint.Policies}, cmp.Or(s.guards[1-side], new(guards))
		a.addWaypoint(s, waypoint)
	}
}

// addWaypoint takes nil too.
func (a *atlas) addWaypoint(s *site, waypoint *planv1.Waypoint) {
	if waypoint != nil {
		a.waypoints[waypoint.Identity] = true
		s.addConditions(waypoint.Policies)
	}
}

// namedPorts returns those that a workload treats otherwise than the rest.
func (s *site) namedPorts() (ports []uint32) {
	for _, condition := range s.conditions {
		ports = append(ports, condition.Ports...)
	}
	for _, r := range s.resources {
		for _, inbound := range r.GetWorkload().GetInbound() {
			ports = append(ports, inbound.Number)
		}
	}
	return ports
}

func (s *site) leadTo(key func(hostname.Name) plan.Key, hosts ...string) {
	for _, host := range hosts {
		if host != "" {
			s.leads = append(s.leads, shared(key(hostname.Name(host))))
		}
	}
}

func (s *site) addLimit(limit *planv1.Caller) {
	if len(limit.GetLabels()) > 0 || limit.GetNamespace() != "" {
		s.limits = append(s.limits, limit)
	}
}

func (s *site) addTargets(targets []*planv1.Target) {
	for _, target := range targets {
		s.leadTo(plan.DestinationKey, target.Host)
	}
}

func (s *site) addTable(table *planv1.RouteTable) {
	for _, rule := range table.Http {
		for _, match := range rule.Matches {
			s.addLimit(match.Caller)
		}
		s.addTargets(slices.Concat(rule.GetForward().GetTargets(), rule.GetForward().GetMirrors()))
	}
	for _, rule := range slices.Concat(table.Tcp, table.Tls) {
		for _, match := range rule.Matches {
			s.addLimit(match.Caller)
		}
		s.addTargets(rule.Targets)
	}
}

func (s *site) addConditions(policies []*planv1.Policy) {
	for _, policy := range policies {
		for _, rule := range policy.Rules {
			s.conditions = slices.AppendSeq(s.conditions, plan.Conditions(rule))
		}
	}
}

func (s *site) addListeners(listeners []*planv1.Listener) {
	for _, listener := range listeners {
		for _, server := range listener.Servers {
			s.addTargets(server.GetStream().GetRule().GetTargets())
			for _, name := range server.GetTls().GetSubjectAltNames() {
				s.conditions = append(s.conditions, principalIs(name))
			}
		}
	}
}

// reach is all that may bear on the requests for one target.
type reach struct {
	changed    bool
	limits     []*planv1.Caller
	conditions []*planv1.Condition
}

func (a *atlas) from(roots []place) (r reach) {
	seen := map[place]bool{}
	for pending := slices.Clone(roots); len(pending) > 0; pending = pending[1:] {
		if s := a.sites[pending[0]]; s != nil && !seen[pending[0]] {
			seen[pending[0]], pending = true, append(pending, s.leads...)
			r.changed, r.limits, r.conditions = r.changed || s.changed, append(r.limits, s.limits...), append(r.conditions, s.conditions...)
		}
	}
	return r
}

// resources returns those at the places of one owner, or with "" at the shared ones.
func (a *atlas) resources(owner plan.WorkloadID) (found []*planv1.Resource) {
	places := maps.Keys(a.sites)
	if owner != "" {
		places = slices.Values(a.site(receiverPlace(owner)).leads)
	}
	for at := range places {
		if at.owner == owner {
			found = append(found, a.sites[at].resources...)
		}
	}
	return found
}
