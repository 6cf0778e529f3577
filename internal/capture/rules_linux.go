package capture

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
)

const (
	loopbackInterface = "lo"
	dnsPort           = 53
)

// ownPorts are the proxy's. Connections to them are never captured on their way in.
var ownPorts = []uint16{bootstrap.OutboundPort, bootstrap.InboundPort, bootstrap.StatusPort, bootstrap.HealthPort, bootstrap.MetricsPort}

// ruleset is the contents of one family's table.
type ruleset struct {
	table  string
	family family
	sets   []set
	// chains are in an order in which each leads only to earlier ones.
	chains []chain
}

type chain struct {
	name string
	// hook is nil for a chain that only others lead to.
	hook *nftables.ChainHook
	// Unless these are set, it rewrites destinations.
	kind     nftables.ChainType
	priority *nftables.ChainPriority
	rules    []rule
}

// add appends a rule: its conditions, then what to do.
func (c *chain) add(parts ...rule) { c.rules = append(c.rules, slices.Concat(parts...)) }

// toNameServers returns a condition for each server whose queries are captured.
func (f family) toNameServers(c bootstrap.Capture) (conditions []rule) {
	switch {
	case !c.DNS:
		return nil
	case len(c.NameServers) == 0:
		return []rule{nil}
	}
	for _, server := range c.NameServers {
		if server.Is4() == f.localhost.Is4() {
			conditions = append(conditions, f.to(netip.PrefixFrom(server, server.BitLen())))
		}
	}
	return conditions
}

// newRuleset is the whole of what is captured. The kernel asks it once for each connection. What
// reaches the end of a chain passes.
func newRuleset(f family, c bootstrap.Capture) ruleset {
	var (
		proxyPorts            = portSet("proxy-ports", ownPorts)
		inboundPorts          = portSet("inbound-ports", c.InboundPorts)
		excludedInboundPorts  = portSet("excluded-inbound-ports", c.ExcludeInboundPorts)
		outboundPorts         = portSet("outbound-ports", c.OutboundPorts)
		excludedOutboundPorts = portSet("excluded-outbound-ports", c.ExcludeOutboundPorts)
		outboundRanges        = f.rangeSet("outbound-ranges", c.OutboundRanges)
		excludedRanges        = f.rangeSet("excluded-outbound-ranges", c.ExcludeOutboundRanges)
	)

	inbound := chain{name: "inbound"}
	inbound.add(toPortIn(proxyPorts), pass())
	inbound.add(toPortIn(excludedInboundPorts), pass())
	if c.AllInbound {
		inbound.add(redirect(bootstrap.InboundPort))
	} else {
		inbound.add(toPortIn(inboundPorts), redirect(bootstrap.InboundPort))
	}

	outbound := chain{name: "outbound"}
	outbound.add(toPortIn(excludedOutboundPorts), pass())
	outbound.add(f.toAddressIn(excludedRanges), pass())
	outbound.add(toPortIn(outboundPorts), redirect(bootstrap.OutboundPort))
	outbound.add(f.toAddressIn(outboundRanges), redirect(bootstrap.OutboundPort))

	// The proxy's own connections pass, unless it has picked its own pod as an endpoint. Then it must
	// meet its inbound side, as any other caller would.
	fromProxy := chain{name: "from-proxy"}
	fromProxy.add(f.from(f.inboundSource), pass())
	fromProxy.add(f.to(f.loopback), pass())
	fromProxy.add(toPortIn(proxyPorts), pass())
	fromProxy.add(via(expr.MetaKeyOIFNAME, loopbackInterface), redirect(bootstrap.InboundPort))

	queries := chain{name: "queries"}
	queries.add(ownedByProxy(expr.MetaKeySKUID), pass())
	queries.add(ownedByProxy(expr.MetaKeySKGID), pass())
	queries.add(redirect(bootstrap.DNSPort))

	prerouting := chain{name: "prerouting", hook: nftables.ChainHookPrerouting}
	prerouting.add(notTCP(), pass())
	for _, name := range c.ExcludeInterfaces {
		prerouting.add(via(expr.MetaKeyIIFNAME, name), pass())
	}
	for _, name := range c.VirtualInterfaces {
		prerouting.add(via(expr.MetaKeyIIFNAME, name), goTo(outbound))
	}
	prerouting.add(goTo(inbound))

	output := chain{name: "output", hook: nftables.ChainHookOutput}
	// Whatever is excluded, Await's trial must find the rules.
	for _, id := range []expr.MetaKey{expr.MetaKeySKUID, expr.MetaKeySKGID} {
		output.add(over(unix.IPPROTO_TCP), toPort(trialPort), ownedByProxy(id), goTo(fromProxy))
	}
	for _, name := range c.ExcludeInterfaces {
		output.add(via(expr.MetaKeyOIFNAME, name), pass())
	}
	for _, toServer := range f.toNameServers(c) {
		for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
			output.add(over(protocol), toPort(dnsPort), toServer, goTo(queries))
		}
	}
	output.add(notTCP(), pass())
	output.add(ownedByProxy(expr.MetaKeySKUID), goTo(fromProxy))
	output.add(ownedByProxy(expr.MetaKeySKGID), goTo(fromProxy))
	// What stays within the pod passes, but for loopback ranges that are asked for by name.
	output.add(f.to(netip.PrefixFrom(f.localhost, f.localhost.BitLen())), pass())
	sets := []set{proxyPorts, inboundPorts, excludedInboundPorts, outboundPorts, excludedOutboundPorts, outboundRanges, excludedRanges}
	if named := slices.DeleteFunc(f.own(c.OutboundRanges), func(r netip.Prefix) bool { return !r.Addr().IsLoopback() }); len(named) > 0 {
		loopbackRanges := f.rangeSet("loopback-ranges", named)
		sets = append(sets, loopbackRanges)
		output.add(f.toAddressIn(loopbackRanges), goTo(outbound))
	}
	output.add(via(expr.MetaKeyOIFNAME, loopbackInterface), pass())
	output.add(goTo(outbound))

	return ruleset{
		table:  sidecarTable,
		family: f,
		sets:   sets,
		chains: []chain{inbound, outbound, fromProxy, queries, prerouting, output},
	}
}
