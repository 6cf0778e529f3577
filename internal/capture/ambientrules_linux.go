package capture

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// A node proxy's sockets are another pod's, and so have no user by which rules could know them.
const (
	// proxyMark is on its connections from the pod to others.
	proxyMark = 0x539
	// appMark is on its connections to the pod's app, which come from the caller's address.
	appMark = 0x53a
)

// maxAddresses is how many of a pod's have an alias.
const maxAddresses = 250

// aliasOf returns what a node proxy dials to reach an app at the pod's address with the given index.
// Dialling that address itself, from the caller's, it could pick the port of one of that caller's own
// connections, and conntrack would take the two for one.
func aliasOf(index int, address netip.Addr) netip.Addr {
	if address.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 6, byte(index + 1)})
	}
	return netip.AddrFrom16([16]byte{13: 6, 15: byte(index + 1)})
}

// ambientRuleset is the whole of an ambient pod's capture. Without redirects, it is only what the
// connections that the proxy already has go on needing.
func ambientRuleset(f family, m Member, redirects bool) ruleset {
	probePorts := portSet("probe-ports", m.ProbePorts)

	// The app answers to the caller's address. The mark routes that to the proxy's socket, on loopback, so
	// no packet leaves the pod with a source that is not the pod's.
	replies := chain{name: "replies", hook: nftables.ChainHookOutput, kind: nftables.ChainTypeRoute, priority: nftables.ChainPriorityMangle}
	replies.add(onConnectionMarked(appMark), markPacket())

	output := chain{name: "output", hook: nftables.ChainHookOutput}
	output.add(notTCP(), pass())
	output.add(marked(appMark), markConnection())
	output.add(marked(proxyMark), markConnection()) // so that it is spared when conntrack is cleared
	for i, address := range m.Addresses {
		if alias := aliasOf(i, address); alias.BitLen() == f.localhost.BitLen() {
			output.add(marked(appMark), f.to(netip.PrefixFrom(alias, alias.BitLen())), f.rewrite(expr.NATTypeDestNAT, address))
		}
	}
	prerouting := chain{name: "prerouting", hook: nftables.ChainHookPrerouting}
	if redirects {
		output.add(f.to(f.loopback), pass())
		// A proxy that has picked its own pod as an endpoint must meet its inbound side, as any other caller would.
		output.add(marked(proxyMark), via(expr.MetaKeyOIFNAME, loopbackInterface), redirect(bootstrap.InboundPort))
		output.add(marked(proxyMark), pass())
		output.add(via(expr.MetaKeyOIFNAME, loopbackInterface), pass())
		output.add(redirect(bootstrap.OutboundPort))

		prerouting.add(notTCP(), pass())
		for _, name := range m.VirtualInterfaces {
			prerouting.add(via(expr.MetaKeyIIFNAME, name), redirect(bootstrap.OutboundPort))
		}
		prerouting.add(f.from(f.kubelet()), toPortIn(probePorts), pass())
		prerouting.add(redirect(bootstrap.InboundPort))
	}
	return ruleset{table: ambientTable, family: f, sets: []set{probePorts}, chains: []chain{replies, prerouting, output}}
}
