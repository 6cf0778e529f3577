package capture

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// These keep all rules within one batch, which must fit a netlink socket's buffers.
const (
	maxPortsAndRanges = 2000
	maxInterfaces     = 16
)

const listAttempts = 5

// Apply has the connections in a namespace captured as the settings say. It replaces Clew's earlier
// rules in one step, and touches no others. Applying the same settings again disturbs no connection.
func Apply(namespace Namespace, settings bootstrap.Capture) error {
	if err := check(settings); err != nil {
		return err
	}
	return within(namespace, func(k kernel) error { return k.apply(settings) })
}

// within calls do with a namespace's sockets.
func within(namespace Namespace, do func(kernel) error) error {
	k, err := open(namespace)
	if err != nil {
		return err
	}
	defer k.close()
	// A listing fails if what it lists changes meanwhile, as a new pod's addresses do.
	for range listAttempts {
		if err = do(k); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return err
}

// Holds reports whether [Apply] has run to its end in a namespace with these settings.
func Holds(namespace Namespace, settings bootstrap.Capture) (bool, error) {
	k, err := open(namespace)
	if err != nil {
		return false, err
	}
	defer k.close()
	both := []ruleset{newRuleset(ipv4, settings), newRuleset(ipv6, settings)}
	return sealOf(both).isSet(k.nftables) || sealOf(both[:1]).isSet(k.nftables), nil
}

func (k kernel) apply(settings bootstrap.Capture) error {
	if err := k.checkSupport(); err != nil {
		return err
	}
	usesIPv6, err := k.prepareIPv6()
	if err != nil {
		return err
	}
	return inBothFamilies(usesIPv6, func(f family) ruleset { return newRuleset(f, settings) }, k.install)
}

// checkSupport comes before any batch. A kernel without nftables answers a whole one with one error, and
// the rest would be waited for.
func (k kernel) checkSupport() error {
	_, err := k.nftables.ListTables()
	if errors.Is(err, unix.EINVAL) {
		err = unix.EOPNOTSUPP
	}
	return explain("installing the rules", err)
}

// inBothFamilies does without IPv6 only where the kernel lacks it and it is not needed. Even a pod with no
// IPv6 address has a link-local one, by which a neighbour could pass its proxy.
func inBothFamilies(needsIPv6 bool, rules func(family) ruleset, install func(...ruleset) error) error {
	err := install(rules(ipv4), rules(ipv6))
	if err != nil && !needsIPv6 && isUnsupported(err) {
		err = install(rules(ipv4))
	}
	return err
}

func check(c bootstrap.Capture) error {
	ranges, interfaces := slices.Concat(c.OutboundRanges, c.ExcludeOutboundRanges), slices.Concat(c.ExcludeInterfaces, c.VirtualInterfaces)
	ports := slices.Concat(c.InboundPorts, c.ExcludeInboundPorts, c.OutboundPorts, c.ExcludeOutboundPorts)
	switch {
	case len(ports)+len(ranges) > maxPortsAndRanges:
		return fmt.Errorf("%d ports and ranges are over the limit of %d", len(ports)+len(ranges), maxPortsAndRanges)
	case len(interfaces) > maxInterfaces:
		return fmt.Errorf("%d interfaces are over the limit of %d", len(interfaces), maxInterfaces)
	case slices.Contains(ranges, netip.Prefix{}):
		return errors.New("a range of addresses is empty")
	}
	for _, name := range interfaces {
		if name == "" || len(name) >= unix.IFNAMSIZ {
			return fmt.Errorf("%q is not the name of an interface, which has 1 to %d characters", name, unix.IFNAMSIZ-1)
		}
	}
	return nil
}

// kernel is the netlink sockets of one namespace.
type kernel struct {
	namespace netns.NsHandle
	netlink   *netlink.Handle
	nftables  *nftables.Conn
}

func open(namespace Namespace) (k kernel, err error) {
	k = kernel{namespace: netns.None(), nftables: new(nftables.Conn)}
	// Entering a namespace takes SYS_ADMIN, even one's own.
	if namespace != Own {
		if k.namespace, err = netns.GetFromPath(string(namespace)); err != nil {
			return k, fmt.Errorf("opening the network namespace %s: %w", namespace, err)
		}
		k.nftables.NetNS = int(k.namespace)
	}
	if k.netlink, err = netlink.NewHandleAt(k.namespace, unix.NETLINK_ROUTE, unix.NETLINK_NETFILTER); err != nil {
		k.namespace.Close()
		return k, explain("opening netlink", err)
	}
	return k, nil
}

func (k kernel) close() {
	k.netlink.Close()
	k.namespace.Close()
}

// prepareIPv6 reports whether the pod has an IPv6 address, and if so gives it the one that the sidecar
// calls the app from. Any other pod is spared that, since resolvers would take it for IPv6 being in use.
func (k kernel) prepareIPv6() (inUse bool, err error) {
	addresses, err := k.netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return false, explain("listing the pod's addresses", err)
	}
	if !slices.ContainsFunc(addresses, func(address netlink.Addr) bool {
		ip, _ := netip.AddrFromSlice(address.IP)
		return ip.Unmap().Is6() && isPodAddress(ip)
	}) {
		return false, nil
	}
	loopback, err := k.netlink.LinkByName(loopbackInterface)
	if err == nil {
		source := &net.IPNet{IP: inboundSource6.AsSlice(), Mask: net.CIDRMask(128, 128)}
		err = k.netlink.AddrReplace(loopback, &netlink.Addr{IPNet: source, Flags: unix.IFA_F_NODAD})
	}
	return true, explain(fmt.Sprintf("adding %s to %s", inboundSource6, loopbackInterface), err)
}

