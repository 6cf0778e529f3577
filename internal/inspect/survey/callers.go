package survey

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// caller is a workload that requests come from, or a gateway that they come through.
type caller struct {
	id        plan.WorkloadID
	namespace string
	// selves has what it is on each side, or nil.
	selves []*self
	// outlook is the same for callers that see the same mesh, on every side.
	outlook string
	// changed is set where its requests may fare differently to any host.
	changed bool
	// client is the address from which a gateway is called, or the zero one.
	client netip.Addr
}

type self struct {
	pod *config.Workload
	// proxy is nil if it has none.
	proxy *planv1.Workload
	as    decide.Connection
}

// callers returns the apps that every side has, and the gateways that any has, by name.
func (s *survey) callers() (apps, gateways []*caller) {
	all := map[plan.WorkloadID]*caller{}
	for i, side := range s.sides {
		for _, w := range side.Cluster().Pods() {
			id := compile.OwnerID(w)
			if all[id] == nil {
				all[id] = &caller{id: id, namespace: w.Namespace, selves: make([]*self, len(s.sides))}
			}
			if pod, _ := side.Cluster().Workload(id); pod == w {
				proxy := side.plan.Workload(compile.PodID(w))
				all[id].selves[i] = &self{w, proxy, decide.Connection{Source: w.Spec.IP(), Peer: decide.NewPeer(proxy.GetIdentity())}}
			}
		}
	}
	layers := map[string]bool{}
	for _, side := range s.sides {
		for layer := range side.plan.Layers() {
			layers[string(layer)] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		c := all[id]
		first, last := c.selves[0], c.selves[len(c.selves)-1]
		switch {
		case slices.ContainsFunc(c.selves, (*self).isGateway):
			c.changed = len(s.sides) == 1 || first == nil || last == nil || !maps.Equal(s.servicePorts(c, 0), s.servicePorts(c, 1))
			gateways = append(gateways, c)
		case first != nil && last != nil:
			before, after := first.outlook(layers), last.outlook(layers)
			c.outlook, c.changed = before+"\x00"+after, before != after || first.as != last.as || !maps.Equal(first.pod.Spec.Labels, last.pod.Spec.Labels)
			apps = append(apps, c)
		}
	}
	return apps, gateways
}

// names returns those that it has on any side. Only a pair of gateways has two.
func (c *caller) names() (ids []plan.WorkloadID) {
	for _, s := range c.selves {
		if s != nil {
			ids = append(ids, compile.OwnerID(s.pod))
		}
	}
	return slices.Compact(ids)
}

func (s *self) isGateway() bool { return s != nil && s.proxy.GetRole() == planv1.Workload_GATEWAY }

// outlook encodes what the plan says of a proxy's own calls. A layer that holds nothing makes no difference.
func (s *self) outlook(layers map[string]bool) string {
	if s.proxy == nil {
		return ""
	}
	outward := &planv1.Workload{
		Role: s.proxy.Role, Settings: s.proxy.Settings, CapturesDns: s.proxy.CapturesDns, BoundPorts: s.proxy.BoundPorts,
		Client: &planv1.Client{Place: s.proxy.Client.GetPlace(), Localities: s.proxy.Client.GetLocalities()},
		Layers: slices.DeleteFunc(slices.Clone(s.proxy.Layers), func(layer string) bool { return !layers[layer] }),
	}
	if s.proxy.RegistryOnly != nil {
		outward.RegistryOnly = new(planv1.Origin)
	}
	if s.proxy.Ambient != nil {
		outward.Ambient = new(planv1.Ambient)
	}
	return encode(outward)
}

func encode(message proto.Message) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message) // it was read from a plan
	return string(encoded)
}

func principalIs(id string) *planv1.Condition {
	name := &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: strings.TrimPrefix(id, plan.IdentityScheme)}
	return &planv1.Condition{Attribute: planv1.Condition_PRINCIPAL, Strings: []*planv1.StringMatch{name}}
}

// byClient returns a gateway as it is called from the usual address, and from both ends of each range
// that a policy names.
func (c *caller) byClient(r reach) []*caller {
	clients := []netip.Addr{{}}
	for _, condition := range r.conditions {
		if decide.CallerTest(condition) != nil {
			clients = append(clients, edges(condition.Subnets)...)
		}
	}
	slices.SortFunc(clients, netip.Addr.Compare)
	var variants []*caller
	for _, client := range slices.Compact(clients) {
		variant := *c
		variant.client, variant.selves = client, slices.Clone(c.selves)
		for i, s := range c.selves {
			if s != nil {
				variant.selves[i] = &self{s.pod, s.proxy, decide.Connection{Source: cmp.Or(client, netip.AddrFrom4([4]byte{127, 0, 0, 1})), Peer: s.as.Peer}}
			}
		}
		variants = append(variants, &variant)
	}
	return variants
}

// edges returns the first address of each range, and the one after its last. Every stretch that the
// ranges cut out begins at one of them.
func edges(subnets []string) (addresses []netip.Addr) {
	for _, text := range subnets {
		subnet, err := netip.ParsePrefix(text)
		if err != nil {
			continue
		}
		last := subnet.Addr().AsSlice()
		for bit := subnet.Bits(); bit < subnet.Addr().BitLen(); bit++ {
			last[bit/8] |= 0x80 >> (bit % 8)
		}
		end, _ := netip.AddrFromSlice(last)
		addresses = append(addresses, subnet.Masked().Addr(), end.Next())
	}
	return slices.DeleteFunc(addresses, func(ip netip.Addr) bool { return !ip.IsValid() })
}
