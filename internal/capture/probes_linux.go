package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// kubelet returns the address that an ambient pod sees probes come from.
func (f family) kubelet() netip.Addr {
	if f.localhost.Is4() {
		return netip.MustParseAddr(bootstrap.ProbeSource)
	}
	return netip.MustParseAddr(bootstrap.ProbeSource6)
}

// PassProbes has the connections that root makes on a node, straight to one of the targets, come from the
// address that ambient pods let in. With no targets, it leaves nothing of its own on the node.
func PassProbes(node Namespace, targets []netip.AddrPort) error {
	return within(node, func(k kernel) error {
		if err := k.checkSupport(); err != nil {
			return err
		}
		for _, f := range []family{ipv4, ipv6} {
			own := slices.DeleteFunc(slices.Clone(targets), func(t netip.AddrPort) bool { return t.Addr().Is4() != f.localhost.Is4() })
			if len(own) > 0 {
				if err := k.replace(probesRuleset(f, own)); err != nil {
					return err
				}
				continue
			}
			deleteTable(k.nftables, f.tableNamed(probesTable))
			if err := k.nftables.Flush(); err != nil && !isUnsupported(err) {
				return explain("removing the node's rules", err)
			}
		}
		return nil
	})
}

// PassesProbes reports whether the rules of [PassProbes] are on a node.
func PassesProbes(node Namespace) (bool, error) { return hasTable(node, probesTable) }

func probesRuleset(f family, targets []netip.AddrPort) ruleset {
	probed := set{name: "probed", keyType: nftables.MustConcatSetType(f.addressType, nftables.TypeInetService), pairs: true}
	slices.SortFunc(targets, netip.AddrPort.Compare)
	for _, target := range slices.Compact(targets) {
		// Each part of a key is padded to a register's four bytes.
		probed.elements = append(probed.elements, nftables.SetElement{Key: append(binary.BigEndian.AppendUint16(target.Addr().AsSlice(), target.Port()), 0, 0)})
	}
	address, port := f.address(f.destinationOffset), destinationPort()
	address.DestRegister, port.DestRegister = unix.NFT_REG32_00, unix.NFT_REG32_00+f.addressType.Bytes/4

	// It comes before kube-proxy's, since only the first rewrite of a source counts.
	postrouting := chain{name: "postrouting", hook: nftables.ChainHookPostrouting, priority: new(*nftables.ChainPriorityNATSource - 1)}
	postrouting.add(over(unix.IPPROTO_TCP), rule{address, port, &expr.Lookup{SourceRegister: unix.NFT_REG32_00, SetName: probed.name}},
		ownedByRoot(), notToAService(), f.rewrite(expr.NATTypeSourceNAT, f.kubelet()))
	return ruleset{table: probesTable, family: f, sets: []set{probed}, chains: []chain{postrouting}}
}

// ownedByRoot never holds of a packet that is only being forwarded, which has no socket here.
func ownedByRoot() rule {
	return rule{&expr.Meta{Key: expr.MetaKeySKUID, Register: register}, equals(make([]byte, 4))}
}

// notToAService holds unless the connection's destination has been rewritten.
func notToAService() rule {
	const destinationRewritten = 1 << 5 // IPS_DST_NAT
	none := make([]byte, 4)
	return rule{
		&expr.Ct{Key: expr.CtKeySTATUS, Register: register},
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: 4, Mask: binary.NativeEndian.AppendUint32(nil, destinationRewritten), Xor: none},
		equals(none),
	}
}
