package capture

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// family is what differs between IPv4 and IPv6. Each has a table of its own, so that a kernel needs
// no more than the pod uses.
type family struct {
	table       nftables.TableFamily
	addressType nftables.SetDatatype
	// The offsets are those of the addresses in a packet's header.
	sourceOffset, destinationOffset uint32

	loopback                 netip.Prefix
	localhost, inboundSource netip.Addr
}

var (
	ipv4 = family{nftables.TableFamilyIPv4, nftables.TypeIPAddr, 12, 16, netip.MustParsePrefix("127.0.0.0/8"), netip.MustParseAddr("127.0.0.1"), inboundSource4}
	ipv6 = family{nftables.TableFamilyIPv6, nftables.TypeIP6Addr, 8, 24, netip.MustParsePrefix("::1/128"), netip.IPv6Loopback(), inboundSource6}
)

// rule is a rule, or a part of one, in the kernel's terms. Each part loads a value into the one
// register that is used, and acts on it.
type rule []expr.Any

const register = 1

func equals(value []byte) *expr.Cmp {
	return &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}
}

func notTCP() rule {
	return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register}, &expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: []byte{unix.IPPROTO_TCP}}}
}

func over(protocol byte) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register}, equals([]byte{protocol})}
}

// via matches an interface by name. As in iptables, a last "+" stands for any ending.
func via(direction expr.MetaKey, name string) rule {
	start, isPattern := strings.CutSuffix(name, "+")
	if !isPattern {
		start += strings.Repeat("\x00", unix.IFNAMSIZ-len(start))
	} else if start == "" {
		return nil
	}
	return rule{&expr.Meta{Key: direction, Register: register}, equals([]byte(start))}
}

func ownedByProxy(userOrGroup expr.MetaKey) rule {
	return rule{&expr.Meta{Key: userOrGroup, Register: register}, equals(binary.NativeEndian.AppendUint32(nil, bootstrap.ProxyUser))}
}

func (f family) address(offset uint32) *expr.Payload {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: f.addressType.Bytes}
}

func (f family) from(ip netip.Addr) rule {
	return rule{f.address(f.sourceOffset), equals(ip.AsSlice())}
}

func (f family) to(r netip.Prefix) rule {
	mask := net.CIDRMask(r.Bits(), r.Addr().BitLen())
	return rule{
		f.address(f.destinationOffset),
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: f.addressType.Bytes, Mask: mask, Xor: make([]byte, len(mask))},
		equals(r.Addr().AsSlice()),
	}
}

func (f family) toAddressIn(s set) rule {
	return rule{f.address(f.destinationOffset), &expr.Lookup{SourceRegister: register, SetName: s.name}}
}

func destinationPort() *expr.Payload {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
}

func toPort(port uint16) rule {
	return rule{destinationPort(), equals(binary.BigEndian.AppendUint16(nil, port))}
}

func toPortIn(s set) rule {
	return rule{destinationPort(), &expr.Lookup{SourceRegister: register, SetName: s.name}}
}

func pass() rule { return rule{&expr.Verdict{Kind: expr.VerdictAccept}} }

func goTo(c chain) rule { return rule{&expr.Verdict{Kind: expr.VerdictGoto, Chain: c.name}} }

func redirect(port uint16) rule {
	return rule{&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)}, &expr.Redir{RegisterProtoMin: register}}
}

func marked(mark uint32) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: register}, equals(binary.NativeEndian.AppendUint32(nil, mark))}
}

func onConnectionMarked(mark uint32) rule {
	return rule{&expr.Ct{Key: expr.CtKeyMARK, Register: register}, equals(binary.NativeEndian.AppendUint32(nil, mark))}
}

// markConnection and markPacket copy the mark that the part before them has matched.
func markConnection() rule {
	return rule{&expr.Ct{Key: expr.CtKeyMARK, Register: register, SourceRegister: true}}
}

func markPacket() rule {
	return rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: register, SourceRegister: true}}
}

// rewrite replaces a connection's source or its destination.
func (f family) rewrite(end expr.NATType, to netip.Addr) rule {
	return rule{&expr.Immediate{Register: register, Data: to.AsSlice()}, &expr.NAT{Type: end, Family: uint32(f.table), RegAddrMin: register}}
}
