package capture

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// Member is what the capture of an ambient pod depends on.
type Member struct {
	// Addresses are those that [Addresses] gives.
	Addresses []netip.Addr
	// ProbePorts are where the kubelet may come in past the proxy.
	ProbePorts []uint16
	// VirtualInterfaces bring connections that count as the app's own.
	VirtualInterfaces []string
}

// The routes that keep the node proxy's connections to an app within the pod.
const (
	appRoutes       = 1339
	appRulePriority = 32764
)

// Addresses returns those by which others reach a pod, in order.
func Addresses(namespace Namespace) (addresses []netip.Addr, _ error) {
	err := within(namespace, func(k kernel) error {
		listed, err := k.netlink.AddrList(nil, netlink.FAMILY_ALL)
		addresses = nil
		for _, address := range listed {
			if ip, _ := netip.AddrFromSlice(address.IP); isPodAddress(ip.Unmap()) {
				addresses = append(addresses, ip.Unmap())
			}
		}
		return explain("listing the pod's addresses", err)
	})
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses[:min(len(addresses), maxAddresses)], err
}

// Join sends a pod's connections to the listeners that a node proxy has in it. Those that are open, and
// have not come that way, are reset. Joining again disturbs none.
func Join(namespace Namespace, m Member) error {
	if err := check(bootstrap.Capture{VirtualInterfaces: m.VirtualInterfaces, InboundPorts: m.ProbePorts}); err != nil {
		return err
	}
	return within(namespace, func(k kernel) error {
		usesIPv6 := slices.ContainsFunc(m.Addresses, netip.Addr.Is6)
		if err := k.checkSupport(); err != nil {
			return err
		}
		if err := k.routeApp(ipv4); err != nil {
			return err
		}
		if usesIPv6 {
			if err := k.routeApp(ipv6); err != nil {
				return err
			}
		}
		return inBothFamilies(usesIPv6, func(f family) ruleset { return ambientRuleset(f, m, true) }, k.install)
	})
}

// Release has new connections pass the node proxy by, and lets those that it has go on.
func Release(namespace Namespace, m Member) error {
	return within(namespace, func(k kernel) error {
		return inBothFamilies(false, func(f family) ruleset { return ambientRuleset(f, m, false) }, k.replace)
	})
}

// Leave removes all that [Join] has added, and so ends the connections that a node proxy still has.
func Leave(namespace Namespace) error {
	return within(namespace, func(k kernel) error {
		for _, f := range []family{ipv6, ipv4} {
			deleteTable(k.nftables, f.tableNamed(ambientTable))
			if err := k.nftables.Flush(); err != nil && (f == ipv4 || !isUnsupported(err)) {
				return explain("removing the rules", err)
			}
			// They may never have been there, and without the rules nothing has the mark that they are for.
			_ = k.netlink.RuleDel(f.appRule())
			_ = k.netlink.RouteDel(f.appRoute())
		}
		return nil
	})
}

// IsMember reports whether a pod has joined, and has not left since.
func IsMember(namespace Namespace) (bool, error) { return hasTable(namespace, ambientTable) }

func hasTable(namespace Namespace, name string) (found bool, _ error) {
	err := within(namespace, func(k kernel) error {
		tables, err := k.nftables.ListTables()
		found = slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == name })
		return explain("listing the rules", err)
	})
	return found, err
}

// replace puts rules in place, and leaves conntrack alone.
func (k kernel) replace(rulesets ...ruleset) error {
	if err := encode(k.nftables, rulesets); err != nil {
		return err
	}
	return explain("installing the rules", k.nftables.Flush())
}

func (k kernel) routeApp(f family) error {
	err := k.netlink.RouteReplace(f.appRoute())
	if err == nil {
		if err = k.netlink.RuleAdd(f.appRule()); errors.Is(err, unix.EEXIST) {
			err = nil
		}
	}
	return explain("adding the route to the app", err)
}

func (f family) appRule() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Mark, rule.Table = int(f.table), appRulePriority, appMark, appRoutes
	return rule
}

// appRoute takes every address for the pod's own.
func (f family) appRoute() *netlink.Route {
	const loopbackIndex = 1
	bits := f.localhost.BitLen()
	everywhere := &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}
	return &netlink.Route{Table: appRoutes, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, Dst: everywhere, LinkIndex: loopbackIndex}
}
