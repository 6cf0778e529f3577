//go:build !linux

package capture

import (
	"errors"
	"net"
	"net/netip"
	"syscall"

	"github.com/clewmesh/clew/internal/bootstrap"
)

var errNeedsLinux = errors.New("capturing traffic needs Linux")

// Apply fails, since only Linux has nftables.
func Apply(Namespace, bootstrap.Capture) error { return errNeedsLinux }

func originalDestination(*net.TCPConn, bool) (netip.AddrPort, error) {
	return netip.AddrPort{}, errNeedsLinux
}

func deferPortChoice(_, _ string, _ syscall.RawConn) error { return nil }
