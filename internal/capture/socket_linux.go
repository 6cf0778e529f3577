package capture

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// originalDestination asks conntrack where a connection was headed before it was redirected.
func originalDestination(conn *net.TCPConn, is4 bool) (original netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return original, err
	}
	ask := originalDestination6
	if is4 {
		ask = originalDestination4
	}
	controlErr := raw.Control(func(fd uintptr) { original, err = ask(int(fd)) })
	return original, cmp.Or(controlErr, err)
}

// Package unix has no call that returns a socket address. These two borrow calls whose results have
// room for one.

func originalDestination4(fd int) (netip.AddrPort, error) {
	result, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, ip := result.Multiaddr[2:4], result.Multiaddr[4:8]
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip)), binary.BigEndian.Uint16(port)), nil
}

func originalDestination6(fd int) (netip.AddrPort, error) {
	result, err := unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST) // the option has one number in both families
	if err != nil {
		return netip.AddrPort{}, err
	}
	var port [2]byte
	binary.NativeEndian.PutUint16(port[:], result.Addr.Port)
	return netip.AddrPortFrom(netip.AddrFrom16(result.Addr.Addr), binary.BigEndian.Uint16(port[:])), nil
}

// deferPortChoice has a bound socket's port chosen when it connects. Chosen at bind, a port is taken
// for all destinations, and a busy pod runs out of them.
func deferPortChoice(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) // a sandbox may lack it
	})
}
