package compile

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// offer is a service as the callers of one scope can address it.
type offer struct {
	service  config.Ref
	rank     rank
	alias    hostname.Name
	headless bool
	// allocated is its address for sidecars that capture DNS, if it has none of its own.
	allocated netip.Addr
	ports     []offeredPort
}

type offeredPort struct {
	number   uint32
	protocol planv1.Protocol
	// egress is the index of the listener that imports it.
	egress int
	// byHost is set where the port's HTTP routing knows the service. http also needs a protocol that fits.
	byHost, http bool
	addresses    []netip.Prefix
	// byEndpoint is set where callers dial the endpoints' own addresses.
	byEndpoint bool
}

// rank decides between services that want the same address or port.
type rank struct {
	visibility visibility
	created    time.Time
	name       string
	host       hostname.Name
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.visibility, b.visibility), a.created.Compare(b.created), cmp.Compare(a.name, b.name), cmp.Compare(a.host, b.host))
}

// port returns the offered port with the given number, or nil. o may be nil.
func (o *offer) port(number uint32) *offeredPort {
	if o != nil {
		if i := slices.IndexFunc(o.ports, func(p offeredPort) bool { return p.number == number }); i >= 0 {
			return &o.ports[i]
		}
	}
	return nil
}

// host returns the service and its ports in the plan's terms, as yet without routes.
func (o *offer) host() *planv1.Host {
	host := &planv1.Host{Name: string(o.rank.host), Service: origin(o.service, ""), AliasFor: string(o.alias), Headless: o.headless}
	for _, port := range o.ports {
		host.Ports = append(host.Ports, &planv1.HostPort{Number: port.number, Protocol: port.protocol, Http: port.http})
	}
	return host
}

// definitions returns what defines a host for a namespace's callers, out of the services that accept
// takes. All come from one namespace: the caller's own, else one with a Kubernetes Service, else
// that of the oldest. A Kubernetes Service stands alone, and ServiceEntries add up.
func (c *Compiler) definitions(r *memo.Reader, viewer string, host hostname.Name, accept func(service) bool) []service {
	candidates := visibleTo(filter(c.index.services.Get(r, host), accept), c.serviceVisibility(r, viewer))
	if own := filter(candidates, func(s service) bool { return s.meta().Namespace == viewer }); len(own) > 0 {
		candidates = own
	}
	if i := slices.IndexFunc(candidates, func(s service) bool { return s.kubernetes != nil }); i >= 0 {
		return candidates[i : i+1]
	}
	return filter(candidates, func(s service) bool { return s.meta().Namespace == candidates[0].meta().Namespace })
}

func anyService(service) bool { return true }

func (c *Compiler) compileOffer(r *memo.Reader, host scoped[hostname.Name]) *offer {
	listeners := c.egress.Get(r, host.scope)
	definitions := c.definitions(r, host.namespace, host.key, func(s service) bool {
		return slices.ContainsFunc(listeners, func(e egress) bool { return e.importsService(s) })
	})
	if len(definitions) == 0 {
		return nil
	}
	first := definitions[0]
	o := &offer{
		service:  first.meta().Ref,
		rank:     rank{c.serviceVisibility(r, host.namespace)(first), first.meta().Created, first.sortName(), first.host},
		alias:    c.finalAlias(r, first),
		headless: first.headless(),
	}
	if !slices.ContainsFunc(definitions, func(s service) bool { return !s.needsAddress() }) {
		o.allocated = allocation{c.index, r, map[hostname.Name]netip.Addr{}}.of(host.key)
	}
	for _, s := range definitions {
		for _, port := range s.ports() {
			if known := o.port(port.number); known != nil {
				known.addresses = append(known.addresses, s.addresses()...)
			} else if offered, ok := offerPort(listeners, s, port); ok {
				o.ports = append(o.ports, offered)
			}
		}
	}
	return o
}

func offerPort(listeners []egress, s service, port servicePort) (offeredPort, bool) {
	i := slices.IndexFunc(listeners, func(e egress) bool { return e.serves(port.number) && e.importsService(s) })
	if i < 0 {
		return offeredPort{}, false
	}
	offered := offeredPort{number: port.number, protocol: port.protocol, egress: i, addresses: s.addresses()}
	if listeners[i].port != 0 {
		offered.protocol = listeners[i].protocol
	}
	offered.byHost = httpEgress(listeners, port.number).importsService(s)
	offered.http = offered.byHost && mayBeHTTP(port.protocol)
	// A Kubernetes Service never takes a port for every address, as a ServiceEntry without any does.
	offered.byEndpoint = len(offered.addresses) == 0 && (s.kubernetes != nil || s.keepsAddress() && s.selects())
	return offered, true
}

// finalAlias follows a chain of ExternalName Services to its end. A loop ends where it closes.
func (c *Compiler) finalAlias(r *memo.Reader, s service) hostname.Name {
	target, seen := s.alias(), []hostname.Name{s.host}
	for target != "" && !slices.Contains(seen, target) {
		seen = append(seen, target)
		next := filter(c.index.services.Get(r, target), func(s service) bool { return s.alias() != "" })
		if len(next) == 0 {
			break
		}
		target = next[0].alias()
	}
	return target
}
