package proxy

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// announceCaller returns the header of the PROXY protocol for a connection that is passed on. It leaves
// the caller's port at 0, so that the requests of one address can share their connections.
func announceCaller(version uint32, source netip.Addr, destination netip.AddrPort) string {
	const (
		signature   = "\r\n\r\n\x00\r\nQUIT\n"
		local       = "\x20\x00\x00\x00"
		proxiedTCP4 = "\x21\x11\x00\x0c"
		proxiedTCP6 = "\x21\x21\x00\x24"
	)
	from, to := source.Unmap().WithZone(""), destination.Addr().Unmap().WithZone("")
	switch known := from.IsValid() && to.IsValid(); {
	case !known && version == 1:
		return "PROXY UNKNOWN\r\n"
	case !known:
		return signature + local
	}
	family, command := "TCP4", proxiedTCP4
	if from.Is6() || to.Is6() {
		from, to, family, command = netip.AddrFrom16(from.As16()), netip.AddrFrom16(to.As16()), "TCP6", proxiedTCP6
	}
	if version == 1 {
		return fmt.Sprintf("PROXY %s %s %s 0 %d\r\n", family, from, to, destination.Port())
	}
	ports := binary.BigEndian.AppendUint16([]byte{0, 0}, destination.Port())
	return signature + command + string(from.AsSlice()) + string(to.AsSlice()) + string(ports)
}
