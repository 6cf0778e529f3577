package loopback

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"sync"
)

// maxNames is how many outside names are remembered. The oldest makes room.
const maxNames = 1 << 16

// placeholders are reserved addresses, which no real network routes.
var placeholders = netip.MustParsePrefix("240.1.0.0/16")

// outsideNames gives each name outside the cluster a placeholder address. The name is looked up only
// if a connection really leaves the mesh, so routing never waits for DNS.
type outsideNames struct {
	mu      sync.Mutex
	numbers map[string]uint16
	names   map[uint16]string
	next    uint16
}

func (o *outsideNames) address(name string) netip.Addr {
	o.mu.Lock()
	defer o.mu.Unlock()
	number, known := o.numbers[name]
	if !known {
		if o.numbers == nil {
			o.numbers, o.names = map[string]uint16{}, map[uint16]string{}
		}
		if number = o.next; len(o.names) == maxNames {
			delete(o.numbers, o.names[number])
		}
		o.numbers[name], o.names[number] = number, name
		o.next++
	}
	ip := placeholders.Addr().As4()
	binary.BigEndian.PutUint16(ip[2:], number)
	return netip.AddrFrom4(ip)
}

func (o *outsideNames) name(placeholder netip.Addr) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.names[binary.BigEndian.Uint16(placeholder.AsSlice()[2:])]
}

func (n *Network) dialOutside(ctx context.Context, to netip.AddrPort) (conn net.Conn, err error) {
	addresses := []netip.Addr{to.Addr()}
	if placeholders.Contains(to.Addr()) {
		name := n.names.name(to.Addr())
		if addresses, err = n.outside.LookupNetIP(ctx, "ip", name); err != nil {
			return nil, err
		}
		err = fmt.Errorf("%s has no address", name)
	}
	for _, ip := range addresses {
		if conn, err = n.outside.DialContext(ctx, "tcp", netip.AddrPortFrom(ip.Unmap(), to.Port()).String()); err == nil {
			break
		}
	}
	return conn, err
}
