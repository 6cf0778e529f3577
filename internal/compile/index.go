package compile

import (
	"cmp"
	"net/netip"
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// index is the configuration, filed under every key by which it is looked up.
type index struct {
	byRef *memo.Index[config.Ref, config.Object]

	// The hosts that anything names. These change only when a name comes or goes.
	hostsBelow     *memo.Index[hostname.Name, hostname.Name] // by each ancestor
	wildcardsUnder *memo.Index[hostname.Name, hostname.Name] // by parent
	hostsOf        *memo.Index[string, hostname.Name]        // by the namespaces that define or are named in exportTo
	aliasesOf      *memo.Index[hostname.Name, hostname.Name] // by the name that an ExternalName gives
	hostsAt        *memo.Index[netip.Addr, hostname.Name]
	// mayBeAllocated has the services that need an address, under each of their candidates.
	mayBeAllocated *memo.Index[netip.Addr, service]

	services         *memo.Index[hostname.Name, service]
	slices           *memo.Index[hostname.Name, *config.EndpointSlice]
	virtualServices  *memo.Index[hostname.Name, *config.VirtualService]
	boundToGateway   *memo.Index[string, *config.VirtualService]
	destinationRules *memo.Index[serviceKey, *config.DestinationRule]

	workloads        *memo.Index[plan.WorkloadID, *config.Workload]
	workloadsAt      *memo.Index[netip.Addr, *config.Workload]
	podAddresses     *memo.Index[byte, netip.Addr] // of those that take mutual TLS, by shardOf
	workloadsByLabel *memo.Index[labelKey, *config.Workload]
	gatewaysByLabel  *memo.Index[labelKey, *config.Workload] // with no namespace

	peerAuthentications *memo.Index[string, *config.PeerAuthentication]
	servicesBySelector  selectorIndex[service]
	policies            policyIndex[*config.AuthorizationPolicy]
	tokenRules          policyIndex[*config.RequestAuthentication]
	telemetries         policyIndex[*config.Telemetry]
	selectiveRules      selectorIndex[*config.DestinationRule] // those with a selector
	sidecars            selectorIndex[*config.Sidecar]
	gateways            selectorIndex[*config.Gateway] // with no namespace: a Gateway selects in all

	// api has Gateway API's kinds, and Ingress.
	api *gatewayapi.Resolver

	// entries remembers the workload of each WorkloadEntry, to remove the very one that was added.
	entries map[*config.WorkloadEntry]*config.Workload
}

// serviceKey is a host as one namespace defines it.
type serviceKey struct {
	namespace string
	host      hostname.Name
}

func newIndex(g *memo.Graph) *index {
	x := &index{
		byRef:               oldestFirst[config.Ref, config.Object](g),
		hostsBelow:          memo.NewIndex[hostname.Name](g, cmp.Compare[hostname.Name]),
		wildcardsUnder:      memo.NewIndex[hostname.Name](g, cmp.Compare[hostname.Name]),
		hostsOf:             memo.NewIndex[string](g, cmp.Compare[hostname.Name]),
		aliasesOf:           memo.NewIndex[hostname.Name](g, cmp.Compare[hostname.Name]),
		hostsAt:             memo.NewIndex[netip.Addr](g, cmp.Compare[hostname.Name]),
		mayBeAllocated:      memo.NewIndex[netip.Addr](g, compareServices),
		services:            memo.NewIndex[hostname.Name](g, compareServices),
		slices:              oldestFirst[hostname.Name, *config.EndpointSlice](g),
		virtualServices:     oldestFirst[hostname.Name, *config.VirtualService](g),
		boundToGateway:      oldestFirst[string, *config.VirtualService](g),
		destinationRules:    oldestFirst[serviceKey, *config.DestinationRule](g),
		workloads:           memo.NewIndex[plan.WorkloadID](g, podsFirst),
		gatewaysByLabel:     oldestFirst[labelKey, *config.Workload](g),
		workloadsAt:         oldestFirst[netip.Addr, *config.Workload](g),
		podAddresses:        memo.NewIndex[byte](g, netip.Addr.Compare),
		workloadsByLabel:    oldestFirst[labelKey, *config.Workload](g),
		peerAuthentications: oldestFirst[string, *config.PeerAuthentication](g),
		servicesBySelector:  newSelectorIndex(g, compareServices, service.selector),
		policies:            newPolicyIndex(g, func(p *config.AuthorizationPolicy) attachable { return p.Spec }),
		tokenRules:          newPolicyIndex(g, func(a *config.RequestAuthentication) attachable { return a.Spec }),
		telemetries:         newPolicyIndex(g, func(t *config.Telemetry) attachable { return t.Spec }),
		selectiveRules:      newSelectorIndex(g, config.OldestFirst, func(d *config.DestinationRule) labels { return d.Spec.WorkloadSelector.GetMatchLabels() }),
		sidecars:            newSelectorIndex(g, config.OldestFirst, func(s *config.Sidecar) labels { return s.Spec.WorkloadSelector.GetLabels() }),
		gateways:            newSelectorIndex(g, config.OldestFirst, func(gw *config.Gateway) labels { return gw.Spec.Selector }),
		entries:             map[*config.WorkloadEntry]*config.Workload{},
	}
	x.api = gatewayapi.New(g, x)
	return x
}

func oldestFirst[K comparable, O interface {
	comparable
	config.Object
}](g *memo.Graph) *memo.Index[K, O] {
	return memo.NewIndex[K](g, config.OldestFirst[O])
}

// podsFirst keeps a WorkloadEntry from giving its identity to a pod of the same name.
func podsFirst(a, b *config.Workload) int {
	switch isEntry := a.Kind == config.KindWorkloadEntry; {
	case isEntry == (b.Kind == config.KindWorkloadEntry):
		return config.OldestFirst(a, b)
	case isEntry:
		return 1
	}
	return -1
}

// count files an object if delta is 1, and takes it out if delta is -1. object may be nil.
func (x *index) count(object config.Object, delta int) {
	if object == nil {
		return
	}
	x.byRef.Count(object.Metadata().Ref, object, delta)
	switch o := object.(type) {
	case *config.Service:
		x.countService(service{host: config.ServiceHost(o.Name, o.Namespace), kubernetes: o}, delta)
	case *config.ServiceEntry:
		for _, host := range o.Spec.Hosts {
			x.countService(service{host: entryHost(host), entry: o}, delta)
		}
	case *config.EndpointSlice:
		host := config.ServiceHost(o.Spec.Service, o.Namespace)
		x.slices.Count(host, o, delta)
		for _, ip := range o.Spec.Addresses {
			x.hostsAt.Count(ip, host, delta)
		}
	case *config.VirtualService:
		for _, host := range routedHosts(o) {
			x.virtualServices.Count(host, o, delta)
			if isForSidecars(o) {
				x.countHost(host, o.Namespace, o.Spec.ExportTo, delta)
			}
		}
		for _, gateway := range boundGateways(o) {
			x.boundToGateway.Count(gateway, o, delta)
		}
	case *config.DestinationRule:
		host := config.FullHost(o.Spec.Host, o.Namespace)
		x.destinationRules.Count(serviceKey{o.Namespace, host}, o, delta)
		if o.Spec.WorkloadSelector != nil {
			x.selectiveRules.count(o.Namespace, o, delta)
		}
		x.countHost(host, o.Namespace, o.Spec.ExportTo, delta)
	case *config.Workload:
		x.countWorkload(o, delta)
	case *config.WorkloadEntry:
		if delta > 0 {
			x.entries[o] = config.EntryWorkload(o.Meta, o.Spec)
		}
		if x.countWorkload(x.entries[o], delta); delta < 0 {
			delete(x.entries, o)
		}
	case *config.PeerAuthentication:
		x.peerAuthentications.Count(o.Namespace, o, delta)
	case *config.AuthorizationPolicy:
		x.policies.countPolicy(o, delta)
	case *config.RequestAuthentication:
		x.tokenRules.countPolicy(o, delta)
	case *config.Telemetry:
		x.telemetries.countPolicy(o, delta)
	case *config.Sidecar:
		x.sidecars.count(o.Namespace, o, delta)
	case *config.Gateway:
		x.gateways.count("", o, delta)
	default:
		x.api.Count(o, delta)
	}
}

func (x *index) countService(s service, delta int) {
	x.services.Count(s.host, s, delta)
	x.countHost(s.host, s.meta().Namespace, s.exportTo(), delta)
	if alias := s.alias(); alias != "" {
		x.aliasesOf.Count(alias, s.host, delta)
	}
	if s.selects() {
		x.servicesBySelector.count(s.meta().Namespace, s, delta)
	}
	if s.needsAddress() {
		for ip := range candidateAddresses(s.host) {
			x.mayBeAllocated.Count(ip, s, delta)
		}
	}
	for _, address := range s.addresses() {
		if address.IsSingleIP() {
			x.hostsAt.Count(address.Addr(), s.host, delta)
		}
	}
}

func (x *index) countHost(host hostname.Name, namespace string, exportTo []string, delta int) {
	for ancestor := range host.Ancestors() {
		x.hostsBelow.Count(ancestor, host, delta)
	}
	if host.IsWildcard() {
		x.wildcardsUnder.Count(host.Parent(), host, delta)
	}
	x.hostsOf.Count(namespace, host, delta)
	for _, audience := range exportTo {
		x.hostsOf.Count(audience, host, delta)
	}
}

func (x *index) countWorkload(w *config.Workload, delta int) {
	x.workloads.Count(PodID(w), w, delta)
	if w.Spec.Proxy == config.GatewayProxy {
		x.gatewaysByLabel.Count(labelKey{}, w, delta)
		for key, value := range w.Spec.Labels {
			x.gatewaysByLabel.Count(labelKey{key: key, value: value}, w, delta)
		}
	}
	x.workloadsAt.Count(w.Spec.IP(), w, delta)
	if ip := w.Spec.IP(); ip.IsValid() && w.Spec.TakesMutualTLS() {
		x.podAddresses.Count(shardOf(ip), ip, delta)
	}
	x.workloadsByLabel.Count(labelKey{namespace: w.Namespace}, w, delta)
	for key, value := range w.Spec.Labels {
		x.workloadsByLabel.Count(labelKey{w.Namespace, key, value}, w, delta)
	}
}

// mesh returns the mesh-wide settings, or nil.
func (x *index) mesh(r *memo.Reader) *meshv1.MeshConfig {
	if mesh := lookup[*config.Mesh](r, x, config.MeshRef()); mesh != nil {
		return mesh.Spec
	}
	return nil
}

// Object implements [gatewayapi.Surroundings].
func (x *index) Object(r *memo.Reader, ref config.Ref) config.Object { return x.byRef.First(r, ref) }

// Defines implements [gatewayapi.Surroundings].
func (x *index) Defines(r *memo.Reader, host hostname.Name) bool {
	return len(x.services.Get(r, host)) > 0
}

// servicesOf returns those that select a workload, oldest first.
func (x *index) servicesOf(r *memo.Reader, w *config.Workload) []service {
	return x.servicesBySelector.selecting(r, w.Namespace, w.Spec.Labels)
}

// podAt returns the workload whose own address this is, or nil. Of several it is the newest, since a pod
// that has finished still names the address which it has given back.
func (x *index) podAt(r *memo.Reader, address netip.Addr) *config.Workload {
	for _, w := range slices.Backward(x.workloadsAt.Get(r, address)) {
		if !w.Spec.HostNetwork {
			return w
		}
	}
	return nil
}

// lookup returns the valid object with the given identity, or nil.
func lookup[O config.Object](r *memo.Reader, x *index, ref config.Ref) O {
	object, _ := x.byRef.First(r, ref).(O)
	return object
}

// withAliases returns the hosts, and every ExternalName that leads to one of them.
func (x *index) withAliases(r *memo.Reader, hosts []hostname.Name) []hostname.Name {
	all, aliases := slices.Clone(hosts), map[hostname.Name]bool{}
	for i := 0; i < len(all); i++ {
		for _, alias := range x.aliasesOf.Get(r, all[i]) {
			if !aliases[alias] {
				aliases[alias], all = true, append(all, alias)
			}
		}
	}
	return all
}

// filter returns the items to keep, and leaves the given slice alone.
func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// sortedSet sorts items in place and drops repeats.
func sortedSet[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}
