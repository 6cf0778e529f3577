package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
)

// set is a list of ports or ranges, which one rule looks up however long it is.
type set struct {
	name    string
	keyType nftables.SetDatatype
	// interval is set for ranges, and pairs for an address with a port.
	interval, pairs bool
	elements        []nftables.SetElement
}

func portSet(name string, ports []uint16) set {
	s := set{name: name, keyType: nftables.TypeInetService}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		s.elements = append(s.elements, nftables.SetElement{Key: binary.BigEndian.AppendUint16(nil, port)})
	}
	return s
}

func (f family) rangeSet(name string, ranges []netip.Prefix) set {
	s := set{name: name, keyType: f.addressType, interval: true}
	var last netip.Prefix
	for _, r := range f.own(ranges) {
		// The kernel takes no intervals that overlap.
		if last.Contains(r.Addr()) {
			continue
		}
		last, s.elements = r, append(s.elements, nftables.SetElement{Key: r.Addr().AsSlice()})
		if end := after(r); end.IsValid() {
			s.elements = append(s.elements, nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
		}
	}
	return s
}

// own returns the ranges of this family in order, each before those that it contains.
func (f family) own(ranges []netip.Prefix) (own []netip.Prefix) {
	for _, r := range ranges {
		if r.Addr().BitLen() == f.localhost.BitLen() {
			own = append(own, r.Masked())
		}
	}
	slices.SortFunc(own, netip.Prefix.Compare)
	return slices.Compact(own)
}

// after returns the first address past a range. It is invalid if the range runs to the very end.
func after(r netip.Prefix) netip.Addr {
	ip := r.Addr().AsSlice()
	for bit := r.Bits(); bit < r.Addr().BitLen(); bit++ {
		ip[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(ip)
	return last.Next()
}