// install puts rules in place. The kernel asks them only about connections that it does not track yet,
// so it is then made to forget those that have been past other rules, or none. The seal comes last: a
// run that is interrupted leaves none, and the next one does it all again.
func (k kernel) install(rulesets ...ruleset) error {
	seal := sealOf(rulesets)
	unchanged := seal.isSet(k.nftables)
	if err := encode(k.nftables, rulesets); err != nil {
		return err
	}
	if !unchanged {
		if err := k.nftables.Flush(); err != nil {
			return explain("installing the rules", err)
		}
		for _, r := range rulesets {
			// Tables and conntrack give a family the same number.
			if _, err := k.netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.InetFamily(r.family.table), uncaptured{}); err != nil {
				return explain("clearing conntrack", err)
			}
		}
	}
	seal.set(k.nftables)
	return explain("installing the rules", k.nftables.Flush())
}

// uncaptured matches the tracked TCP connections that do not end at the proxy, and are not a node proxy's own.
type uncaptured struct{}

func (uncaptured) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	answeredFrom, proxys := flow.Reverse.SrcPort, flow.Mark == proxyMark || flow.Mark == appMark
	return flow.Forward.Protocol == unix.IPPROTO_TCP && !proxys && answeredFrom != bootstrap.InboundPort && answeredFrom != bootstrap.OutboundPort
}

// explain adds the likely cause to an error of the kernel's, which may be nil.
func explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%s needs the capability NET_ADMIN: %w", doing, unix.EPERM)
	case isUnsupported(err):
		return fmt.Errorf("%s needs a kernel with nftables and NAT (the modules nf_tables, nft_chain_nat, nft_redir and nf_conntrack_netlink), which a sandbox such as gVisor lacks: %w", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// isUnsupported reports whether err is one of the ways in which netlink says that a module is missing.
func isUnsupported(err error) bool {
	return slices.ContainsFunc([]unix.Errno{unix.EPROTONOSUPPORT, unix.EAFNOSUPPORT, unix.EOPNOTSUPP, unix.ENOENT}, func(errno unix.Errno) bool {
		return errors.Is(err, errno)
	})
}
