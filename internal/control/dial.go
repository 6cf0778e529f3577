package control

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
)

// Network is the way to issuers.
type Network interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

type machineNetwork struct {
	net.Dialer
	net.Resolver
}

// guardedDialler keeps whoever may write a RequestAuthentication from having the control plane call
// its own machine, or a cloud's metadata service.
type guardedDialler struct {
	network Network
	allowed []netip.Prefix
}

// metadataServices are those whose addresses are not link-local: AWS's, Google's, Oracle's, Alibaba's and Azure's.
var metadataServices = []string{"fd00:ec2::254", "fd20:ce::254", "fd00:c1::a9fe:a9fe", "100.100.100.200", "168.63.129.16"}

func newGuardedDialler(network Network, allowedRanges string) (guardedDialler, error) {
	d := guardedDialler{network: network}
	for text := range strings.FieldsSeq(strings.ReplaceAll(allowedRanges, ",", " ")) {
		subnet, err := config.ParseSubnet(text)
		if err != nil {
			return d, fmt.Errorf("%q in the mesh's %s is not a range such as 127.0.0.0/8", text, compile.AllowedKeyRanges)
		}
		d.allowed = append(d.allowed, subnet)
	}
	return d, nil
}

func (d guardedDialler) permits(ip netip.Addr) bool {
	// Loopback, link-local, multicast and unspecified addresses are not global unicast. Private ones are.
	return ip.IsGlobalUnicast() && !slices.Contains(metadataServices, ip.String()) ||
		slices.ContainsFunc(d.allowed, func(subnet netip.Prefix) bool { return subnet.Contains(ip) })
}

// dial connects to the very address that it has checked, so that a second look-up cannot give another.
func (d guardedDialler) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var addresses []netip.Addr
	if ip, notAddress := netip.ParseAddr(host); notAddress == nil {
		addresses = append(addresses, ip)
	} else if addresses, err = d.network.LookupNetIP(ctx, "ip", host); err != nil {
		return nil, err
	}
	err = fmt.Errorf("%s has no address", host)
	dialled := false
	for _, ip := range addresses {
		var conn net.Conn
		if ip = ip.Unmap().WithZone(""); d.permits(ip) {
			if conn, err = d.network.DialContext(ctx, network, net.JoinHostPort(ip.String(), port)); err == nil {
				return conn, nil
			}
			dialled = true
		} else if !dialled {
			err = fmt.Errorf("%s is a loopback, link-local or metadata address; to allow it, list it in the mesh's defaultConfig.proxyMetadata.%s", ip, compile.AllowedKeyRanges)
		}
	}
	return nil, err
}
