package decide

import (
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
)

// chain takes some connections. As in Envoy, the choice narrows by address, then by SNI, then by
// protocol, and never goes back.
type chain struct {
	subnets  []netip.Prefix
	sniHosts []string
	// onlyHTTP takes only what looks like HTTP.
	onlyHTTP bool

	// Exactly one of these three is set.
	routing *Routing
	stream  *planv1.StreamRoute
	service *planv1.Host

	host   string
	server *planv1.Server
}

func (l *Listener) choose(opening Opening) *chain {
	var candidates []*chain
	for i := range l.chains {
		candidates = append(candidates, &l.chains[i])
	}
	byAddress := closest(candidates, func(c *chain) int { return c.addressFit(l.address.Addr()) })
	sni := l.serverNames(opening.SNI)
	bySNI := closest(byAddress, func(c *chain) int { return c.sniFit(sni) })
	byProtocol := closest(bySNI, func(c *chain) int {
		switch {
		case !c.onlyHTTP:
			return 0
		case opening.Speech == HTTP:
			return 1
		}
		return noFit
	})
	if len(byProtocol) > 0 {
		return byProtocol[0]
	}
	// A chain with no conditions is the default, also for what has been narrowed away from it.
	if i := slices.IndexFunc(l.chains, func(c chain) bool { return !c.onlyHTTP && len(c.subnets)+len(c.sniHosts) == 0 }); i >= 0 {
		return &l.chains[i]
	}
	return nil
}

const noFit = -1

// closest returns the chains with the highest fit, in order.
func closest(chains []*chain, fit func(*chain) int) (best []*chain) {
	highest := 0
	for _, c := range chains {
		switch f := fit(c); {
		case f > highest:
			highest, best = f, []*chain{c}
		case f == highest:
			best = append(best, c)
		}
	}
	return best
}

func (c *chain) addressFit(ip netip.Addr) int {
	if len(c.subnets) == 0 {
		return 0
	}
	fit := noFit
	for _, subnet := range c.subnets {
		if subnet.Contains(ip) {
			fit = max(fit, subnet.Bits())
		}
	}
	return fit
}

// serverName is an SNI, and the host that it is an alias of, if any.
type serverName struct{ sent, aliasFor hostname.Name }

func (l *Listener) serverNames(sni string) serverName {
	name := serverName{sent: hostname.Name(strings.ToLower(sni))}
	if sni != "" {
		for _, full := range append(l.engine.serviceNames(string(name.sent)), string(name.sent)) {
			if alias := l.engine.host(full).GetHost().GetAliasFor(); alias != "" {
				name.aliasFor = hostname.Name(alias)
			}
		}
	}
	return name
}

func (c *chain) sniFit(name serverName) int {
	if len(c.sniHosts) == 0 {
		return 0
	}
	fit := noFit
	for _, host := range c.sniHosts {
		switch host := hostname.Name(host); {
		case host == name.sent || c.service != nil && host == name.aliasFor:
			return maxHostLength + 1
		case host.Covers(name.sent):
			fit = max(fit, len(host)-len("*"))
		}
	}
	return fit
}

func (l *Listener) traceMiss(opening Opening, trace *Trace) {
	if trace == nil {
		return
	}
	for _, c := range l.chains {
		switch at := c.origin(); {
		case c.addressFit(l.address.Addr()) == noFit:
			trace.Add(at, "%s is only for the addresses %v", Resource(at), c.subnets)
		case c.onlyHTTP && opening.Speech != HTTP:
			trace.Add(nil, "port %d is routed as HTTP, which this is not", l.address.Port())
		case len(c.sniHosts) > 0:
			trace.Add(at, "%s takes only TLS for %s", Resource(at), strings.Join(c.sniHosts, ", "))
		}
	}
	if l.engine.IsGateway() {
		trace.Add(nil, "no server takes this connection on port %d, so it is closed", l.address.Port())
	} else {
		trace.Add(nil, "no service takes this connection on port %d", l.address.Port())
	}
}

func (c *chain) origin() *planv1.Origin {
	switch {
	case c.stream.GetRule() != nil:
		return c.stream.Rule.Origin
	case c.server != nil:
		return c.server.Origin
	}
	return c.service.GetService()
}
