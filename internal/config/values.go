package config

import (
	"net/netip"
	"strings"
)

// SplitList returns the items of an annotation's comma-separated list.
func SplitList(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ParseSubnet reads a range of addresses, or a single address as a range of one.
func ParseSubnet(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Prefix(ip.BitLen())
	}
	subnet, err := netip.ParsePrefix(text)
	return subnet.Masked(), err
}

// EntrySubnets returns the addresses that a ServiceEntry claims. An unspecified one claims none.
func EntrySubnets(entry *ServiceEntry) (subnets []netip.Prefix) {
	for _, address := range entry.Spec.Addresses {
		if subnet, err := ParseSubnet(address); err == nil && !subnet.Addr().IsUnspecified() {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}
